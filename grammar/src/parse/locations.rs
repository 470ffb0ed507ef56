//! `loc(...)`.

use chainrt_dialect::{Attr, AttrData, Location, LocationData, Position};

use super::{Parsed, Parser, child, child_if};
use crate::grammar::{Pair, Pairs, Rule};

impl<'s> Parser<'s> {
    /// The location of an op or an argument. Only there may an alias be used before its definition.
    pub(super) fn trailing_location(&mut self, token: Pair<'s>) -> Parsed<Attr> {
        let place = child(&mut token.into_inner());
        let text = place.as_str();
        if place.as_rule() == Rule::dialect_attribute && self.aliases.attribute(text).is_none() {
            let placeholder = self.module.intern_attr(AttrData::Dialect { text: text.into(), ty: None });
            self.aliases.deferred.entry(placeholder).or_insert(text);
            return Ok(placeholder);
        }
        self.place(place)
    }

    pub(super) fn resolve_deferred_locations(&mut self) {
        let mut resolved = foldhash::HashMap::default();
        for (placeholder, token) in std::mem::take(&mut self.aliases.deferred) {
            match self.aliased_location(token) {
                Ok(location) => drop(resolved.insert(placeholder, location)),
                Err(error) => self.errors.push(error),
            }
        }
        if resolved.is_empty() {
            return;
        }
        let resolve = |location: &mut Location| {
            location.stated = location.stated.map(|stated| resolved.get(&stated).copied().unwrap_or(stated));
        };
        for op in self.module.walk(self.module.root).collect::<Vec<_>>() {
            resolve(&mut self.module[op].location);
            for region in self.module[op].regions.clone() {
                for block in self.module[region].clone() {
                    self.module[block].argument_locations.iter_mut().for_each(resolve);
                }
            }
        }
    }

    fn aliased_location(&mut self, token: &str) -> Parsed<Attr> {
        let attr = self.aliased_attribute(token)?;
        match self.module[attr] {
            AttrData::Location(_) => Ok(attr),
            _ => Err(self.error(token, format!("expected a location, but '{token}' is another attribute"))),
        }
    }

    /// What stands between the parentheses of `loc(...)`.
    pub(super) fn place(&mut self, token: Pair<'s>) -> Parsed<Attr> {
        let (rule, text) = (token.as_rule(), token.as_str());
        if rule == Rule::dialect_attribute {
            return self.aliased_location(text);
        }
        let data = self.nested(text, |parser| {
            let mut parts = token.into_inner();
            Ok(match rule {
                Rule::file_place => parser.file_place(parts)?,
                Rule::named_place => {
                    let name = parser.string(child(&mut parts).as_str())?;
                    let inner = parts.next().map(|inner| parser.place(inner)).transpose()?;
                    LocationData::Named {
                        name,
                        child: inner.filter(|&inner| *parser.location(inner) != LocationData::Unknown),
                    }
                }
                Rule::call_site => {
                    let callee = parser.place(child(&mut parts))?;
                    LocationData::CallSite { callee, caller: parser.place(child(&mut parts))? }
                }
                Rule::fused_place => parser.fused_place(parts)?,
                _ => LocationData::Unknown,
            })
        })?;
        Ok(self.module.intern_attr(AttrData::Location(data)))
    }

    fn location(&self, place: Attr) -> &LocationData {
        match &self.module[place] {
            AttrData::Location(data) => data,
            _ => &LocationData::Unknown,
        }
    }

    fn file_place(&mut self, mut parts: Pairs<'s>) -> Parsed<LocationData> {
        let file = self.string(child(&mut parts).as_str())?;
        let number = |token: Pair<'_>| {
            token.as_str().parse().map_err(|_| self.error(token.as_str(), "expected a 32-bit number"))
        };
        let line = number(child(&mut parts))?;
        let start = Position { line, column: parts.next().map_or(Ok(0), number)? };
        let mut end = start;
        if let Some(mut numbers) = parts.next().map(|range| range.into_inner().rev()) {
            end.column = numbers.next().map_or(Ok(start.column), number)?;
            end.line = numbers.next().map_or(Ok(line), number)?;
        }
        Ok(LocationData::File { file, start, end })
    }

    /// As MLIR does: flattens parts with the same metadata, and drops unknown and repeated ones.
    fn fused_place(&mut self, mut tokens: Pairs<'s>) -> Parsed<LocationData> {
        let metadata =
            child_if(&mut tokens, Rule::properties).map(|token| self.attribute(&mut token.into_inner())).transpose()?;
        let mut parts = indexmap::IndexSet::new();
        for token in tokens {
            let part = self.place(token)?;
            match self.location(part) {
                LocationData::Unknown => {}
                LocationData::Fused { metadata: inner, parts: nested } if *inner == metadata => parts.extend(nested),
                _ => drop(parts.insert(part)),
            }
        }
        if metadata.is_none() && parts.len() <= 1 {
            return Ok(parts.first().map_or(LocationData::Unknown, |&only| self.location(only).clone()));
        }
        if parts.is_empty() {
            parts.insert(self.module.intern_attr(AttrData::Location(LocationData::Unknown)));
        }
        Ok(LocationData::Fused { metadata, parts: parts.into_iter().collect() })
    }
}
