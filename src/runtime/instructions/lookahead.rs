//! A matmul of a list's item and a weight, in a loop that goes through the list, as a recurrent layer's input is.
//!
//! With few rows, a matmul takes the time that its weight takes to arrive. So the iteration that reaches a multiple of
//! [`AHEAD`] multiplies that many items at once, and the next iterations find their results waiting.

use std::borrow::Cow;
use std::iter::repeat_n;

use chainrt_core::error::Severity;
use chainrt_core::kernel::Context;
use chainrt_core::tensor::{DType, Object, Tensor};
use chainrt_dialect::Op;
use chainrt_ops::TensorList;
use chainrt_ops::arrays::{assemble, cut_up};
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
    results: Results,
}

enum Results {
    /// The rows of all the results, one after another. The host copies each out when it is needed, into its cache.
    Joined(Tensor),
    /// One launch cuts the results apart on a GPU, where each later copy would cost as much as a small matmul.
    Apart(Vec<Tensor>),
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
        let device = cx.run.state.host.placement.default;
        // The transfer guard must see every copy that the op would make, and it does not see that of a constant.
        if item.dtype() != DType::F32
            || weight.len() < MIN_WEIGHT_LEN
            || weight.rank() != 2
            || item.device() != device
            || (weight.device() != device && !weight.is_from_constants())
        {
            return None;
        }
        let list = handle.as_slice::<Object>()?.first()?;
        let index = usize::try_from(*index.as_slice::<i32>()?.first()?).ok()?;
        let is_ours = |batch: &Batch| batch.op == cx.op && batch.list.is(list) && is_same(&batch.weight, weight);
        let batches = cx.run.scratch::<Mutex<Vec<Batch>>>();
        if index.is_multiple_of(AHEAD) {
            batches.lock().retain(|batch| !is_ours(batch));
            let results = self.multiply_items(cx, TensorList::of(handle).ok()?, index, item)?;
            let mut batches = batches.lock();
            batches.insert(0, Batch { op: cx.op, list: list.clone(), weight: weight.clone(), first: index, results });
            batches.truncate(MAX_BATCHES);
        }
        let batches = batches.lock();
        let Batch { first, results, .. } = batches.iter().find(|batch| is_ours(batch))?;
        let mut result = results.get(cx, index.checked_sub(*first)?, rows)?;
        result.set_from_constants(item.is_from_constants() && weight.is_from_constants());
        Some(result)
    }

    /// The results of up to [`AHEAD`] items from `first` on, for as long as they are matrices like `model`.
    fn multiply_items(&self, cx: &StepContext<'_>, list: &TensorList, first: usize, model: &Tensor) -> Option<Results> {
        let (&[rows, depth], device) = (model.shape().as_array()?, model.device());
        let is_alike =
            |item: &&Tensor| item.shape() == model.shape() && item.dtype() == model.dtype() && item.device() == device;
        let items = (first..first + AHEAD).map_while(|index| list.get(index).filter(is_alike));
        let pieces: Vec<_> = items.enumerate().map(|(position, item)| (position * item.len(), item)).collect();

        let StepContext { run, op, .. } = *cx;
        let allocator = run.state.host.memory.allocator(device);
        let warn = |message: &str| run.log(op, Severity::Warning, message);
        let context = Context::new(run.environment(device, &allocator, &warn), &[]);
        let _streams = device.is_gpu().then(|| run.enter_gpu_streams());
        let mut stacked = context.allocate(DType::F32, &[pieces.len() * rows, depth]).ok()?;
        assemble(&context, &pieces, &mut stacked).ok()?;
        let joined = self.multiply(cx, &stacked).ok().filter(|joined| joined.device() == device)?;
        if device == Device::HOST {
            return Some(Results::Joined(joined));
        }
        let mut apart = Vec::with_capacity(pieces.len());
        let keep = |_, result| {
            apart.push(result);
            Ok(())
        };
        cut_up(&context, &joined, repeat_n([rows, joined.shape()[1]], pieces.len()), keep).ok()?;
        Some(Results::Apart(apart))
    }
}

impl Results {
    /// The result of the item at `position` in the batch. Every item has so many rows.
    fn get(&self, cx: &StepContext<'_>, position: usize, rows: usize) -> Option<Tensor> {
        let joined = match self {
            Self::Joined(joined) => joined,
            Self::Apart(results) => return results.get(position).cloned(),
        };
        let columns = joined.shape()[1];
        let own = joined.values::<f32>().chunks((rows * columns).max(1)).nth(position)?;
        let mut result = Tensor::allocate(DType::F32, &[rows, columns], &cx.run.state.host.memory.host).ok()?;
        result.values_mut().copy_from_slice(own);
        Some(result)
    }
}

/// Whether two tensors have their elements in the same memory.
fn is_same(a: &Tensor, b: &Tensor) -> bool {
    let place = |tensor: &Tensor| match tensor.on_gpu() {
        Some((_, span)) => (tensor.device(), span.address(), tensor.len()),
        None => (tensor.device(), tensor.bytes().as_ptr().addr() as u64, tensor.len()),
    };
    place(a) == place(b)
}
