//! What is said of the name under the cursor: an op's reference, or a value's inferred type.

use std::rc::Rc;

use chainrt_core::ir::signature::Signature;
use chainrt_core::kernel::KernelDef;
use chainrt_dialect::{Type, Value, generate, ops};
use chainrt_syntax::spans::{Mention, Span};
use chainrt_syntax::tokens::{Kind, Token};
use chainrt_syntax::{identifier_bytes, spell_type};
use foldhash::HashSet;
use indexmap::IndexSet;

use super::{Document, Part, symbols};
use crate::analysis::calls::CallGraph;
use crate::analysis::flow::{Entries, EntryFacts, Known, OpenSizes};
use crate::program::{entry_functions, facts};

/// A function is looked at from this many of the entries that lead to it, and this many of a value's types are shown.
const MAX_CONTEXTS: usize = 8;

/// A description of some of the text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hover {
    /// What is described.
    pub span: Span,
    /// The description. Whatever comes from the document is inside a block of code.
    pub markdown: String,
}

/// A block of code, whose fence is longer than any run of backticks in it.
fn code_block(code: &str) -> String {
    let fence = "`".repeat(3.max(1 + code.split(|c| c != '`').map(str::len).max().unwrap_or(0)));
    format!("{fence}mlir\n{code}\n{fence}\n")
}

/// The reference of a TensorFlow op.
pub(super) fn kernel_reference(def: &KernelDef) -> String {
    let listed = |names: Vec<String>| names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    let operands =
        def.operands().iter().map(|input| format!("{}{}", input.name(), if input.is_list() { "..." } else { "" }));
    let attributes = def.declared_attributes().unwrap_or_default().into_iter().map(str::to_owned);
    let form = if def.effect.needs_chain() { "`executeop.seq`, since it has an effect" } else { "`executeop`" };
    let facts = [
        ("Operands", listed(operands.collect())),
        ("Attributes", listed(attributes.collect())),
        ("Dtypes", def.main_dtypes().to_string()),
        ("On a GPU", if def.cuda_dtypes().is_empty() { String::new() } else { def.cuda_dtypes().to_string() }),
        ("Run by", form.to_owned()),
    ];
    let facts = facts.iter().filter(|(_, text)| !text.is_empty()).map(|(label, text)| format!("- {label}: {text}\n"));
    format!("### {}\n\n{}\n\n{}", def.name(), def.summary(), facts.collect::<String>())
}

impl Document {
    /// Describes the op, TensorFlow op, value, function or type at `offset`.
    pub fn hover(&self, offset: usize) -> Option<Hover> {
        let part = self.part_at(offset)?;
        let token = self.token_at(offset)?;
        let markdown = match token.kind {
            Kind::Value => self.describe_value(part, &token)?,
            Kind::Symbol => {
                let mention = self.symbol_mentions(part).into_iter().find(|mention| mention.span == token.span())?;
                code_block(&format!("{} : {}", token.text, symbols::signature(part, mention.symbol)?))
            }
            Kind::Sigil => self.describe_type(part, token.text)?,
            _ => {
                let name = identifier_bytes(token.text)?;
                let kernel = || {
                    self.options.lints.kernels.get(str::from_utf8(&name).ok().filter(|_| token.kind == Kind::String)?)
                };
                ops::find(&name).map(generate::section).or_else(|| kernel().map(kernel_reference))?
            }
        };
        Some(Hover { span: token.span(), markdown })
    }

    fn describe_type(&self, part: &Part, name: &str) -> Option<String> {
        let alias = part.spans.type_aliases.iter().find(|(span, _)| &self.text[span.clone()] == name);
        let spelling = alias.map_or(name.to_owned(), |&(_, ty)| spell_type(part.ir(), ty));
        let meaning = generate::described_types().find(|(known, _)| *known == spelling).map(|(_, meaning)| meaning);
        (alias.is_some() || meaning.is_some()).then(|| code_block(&spelling) + meaning.unwrap_or_default())
    }

    /// The definition of a group describes each of its results.
    fn describe_value(&self, part: &Part, token: &Token<'_>) -> Option<String> {
        let first = part.mention_at(token.start + 1)?;
        let is_named_here = |other: &&Mention| other.span == first.span && other.is_definition == first.is_definition;
        let mut lines = Vec::new();
        for mention in part.spans.mentions.iter().filter(is_named_here).take(MAX_CONTEXTS) {
            let ty = spell_type(part.ir(), part.ir()[mention.value].ty);
            lines.push(format!("{} : {ty}", self.spelling(mention)));
            lines.extend(self.inferred(part, mention.value, token.start).into_iter().map(|fact| format!("// {fact}")));
        }
        Some(code_block(&lines.join("\n")))
    }

    /// What the analysis knows of a value that is written at `offset`, once for each way in which its callers differ.
    fn inferred(&self, part: &Part, value: Value, offset: usize) -> IndexSet<String> {
        let ir = part.ir();
        let mut found = IndexSet::new();
        if !matches!(ir[value].ty, Type::TENSOR | Type::TENSOR_HANDLE) {
            return found;
        }
        let function = part.ops_around(offset).map(|spans| spans.op).find(|&op| ir.is(op, ops::FUNC));
        let is_top_level = |&function: &_| ir.children(ir.root).any(|op| op == function);
        let Some(function) = function.filter(|function| part.is_verified() && is_top_level(function)) else {
            return found;
        };
        let callers = CallGraph::of(ir, ir.root).reaching(|op| op == function);
        let mut roots: Vec<_> = entry_functions(ir).into_iter().filter(|entry| callers.contains(entry)).collect();
        if roots.is_empty() {
            roots.push(function);
        }
        let lints = &self.options.lints;
        let mut entries = Entries::new(ir, &lints.kernels, lints.device);
        for root in roots.into_iter().take(MAX_CONTEXTS) {
            let signature = Signature::of(ir, root, &lints.kernels);
            let Some(facts) = entries.follow(root, &signature, &[], OpenSizes::AreNotBroadcast) else { continue };
            let mut seen = HashSet::default();
            let mut waiting = vec![&facts.summary];
            while let Some(summary) = waiting.pop() {
                found.extend(summary.values.get(&value).and_then(|known| describe(known, &facts)));
                let callees = summary.callees.iter().map(|callee| &callee.summary);
                waiting.extend(callees.filter(|&callee| seen.insert(Rc::as_ptr(callee))));
            }
        }
        found.truncate(MAX_CONTEXTS);
        found
    }
}

fn describe(known: &Known, facts: &EntryFacts) -> Option<String> {
    let ty = match &known.constant {
        Some(constant) => format!("{constant:?}"),
        None => facts::spell(known.ty.as_ref()?, facts, &mut facts.names()),
    };
    Some(known.place.map_or(ty.clone(), |place| format!("{ty} on {}", place.device)))
}
