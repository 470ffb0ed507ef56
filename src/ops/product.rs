//! Matrix products on tensors: batches, transposed operands, and weights that are packed once.

use chainrt_kernels::Cpu;
use chainrt_kernels::gemm::{self, Epilogue, Matrix, Output, Packed, Rows};

use super::arrays::transposed;
use super::prelude::*;

/// How the two operands of a product are to be read.
#[derive(Clone, Copy, Default)]
pub(super) struct Orientation {
    pub transposed: [bool; 2],
    /// Whether an operand that is transposed is conjugated too.
    pub conjugated: bool,
}

/// Multiplies the matrices in the last two axes of `a` and `b` into `out`. The axes before them broadcast.
pub(super) fn multiply(
    cx: &Context<'_>,
    a: &Tensor,
    b: &Tensor,
    orientation: Orientation,
    out: &mut Tensor,
) -> KernelResult<()> {
    let oriented = |operand: &Tensor, is_transposed| {
        if is_transposed { flipped(cx, operand, orientation.conjugated) } else { Ok(operand.clone()) }
    };
    let a = oriented(a, orientation.transposed[0])?;
    let (depth, columns) = (a.shape()[a.rank() - 1], out.shape()[out.rank() - 1]);
    let batch = Batch::new(&a, b, out);
    let (rows, b_transposed) = (batch.rows, orientation.transposed[1]);
    let cost = (rows * columns).saturating_mul(depth);
    // Packing costs more than one row's product, unless it is kept.
    if a.dtype() == DType::F32 && (rows > 1 || b_transposed || b.is_weight()) {
        let (shape, strides) = ([depth, columns], if b_transposed { [1, depth] } else { [columns, 1] });
        let packed = pack(cx, b, batch.sizes[1].iter().product(), depth * columns, shape, strides)?;
        let (a, packed_len) = (a.values::<f32>(), gemm::packed_len(cx.cpu.level(), shape));
        batch.for_each(cx.cpu, out.values_mut(), cost / 16, &|cpu, [left, right], data| {
            let rhs = Packed::new(cpu.level(), &packed.values()[right * packed_len..][..packed_len], shape);
            let lhs = Rows::matrix(&a[left * rows * depth..], rows, depth, depth);
            gemm::multiply(cpu, &lhs, rhs, Epilogue::default(), Output { data, stride: columns });
        });
        return Ok(());
    }
    let b = oriented(b, b_transposed)?;
    with_type!(NUMBERS, a.dtype(), T => {
        batch.for_each(cx.cpu, out.values_mut::<T>(), cost / 4, &|cpu, [left, right], data| {
            let lhs = Rows::matrix(&a.values()[left * rows * depth..], rows, depth, depth);
            multiply_generic(cpu, &lhs, &b.values()[right * depth * columns..], [columns; 2], Output { data, stride: columns });
        });
        Ok(())
    })
}

pub(super) fn multiply_generic<T: Number>(
    cpu: Cpu<'_>,
    lhs: &Rows<'_, T>,
    rhs: &[T],
    columns_and_stride: [usize; 2],
    out: Output<'_, T>,
) {
    gemm::multiply_generic(cpu, lhs, rhs, columns_and_stride, out, |sum, a, b| sum.plus(a.times(b)));
}

/// Packs `count` matrices of `source`, which start `step` apart, one after the other.
pub(super) fn pack(
    cx: &Context<'_>,
    source: &Tensor,
    count: usize,
    step: usize,
    shape: [usize; 2],
    strides: [usize; 2],
) -> KernelResult<Tensor> {
    let level = cx.cpu.level();
    let len = gemm::packed_len(level, shape);
    cx.derived(source, level.name(), &[count, step, shape[0], shape[1], strides[0], strides[1]], |cx| {
        let mut packed = cx.allocate(DType::F32, &[count, len])?;
        cx.for_rows(packed.values_mut(), len, len, |first, part| {
            for (index, out) in (first..).zip(part.chunks_mut(len)) {
                let cpu = if count == 1 { cx.cpu } else { Cpu::serial(level) };
                gemm::pack(cpu, Matrix { data: &source.values()[index * step..], shape, strides }, out);
            }
        });
        Ok(packed)
    })
}

/// With its last two axes exchanged.
fn flipped(cx: &Context<'_>, operand: &Tensor, conjugated: bool) -> KernelResult<Tensor> {
    let mut order: Shape = (0..operand.rank()).collect();
    order.swap(operand.rank() - 2, operand.rank() - 1);
    let conjugated = conjugated && DTypes::COMPLEX.contains(operand.dtype());
    cx.derived(operand, if conjugated { "adjoint" } else { "transposed" }, operand.shape(), |cx| {
        let mut result = transposed(cx, operand, &order)?;
        if conjugated {
            with_type!(INEXACT, result.dtype(), T => {
                result.values_mut::<T>().iter_mut().for_each(|element| *element = element.conjugate());
                Ok(())
            })?;
        }
        Ok(result)
    })
}

/// The separate products that make up a result.
struct Batch {
    /// The batch axes of the left operand, the right operand and the result.
    sizes: [Shape; 3],
    rows: usize,
}

impl Batch {
    /// With a single right matrix, all the left ones are one tall matrix.
    fn new(a: &Tensor, b: &Tensor, out: &Tensor) -> Self {
        let sizes = [a, b, out].map(|tensor| Shape::from_slice(&tensor.shape()[..tensor.rank() - 2]));
        if sizes[1].iter().all(|&size| size == 1) {
            return Self { sizes: Default::default(), rows: out.shape()[..out.rank() - 1].iter().product() };
        }
        Self { sizes, rows: out.shape()[out.rank() - 2] }
    }

    /// Which matrix of an operand product `index` reads.
    fn source(&self, operand: usize, mut index: usize) -> usize {
        let (mut found, mut stride) = (0, 1);
        for (&own, &size) in self.sizes[operand].iter().rev().zip(self.sizes[2].iter().rev()) {
            found += stride * (index % size % own);
            (index, stride) = (index / size, stride * own);
        }
        found
    }

    /// Many products are shared out whole; a few are each shared out in parts.
    #[expect(clippy::type_complexity, reason = "a name for the closure's type would hide its arguments")]
    fn for_each<T: Send>(
        &self,
        cpu: Cpu<'_>,
        out: &mut [T],
        cost: usize,
        product: &(dyn Fn(Cpu<'_>, [usize; 2], &mut [T]) + Sync),
    ) {
        let count: usize = self.sizes[2].iter().product();
        let (len, serial) = (out.len() / count, Cpu::serial(cpu.level()));
        let (outer, inner) = if count >= 3 * cpu.threads() { (cpu, serial) } else { (serial, cpu) };
        outer.for_rows(out, len, cost, |first, part| {
            for (index, out) in (first..).zip(part.chunks_mut(len)) {
                product(inner, [self.source(0, index), self.source(1, index)], out);
            }
        });
    }
}
