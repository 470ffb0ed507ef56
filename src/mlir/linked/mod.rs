//! A build with MLIR. A program goes to it as generic text, and comes back as text or bytecode.

mod calls;
mod export;
mod isolation;

use chainrt_dialect::Position;

use self::isolation::{Budget, isolated};
use crate::error::Diagnostic;
use crate::error::{Error, Result};
use crate::limits::MAX_ERRORS;
use crate::module::{Module, ParseOptions};
use crate::source::Source;
use crate::syntax;

/// The line, the column and the text of a message. Line 0 stands for the whole file.
type Message = (u32, u32, String);
/// An error and its notes.
type Fault = (Message, Vec<Message>);
/// What a job in MLIR gives.
type Reply = Result<Vec<u8>, Vec<Fault>>;

fn unlocated(message: impl ToString) -> Vec<Fault> {
    vec![((0, 0, message.to_string()), Vec::new())]
}

pub(crate) fn text_of_bytecode(name: &str, bytecode: &[u8]) -> Result<Vec<u8>> {
    // A damaged count can make MLIR allocate or loop without end.
    let budget = Budget { memory: (1 << 30) + 64 * bytecode.len() as u64, seconds: 10 + (bytecode.len() >> 20) as u64 };
    isolated(Some(budget), || calls::text_of_bytecode(bytecode))
        .map_err(|faults| refusal(&Source::new(name, ""), "cannot read the bytecode", faults))
}

pub(super) fn bytecode_of(module: &Module) -> Result<Vec<u8>> {
    let text = export::as_unregistered(module.ir.clone());
    isolated(None, || calls::bytecode_of(module.source.name(), &text))
        .map_err(|faults| refusal(&module.source, "cannot write bytecode", faults))
}

pub(super) fn run_pipeline(module: &Module, pipeline: &str) -> Result<Vec<u8>> {
    let text = export::as_unregistered(module.ir.clone());
    isolated(None, || calls::run_pipeline(module.source.name(), &text, pipeline))
        .map_err(|faults| refusal(&module.source, "cannot run the MLIR pipeline", faults))
}

pub(super) fn verify(source: &Source, options: &ParseOptions) -> Result<()> {
    let ir = syntax::parse(source, options.allow_unregistered_dialects)
        .map_err(|diagnostics| Error::Program(source.annotate(diagnostics)))?;
    let text = export::for_irdl(ir);
    isolated(None, || calls::verify(source.name(), &text))
        .map(drop)
        .map_err(|faults| refusal(source, "MLIR's verifier", faults))
}

fn refusal(source: &Source, lead: &str, faults: Vec<Fault>) -> Error {
    let located = |(line, column, text): Message| (Position { line, column }, text.replace(export::UNCHECKED, ""));
    let diagnostic = |(error, notes): Fault| {
        let (position, text) = located(error);
        Diagnostic::error(source.name(), position, format!("{lead}: {text}")).with_notes(notes.into_iter().map(located))
    };
    Error::Program(source.annotate(faults.into_iter().take(MAX_ERRORS).map(diagnostic).collect()))
}
