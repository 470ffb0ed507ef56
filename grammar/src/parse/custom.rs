//! The custom forms of the dialects' ops.

use std::iter;

use chainrt_dialect::ops::{self, AttrKind, OpDef, Port, Syntax};
use chainrt_dialect::views::{OP_ATTRS, OP_FUNC_ATTRS, OP_KEY, OP_NAME};
use chainrt_dialect::{Attr, Location, NewOp, Type, suggest};
use smallvec::SmallVec;

use super::operations::{Argument, Tokens};
use super::types::Types;
use super::{Parsed, Parser, child, error_at};
use crate::grammar::{Pair, Rule};
use crate::spans::Edit;
use crate::strings;

/// The tokens of one custom form, sorted by kind. Each kind keeps the order of the text.
#[derive(Default)]
struct Parts<'s> {
    /// The op's name, at which errors about the whole are reported.
    name: &'s str,
    operands: Tokens<'s>,
    /// How many of the operands come before the TensorFlow op's name.
    leading_operands: usize,
    symbols: Tokens<'s>,
    numbers: Tokens<'s>,
    strings: Tokens<'s>,
    result_count: usize,
    dictionaries: SmallVec<[Pair<'s>; 2]>,
    literals: SmallVec<[Pair<'s>; 2]>,
    inputs: Option<Types>,
    results: Option<Types>,
}

impl<'s> Parser<'s> {
    pub(super) fn custom_op(&mut self, name: &'s str, location: Location) -> Parsed<NewOp> {
        let mut new = match self.tensorflow_op(name, location)? {
            Some(new) => new,
            None if let Some(new) = self.stablehlo_op(name, location)? => new,
            None => self.registered_op(name, location)?,
        };
        if self.rest()[strings::trivia_length(self.rest())..].starts_with(b"loc") {
            new.location.stated =
                self.read(Rule::trailing_location)?.next().map(|token| self.trailing_location(token)).transpose()?;
        }
        Ok(new)
    }

    fn registered_op(&mut self, name: &'s str, location: Location) -> Parsed<NewOp> {
        let def = self.custom_definition(name)?;
        let mut new = NewOp::new(self.module.intern_name(&def.name), location);
        match def.syntax {
            Syntax::Module => self.module_op(&mut new)?,
            Syntax::Function => self.function_op(&mut new)?,
            Syntax::Benchmark => self.benchmark_op(def, name, &mut new)?,
            _ => self.dialect_op(def, name, &mut new)?,
        }
        Ok(new)
    }

    fn custom_definition(&mut self, name: &str) -> Parsed<&'static OpDef> {
        self.skip_trivia();
        let full_name = match name {
            "module" => ops::MODULE,
            "func" => ops::FUNC,
            "return" => "func.return",
            "call" => "func.call",
            ops::BATCH_FUNCTION if self.rest().starts_with(b"(") => ops::BATCH_FUNCTION_2021,
            _ => name,
        };
        let has_custom_form = |def: &&OpDef| !matches!(def.syntax, Syntax::Generic | Syntax::Kernel);
        match ops::find(full_name.as_bytes()) {
            Some(def) if has_custom_form(&def) => Ok(def),
            Some(_) => {
                Err(self.error(name, format!("'{name}' has only the generic form: \"{name}\"(...) : (...) -> (...)")))
            }
            None if self.rest().starts_with(b"=") => {
                let hint = "an attribute stands between '{' and '}', and the name of a result starts with '%'";
                Err(self.error(name, format!("custom op '{name}' is unknown; {hint}")))
            }
            None if name.starts_with("tf.") => {
                let hint = "a TensorFlow op is named in quotes, by an executeop or in the generic form";
                Err(self.error(name, format!("custom op '{name}' is unknown; {hint}")))
            }
            None => {
                let known = || ops::all().iter().filter(has_custom_form).map(|def| &*def.name);
                let (hint, near) = match ops::foreign_dialect_hint(name) {
                    "" => (suggest::hint(name, known()), suggest::correction(name, known())),
                    hint => (hint.to_owned(), None),
                };
                let fix = near.map(|near| Edit::replace(self.span_of(name), near));
                Err(self.error(name, format!("custom op '{name}' is unknown{hint}")).with_fix(fix))
            }
        }
    }

    /// Brings a generic op of 2021 up to date. Its `batch_function` is the one that starts with a chain.
    pub(super) fn recognise_2021_op(&mut self, new: &mut NewOp) {
        match &self.module[new.name] {
            b"func" => new.name = self.module.intern_name(ops::FUNC),
            b"tfrt.while" => {
                // Of two entries with one name the later stays, so this is only a default.
                let default = (self.module.intern_name("parallel_iterations"), self.module.integer_attr(1, Type::I64));
                new.attributes.insert(0, default);
            }
            name if name == ops::BATCH_FUNCTION.as_bytes() && new.result_types.first() == Some(&Type::CHAIN) => {
                new.name = self.module.intern_name(ops::BATCH_FUNCTION_2021);
            }
            _ => {}
        }
        if &self.module[new.name] == ops::FUNC.as_bytes()
            && !new.attributes.iter().any(|entry| &self.module[entry.0] == b"function_type")
        {
            let renamed = self.module.intern_name("function_type");
            new.attributes
                .iter_mut()
                .filter(|entry| &self.module[entry.0] == b"type")
                .for_each(|entry| entry.0 = renamed);
        }
    }

    fn parts(&mut self, name: &'s str, syntax: Syntax) -> Parsed<Parts<'s>> {
        let mut parts = Parts { name, ..Parts::default() };
        for token in self.read(rule_for(syntax))? {
            let text = token.as_str();
            match token.as_rule() {
                Rule::value => parts.operands.push(text),
                Rule::symbol_name => parts.symbols.push(text),
                Rule::number => parts.numbers.push(text),
                Rule::string => parts.strings.push(text),
                Rule::op_name => {
                    parts.leading_operands = parts.operands.len();
                    parts.strings.push(text);
                }
                Rule::count => {
                    parts.result_count = text.parse().unwrap_or(usize::MAX);
                    self.check_result_count(self.offset_of(text), parts.result_count)?;
                }
                Rule::dictionary => parts.dictionaries.push(token),
                Rule::literal => parts.literals.push(token),
                Rule::region_follows => {}
                _ if parts.inputs.is_none() => parts.inputs = Some(self.types(token)?),
                _ => parts.results = Some(self.types(token)?),
            }
        }
        Ok(parts)
    }

    fn dialect_op(&mut self, def: &'static OpDef, name: &'s str, new: &mut NewOp) -> Parsed<()> {
        let mut parts = self.parts(name, def.syntax)?;
        let (operand_types, result_types) = self.signature_of(def, &mut parts)?;
        self.resolve_operands(new, &parts.operands, &operand_types, name)?;
        new.result_types = result_types;
        self.symbol_attributes(def, &parts, new)?;
        match def.syntax {
            Syntax::CreateOp | Syntax::Execute | Syntax::CoreExecute | Syntax::BatchFunction => {
                return self.kernel_attributes(def, parts, new);
            }
            Syntax::Literal => self.literal_attributes(def, &mut parts, new)?,
            Syntax::While => {
                let overlap = parts.numbers.first().map(|number| self.number(number, Some(Type::I64))).transpose()?;
                let overlap = overlap.unwrap_or_else(|| self.module.integer_attr(1, Type::I64));
                self.set(new, "parallel_iterations", overlap);
            }
            _ => {}
        }
        for dictionary in std::mem::take(&mut parts.dictionaries) {
            self.add_entries(new, dictionary)?;
        }
        if def.regions.is_empty() { Ok(()) } else { self.regions_sharing_names(def, &parts, &operand_types, new) }
    }

    fn benchmark_op(&mut self, def: &'static OpDef, name: &'s str, new: &mut NewOp) -> Parsed<()> {
        let mut parts = Parts { name, ..Parts::default() };
        let mut types = Types::new();
        let mut tokens = self.read(Rule::benchmark_form)?;
        let label = self.string_attribute(child(&mut tokens).as_str(), None)?;
        self.set(new, "name", label);
        while let Some(token) = tokens.next() {
            let text = token.as_str();
            match token.as_rule() {
                Rule::value => {
                    parts.operands.push(text);
                    types.push(self.any_type(child(&mut tokens))?);
                }
                Rule::key if ops::BENCHMARK_SETTINGS.contains(&text) => {
                    let number = self.number(child(&mut tokens).as_str(), Some(Type::I32))?;
                    self.set(new, text, number);
                }
                Rule::key => {
                    return Err(self.error(text, format!("expected one of: {}", ops::BENCHMARK_SETTINGS.join(", "))));
                }
                _ => {}
            }
        }
        self.resolve_operands(new, &parts.operands, &types, name)?;
        new.result_types.push(Type::CHAIN);
        self.regions_sharing_names(def, &parts, &types, new)
    }

    /// The types of all operands and results: those that the form writes, after those that it implies.
    fn signature_of(&self, def: &OpDef, parts: &mut Parts<'_>) -> Parsed<(Types, Types)> {
        let (fixed, found) = (def.fixed_operands(), parts.operands.len());
        let names_a_kernel = matches!(def.syntax, Syntax::CreateOp | Syntax::Execute | Syntax::CoreExecute);
        if names_a_kernel && parts.leading_operands != fixed {
            let wanted: Vec<&str> = def.operands[..fixed].iter().map(|port| port.name).collect();
            let message = match fixed {
                0 => "takes no operands before 'key'".to_owned(),
                _ => format!("needs ({}) after its name", wanted.join(", ")),
            };
            return Err(self.error(parts.name, format!("'{}' {message}", parts.name)));
        }
        if found < fixed || (found > fixed && fixed == def.operands.len()) {
            return Err(self.error(
                parts.name,
                match def.syntax {
                    Syntax::If => "expected condition".to_owned(),
                    Syntax::Repeat => "expected iteration count".to_owned(),
                    Syntax::CreateOp => "'createop' takes no tensors: their number goes in 'num_args'".to_owned(),
                    _ => format!("'{}' expects {fixed} operands, but has {found}", parts.name),
                },
            ));
        }
        let implied = |ports: &[Port], count| -> Types {
            (0..count).filter_map(|index| ports.get(index).or(ports.last())?.ty).collect()
        };
        let mut operands = implied(&def.operands, fixed);
        let mut results = implied(&def.results, def.fixed_results());
        let (mut inputs, mut written_results) = (parts.inputs.take().unwrap_or_default(), parts.results.take());
        match def.syntax {
            Syntax::Signature => return Ok((inputs, written_results.unwrap_or_default())),
            Syntax::CreateOp | Syntax::Execute | Syntax::CoreExecute | Syntax::BatchFunction => {
                return Ok((implied(&def.operands, found), implied(&def.results, results.len() + parts.result_count)));
            }
            Syntax::Repeat => written_results = Some(inputs.clone()),
            // In 2021 both lists left out a leading chain.
            Syntax::Case if found == fixed + inputs.len() + 1 => {
                inputs.insert(0, Type::CHAIN);
                results.push(Type::CHAIN);
            }
            _ => {}
        }
        if found - fixed != inputs.len() {
            return Err(
                self.error(parts.name, format!("{} operands present, but expected {}", found - fixed, inputs.len()))
            );
        }
        operands.extend(inputs);
        results.extend(written_results.unwrap_or_default());
        Ok((operands, results))
    }

    fn symbol_attributes(&mut self, def: &OpDef, parts: &Parts<'_>, new: &mut NewOp) -> Parsed<()> {
        let mut symbols = parts.symbols.iter();
        for declared in &def.attributes {
            let mut symbol = |token: &&str| self.identifier(&token[1..]).map(|name| self.module.symbol_attr(name));
            let value = match declared.kind {
                AttrKind::Symbol => symbol(symbols.next().expect("each form has a symbol for each such attribute"))?,
                AttrKind::Symbols => {
                    let all = symbols.by_ref().map(symbol).collect::<Parsed<Vec<_>>>()?;
                    self.module.array_attr(all)
                }
                _ => continue,
            };
            self.set(new, declared.name, value);
        }
        Ok(())
    }

    fn literal_attributes(&mut self, def: &OpDef, parts: &mut Parts<'s>, new: &mut NewOp) -> Parsed<()> {
        let (wanted, found) = (def.attributes.len(), parts.literals.len());
        if wanted != found {
            return Err(self.error(parts.name, format!("'{}' expects {wanted} values, but has {found}", parts.name)));
        }
        for (declared, literal) in def.attributes.iter().zip(parts.literals.drain(..)) {
            let implied = if let AttrKind::Number(ty) = declared.kind { Some(ty) } else { None };
            let value = self.attribute_of_type(&mut literal.into_inner(), implied)?;
            self.set(new, declared.name, value);
        }
        Ok(())
    }

    /// The clauses and dictionaries of the ops that name a kernel.
    fn kernel_attributes(&mut self, def: &OpDef, parts: Parts<'s>, new: &mut NewOp) -> Parsed<()> {
        let declared = |names: [&'static str; 3]| names.into_iter().filter(|name| def.declares(name.as_bytes()));
        for (name, token) in declared([OP_KEY, "_tfrt_cost", "num_args"]).zip(parts.numbers) {
            let value = self.number(token, Some(Type::I64))?;
            self.set(new, name, value);
        }
        for (name, token) in declared(["device", OP_NAME, ""]).zip(parts.strings) {
            let value = self.string_attribute(token, None)?;
            self.set(new, name, value);
        }
        let dictionaries = parts.dictionaries.into_iter().map(Some).chain(iter::repeat(None));
        for (name, token) in declared([OP_ATTRS, OP_FUNC_ATTRS, ""]).zip(dictionaries) {
            let entries = token.map(|token| self.entries(token)).transpose()?.unwrap_or_default();
            let pairs = self.module.pairs_attr(&entries);
            self.set(new, name, pairs);
        }
        Ok(())
    }

    /// Parses regions whose arguments are the op's operands, under the same names.
    fn regions_sharing_names(&mut self, def: &OpDef, parts: &Parts<'s>, types: &[Type], new: &mut NewOp) -> Parsed<()> {
        let (base, location) = (self.text.as_ptr().addr(), new.location);
        let arguments = || -> Vec<Argument<'s>> {
            let shared =
                parts.operands.iter().zip(types).enumerate().filter(|(index, _)| def.is_region_argument(*index));
            let argument = |(_, (&name, &ty)): (_, (&&'s str, _))| Argument {
                name: Some(name),
                ty,
                attributes: Attr::EMPTY_DICTIONARY,
                location,
                offset: name.as_ptr().addr() - base,
            };
            shared.map(argument).collect()
        };
        new.regions.push(self.region(arguments(), true)?);
        if def.syntax != Syntax::If {
            return Ok(());
        }
        if self.read(Rule::else_form)?.next().is_some() {
            new.regions.push(self.region(arguments(), true)?);
        } else if new.result_types.is_empty() {
            let block = self.module.create_block();
            for argument in arguments() {
                self.module.add_argument(block, argument.ty, location);
            }
            let terminator = NewOp::new(self.module.intern_name(ops::RETURN), location);
            let terminator = self.module.create_op(terminator);
            self.module[block].ops.push(terminator);
            new.regions.push(self.module.create_region(vec![block]));
        } else {
            return Err(error_at(self.cursor, "expected 'else' in 'tfrt.if' with result values"));
        }
        Ok(())
    }

    pub(super) fn set(&mut self, new: &mut NewOp, name: &str, value: Attr) {
        new.attributes.push((self.module.intern_name(name), value));
    }

    /// Adds a dictionary to the attributes that the form has already given.
    pub(super) fn add_entries(&mut self, new: &mut NewOp, dictionary: Pair<'s>) -> Parsed<()> {
        let text = dictionary.as_str();
        let entries = self.entries(dictionary)?;
        if let Some(twice) = new.attributes.iter().find(|given| entries.iter().any(|entry| entry.0 == given.0)) {
            return Err(self.error(text, format!("attribute '{}' is given twice", self.module.text(twice.0))));
        }
        new.attributes.extend(entries);
        Ok(())
    }
}

fn rule_for(syntax: Syntax) -> Rule {
    match syntax {
        Syntax::Plain => Rule::plain_form,
        Syntax::Literal => Rule::literal_form,
        Syntax::Typed => Rule::typed_form,
        Syntax::Signature => Rule::signature_form,
        Syntax::CreateOp => Rule::create_form,
        Syntax::Execute => Rule::execute_form,
        Syntax::BatchFunction => Rule::batch_form,
        Syntax::CoreExecute => Rule::core_execute_form,
        Syntax::Call | Syntax::Once => Rule::call_form,
        Syntax::Cond | Syntax::CoreCond => Rule::cond_form,
        Syntax::Case => Rule::case_form,
        Syntax::While => Rule::while_form,
        Syntax::CoreWhile => Rule::core_while_form,
        Syntax::If | Syntax::DoAsync => Rule::region_call_form,
        Syntax::Repeat => Rule::repeat_form,
        Syntax::ParallelFor => Rule::parallel_for_form,
        Syntax::ParallelCall => Rule::parallel_call_form,
        Syntax::Benchmark => Rule::benchmark_form,
        Syntax::Module => Rule::module_form,
        Syntax::Function => Rule::function_form,
        Syntax::Generic | Syntax::Kernel => Rule::operation,
    }
}
