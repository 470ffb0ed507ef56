//! The kernels of the ops that the optimiser may move or compile.

use std::sync::Arc;

use chainrt_core::kernel::Instance;
use chainrt_dialect::keys::KeyTable;
use chainrt_dialect::views::ExecuteOp;
use chainrt_dialect::{Module, Op};

use crate::analysis::catalog::Catalog;
use crate::program::Kernels;

/// A kernel whose results depend on its operands alone, and that gives them at once.
pub(super) struct PureKernel {
    pub instance: Arc<Instance>,
    /// Whether a region may hold it.
    pub is_plannable: bool,
}

pub(super) struct PureKernels<'a> {
    catalog: Catalog<'a>,
    keys: KeyTable,
}

impl<'a> PureKernels<'a> {
    pub fn new(module: &Module, kernels: &'a Kernels) -> Self {
        Self { catalog: Catalog::new(kernels), keys: KeyTable::of(module, module.root) }
    }

    /// The kernel of a plain `executeop`, if that is pure, and the same whichever `createop`s have run.
    pub fn of(&mut self, module: &Module, op: Op) -> Option<PureKernel> {
        let execute = ExecuteOp::of(module, op).filter(|execute| execute.first_input() == 0 && !execute.is_corert())?;
        // Making a kernel that has state could itself have effects.
        let def = self.catalog.kernels().get(&execute.name())?;
        if !def.is_pure() || def.waits || !self.keys.is_settled(&execute) {
            return None;
        }
        let named = self.catalog.kernel_named_by(module, &execute);
        let is_plannable = named.entry.as_ref().is_ok_and(|entry| entry.is_plannable);
        Some(PureKernel { instance: named.instance.clone().ok()?, is_plannable })
    }

    /// Whether an `executeop` gives its results at once.
    pub fn never_waits(&self, execute: &ExecuteOp<'_>) -> bool {
        self.keys.is_settled(execute) && self.catalog.kernels().get(&execute.name()).is_some_and(|def| !def.waits)
    }
}
