//! Einstein summation, as a batch of matrix products that read and write through strides.

use chainrt_core::kernel::{Equation, Label, Labels};
use chainrt_kernels::elementwise::{self, Input as Source};
use chainrt_kernels::scalar::Binary;
use chainrt_kernels::strided::Layout;

use super::view::{Axes, View};
use crate::arrays::{copy_on_gpu, zeros};
use crate::elementwise::cuda::combine;
use crate::matmul::product::{self, BatchAxis, Products};
use crate::prelude::*;

pub(super) struct Einsum(Equation);

impl Kernel for Einsum {
    const DEF: KernelDef = KernelDef::pure("tf.Einsum", "Sums of products over the axes that `equation` labels.")
        .inputs(&[Input::main("inputs").list()])
        .computes(dtype_set!(INEXACT).or(DTypes::INDICES));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Equation::parse(&attrs.get::<String>("equation")?).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let dims = self.0.result_dims(args)?;
        Ok(args[0].shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        if args.iter().any(Tensor::is_empty) {
            return Ok(zeros(cx, args[0].dtype(), cx.output_shape(0)?)?.into());
        }
        let shape = cx.output_shape(0)?;
        // Strides can be computed only for a shape whose elements can be counted.
        ensure!(
            shape.iter().try_fold(1_isize, |len, &size| len.checked_mul(size as isize)).is_some(),
            "out of memory: the result {} is too large",
            Bracketed(shape)
        );
        let result = Axes::new(&self.0.result.labels(shape.len()), shape);
        let operand = |index: usize| View::new(args[index].clone(), &self.0.operands[index].labels(args[index].rank()));
        let sums = if args.len() == 1 {
            operand(0).summed(cx, |label| result.has(label))?
        } else {
            sum_of_products(cx, [operand(0), operand(1)], &result)?
        };
        let values = sums.to_tensor(cx, &result.labels())?;
        if values.len() == shape.iter().product::<usize>() {
            return Ok(values.reshaped(shape)?.into());
        }
        Ok(on_diagonal(cx, &values, &result)?.into())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        (self.0.operands.len() == 2).then(|| Primitive::Contraction(self.0.clone()))
    }
}

impl CudaKernel for Einsum {
    const CUDA_DTYPES: DTypes = CUDA_FLOATS;
}

/// Result 0 when it repeats a label: `values` at the positions that `result` walks, and zeros elsewhere.
fn on_diagonal(cx: &Context<'_>, values: &Tensor, result: &Axes) -> KernelResult<Tensor> {
    let mut out = zeros(cx, values.dtype(), cx.output_shape(0)?)?;
    if let Some(gpu) = cx.gpu() {
        let (labels, dense) = (result.labels(), Axes::new(&result.labels(), values.shape()));
        let axes = dense.walk(&labels).rev().zip(result.walk(&labels).rev());
        let layout = Layout::new([0; 2], axes.map(|(from, to)| (to.size, [from.stride as isize, to.stride as isize])));
        copy_on_gpu(gpu, values, &layout, &out)?;
        return Ok(out);
    }
    with_slot!(out.dtype(), T => {
        let slots = out.slots_mut::<T>();
        values.slots::<T>().iter().enumerate().for_each(|(index, value)| slots[result.offset(index)].clone_from(value));
    });
    Ok(out)
}

/// The einsum of two tensors that have elements, and whose axes have these labels. No label stands twice in one place.
pub fn contraction(cx: &Context<'_>, operands: [(&Tensor, &[Label]); 2], result: &Axes) -> KernelResult<Tensor> {
    let operands = operands.map(|(tensor, labels)| View::new(tensor.clone(), labels));
    sum_of_products(cx, operands, result)?.to_tensor(cx, &result.labels())
}

/// Multiplies two operands, and sums over the labels that `result` lacks.
fn sum_of_products(cx: &Context<'_>, [first, second]: [View; 2], result: &Axes) -> KernelResult<View> {
    let first = first.summed(cx, |label| result.has(label) || second.axes.has(label))?;
    let second = second.summed(cx, |label| result.has(label) || first.axes.has(label))?;
    contract(cx, [first, second], result)
}

