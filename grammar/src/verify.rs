//! The dialect's verifier, with types spelled as text and its findings as diagnostics.

use chainrt_dialect as ir;
use chainrt_dialect::diagnostic::Diagnostic;
use chainrt_dialect::limits::MAX_ERRORS;

/// Runs the verifier, and gives at most [`MAX_ERRORS`] of its findings.
pub fn verify(
    module: &ir::Module,
    allow_unregistered_dialects: bool,
    check_kernels: bool,
) -> Result<(), Vec<Diagnostic>> {
    let spell = &|ty| crate::spell_type(module, ty);
    let violations =
        ir::verify::verify(module, ir::verify::Options { allow_unregistered_dialects, check_kernels, spell });
    if violations.is_empty() {
        return Ok(());
    }
    let located = |found: ir::verify::Violation| {
        Diagnostic::error(&module.source_name, found.position, found.message).with_notes(found.note)
    };
    Err(violations.into_iter().take(MAX_ERRORS).map(located).collect())
}
