//! A product of a list's item and a weight, in a loop that goes through the list, as a recurrent layer's input is.
//!
//! With few rows, a product takes the time that its weight takes to arrive. So the iteration that reaches a multiple of
//! [`AHEAD`] multiplies that many items at once, and the next iterations find their results waiting.

use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;

use chainrt_core::kernel::Attrs;
use chainrt_core::tensor::{DType, Object, Tensor};
use chainrt_dialect::{Op, Value as IrValue};
use chainrt_ops::TensorList;
use parking_lot::Mutex;

use super::kernels::KernelSite;
use super::{Selected, Subject};
use crate::lower::{Lowering, Unit};
use crate::runtime::{StepContext, StepResult};

const AHEAD: usize = 32;
/// With more rows, or a smaller weight, there is nothing to gain.
const MAX_ROWS: usize = 16;
const MIN_WEIGHT: usize = 1 << 13;
/// Of the products that one run keeps.
const MAX_KEPT: usize = 16;

struct Ahead {
    op: Op,
    /// They are held, so that nothing else can take their place in memory.
    list: Object,
    weight: Tensor,
    first: usize,
    products: Tensor,
}

/// `op` is a plannable `MatMul` of the item `index` of `list`, which does not change. `None` if it transposes the item.
pub(crate) fn look_ahead(lowering: &mut Lowering<'_>, op: Op, [list, index]: [IrValue; 2]) -> Option<Unit> {
    let module = lowering.module;
    if Attrs::from_ir(module, module.attr(op, "op_attrs")).get_or("transpose_a", false).ok()? {
        return None;
    }
    let (kernel, _) = KernelSite::plannable(&mut lowering.tables, Subject { module, op, name: "" });
    let execute = move |cx: &mut StepContext<'_>| {
        let product = match found_ahead(cx, &kernel) {
            Some(product) => product,
            None => multiply(cx, &kernel, cx.operands.get(0).tensor())?,
        };
        cx.give(product)
    };
    let selected = Selected { instruction: Box::new(execute), may_wait: false, is_plannable: false, shortcut: None };
    let operands = module[op].operands.iter().copied().chain([list, index]).collect();
    Some(Unit { ops: smallvec::smallvec![op], operands, results: module[op].results.iter().collect(), selected })
}

fn multiply(cx: &StepContext<'_>, kernel: &KernelSite, rows: &Tensor) -> StepResult<Tensor> {
    let operands = [rows, cx.operands.get(1).tensor()].into_iter().map(Cow::Borrowed).collect();
    Ok(kernel.call(cx.run, cx.op, operands, None, 1)?.0.remove(0))
}

/// `None` leaves the product, and any error, to the op itself.
fn found_ahead(cx: &StepContext<'_>, kernel: &KernelSite) -> Option<Tensor> {
    let [item, weight, handle, index] = [0, 1, 2, 3].map(|operand| cx.operands.get(operand).tensor());
    let (&[rows @ 1..=MAX_ROWS, depth], DType::F32) = (item.shape(), item.dtype()) else { return None };
    if weight.len() < MIN_WEIGHT || cx.run.state.uses_devices.load(Relaxed) {
        return None;
    }
    let (list, index) =
        (handle.as_slice::<Object>()?.first()?, usize::try_from(*index.as_slice::<i32>()?.first()?).ok()?);
    let is_ours = |it: &Ahead| it.op == cx.op && it.list.is(list) && std::ptr::eq(it.weight.bytes(), weight.bytes());
    let kept = cx.run.scratch::<Mutex<Vec<Ahead>>>();
    if index.is_multiple_of(AHEAD) {
        kept.lock().retain(|it| !is_ours(it));
        let items = TensorList::of(handle).ok()?;
        let is_alike = |other: &&Tensor| other.shape() == item.shape() && other.dtype() == DType::F32;
        let items: Vec<&Tensor> = (index..index + AHEAD).map_while(|at| items.get(at).filter(is_alike)).collect();
        let mut stacked =
            Tensor::allocate(DType::F32, &[items.len() * rows, depth], &cx.run.state.host.memory.host).ok()?;
        stacked
            .values_mut::<f32>()
            .chunks_mut(item.len().max(1))
            .zip(items)
            .for_each(|(to, from)| to.copy_from_slice(from.values()));
        let products = multiply(cx, kernel, &stacked).ok()?;
        let mut kept = kept.lock();
        kept.insert(0, Ahead { op: cx.op, list: list.clone(), weight: weight.clone(), first: index, products });
        kept.truncate(MAX_KEPT);
    }
    let kept = kept.lock();
    let Ahead { first, products, .. } = kept.iter().find(|it| is_ours(it))?;
    let columns = products.shape()[1];
    let own = products.values::<f32>().chunks((rows * columns).max(1)).nth(index.checked_sub(*first)?)?;
    let mut product = Tensor::allocate(DType::F32, &[rows, columns], &cx.run.state.host.memory.host).ok()?;
    product.values_mut().copy_from_slice(own);
    Some(product)
}
