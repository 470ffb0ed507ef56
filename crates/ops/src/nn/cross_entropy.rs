//! The cross-entropy of a softmax, with its gradient.

use chainrt_kernels::strided::{self, Layout};

use super::softmax::log_softmax;
use crate::arrays::checked_indices;
use crate::elementwise::{EXPENSIVE, broadcast_type, plain_ops};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] =
    &[entry::<SoftmaxCrossEntropyWithLogits>(), entry::<SparseSoftmaxCrossEntropyWithLogits>()];

plain_ops! {
    SoftmaxCrossEntropyWithLogits(features, labels) -> [loss, backprop] DTypes::FLOATS,
        "The loss of each row against a distribution, and its gradient.", dense_types,
        |cx, args| with_type!(FLOATS, args[0].dtype(), T => dense::<T>(cx, args));
}

fn dense_types(args: &[Fact<'_>]) -> Types {
    let gradient = broadcast_type(args[0].dtype(), args)?;
    let &[batch, classes] = gradient.dims().unwrap_or(&[Dim::UNKNOWN; 2]) else {
        bail!("{} and {} must broadcast to a matrix", args[0], args[1])
    };
    Ok([args[0].shaped([batch]), args[0].shaped([batch, classes])].into())
}

fn expanded<T: Number>(cx: &Context<'_>, operand: Tensor, shape: &[usize]) -> KernelResult<Tensor> {
    if operand.shape() == shape {
        return Ok(operand);
    }
    let mut out = cx.allocate(T::DTYPE, shape)?;
    strided::copy::<T>(cx.cpu, operand.values(), &Layout::broadcast(shape, [operand.shape()]), out.values_mut());
    Ok(out)
}

fn dense<T: Elementary>(cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
    let (shape, mut losses) = (cx.output_shape(1)?, cx.output(0)?);
    let classes = shape[1];
    if classes == 0 {
        losses.values_mut().fill(T::ZERO);
        return Ok([losses, cx.output(1)?].into());
    }
    let (mut gradient, labels) =
        (cx.writable(expanded::<T>(cx, args.take(0), shape)?)?, expanded::<T>(cx, args.take(1), shape)?);
    let (logs, labels) = (gradient.values_mut::<T>(), labels.values::<T>());
    log_softmax(cx, logs, classes);
    cx.for_rows(losses.values_mut::<T>(), 1, classes, |first, part| {
        let rows = logs[first * classes..].chunks(classes).zip(labels[first * classes..].chunks(classes));
        for (loss, (logs, labels)) in part.iter_mut().zip(rows) {
            *loss = T::ZERO.minus(dot(logs, labels));
        }
    });
    cx.for_rows(logs, classes, EXPENSIVE * classes, |first, part| {
        cx.cpu.vectorized(
            #[inline(always)]
            || {
                for (x, &label) in part.iter_mut().zip(&labels[first * classes..]) {
                    *x = x.exponential().minus(label);
                }
            },
        );
    });
    Ok([losses, gradient].into())
}

/// The independent sums let it vectorise.
fn dot<T: Number>(a: &[T], b: &[T]) -> T {
    const LANES: usize = 16;
    let mut sums = [T::ZERO; LANES];
    for (a, b) in a.chunks(LANES).zip(b.chunks(LANES)) {
        sums.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (&a, &b))| *sum = sum.plus(a.times(b)));
    }
    sums.into_iter().fold(T::ZERO, T::plus)
}

struct SparseSoftmaxCrossEntropyWithLogits;

impl Kernel for SparseSoftmaxCrossEntropyWithLogits {
    const DEF: KernelDef = KernelDef::pure(
        "tf.SparseSoftmaxCrossEntropyWithLogits",
        "The loss of each row against the index of its class, and its gradient.",
    )
    .inputs(&[Input::main("features"), Input::index("labels")])
    .computes(DTypes::FLOATS)
    .outputs(&[Output::one("loss"), Output::one("backprop")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let ([rows, classes], [labels]) = (args[0].of_rank()?, args[1].of_rank()?);
        let Some(batch) = rows.merge(labels) else {
            bail!("{} must have a label for each row of {}", args[1], args[0])
        };
        ensure!(classes != 0.into(), "{} must have at least one class", args[0]);
        Ok([args[0].shaped([batch]), args[0].shaped([batch, classes])].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        with_type!(FLOATS, args[0].dtype(), T => sparse::<T>(cx, args))
    }

    fn mapped_axis(&self, _: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        (query.axis == 0).then_some(0)
    }
}

fn sparse<T: Elementary>(cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
    let classes = args[0].shape()[1];
    let labels = checked_indices(cx, &args[1], classes)?;
    let (mut losses, mut gradient) = (cx.output(0)?, cx.writable(args.take(0))?);
    let (logs, labels) = (gradient.values_mut::<T>(), labels.values::<i64>());
    log_softmax(cx, logs, classes);
    for ((loss, row), &label) in losses.values_mut::<T>().iter_mut().zip(logs.chunks(classes)).zip(labels) {
        *loss = T::ZERO.minus(row[label as usize]);
    }
    cx.for_rows(logs, classes, EXPENSIVE * classes, |first, part| {
        cx.cpu.vectorized(
            #[inline(always)]
            || {
                for (row, &label) in part.chunks_mut(classes).zip(&labels[first..]) {
                    for x in row.iter_mut() {
                        *x = x.exponential();
                    }
                    row[label as usize] = row[label as usize].minus(T::ONE);
                }
            },
        );
    });
    Ok([losses, gradient].into())
}
