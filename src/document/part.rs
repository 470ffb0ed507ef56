//! One program of a document, as far as it could be read.

use std::cell::OnceCell;
use std::panic::resume_unwind;
use std::thread;

use chainrt_core::error::{Diagnostic, Error};
use chainrt_dialect as ir;
use chainrt_dialect::Op;
use chainrt_syntax::spans::{Edit, OpSpans, Span, Spans};
use chainrt_syntax::{Reading, Text, read_with_spans, verify};
use foldhash::HashMap;

use crate::{LintOptions, Module, ParseOptions};

/// The stack of a main thread, which the limits on nesting are set for.
const VERIFIER_STACK: usize = 8 << 20;

pub(super) struct Part {
    pub span: Span,
    /// The ops that were read whole. Unless the part is verified, only their structure can be relied on.
    pub module: Module,
    pub spans: Spans,
    /// The errors of the parser, or else of the verifier. Some come with the edit that mends them.
    pub errors: Vec<(Diagnostic, Option<Edit>)>,
    pub is_parsed: bool,
    parsing: ParseOptions,
    /// The index of each op in `spans.ops`.
    op_indices: OnceCell<HashMap<Op, usize>>,
}

impl Part {
    pub fn read(name: &str, text: &str, span: Span, first_line: u32, allow_unregistered_dialects: bool) -> Self {
        let allow_unregistered_dialects =
            allow_unregistered_dialects || chainrt_import::is_model_text(text[span.clone()].as_bytes());
        let Reading { module, spans, mut errors } =
            read_with_spans(name, text, span.clone(), first_line, allow_unregistered_dialects);
        let is_parsed = errors.is_empty();
        if is_parsed && let Err(violations) = verify(&module, allow_unregistered_dialects, false) {
            errors.extend(violations.into_iter().map(|violation| (violation, None)));
        }
        Self {
            span,
            module: Module::of(module, Text::new(name, "")),
            spans,
            errors,
            is_parsed,
            parsing: ParseOptions { allow_unregistered_dialects },
            op_indices: OnceCell::new(),
        }
    }

    pub fn ir(&self) -> &ir::Module {
        &self.module.ir
    }

    pub fn is_verified(&self) -> bool {
        self.errors.is_empty()
    }

    pub fn errors(&self) -> impl Iterator<Item = Diagnostic> {
        self.errors.iter().map(|(error, _)| error.clone())
    }

    pub fn diagnostics(&self, lints: &LintOptions) -> Vec<Diagnostic> {
        if !self.is_verified() {
            return self.errors().collect();
        }
        // The two take about as long as each other, and an editor waits for both.
        let (module, parsing) = (&self.module, &self.parsing);
        let (verdict, warnings) = thread::scope(|scope| {
            let verify = || module.verify_runnable(parsing);
            let verifier = thread::Builder::new().stack_size(VERIFIER_STACK).spawn_scoped(scope, verify);
            let warnings = module.lint(lints);
            (verifier.map_or_else(|_| verify(), |it| it.join().unwrap_or_else(|panic| resume_unwind(panic))), warnings)
        });
        match verdict {
            Ok(()) => warnings.to_vec(),
            Err(Error::Program(errors)) => errors.to_vec(),
            Err(error) => vec![Diagnostic::error(&self.ir().source_name, ir::Position::default(), error.to_string())],
        }
    }

    /// Where an op stands. One that the text only implies, such as an outermost module, stands nowhere.
    pub fn spans_of(&self, op: Op) -> Option<&OpSpans> {
        let index = || self.spans.ops.iter().enumerate().map(|(index, spans)| (spans.op, index)).collect();
        Some(&self.spans.ops[*self.op_indices.get_or_init(index).get(&op)?])
    }

    /// The ops that hold `offset`, the innermost first.
    pub fn ops_around(&self, offset: usize) -> impl Iterator<Item = &OpSpans> {
        self.spans.ops.iter().filter(move |spans| spans.whole.start <= offset && offset <= spans.whole.end)
    }
}
