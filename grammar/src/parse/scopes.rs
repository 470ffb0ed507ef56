//! The names of values and blocks, and their uses before definition.

use chainrt_dialect::limits::MAX_ERRORS;
use chainrt_dialect::{Block, Module, Name, Type, Value, suggest};
use foldhash::{HashMap, HashSet};

use super::{Parsed, Parser, SyntaxError, error_at};
use crate::spans::{Edit, Mention};
use crate::spell_type;

/// The name and the result number of a value that is written `%name#number`.
type Key = (Name, u32);

#[derive(Clone, Copy)]
struct Binding {
    value: Value,
    offset: usize,
    is_defined: bool,
}

/// The values that are visible inside one isolated region.
#[derive(Default)]
struct Isolated {
    bindings: HashMap<Key, Binding>,
    poisoned: HashSet<Name>,
}

struct RegionScope {
    is_isolated: bool,
    /// The names to forget at its end; an isolated region drops its whole table instead.
    defined: Vec<Key>,
    /// For each block that has been named: where first, and whether its header has been seen.
    blocks: HashMap<Name, (Block, usize, bool)>,
}

#[derive(Default)]
pub(super) struct Scopes {
    isolated: Vec<Isolated>,
    regions: Vec<RegionScope>,
    /// What each placeholder turned out to be.
    forward_uses: HashMap<Value, Value>,
}

impl Scopes {
    pub fn enter_region(&mut self, is_isolated: bool) {
        if is_isolated {
            self.isolated.push(Isolated::default());
        }
        self.regions.push(RegionScope { is_isolated, defined: Vec::new(), blocks: HashMap::default() });
    }

    fn values(&mut self) -> &mut Isolated {
        self.isolated.last_mut().expect("the file is an isolated region")
    }

    fn region(&mut self) -> &mut RegionScope {
        self.regions.last_mut().expect("the file is a region")
    }

    pub fn poison(&mut self, name: Name) {
        self.values().poisoned.insert(name);
    }

    /// The value that a placeholder turned out to be, or `value` itself.
    pub fn resolve(&self, value: Value) -> Value {
        self.forward_uses.get(&value).copied().unwrap_or(value)
    }

    pub fn patch_forward_uses(&self, module: &mut Module) {
        if self.forward_uses.is_empty() {
            return;
        }
        for op in module.walk(module.root).collect::<Vec<_>>() {
            for operand in &mut module[op].operands {
                *operand = self.resolve(*operand);
            }
        }
    }
}

