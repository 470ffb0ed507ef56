//! The dialect's verifier, with its findings as diagnostics.

use chainrt_dialect as ir;

use crate::error::Diagnostic;
use crate::limits::MAX_ERRORS;
use crate::syntax;

pub(crate) fn verify(
    module: &ir::Module,
    allow_unregistered_dialects: bool,
    check_kernels: bool,
) -> Result<(), Vec<Diagnostic>> {
    let spell = &|ty| syntax::spell_type(module, ty);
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
