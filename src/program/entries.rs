//! What a server asks about a program's entries before it calls them.

use std::collections::BTreeMap;

use chainrt_core::error::{Diagnostic, Error, Result};
use chainrt_core::ir::signature::Role;
use chainrt_dialect::conventions::defined_functions;
use chainrt_dialect::suggest;

use super::fetch::function_named;
use super::{Module, Program, entry_functions};
use crate::analysis::flow::Failures;
use crate::runtime::code::FunctionId;
use crate::{Parameter, SessionOptions, passes};

impl Program {
    /// The module that was lowered.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// Whether anything but its results can show that a function has run: a write, a print or a random draw.
    pub fn has_effects(&self, function: &str) -> Result<bool> {
        Ok(!self.leaves_no_trace(self.find(function)?.0))
    }

    /// The entries that are proved to fail at every call in a session of these options, each with the reason.
    ///
    /// Such an entry lacks a kernel, or always runs an op that cannot take the stated types, or that needs a variable or
    /// a table which nothing initializes.
    pub fn failing_entries(&self, options: &SessionOptions) -> BTreeMap<String, Diagnostic> {
        let ir = &self.module.ir;
        let failures = Failures::of(ir, &self.options.kernels, options.device, &options.initializers);
        let entries = entry_functions(ir);
        let reason = |(index, function)| {
            let missing_kernel = self.blockers(FunctionId(index)).and_then(|missing| missing.first().cloned());
            Some((
                self.signatures[index].name().to_owned(),
                missing_kernel.or_else(|| failures.of_every_call(function))?,
            ))
        };
        defined_functions(ir)
            .enumerate()
            .filter(|(_, function)| entries.contains(function))
            .filter_map(reason)
            .collect()
    }

    /// The program in which the entry `name` computes just the `outputs`.
    pub(crate) fn pruned(&self, name: &str, outputs: &[&str]) -> Result<Self> {
        let signature = self.function(name)?;
        let mut module = Module::clone(&self.module);
        let function = function_named(&module.ir, name)?;
        if !entry_functions(&module.ir).contains(&function) {
            return Err(Error::Invalid(format!("@{name} is no entry, so its results cannot be chosen")));
        }
        let names = || signature.outputs().iter().map(Parameter::name);
        if let Some(unknown) = outputs.iter().find(|&&output| !names().any(|name| name == output)) {
            return Err(Error::Invalid(format!(
                "@{name} has no output {unknown:?}{}",
                suggest::hint(unknown, names())
            )));
        }
        let mut is_wanted = names().map(|name| outputs.contains(&name));
        let is_kept = |role: &Role| *role != Role::Tensor || is_wanted.next() == Some(true);
        let is_kept: Vec<bool> = signature.result_roles.iter().map(is_kept).collect();
        passes::prune(&mut module.ir, function, &is_kept, &self.options.kernels);
        Self::new(module, &self.options)
    }
}
