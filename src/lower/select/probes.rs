//! What a session wants to see of a run, and the instructions that are wrapped around others for that.

use chainrt_dialect::views::ExecuteOp;
use chainrt_dialect::{Module, Op};

use super::Selected;
use crate::runtime::instructions::probes::{Checked, Traced};

/// What a session wants to see of a run.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Probes {
    /// Every op is a stream of its own, so that every order is possible.
    pub shuffles: bool,
    pub checks_numerics: bool,
    /// The ops of the dialects are recorded too, and not only kernels.
    pub traces: bool,
}

impl Probes {
    pub fn needs_each_op(self) -> bool {
        self.shuffles || self.checks_numerics
    }

    pub(in crate::lower) fn attach(self, module: &Module, op: Op, mut selected: Selected) -> Selected {
        let execute = ExecuteOp::of(module, op);
        if let (true, None, Some(def)) = (self.traces, execute, module[op].def) {
            let name = def.name.trim_start_matches("tfrt_fallback_async.");
            selected.instruction = Box::new(Traced { name, inner: selected.instruction });
        }
        if self.checks_numerics {
            // A kernel without operands, such as a constant's, gives what its attributes hold.
            let is_source = execute.is_some_and(|execute| execute.inputs().is_empty())
                || module.is(op, "tfrt_fallback_async.get_resource");
            selected.instruction = Box::new(Checked { inner: selected.instruction, is_source });
            // A routine would run without the instruction, and so unchecked.
            selected.kernel = None;
        }
        selected
    }
}