impl Parser<'_> {
    pub(super) fn leave_region(&mut self) {
        let region = self.scopes.regions.pop().expect("each region is left once");
        let missing = region.blocks.values().filter(|block| !block.2);
        self.errors.extend(missing.map(|block| error_at(block.1, "reference to an undefined block")));
        if !region.is_isolated {
            for key in &region.defined {
                self.scopes.values().bindings.remove(key);
            }
            return;
        }
        let values = self.scopes.isolated.pop().expect("each region is left once");
        let is_undeclared =
            |(key, binding): &(&Key, &Binding)| !binding.is_defined && !values.poisoned.contains(&key.0);
        let mut undeclared: Vec<_> = values.bindings.iter().filter(is_undeclared).collect();
        undeclared.sort_by_key(|(_, binding)| binding.offset);
        for (&key, binding) in undeclared.into_iter().take(MAX_ERRORS.saturating_sub(self.errors.len()).max(1)) {
            self.errors.push(self.undeclared(&values, key, binding));
        }
    }

    /// The error for a value whose first use is `used`.
    fn undeclared(&self, values: &Isolated, (name, number): Key, used: &Binding) -> Box<SyntaxError> {
        let text = self.module.text(name);
        if number > 0 && values.bindings.get(&(name, 0)).is_some_and(|first| first.is_defined) {
            return error_at(used.offset, format!("reference to invalid result number: '%{text}#{number}'"));
        }
        let could_be_meant = |(key, other): &(&Key, &Binding)| {
            let has_type = self.module[other.value].ty == self.module[used.value].ty;
            other.is_defined && other.offset < used.offset && key.1 == number && has_type
        };
        let candidates = values.bindings.iter().filter(could_be_meant);
        let near =
            suggest::correction(&text, candidates.filter_map(|(key, _)| str::from_utf8(&self.module[key.0]).ok()));
        let hint = near.map(|near| format!("; did you mean '%{near}'?")).unwrap_or_default();
        let fix = near.map(|near| Edit::replace(used.offset + 1..used.offset + 1 + text.len(), near));
        error_at(used.offset, format!("use of undeclared SSA value name '%{text}'{hint}")).with_fix(fix)
    }

    /// Notes that `token` names `value`, if spans are asked for.
    pub(super) fn mention(&mut self, token: &str, value: Value, number: Option<u32>, is_definition: bool) {
        if self.spans.is_none() {
            return;
        }
        let span = self.span_of(token.split('#').next().unwrap_or(token));
        if !is_definition {
            self.open_operands.push(self.span_of(token));
        }
        self.spans
            .iter_mut()
            .for_each(|spans| spans.mentions.push(Mention { span: span.clone(), value, number, is_definition }));
    }

    /// The key of a token such as `%a` or `%a#1`.
    pub(super) fn value_key(&mut self, token: &str) -> Parsed<Key> {
        let (name, number) = token[1..].split_once('#').unwrap_or((&token[1..], "0"));
        let number = number.parse().map_err(|_| self.error(token, "invalid SSA value result number"))?;
        Ok((self.module.intern_name(name), number))
    }

    /// The type of the value that a token names, if that has been defined or used before.
    pub(super) fn known_type(&mut self, token: &str) -> Parsed<Option<Type>> {
        let key = self.value_key(token)?;
        Ok(self.scopes.values().bindings.get(&key).map(|binding| self.module[binding.value].ty))
    }

    /// The value that a token names, which must have the type `ty`.
    pub(super) fn use_value(&mut self, token: &str, ty: Type) -> Parsed<Value> {
        let (key, offset) = (self.value_key(token)?, self.offset_of(token));
        let placeholder = || Binding { value: self.module.create_placeholder(ty), offset, is_defined: false };
        let binding = *self.scopes.values().bindings.entry(key).or_insert_with(placeholder);
        let found = self.module[binding.value].ty;
        self.mention(token, binding.value, token.contains('#').then_some(key.1), false);
        if found == ty {
            return Ok(binding.value);
        }
        let (wanted, found) = (spell_type(self.module, ty), spell_type(self.module, found));
        let message = format!("use of value '{token}' expects different type than prior uses: '{wanted}' vs '{found}'");
        Err(error_at(offset, message).with_note(binding.offset, "prior use here"))
    }

    pub(super) fn define_value(&mut self, key: Key, offset: usize, value: Value) -> Parsed<()> {
        self.module[value].name = Some(key.0);
        if !self.scopes.region().is_isolated {
            self.scopes.region().defined.push(key);
        }
        let Some(earlier) = self.scopes.values().bindings.insert(key, Binding { value, offset, is_defined: true })
        else {
            return Ok(());
        };
        let name = self.module.text(key.0);
        if earlier.is_defined {
            let message = format!("redefinition of SSA value '%{name}'");
            return Err(error_at(offset, message).with_note(earlier.offset, "previously defined here"));
        }
        let (defined, used) = (self.module[value].ty, self.module[earlier.value].ty);
        if defined != used {
            let (defined, used) = (spell_type(self.module, defined), spell_type(self.module, used));
            let message = format!("definition of SSA value '%{name}#{}' has type '{defined}', not '{used}'", key.1);
            return Err(error_at(offset, message).with_note(earlier.offset, "prior use here"));
        }
        self.scopes.forward_uses.insert(earlier.value, value);
        Ok(())
    }

    /// The block that a token such as `^bb1` names; `defines` says that this is its header.
    pub(super) fn block_named(&mut self, token: &str, defines: bool) -> Parsed<Block> {
        let (name, offset) = (self.module.intern_name(token), self.offset_of(token));
        let entry =
            self.scopes.region().blocks.entry(name).or_insert_with(|| (self.module.create_block(), offset, false));
        if defines && std::mem::replace(&mut entry.2, true) {
            return Err(error_at(offset, format!("redefinition of block '{token}'")));
        }
        Ok(entry.0)
    }
}
