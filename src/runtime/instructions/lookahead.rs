//! A matmul of a list's item and a weight, in a loop that goes through the list, as a recurrent layer's input is.
//!
//! With few rows, a matmul takes the time that its weight takes to arrive. So the iteration that reaches a multiple of
//! [`AHEAD`] multiplies that many items at once, and the next iterations find their results waiting.

use std::borrow::Cow;

use chainrt_core::tensor::{DType, Object, Tensor};
use chainrt_dialect::Op;
use chainrt_ops::TensorList;
use parking_lot::Mutex;

use super::kernels::{Invocation, KernelSite};
use crate::Device;
use crate::runtime::{Instruction, StepContext, StepResult};

/// How many items are multiplied at once.
const AHEAD: usize = 32;
/// An item with more rows gains nothing from being joined with others.
const MAX_ROWS: usize = 16;
/// A weight with fewer elements stays in the cache anyway.
const MIN_WEIGHT_LEN: usize = 1 << 13;
/// The most [`Batch`]es that one run keeps.
const MAX_BATCHES: usize = 16;

/// The matmul. Its operands are the item and the weight, and then the list and the index that the item comes from.
pub(crate) struct LookAhead(pub KernelSite);

/// The results for some neighbouring items of a list.
struct Batch {
    op: Op,
    /// The list and the weight are held, so that nothing else can take their place in memory.
    list: Object,
    weight: Tensor,
    /// The index of the first item.
    first: usize,
    /// The rows of all the results, one after another.
    results: Tensor,
}

impl Instruction for LookAhead {
    fn execute(&self, cx: &mut StepContext<'_>) -> StepResult {
        let result = match self.take_from_batch(cx) {
            Some(result) => result,
            None => self.multiply(cx, cx.operands.get(0).tensor())?,
        };
        cx.give(result)
    }
}

impl LookAhead {
    fn multiply(&self, cx: &StepContext<'_>, rows: &Tensor) -> StepResult<Tensor> {
        let mut operands = [rows, cx.operands.get(1).tensor()].map(Cow::Borrowed);
        Ok(self.0.call(Invocation::plain(cx.run, cx.op, 1), &mut operands)?.0.remove(0))
    }

    /// The result from the batch that has it, which is computed first if it begins here.
    ///
    /// `None` leaves the matmul, and any error, to the op itself.
    fn take_from_batch(&self, cx: &StepContext<'_>) -> Option<Tensor> {
        let [item, weight, handle, index] = [0, 1, 2, 3].map(|operand| cx.operands.get(operand).tensor());
        let &[rows @ 1..=MAX_ROWS, _] = item.shape() else { return None };
        if item.dtype() != DType::F32
            || weight.len() < MIN_WEIGHT_LEN
            || weight.rank() != 2
            || [item.device(), weight.device(), cx.run.state.host.placement.default] != [Device::HOST; 3]
        {
            return None;
        }
        let list = handle.as_slice::<Object>()?.first()?;
        let index = usize::try_from(*index.as_slice::<i32>()?.first()?).ok()?;
        let is_ours = |batch: &Batch| {
            batch.op == cx.op && batch.list.is(list) && std::ptr::eq(batch.weight.bytes(), weight.bytes())
        };
        let batches = cx.run.scratch::<Mutex<Vec<Batch>>>();
        if index.is_multiple_of(AHEAD) {
            batches.lock().retain(|batch| !is_ours(batch));
            let results = self.multiply(cx, &stack_items(cx, TensorList::of(handle).ok()?, index, item)?).ok()?;
            let mut batches = batches.lock();
            batches.insert(0, Batch { op: cx.op, list: list.clone(), weight: weight.clone(), first: index, results });
            batches.truncate(MAX_BATCHES);
        }
        let batches = batches.lock();
        let Batch { first, results, .. } = batches.iter().find(|batch| is_ours(batch))?;
        let columns = results.shape()[1];
        let own = results.values::<f32>().chunks((rows * columns).max(1)).nth(index.checked_sub(*first)?)?;
        let mut result = Tensor::allocate(DType::F32, &[rows, columns], &cx.run.state.host.memory.host).ok()?;
        result.values_mut().copy_from_slice(own);
        Some(result)
    }
}

/// The rows of up to [`AHEAD`] items from `first` on, for as long as they are matrices of the type of `model`.
fn stack_items(cx: &StepContext<'_>, list: &TensorList, first: usize, model: &Tensor) -> Option<Tensor> {
    let is_alike = |item: &&Tensor| item.shape() == model.shape() && item.dtype() == model.dtype();
    let items: Vec<&Tensor> = (first..first + AHEAD).map_while(|index| list.get(index).filter(is_alike)).collect();
    let shape = [items.len() * model.shape()[0], model.shape()[1]];
    let mut stacked = Tensor::allocate(DType::F32, &shape, &cx.run.state.host.memory.host).ok()?;
    for (rows, item) in stacked.values_mut::<f32>().chunks_mut(model.len().max(1)).zip(items) {
        rows.copy_from_slice(item.values());
    }
    Some(stacked)
}
