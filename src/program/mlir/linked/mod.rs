//! A build with MLIR. A program goes to a worker process as generic text, and comes back as text or bytecode.

mod calls;
mod export;
mod isolation;
mod protocol;
mod worker;

use chainrt_core::error::{Diagnostic, Result};
use chainrt_dialect::limits::MAX_ERRORS;
use chainrt_dialect::{Module, Position};

use self::isolation::isolated;
pub(crate) use self::isolation::{act_as_worker, set_worker};
use self::protocol::{Fault, Message, Task};
use super::Refuse;

pub(crate) fn bytecode_of(module: Module, refuse: Refuse<'_>) -> Result<Vec<u8>> {
    let name = module.source_name.clone();
    isolated(&Task::WriteBytecode { file: name.clone() }, &export::as_unregistered(module))
        .map_err(|faults| refuse(diagnostics(&name, "cannot write bytecode", faults)))
}

pub(crate) fn run_pipeline(module: Module, pipeline: &str, refuse: Refuse<'_>) -> Result<Vec<u8>> {
    let name = module.source_name.clone();
    let task = Task::RunPipeline { file: name.clone(), pipeline: pipeline.to_owned() };
    isolated(&task, &export::as_unregistered(module))
        .map_err(|faults| refuse(diagnostics(&name, "cannot run the MLIR pipeline", faults)))
}

pub(crate) fn verify(module: Module, refuse: Refuse<'_>) -> Result<()> {
    let name = module.source_name.clone();
    isolated(&Task::Verify { file: name.clone() }, &export::for_irdl(module))
        .map(drop)
        .map_err(|faults| refuse(diagnostics(&name, "MLIR's verifier", faults)))
}

/// Turns MLIR's faults into diagnostics in `file`, each of which starts with `lead`.
fn diagnostics(file: &str, lead: &str, faults: Vec<Fault>) -> Vec<Diagnostic> {
    let located = |Message { line, column, text }| (Position { line, column }, text.replace(export::UNCHECKED, ""));
    let diagnostic = |Fault { error, notes }| {
        let (position, text) = located(error);
        Diagnostic::error(file, position, format!("{lead}: {text}")).with_notes(notes.into_iter().map(located))
    };
    faults.into_iter().take(MAX_ERRORS).map(diagnostic).collect()
}
