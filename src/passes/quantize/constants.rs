//! The values that constants alone decide, such as a weight that is stored in a slot and then transposed.

use std::sync::Arc;

use chainrt_core::kernel::Instance;
use chainrt_core::memory::Metered;
use chainrt_core::tensor::attribute;
use chainrt_dialect::{Module, Op, Value};
use foldhash::HashMap;

use crate::Tensor;
use crate::analysis::catalog::Catalog;
use crate::analysis::slots::Slots;
use crate::passes::pure_kernels::PureKernels;
use crate::program::Kernels;

/// A longer chain of ops on constants is not followed, which bounds the recursion.
const MAX_DEPTH: usize = 64;

pub(super) struct Constants<'a> {
    kernels: PureKernels<'a>,
    catalog: Catalog<'a>,
    slots: Slots,
    /// For each value, whether constants alone decide it.
    is_constant: HashMap<Value, bool>,
    /// The values that [`Self::of`] has computed since it was last called, so that it computes none twice.
    computed: HashMap<Value, Tensor>,
}

impl<'a> Constants<'a> {
    pub fn new(module: &Module, kernels: &'a Kernels) -> Self {
        Self {
            kernels: PureKernels::new(module, kernels),
            catalog: Catalog::new(kernels),
            slots: Slots::of(module),
            is_constant: HashMap::default(),
            computed: HashMap::default(),
        }
    }

    /// The kernel of a plain `executeop`, if that is pure.
    pub fn kernel(&mut self, module: &Module, op: Op) -> Option<Arc<Instance>> {
        Some(self.kernels.of(module, op)?.instance)
    }

    pub fn decides(&mut self, module: &Module, value: Value) -> bool {
        self.is_constant(module, value, 0)
    }

    pub fn of(&mut self, module: &Module, value: Value) -> Option<Tensor> {
        self.computed.clear();
        self.decides(module, value).then(|| self.compute(module, value, 0))?
    }

    /// A literal scalar of `f32`.
    pub fn scalar(&self, module: &Module, value: Value) -> Option<f32> {
        let attr = literal(module, module.defining_op(self.slots.stored(value).unwrap_or(value))?)?;
        let tensor = attribute::tensor_of(module, attr).ok().filter(|tensor| tensor.rank() == 0)?;
        tensor.as_slice().map(|only| only[0])
    }

    fn is_constant(&mut self, module: &Module, value: Value, depth: usize) -> bool {
        if let Some(&known) = self.is_constant.get(&value) {
            return known;
        }
        let source = self.slots.stored(value).unwrap_or(value);
        let is_constant = module.defining_op(source).is_some_and(|op| {
            literal(module, op).is_some()
                || depth < MAX_DEPTH
                    && self.kernel(module, op).is_some()
                    && module[op].operands.iter().all(|&operand| self.is_constant(module, operand, depth + 1))
        });
        self.is_constant.insert(value, is_constant);
        is_constant
    }

    fn compute(&mut self, module: &Module, value: Value, depth: usize) -> Option<Tensor> {
        let value = self.slots.stored(value).unwrap_or(value);
        let op = module.defining_op(value).filter(|_| depth <= MAX_DEPTH)?;
        if let Some(attr) = literal(module, op) {
            return attribute::tensor_of(module, attr).ok();
        }
        if !self.computed.contains_key(&value) {
            let operands = module[op].operands.iter().map(|&operand| self.compute(module, operand, depth + 1));
            let operands: Vec<Tensor> = operands.collect::<Option<_>>()?;
            let kernel = self.kernel(module, op)?;
            let results = self.catalog.run(&kernel, &operands, Metered::system()).ok()?;
            self.computed.extend(module[op].results.iter().zip(results.0));
        }
        self.computed.get(&value).cloned()
    }
}

fn literal(module: &Module, op: Op) -> Option<chainrt_dialect::Attr> {
    module.attr(op, "value").filter(|_| module.is(op, "tfrt_fallback_async.const_dense_tensor"))
}
