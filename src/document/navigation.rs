//! Where a value or a function is defined and used, and renaming it.

use chainrt_core::error::{Error, Result};
use chainrt_dialect::Value;
use chainrt_syntax::spans::{Edit, Mention, Span};
use chainrt_syntax::{identifier_text, quoted_text};
use foldhash::{HashMap, HashSet};

use super::fixes::apply;
use super::{Document, Part};

/// A place where a name is written.
struct Occurrence {
    span: Span,
    is_definition: bool,
}

fn touches(span: &Span, offset: usize) -> bool {
    span.start <= offset && offset <= span.end
}

impl Part {
    /// The mention of a value that the cursor is at. Of a name that is both a use and a definition, it is the use.
    pub(super) fn mention_at(&self, offset: usize) -> Option<&Mention> {
        self.spans.mentions.iter().filter(|mention| touches(&mention.span, offset)).min_by_key(|it| it.is_definition)
    }

    /// The mentions within `boundary` of `values`, and of all those that must have the same name: the other results of a group, and the
    /// arguments of regions that take the names of operands. They are in the order of the text.
    pub(super) fn linked_mentions(&self, values: impl IntoIterator<Item = Value>, boundary: &Span) -> Vec<&Mention> {
        let mut by_value = HashMap::<Value, Vec<&Mention>>::default();
        let mut by_start = HashMap::<usize, Vec<Value>>::default();
        for mention in self.spans.mentions.iter().filter(|mention| boundary.contains(&mention.span.start)) {
            by_value.entry(mention.value).or_default().push(mention);
            by_start.entry(mention.span.start).or_default().push(mention.value);
        }
        let mut waiting: Vec<Value> = values.into_iter().collect();
        let mut linked = Vec::new();
        while let Some(value) = waiting.pop() {
            for mention in by_value.remove(&value).unwrap_or_default() {
                waiting.extend(by_start.remove(&mention.span.start).unwrap_or_default());
                linked.push(mention);
            }
        }
        linked.sort_by_key(|mention| (mention.span.start, mention.is_definition));
        linked.dedup_by_key(|mention| mention.span.start);
        linked
    }
}

impl Document {
    /// The name that the value, function or type alias at `offset` is defined by.
    pub fn definition(&self, offset: usize) -> Option<Span> {
        let part = self.part_at(offset)?;
        if let Some(used) = part.mention_at(offset) {
            let defines = |mention: &&Mention| mention.is_definition && mention.value == used.value;
            return part.spans.mentions.iter().find(defines).map(|mention| mention.span.clone());
        }
        if let Some(definition) = self.occurrences(part, offset).into_iter().find(|it| it.is_definition) {
            return Some(definition.span);
        }
        let name = self.token_at(offset)?.text;
        part.spans.type_aliases.iter().map(|(span, _)| span.clone()).find(|span| &self.text[span.clone()] == name)
    }

    /// Every place where the name of the value or function at `offset` is written, in the order of the text.
    pub fn references(&self, offset: usize, includes_definition: bool) -> Vec<Span> {
        let occurrences = self.part_at(offset).map(|part| self.occurrences(part, offset)).unwrap_or_default();
        occurrences.into_iter().filter(|it| includes_definition || !it.is_definition).map(|it| it.span).collect()
    }

    fn occurrences(&self, part: &Part, offset: usize) -> Vec<Occurrence> {
        if let Some(mention) = part.mention_at(offset) {
            let linked = part.linked_mentions([mention.value], &part.span).into_iter();
            return linked.map(|it| Occurrence { span: it.span.clone(), is_definition: it.is_definition }).collect();
        }
        let mentions = self.symbol_mentions(part);
        let symbol = mentions.iter().find(|mention| touches(&mention.span, offset)).map(|mention| mention.symbol);
        let own = mentions.into_iter().filter(|mention| Some(mention.symbol) == symbol);
        own.map(|it| Occurrence { span: it.span, is_definition: it.is_definition }).collect()
    }

    /// The edits that give the value or function at `offset` another name, which may be written with its `%` or `@`.
    ///
    /// It is refused if the name is taken or is no name, and while the text does not parse, since a use might be missed.
    pub fn rename(&self, offset: usize, new_name: &str) -> Result<Vec<Edit>> {
        let refuse = |reason: &str| Err(Error::Invalid(format!("cannot rename: {reason}")));
        let Some(part) = self.part_at(offset) else { return refuse("there is no value or function here") };
        let name = new_name.trim().trim_start_matches(['%', '@']);
        let edit = |Occurrence { span, .. }| match self.text.as_bytes()[span.start] {
            b'%' => Edit::replace(span, format!("%{name}")),
            b'@' => Edit::replace(span, format!("@{}", identifier_text(name.as_bytes()))),
            _ => Edit::replace(span, quoted_text(name.as_bytes())),
        };
        let edits: Vec<Edit> = self.occurrences(part, offset).into_iter().map(edit).collect();
        let Some(first) = edits.first() else { return refuse("there is no value or function here") };
        if !part.is_parsed {
            return refuse("the text has syntax errors");
        }
        let is_value = first.text.starts_with('%');
        let is_value_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$-".contains(&byte));
        if name.is_empty() || (is_value && !is_value_name) {
            return refuse(&format!("{new_name:?} is not a name"));
        }

        // Reading the result shows whether the name is free wherever it is used.
        let renamed = Self::new(&self.name, apply(&self.text, &edits), &self.options);
        let after = renamed.part_at(part.span.start).expect("renaming moves no part's start");
        let bindings = |part: &Part| part.spans.mentions.iter().map(|mention| mention.value).collect::<Vec<_>>();
        let distinct_symbols = |part: &Part| {
            let ir = part.ir();
            let named =
                ir.walk(ir.root).flat_map(|scope| ir.children(scope).map(move |op| (scope, ir.symbol_name(op))));
            named.collect::<HashSet<_>>().len()
        };
        if !after.is_parsed || bindings(after) != bindings(part) || distinct_symbols(after) != distinct_symbols(part) {
            return refuse(&format!("{} is taken, or is not a name", first.text));
        }
        Ok(edits)
    }
}