/// As [`sum_of_products`], where both operands have each label that is summed over.
fn contract(cx: &Context<'_>, operands: [View; 2], result: &Axes) -> KernelResult<View> {
    let [left, right] = choose_sides(operands, result);
    let batch = result.select(|label| left.axes.has(label) && right.axes.has(label));
    let (rows, columns) = (result.select(|label| !right.axes.has(label)), result.select(|label| !left.axes.has(label)));
    let depth = left.axes.select(|label| !result.has(label));
    if depth.is_empty() || (rows.is_empty() && columns.is_empty()) {
        let order = joined(&[&result.labels(), &depth]);
        return multiply_elements(cx, [left, right], &order)?.summed(cx, |label| result.has(label));
    }

    let fits = match (left.axes.merged_stride(&rows), left.axes.merged_stride(&depth)) {
        (Some(_), Some(1)) => true,
        (Some(down), Some(_)) => down == 1 && cx.device().is_gpu(),
        _ => false,
    };
    let left = if fits { left } else { left.arranged(cx, &joined(&[&batch, &rows, &depth]))? };
    let dtype = left.tensor.dtype();
    let fits = match (right.axes.merged_stride(&depth), right.axes.merged_stride(&columns)) {
        (Some(_), Some(1)) => true,
        (Some(down), Some(_)) if cx.device().is_gpu() => down == 1,
        (down, across) => down.and(across).is_some() && product::can_pack(dtype),
    };
    let right = if fits { right } else { right.arranged(cx, &joined(&[&batch, &depth, &columns]))? };
    let dense = Axes::new(&result.labels(), &result.shape(&result.labels()));
    let fits = dense.merged_stride(&rows).is_some() && dense.are_adjacent(&columns);
    let order = if fits { result.labels() } else { joined(&[&batch, &rows, &columns]) };
    let mut out = View::new(cx.allocate(dtype, &result.shape(&order))?, &order);

    let stride = |view: &View, labels: &[Label]| view.axes.merged_stride(labels).expect("it was arranged to have one");
    let batch_axis = |label| BatchAxis {
        size: result.count(&[label]),
        strides: [&left, &right, &out].map(|view| stride(view, &[label])),
    };
    let products = Products {
        batch: batch.iter().copied().map(batch_axis).collect(),
        rows: result.count(&rows),
        depth: left.axes.count(&depth),
        columns: result.count(&columns),
        left_stride: stride(&left, &rows),
        right_strides: [stride(&right, &depth), stride(&right, &columns)],
        out_stride: if rows.is_empty() { result.count(&columns) } else { stride(&out, &rows) },
    };
    let operands = [&left.tensor, &right.tensor];
    match cx.gpu() {
        Some(gpu) => products.on_gpu(gpu, operands, [products.left_stride, stride(&left, &depth)], &out.tensor)?,
        None => products.compute(cx, operands, None, &mut out.tensor)?,
    }
    Ok(out)
}

/// Puts on the right the operand that gives the result its innermost free axis, so that the product needs no
/// transposing. But a matrix whose rows are multiplied by one vector is read faster on the left than it is packed.
fn choose_sides([first, second]: [View; 2], result: &Axes) -> [View; 2] {
    let free = result.select(|label| first.axes.has(label) != second.axes.has(label));
    let [left, right] =
        if free.last().is_some_and(|&label| first.axes.has(label)) { [second, first] } else { [first, second] };
    let left_is_vector = !free.iter().any(|&label| left.axes.has(label));
    let right_has_rows = right.axes.are_adjacent(&right.axes.select(|label| !result.has(label)));
    if left_is_vector && right_has_rows && !right.tensor.is_weight() { [right, left] } else { [left, right] }
}

/// The product of each pair of elements, for contractions whose matrices would be too thin to repay a matrix product.
fn multiply_elements(cx: &Context<'_>, [a, b]: [View; 2], order: &[Label]) -> KernelResult<View> {
    let (a, b) = (a.arranged(cx, order)?.tensor, b.arranged(cx, order)?.tensor);
    let shape: Shape = a.shape().iter().zip(b.shape()).map(|(a, b)| *a.max(b)).collect();
    let mut out = cx.allocate(a.dtype(), &shape)?;
    if let Some(gpu) = cx.gpu() {
        combine(gpu, Binary::Mul, [&a, &b], &out)?;
        return Ok(View::new(out, order));
    }
    let layout = Layout::broadcast(&shape, [a.shape(), b.shape()]);
    with_type!(complex [F32 f32, F64 f64, I32 i32, I64 i64], a.dtype(), T => {
        let sources = [&a, &b].map(|operand| Source::Slice(operand.values::<T>()));
        elementwise::zip(cx.cpu, &layout, sources, out.values_mut::<T>(), 1, T::times);
        Ok(())
    })?;
    Ok(View::new(out, order))
}

fn joined(groups: &[&Labels]) -> Labels {
    groups.iter().copied().flatten().copied().collect()
}
