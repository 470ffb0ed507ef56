//! Writing new text in a file's own manner: with its aliases, its indentation, its form of ops, and names that it lacks.

use chainrt_dialect::ops::{self, Syntax};
use chainrt_dialect::{Op, Type, Value};
use chainrt_syntax::spans::{Edit, Mention, OpSpans, Span};
use chainrt_syntax::type_text;
use foldhash::{HashMap, HashSet};

use crate::document::{Document, Part};

pub(super) struct Writer<'a> {
    pub document: &'a Document,
    pub part: &'a Part,
    definitions: HashMap<Value, &'a Mention>,
    /// The functions, in the order of the text.
    functions: Vec<Span>,
    /// The names that each function has, by its start.
    taken: HashSet<(usize, &'a str)>,
    /// The last number that was added to each stem of a new name, in each function.
    suffixes: HashMap<(usize, &'static str), usize>,
    /// The names that have been chosen for results that have none.
    result_names: HashMap<Op, String>,
}

impl<'a> Writer<'a> {
    pub fn new(document: &'a Document, part: &'a Part) -> Self {
        let definitions = part.spans.mentions.iter().filter(|mention| mention.is_definition);
        let functions = part.spans.ops.iter().filter(|spans| part.ir().is(spans.op, ops::FUNC));
        let mut writer = Self {
            document,
            part,
            definitions: definitions.clone().map(|mention| (mention.value, mention)).collect(),
            functions: functions.map(|spans| spans.whole.clone()).collect(),
            taken: HashSet::default(),
            suffixes: HashMap::default(),
            result_names: HashMap::default(),
        };
        writer.taken =
            definitions.map(|it| (writer.function_at(it.span.start), &document.text[it.span.clone()])).collect();
        writer
    }

    /// The start of the function that holds `offset`.
    fn function_at(&self, offset: usize) -> usize {
        self.functions.get(self.functions.partition_point(|function| function.end <= offset)).map_or(0, |it| it.start)
    }

    pub fn is_generic(&self, spans: &OpSpans) -> bool {
        self.document.text[spans.name.clone()].starts_with('"')
    }

    /// A name such as `%ready` or `%ready_2`, which is nowhere in the function of the op `near`.
    pub fn fresh_name(&mut self, stem: &'static str, near: &OpSpans) -> String {
        let function = self.function_at(near.whole.start);
        let number = self.suffixes.entry((function, stem)).or_default();
        loop {
            *number += 1;
            let name = if *number == 1 { format!("%{stem}") } else { format!("%{stem}_{number}") };
            if !self.taken.contains(&(function, &name)) {
                return name;
            }
        }
    }

    /// How a use of `value` is written. If its op names no results, an edit that names them is added.
    pub fn value_name(&mut self, value: Value, edits: &mut Vec<Edit>) -> Option<String> {
        if let Some(definition) = self.definitions.get(&value) {
            return Some(self.document.spelling(definition));
        }
        let ir = self.part.ir();
        let op = ir.defining_op(value)?;
        let spans = self.part.spans_of(op)?;
        if !self.result_names.contains_key(&op) {
            let name = self.fresh_name(if ir[value].ty == Type::CHAIN { "chain" } else { "result" }, spans);
            self.result_names.insert(op, name);
        }
        let (name, results) = (&self.result_names[&op], ir[op].results);
        let (definition, used) = match results.len() {
            1 => (name.clone(), name.clone()),
            count => (format!("{name}:{count}"), format!("{name}#{}", value.index() - results.at(0).index())),
        };
        edits.push(Edit::insert(spans.whole.start, format!("{definition} = ")));
        Some(used)
    }

    /// How a type is written at the op `near`: by an alias, if the file has defined one by then.
    pub fn type_name(&self, ty: Type, near: &OpSpans) -> String {
        let alias =
            self.part.spans.type_aliases.iter().find(|(span, aliased)| *aliased == ty && span.end < near.whole.start);
        alias.map_or_else(|| type_text(self.part.ir(), ty), |(span, _)| self.document.text[span.clone()].to_owned())
    }

    /// The text of an op that gives a chain. It is generic if `near` is so by choice, as in a file for other MLIR tools.
    pub fn chain_op(&self, result: &str, op: &str, operands: &[(String, Type)], near: &OpSpans) -> String {
        let names = operands.iter().map(|(name, _)| &**name).collect::<Vec<_>>().join(", ");
        let types = operands.iter().map(|&(_, ty)| self.type_name(ty, near)).collect::<Vec<_>>().join(", ");
        let has_custom_form =
            self.part.ir()[near.op].def.is_some_and(|def| !matches!(def.syntax, Syntax::Generic | Syntax::Kernel));
        if self.is_generic(near) && has_custom_form {
            format!("{result} = \"{op}\"({names}) : ({types}) -> {}", self.type_name(Type::CHAIN, near))
        } else if operands.is_empty() {
            format!("{result} = {op}")
        } else {
            format!("{result} = {op} {names} : {types}")
        }
    }

    /// Puts an op before another, and before the comments that stand directly above that.
    pub fn line_before(&self, next: &OpSpans, op: &str) -> Edit {
        let document = self.document;
        let mut start = document.line_around(next.whole.start).start;
        let indentation = &document.text[start..next.whole.start];
        if !indentation.trim().is_empty() {
            return Edit::insert(next.whole.start, format!("{op} "));
        }
        while start > self.part.span.start
            && let above = document.line_around(start - 1)
            && document.text[above.clone()].trim_start().starts_with("//")
        {
            start = above.start;
        }
        Edit::insert(start, format!("{indentation}{op}{}", document.newline()))
    }

    /// Gives an op another operand. Where the arguments of its regions take their names from that, they are renamed too.
    pub fn replace_operand(&self, spans: &OpSpans, position: usize, name: &str) -> Vec<Edit> {
        let operand = spans.operands[position].clone();
        let mut edits = vec![Edit::replace(operand.clone(), name)];
        if self.part.ir()[spans.op].regions.is_empty() {
            return edits;
        }
        let arguments = self.part.spans.mentions.iter().filter(|it| it.is_definition && it.span.start == operand.start);
        let after_operand = operand.end..spans.whole.end;
        for mention in self.part.linked_mentions(arguments.map(|mention| mention.value), &after_operand) {
            let written = mention.span.start..mention.span.start + self.document.spelling(mention).len();
            edits.push(Edit::replace(written, name));
        }
        edits
    }
}
