//! `#name = ...` and `!name = ...`, and the limits on what their uses expand to.

use chainrt_dialect::limits::{MAX_ALIAS_EXPANSION, MAX_NESTING};
use chainrt_dialect::{Attr, AttrData, Type, suggest};
use foldhash::{HashMap, HashSet};

use super::{Parsed, Parser, SyntaxError, child, too_deep};
use crate::grammar::{Pairs, Rule};
use crate::spans::Edit;

#[derive(Clone, Copy)]
struct Alias<T> {
    value: T,
    /// The nesting and the length of its text, with the aliases that it uses written out.
    depth: usize,
    length: usize,
}

#[derive(Default)]
pub(super) struct Aliases<'s> {
    attributes: HashMap<&'s str, Alias<Attr>>,
    types: HashMap<&'s str, Alias<Type>>,
    /// The aliases, with their sigils, that an error has already been reported for.
    poisoned: HashSet<String>,
    /// The deepest nesting since the current definition began.
    deepest: usize,
    /// The bytes that all uses so far stand for.
    expansion: usize,
    /// The first use of each location alias that was not defined at that point.
    pub deferred: HashMap<Attr, &'s str>,
}

impl Aliases<'_> {
    pub fn reach_depth(&mut self, depth: usize) {
        self.deepest = self.deepest.max(depth);
    }

    /// Keeps later uses of an alias from being reported. It says whether that is new.
    pub fn poison(&mut self, token: &str) -> bool {
        self.poisoned.insert(token.to_owned())
    }

    /// `token` has its `#`.
    pub fn attribute(&self, token: &str) -> Option<Attr> {
        self.attributes.get(&token[1..]).map(|alias| alias.value)
    }
}

impl<'s> Parser<'s> {
    pub(super) fn attribute_alias(&mut self) -> Parsed<()> {
        let (name, mut alias) = self.alias(Rule::attribute_alias, Self::attribute)?;
        // Locations are printed through aliases too, so sharing them expands nothing.
        if matches!(self.module[alias.value], AttrData::Location(_)) {
            alias.length = 0;
        }
        match self.aliases.attributes.insert(name, alias) {
            Some(_) => Err(self.error(name, format!("redefinition of attribute alias id '{name}'"))),
            None => Ok(()),
        }
    }

    pub(super) fn type_alias(&mut self) -> Parsed<()> {
        let (name, alias) = self.alias(Rule::type_alias, |parser, tokens| parser.any_type(child(tokens)))?;
        let span = self.span_of(name);
        if let Some(spans) = &mut self.spans {
            spans.type_aliases.push((span.start - 1..span.end, alias.value));
        }
        match self.aliases.types.insert(name, alias) {
            Some(_) => Err(self.error(name, format!("redefinition of type alias id '{name}'"))),
            None => Ok(()),
        }
    }

    fn alias<T>(
        &mut self,
        rule: Rule,
        parse: fn(&mut Self, &mut Pairs<'s>) -> Parsed<T>,
    ) -> Parsed<(&'s str, Alias<T>)> {
        let (start, expansion_before) = (self.cursor, self.aliases.expansion);
        let mut tokens = self.read(rule)?;
        let name = child(&mut tokens).as_str();
        if name.contains('.') {
            return Err(self.error(name, "names with a '.' are reserved for dialect-defined names"));
        }
        self.aliases.deepest = 0;
        let value = parse(self, &mut tokens)?;
        let length = self.cursor - start + self.aliases.expansion - expansion_before;
        Ok((name, Alias { value, depth: self.aliases.deepest, length }))
    }

    pub(super) fn aliased_attribute(&mut self, token: &str) -> Parsed<Attr> {
        self.expand(token, self.aliases.attributes.get(&token[1..]).copied())
    }

    pub(super) fn aliased_type(&mut self, token: &str) -> Parsed<Type> {
        self.expand(token, self.aliases.types.get(&token[1..]).copied())
    }

    fn undefined_alias(&mut self, token: &str) -> Box<SyntaxError> {
        let mut error = self.error(token, format!("undefined symbol alias id '{}'", &token[1..]));
        if !self.aliases.poison(token) {
            error.is_consequence = true;
            return error;
        }
        let near = match token.split_at(1) {
            ("!", name) => suggest::correction(name, self.aliases.types.keys().copied()),
            (_, name) => suggest::correction(name, self.aliases.attributes.keys().copied()),
        };
        let Some(near) = near else { return error };
        error.message += &format!("; did you mean '{near}'?");
        error.with_fix(Some(Edit::replace(self.span_of(&token[1..]), near)))
    }

    fn expand<T>(&mut self, token: &str, alias: Option<Alias<T>>) -> Parsed<T> {
        let alias = alias.ok_or_else(|| self.undefined_alias(token))?;
        if self.nesting + alias.depth > MAX_NESTING {
            return Err(too_deep(self.offset_of(token)));
        }
        let limit = MAX_ALIAS_EXPANSION + 16 * self.text.len();
        if self.aliases.expansion + alias.length > limit {
            return Err(
                self.error(token, format!("the aliases of this file expand to more than the limit of {limit} bytes"))
            );
        }
        self.aliases.reach_depth(self.nesting + alias.depth);
        self.aliases.expansion += alias.length;
        Ok(alias.value)
    }
}
