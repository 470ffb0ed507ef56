//! The checks of a program that is to run, beyond those of the verifier.

use chainrt_core::error::Diagnostic;
use chainrt_core::ir::signature::{Role, Signature};
use chainrt_dialect::conventions::{defined_functions, initialization_rank};

use super::source::refuse;
use crate::{LoadOptions, Module, ParseOptions, Program};

impl Module {
    /// Refuses what the verifier accepts, but no session can be started from: `return` in the place of `tfrt.return`,
    /// an op that the dialects do not have, an elided constant, an initializer that takes inputs, and the like.
    ///
    /// If `parsing` allows unregistered dialects, a module whose functions hold ops that are not defined here is taken
    /// to be meant for another tool, and passes. TensorFlow ops without a kernel are left to [`Self::lint`].
    pub fn verify_runnable(&self, parsing: &ParseOptions) -> crate::Result<()> {
        let ir = &self.ir;
        let mut ops = defined_functions(ir).flat_map(|function| ir.walk(function));
        if parsing.allow_unregistered_dialects && ops.any(|op| ir[op].def.is_none()) {
            return Ok(());
        }
        let options = LoadOptions { as_written: true, ..LoadOptions::default() };
        Program::new(self.clone(), &options)?;
        let mut faults = Vec::new();
        for function in defined_functions(ir).filter(|&function| initialization_rank(ir, function).is_some()) {
            let signature = Signature::of(ir, function, &options.kernels);
            if signature.argument_roles.iter().any(|role| !matches!(role, Role::Chain | Role::Allocator)) {
                let message = format!(
                    "a session runs @{} by itself, so it can take only chains and allocators",
                    signature.name()
                );
                faults.push(Diagnostic::error(&ir.source_name, ir[function].location.position, message));
            }
        }
        if faults.is_empty() { Ok(()) } else { Err(refuse(&self.text, faults)) }
    }
}
