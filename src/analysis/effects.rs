//! Whether a call leaves anything behind.

use chainrt_dialect::ops::Syntax;
use chainrt_dialect::{Module, Op};

use super::calls::CallGraph;
use crate::kernel::{Effect, Kernels};

/// Whether nothing but its results can show that `function` has run: it keeps, changes, draws and prints nothing.
pub(crate) fn leaves_no_trace(module: &Module, function: Op, kernels: &Kernels) -> bool {
    let is_traceless = |op: Op| {
        let name = module.text(module[op].name);
        match module[op].def.map(|def| def.syntax) {
            Some(Syntax::Execute | Syntax::CoreExecute) => {
                let entry =
                    module.attr(op, "op_name").and_then(|name| kernels.find(&module.text(module.as_name(name)?)));
                entry.is_some_and(|entry| {
                    use Effect::{Checks, FlowOrdered, Names, None, Reads};
                    !entry.def.waits && matches!(entry.def.effect, None | Names | Reads | FlowOrdered | Checks)
                })
            }
            Some(_) => {
                !["set_resource", "createop", "tfrt.once", "tfrt_test.", "print"].iter().any(|it| name.contains(it))
            }
            None => false,
        }
    };
    let reached = CallGraph::of(module, module.root).reachable(|op| op == function);
    reached.into_iter().flat_map(|function| module.walk(function)).all(is_traceless)
}

/// Whether `function` has no call, branch or loop.
pub(crate) fn is_straight_line(module: &Module, function: Op) -> bool {
    let names_a_function = |op: Op| module.attrs(op).iter().any(|entry| module.as_symbol(entry.1).is_some());
    module
        .children(function)
        .all(|op| module[op].regions.is_empty() && !names_a_function(op) && !module.is(op, "tfrt.case"))
}
