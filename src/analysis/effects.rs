//! What each op does besides giving its results, as the definitions of the op and of its kernel say.

use chainrt_core::kernel::{ArrayUse, Effect};
use chainrt_dialect::keys::KeyTable;
use chainrt_dialect::ops::{Effects, Syntax};
use chainrt_dialect::views::KernelOp;
use chainrt_dialect::{Module, Op};

use super::calls::CallGraph;
use crate::program::Kernels;

/// The effects of the ops of one module. It does not borrow the module, so a pass can ask it while it rewrites.
pub(crate) struct EffectTable<'a> {
    kernels: &'a Kernels,
    keys: KeyTable,
}

impl<'a> EffectTable<'a> {
    pub fn new(module: &Module, kernels: &'a Kernels) -> Self {
        Self { kernels, keys: KeyTable::of(module, module.root) }
    }

    /// The effect of the op itself, without those of the functions and regions that it runs.
    pub fn of(&self, module: &Module, op: Op) -> Effect {
        let Some(def) = module[op].def else { return Effect::Unknown };
        match (def.syntax, def.effects) {
            (Syntax::Execute | Syntax::CoreExecute, _) => self.of_kernel(module, op),
            // A batch is pure to MLIR, but it holds its operands in a queue, and runs a function.
            (Syntax::BatchFunction, _) => Effect::Unknown,
            (Syntax::Function, _) => Effect::None,
            (_, Effects::Pure | Effects::Constant | Effects::Passive | Effects::RunsBodies | Effects::Terminator) => {
                Effect::None
            }
            (_, Effects::Prints) => Effect::Prints,
            (_, Effects::ReadsSlots) => Effect::Reads,
            (_, Effects::WritesSlot) => Effect::Writes,
            (_, Effects::Unknown) => Effect::Unknown,
        }
    }

    fn of_kernel(&self, module: &Module, op: Op) -> Effect {
        let Some(kernel) = KernelOp::of(module, op) else { return Effect::Unknown };
        // If a `createop` says something else, the kernel that runs depends on which of the two ops comes first.
        if !self.keys.is_settled(&kernel) {
            return Effect::Unknown;
        }
        match self.kernels.get(&kernel.name()) {
            Some(def) if def.is_pure() && def.waits => Effect::Reaches,
            Some(def) => def.effect,
            None => Effect::Unknown,
        }
    }
}

/// Whether nothing but its results can show that `function` has run: it keeps, changes, draws and prints nothing.
pub(crate) fn leaves_no_trace(module: &Module, function: Op, kernels: &Kernels) -> bool {
    let effects = EffectTable::new(module, kernels);
    let is_traceless = |op: Op| {
        matches!(
            effects.of(module, op),
            Effect::None | Effect::Names | Effect::Reads | Effect::Checks | Effect::Array(ArrayUse::Size)
        )
    };
    let reached = CallGraph::of(module, module.root).reachable(|op| op == function);
    reached.into_iter().flat_map(|function| module.walk(function)).all(is_traceless)
}
