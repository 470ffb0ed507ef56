//! Allocators that are certainly too small: an op's operands and results are all alive while it runs.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use chainrt_core::kernel::{Dim, TensorType};
use chainrt_core::memory::{Ledger, Metered, System};
use chainrt_dialect::views::ExecuteOp;
use chainrt_dialect::{Op, Value};
use indexmap::IndexSet;

use super::known::Known;
use super::summary::{LiveResult, Problem};
use super::walk::Walk;
use crate::Tensor;
use crate::analysis::catalog::{Catalog, NamedKernel};

/// The most bytes of an operand that is made up in order to try a kernel, although its zeros are never touched.
const MAX_TRIED_BYTES: usize = 1 << 30;

/// A result of an op that is given an allocator with a capacity.
pub(super) struct Allocation {
    op: Op,
    /// The op that makes the allocator.
    allocator: Op,
    bytes: usize,
    kernel: Rc<NamedKernel>,
    operands: Vec<Rc<Known>>,
    takes_memory: OnceCell<bool>,
}

impl Allocation {
    /// Whether the result is known to take memory, which a view of an operand does not.
    fn takes_memory(&self, catalog: &Catalog<'_>) -> bool {
        *self.takes_memory.get_or_init(|| self.fails_without_memory(catalog))
    }

    /// Only the kernel knows whether it allocates, so it is run with an allocator that has nothing to give.
    fn fails_without_memory(&self, catalog: &Catalog<'_>) -> bool {
        let Ok(kernel) = &self.kernel.instance else { return false };
        let operands: Option<Vec<Tensor>> = self.operands.iter().map(|known| example_of(known)).collect();
        let Some(operands) = operands else { return false };
        let empty = Metered::explicit(Arc::new(System), Ledger::new(""), Some(0));
        catalog.run(kernel, &operands, &empty).is_err_and(|error| error.to_string().starts_with("out of memory"))
    }
}

/// A tensor that fits what is known of a value: its constant, or else zeros.
fn example_of(known: &Known) -> Option<Tensor> {
    let ty = known.ty.as_ref()?;
    if byte_size(ty)? > MAX_TRIED_BYTES {
        return None;
    }
    known.constant.clone().or_else(|| Tensor::zeros(ty.dtype(), ty.sizes().ok()?).ok())
}

fn byte_size(ty: &TensorType) -> Option<usize> {
    (Dim::product(ty.dims()?) * ty.dtype().size()?).get()
}

fn total(bytes: impl Iterator<Item = usize>) -> usize {
    bytes.fold(0, usize::saturating_add)
}

impl Walk<'_, '_> {
    /// Notes the op's results of known size, if it is given an allocator with a capacity.
    pub(super) fn note_allocations(&mut self, execute: ExecuteOp<'_>, kernel: &Rc<NamedKernel>) {
        let Some(allocator) = execute.allocator().and_then(|value| self.known(value).allocator) else { return };
        for result in execute.outputs().iter() {
            let Some(bytes) = self.known(result).ty.as_ref().and_then(byte_size) else { continue };
            let allocation = Allocation {
                op: execute.op(),
                allocator,
                bytes,
                kernel: Rc::clone(kernel),
                operands: execute.inputs().iter().map(|&input| self.known(input)).collect(),
                takes_memory: OnceCell::new(),
            };
            self.allocations.insert(result, Rc::new(allocation));
        }
    }

    /// Reports each allocator that cannot hold its share of the op's operands and results at once.
    pub(super) fn check_capacity(&mut self, op: Op) {
        let module = self.module;
        let values = module[op].operands.iter().copied().chain(module[op].results.iter());
        let values: IndexSet<Value> = values.filter(|value| self.allocations.contains_key(value)).collect();
        let mut alive: Vec<Rc<Allocation>> = values.iter().map(|value| Rc::clone(&self.allocations[value])).collect();
        alive.sort_by_key(|allocation| allocation.allocator);
        for of_one_allocator in alive.chunk_by(|a, b| a.allocator == b.allocator) {
            if let Some(problem) = self.overflow(op, of_one_allocator) {
                self.summary.problems.push(problem);
                // Each later user of these values would get the same warning.
                for value in &values {
                    self.allocations.remove(value);
                }
            }
        }
    }

    /// The problem of `op`, if the allocations in `alive` need more than their one allocator has.
    fn overflow(&self, op: Op, alive: &[Rc<Allocation>]) -> Option<Problem> {
        let allocator = alive[0].allocator;
        let capacity = self.module.integer(allocator, "capacity").unwrap_or(i64::MAX);
        let fits = |bytes: usize| i64::try_from(bytes).is_ok_and(|bytes| bytes <= capacity);
        // The upper bound comes first, since it needs no kernel to be run.
        if fits(total(alive.iter().map(|allocation| allocation.bytes))) {
            return None;
        }
        let holders: Vec<LiveResult> = alive
            .iter()
            .filter(|allocation| allocation.takes_memory(&self.analyzer.catalog))
            .map(|allocation| LiveResult { op: allocation.op, bytes: allocation.bytes })
            .collect();
        let needed = total(holders.iter().map(|holder| holder.bytes));
        if fits(needed) { None } else { Some(Problem::TooSmall { op, allocator, needed, holders }) }
    }
}
