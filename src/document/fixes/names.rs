//! Fixes for names that are nearly those of an op, a kernel, an attribute or a function, and for the parser's slips.

use chainrt_core::kernel::declarations::Declaration;
use chainrt_dialect::names::{bare_name, qualified_name};
use chainrt_dialect::ops::{self, AttrKind};
use chainrt_dialect::views::KernelOp;
use chainrt_dialect::{Op, suggest};
use chainrt_syntax::spans::{Edit, OpSpans, Span};
use chainrt_syntax::tokens::{self, Kind, Token};
use chainrt_syntax::{identifier_bytes, identifier_text};
use foldhash::{HashMap, HashSet};

use super::{Fix, Stage};
use crate::Lint;
use crate::analysis::calls::scopes;
use crate::analysis::lint::{Allowances, allowances, is_undeclared};
use crate::document::{Document, Part};

pub(super) fn fixes(document: &Document, part: &Part) -> Vec<Fix> {
    let slips = part.errors.iter().filter_map(|(error, edit)| Some((document.span_of(error), edit.clone()?)));
    let mut fixes: Vec<Fix> = slips.map(|(subject, edit)| respelling(document, subject, edit)).collect();
    if !part.is_parsed {
        return fixes;
    }
    let ir = part.ir();
    let mut speller = Speller { document, part, allowances: allowances(ir), kernels: HashMap::default() };
    for scope in scopes(ir) {
        let symbols = ir.children(scope).filter_map(|op| str::from_utf8(&ir[ir.symbol_name(op)?]).ok()).collect();
        for function in ir.children(scope).filter(|&op| ir.is(op, ops::FUNC)) {
            // A function with ops of other dialects is meant for another tool, which wants MLIR's own `return`.
            let is_to_run = ir.walk(function).all(|op| ops::is_known_dialect(ops::dialect_of(&ir.text(ir[op].name))));
            for spans in ir.walk(function).filter_map(|op| part.spans_of(op)) {
                let mut edits = Vec::from_iter(speller.op_name(spans).filter(|_| is_to_run));
                edits.extend(speller.callees(spans, &symbols));
                edits.extend(speller.kernel(spans));
                fixes.extend(edits.into_iter().map(|edit| respelling(document, spans.whole.clone(), edit)));
            }
        }
    }
    fixes
}

fn respelling(document: &Document, subject: Span, edit: Edit) -> Fix {
    let title = match &document.text[edit.span.clone()] {
        "" => format!("add '{}'", edit.text.trim()),
        wrong => format!("change '{}' to '{}'", wrong.trim_matches('"'), edit.text.trim_matches('"')),
    };
    Fix::new(Stage::Spelling, title, subject, vec![edit])
}

/// Writes `name` in the place of a token, in quotes if that was.
fn respelt(span: Span, document: &Document, name: &str) -> Edit {
    let text = if document.text[span.clone()].starts_with('"') { format!("\"{name}\"") } else { name.to_owned() };
    Edit::replace(span, text)
}

fn says(token: &str, name: &str) -> bool {
    identifier_bytes(token).is_some_and(|bytes| *bytes == *name.as_bytes())
}

struct Speller<'a> {
    document: &'a Document,
    part: &'a Part,
    allowances: Allowances,
    /// The correction of each unknown kernel name so far, since finding one takes long.
    kernels: HashMap<String, Option<&'static str>>,
}

