//! Allocators that are certainly too small: an op's operands and results are all alive while it runs.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use chainrt_core::kernel::{Dim, TensorType};
use chainrt_core::memory::{Ledger, Metered, System};
use chainrt_dialect::{Op, Value};
use indexmap::IndexSet;

use super::catalog::{Catalog, Described};
use super::known::Known;
use super::summary::Problem;
use super::walk::Walk;
use crate::Tensor;

/// A larger operand is not made, not even of untouched zeros.
const MAX_TRIED: usize = 1 << 30;

/// A result of an op that is given an allocator with a capacity.
pub(super) struct Allocation {
    op: Op,
    allocator: Op,
    bytes: usize,
    kernel: Rc<Described>,
    operands: Vec<Rc<Known>>,
    is_real: OnceCell<bool>,
}

fn bytes(ty: &TensorType) -> Option<usize> {
    (Dim::product(ty.dims()?) * ty.dtype().size()?).get()
}

impl Allocation {
    /// A result may be a view of an operand. Only the kernel knows, so it is run with an allocator that has nothing.
    fn is_real(&self, catalog: &Catalog<'_>) -> bool {
        let operand = |known: &Rc<Known>| {
            let ty = known.ty.as_ref().filter(|ty| bytes(ty).is_some_and(|bytes| bytes <= MAX_TRIED))?;
            known.constant.clone().or_else(|| Tensor::zeros(ty.dtype(), ty.sizes().ok()?).ok())
        };
        *self.is_real.get_or_init(|| {
            let (Ok(kernel), Some(operands)) =
                (&self.kernel.instance, self.operands.iter().map(operand).collect::<Option<Vec<_>>>())
            else {
                return false;
            };
            let nothing = Metered::explicit(Arc::new(System), Ledger::new(""), Some(0));
            catalog.run(kernel, &operands, &nothing).is_err_and(|error| error.to_string().starts_with("out of memory"))
        })
    }
}

impl Walk<'_, '_> {
    pub(super) fn allocate(
        &mut self,
        op: Op,
        allocator: Value,
        kernel: Rc<Described>,
        operands: &[Value],
        results: &[Value],
    ) {
        let Some(allocator) = self.known(allocator).allocator else { return };
        for &result in results {
            if let Some(bytes) = self.known(result).ty.as_ref().and_then(bytes) {
                let (kernel, operands) = (Rc::clone(&kernel), operands.iter().map(|&it| self.known(it)).collect());
                let allocation = Allocation { op, allocator, bytes, kernel, operands, is_real: OnceCell::new() };
                self.allocations.insert(result, Rc::new(allocation));
            }
        }
    }

    pub(super) fn check_capacity(&mut self, op: Op) {
        let module = self.module;
        let values = module[op].operands.iter().copied().chain(module[op].results.iter());
        let values: IndexSet<Value> = values.filter(|value| self.allocations.contains_key(value)).collect();
        let mut alive: Vec<Rc<Allocation>> = values.iter().map(|value| Rc::clone(&self.allocations[value])).collect();
        alive.sort_by_key(|allocation| allocation.allocator);
        for own in alive.chunk_by(|a, b| a.allocator == b.allocator) {
            let (allocator, catalog) = (own[0].allocator, &self.follower.catalog);
            let capacity = module.attr(allocator, "capacity").and_then(|it| module.as_integer(it)).unwrap_or(i64::MAX);
            let exceeds = |needed: usize| i64::try_from(needed).ok().is_none_or(|needed| needed > capacity);
            if !exceeds(own.iter().map(|it| it.bytes).fold(0, usize::saturating_add)) {
                continue;
            }
            let holders: Vec<(Op, usize)> =
                own.iter().filter(|it| it.is_real(catalog)).map(|it| (it.op, it.bytes)).collect();
            let needed = holders.iter().map(|holder| holder.1).fold(0, usize::saturating_add);
            if exceeds(needed) {
                self.summary.problems.push(Problem::TooSmall { op, allocator, needed, holders });
                // Whatever uses them would say the same.
                values.iter().for_each(|value| drop(self.allocations.remove(value)));
            }
        }
    }
}
