//! A build with MLIR. A program goes to it as generic text, and comes back as text or bytecode.

mod calls;
mod export;
mod isolation;

use chainrt_core::error::{Diagnostic, Error, Result};
use chainrt_dialect::limits::MAX_ERRORS;
use chainrt_dialect::{Module, Position};

use self::isolation::{Budget, isolated};
use super::Refuse;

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
        .map_err(|faults| Error::Program(diagnostics(name, "cannot read the bytecode", faults).into_iter().collect()))
}

pub(crate) fn bytecode_of(module: Module, refuse: Refuse<'_>) -> Result<Vec<u8>> {
    let (name, text) = (module.source_name.clone(), export::as_unregistered(module));
    isolated(None, || calls::bytecode_of(&name, &text))
        .map_err(|faults| refuse(diagnostics(&name, "cannot write bytecode", faults)))
}

pub(crate) fn run_pipeline(module: Module, pipeline: &str, refuse: Refuse<'_>) -> Result<Vec<u8>> {
    let (name, text) = (module.source_name.clone(), export::as_unregistered(module));
    isolated(None, || calls::run_pipeline(&name, &text, pipeline))
        .map_err(|faults| refuse(diagnostics(&name, "cannot run the MLIR pipeline", faults)))
}

pub(crate) fn verify(module: Module, refuse: Refuse<'_>) -> Result<()> {
    let (name, text) = (module.source_name.clone(), export::for_irdl(module));
    isolated(None, || calls::verify(&name, &text))
        .map(drop)
        .map_err(|faults| refuse(diagnostics(&name, "MLIR's verifier", faults)))
}

fn diagnostics(file: &str, lead: &str, faults: Vec<Fault>) -> Vec<Diagnostic> {
    let located = |(line, column, text): Message| (Position { line, column }, text.replace(export::UNCHECKED, ""));
    let diagnostic = |(error, notes): Fault| {
        let (position, text) = located(error);
        Diagnostic::error(file, position, format!("{lead}: {text}")).with_notes(notes.into_iter().map(located))
    };
    faults.into_iter().take(MAX_ERRORS).map(diagnostic).collect()
}