impl<'a> Speller<'a> {
    fn tokens(&self, spans: &OpSpans) -> Vec<Token<'a>> {
        tokens::within(self.document.source(), spans.name.end..spans.whole.end).collect()
    }

    fn is_allowed(&self, op: Op, lint: Lint) -> bool {
        self.document.options.lints.allowed.contains(&lint) || self.allowances.contains(&(op, lint))
    }

    fn op_name(&self, spans: &OpSpans) -> Option<Edit> {
        let ir = self.part.ir();
        let right = match &*ir.text(ir[spans.op].name) {
            "func.return" => ops::RETURN,
            "func.call" => "tfrt.call",
            _ if ir[spans.op].def.is_some() => return None,
            unknown => suggest::correction(unknown, ops::all().iter().map(|def| &*def.name))?,
        };
        Some(respelt(spans.name.clone(), self.document, right))
    }

    fn callees(&self, spans: &OpSpans, symbols: &HashSet<&str>) -> Vec<Edit> {
        let names_functions = |kind| matches!(kind, AttrKind::Symbol | AttrKind::Symbols);
        let is_caller =
            self.part.ir()[spans.op].def.is_some_and(|def| def.attributes.iter().any(|it| names_functions(it.kind)));
        if self.part.is_verified() || !is_caller {
            return Vec::new();
        }
        let corrected = |token: &Token<'_>| {
            let name = identifier_bytes(token.text.strip_prefix('@')?)?;
            let unknown = str::from_utf8(&name).ok().filter(|name| !symbols.contains(name))?;
            let right = suggest::correction(unknown, symbols.iter().copied())?;
            Some(Edit::replace(token.span(), format!("@{}", identifier_text(right.as_bytes()))))
        };
        self.tokens(spans).iter().filter_map(corrected).collect()
    }

    /// The corrections of a kernel's name, or else of its attributes.
    fn kernel(&mut self, spans: &OpSpans) -> Vec<Edit> {
        let ir = self.part.ir();
        let Some(kernel) = KernelOp::of(ir, spans.op) else { return Vec::new() };
        let name = kernel.name();
        let Some(def) = self.document.options.lints.kernels.get(&name) else {
            return Vec::from_iter(self.kernel_name(spans, &name));
        };
        let Some(declared) = def.declared_attributes().filter(|_| !self.is_allowed(spans.op, Lint::UnknownAttribute))
        else {
            return Vec::new();
        };
        let mut given: Vec<String> = kernel.attributes().map(|(key, _)| ir.text(key).into_owned()).collect();
        let mut edits = Vec::new();
        for wrong in given.clone().iter().filter(|key| is_undeclared(key, &declared)) {
            let right = suggest::correction(wrong, declared.iter().copied())
                .filter(|right| !given.iter().any(|key| key == right));
            // A key follows a `{` or a `,` in a dictionary, and a `[` in the pairs of the generic form.
            let is_key =
                |run: &&[Token<'_>]| matches!((run[0].text, run[2].text), ("{" | ",", "=" | "," | "}") | ("[", ","));
            let tokens = self.tokens(spans);
            let mut keys = tokens.windows(3).filter(is_key).filter(|run| says(run[1].text, wrong));
            if let (Some(right), Some(run), None) = (right, keys.next(), keys.next()) {
                edits.push(respelt(run[1].span(), self.document, right));
                given.push(right.to_owned());
            }
        }
        edits
    }

    /// An op that TensorFlow has is spelt rightly, even if it has no kernel here. So may one of a `corert` handler be.
    fn kernel_name(&mut self, spans: &OpSpans, name: &str) -> Option<Edit> {
        let is_corert = self.part.ir().text(self.part.ir()[spans.op].name).starts_with("corert.");
        if is_corert || Declaration::of(bare_name(name)).is_some() || self.is_allowed(spans.op, Lint::MissingKernel) {
            return None;
        }
        let known = self.document.options.lints.kernels.iter().map(|def| def.name());
        let right = (*self
            .kernels
            .entry(name.to_owned())
            .or_insert_with(|| suggest::correction(&qualified_name(name), known)))?;
        let tokens = self.tokens(spans);
        let is_name = |run: &&[Token<'_>]| {
            run[1].kind == Kind::String && says(run[1].text, name) && (run[0].text == "=" || run[2].text == "(")
        };
        let mut written = tokens.windows(3).filter(is_name);
        let (Some(run), None) = (written.next(), written.next()) else { return None };
        Some(respelt(run[1].span(), self.document, right))
    }
}
