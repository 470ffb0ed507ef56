//! Matrix products on tensors: batches, strided operands, and weights that are packed once.

use chainrt_kernels::Cpu;
use chainrt_kernels::cuda::Matrices;
use chainrt_kernels::gemm::{self, Epilogue, Matrix, Output, Packed, Rows};
use chainrt_kernels::strided::Layout;
use smallvec::SmallVec;

use crate::prelude::*;

/// How many elements of a large weight are packed at a time.
const PIECE: usize = 1 << 20;

/// An axis along which a product is repeated.
#[derive(Clone, Copy)]
pub struct BatchAxis {
    pub size: usize,
    /// In the left operand, the right operand and the result; 0 in an operand that is broadcast.
    pub strides: [usize; 3],
}

/// The outermost axis comes first.
pub type Batch = SmallVec<[BatchAxis; 2]>;

/// Where product `index` of a batch starts in the two operands and the result.
fn starts(batch: &[BatchAxis], mut index: usize) -> [usize; 3] {
    let mut starts = [0; 3];
    for axis in batch.iter().rev() {
        starts = std::array::from_fn(|side| starts[side] + index % axis.size * axis.strides[side]);
        index /= axis.size;
    }
    starts
}

fn count(batch: &[BatchAxis]) -> usize {
    batch.iter().map(|axis| axis.size).product()
}

/// Whether the right operand can be read with any strides. If not, the elements of its rows must be adjacent.
pub fn can_pack(dtype: DType) -> bool {
    dtype == DType::F32
}

/// Products of matrices that lie inside two tensors, and together fill a third.
pub struct Products {
    /// The batch axes, in the order of the result's.
    pub batch: Batch,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// The distance between rows, whose elements are adjacent.
    pub left_stride: usize,
    /// Along the depth and along the columns; see [`can_pack`].
    pub right_strides: [usize; 2],
    /// The distance between rows, whose elements are adjacent.
    pub out_stride: usize,
}

impl Products {
    /// Computes the products. Only `f32` on a CPU can have an epilogue.
    pub fn compute(
        mut self,
        cx: &Context<'_>,
        [a, b]: [&Tensor; 2],
        epilogue: Option<Epilogue<'_>>,
        out: &mut Tensor,
    ) -> KernelResult<()> {
        if let Some(gpu) = cx.gpu() {
            return self.on_gpu(gpu, [a, b], [self.left_stride, 1], out);
        }
        let Self { rows, depth, columns, left_stride, right_strides, out_stride: stride, .. } = self;
        let cost = (rows * columns).saturating_mul(depth);
        // Packing costs more than one row's product, and a variable that is trained would be packed at every call.
        if can_pack(a.dtype()) && (rows > 1 || right_strides[1] != 1 || epilogue.is_some()) {
            let shape = [depth, columns];
            let distinct: Batch = self.batch.iter().copied().filter(|axis| axis.strides[1] != 0).collect();
            let packed = pack(cx, b, &distinct, shape, right_strides)?;
            let packed_len = gemm::packed_len(cx.cpu.level(), shape);
            let mut step = packed_len;
            for axis in self.batch.iter_mut().rev().filter(|axis| axis.strides[1] != 0) {
                (axis.strides[1], step) = (step, step * axis.size);
            }
            self.for_each(cx.cpu, out.values_mut(), cost / 16, &|cpu, [left, right], data| {
                let lhs = Rows::matrix(&a.values()[left..], rows, depth, left_stride);
                let rhs = Packed::new(cpu.level(), &packed.values()[right..][..packed_len], shape);
                gemm::multiply(cpu, &lhs, rhs, epilogue.unwrap_or_default(), Output { data, stride });
            });
            return Ok(());
        }
        with_type!(NUMBERS, a.dtype(), T => {
            self.for_each(cx.cpu, out.values_mut::<T>(), cost / 4, &|cpu, [left, right], data| {
                let lhs = Rows::matrix(&a.values()[left..], rows, depth, left_stride);
                multiply_generic(cpu, &lhs, &b.values()[right..], [columns, right_strides[0]], Output { data, stride });
            });
            Ok(())
        })
    }

    /// A GPU reads either operand along its rows or down its columns, so the left one has two strides here.
    pub fn on_gpu(
        &self,
        gpu: Cuda<'_>,
        [a, b]: [&Tensor; 2],
        left_strides: [usize; 2],
        out: &Tensor,
    ) -> KernelResult<()> {
        if self.depth == 0 {
            return Ok(gpu.fill(&[0], out.span())?);
        }
        let axes = self.batch.iter().rev().map(|axis| (axis.size, axis.strides.map(|stride| stride as isize)));
        let all = [(a, left_strides), (b, self.right_strides), (out, [self.out_stride, 1])];
        let all = all.map(|(tensor, strides)| Matrices { array: tensor.array(), strides });
        Ok(gpu.multiply([self.rows, self.depth, self.columns], &Layout::new([0; 3], axes), all)?)
    }

    /// The result is cut into parts along its outermost batch axes; products along any others are interleaved in a
    /// part. Many parts are shared out whole; with only a few, each product is shared out.
    #[expect(clippy::type_complexity, reason = "a name for the closure's type would hide its arguments")]
    fn for_each<T: Send>(
        &self,
        cpu: Cpu<'_>,
        out: &mut [T],
        cost: usize,
        product: &(dyn Fn(Cpu<'_>, [usize; 2], &mut [T]) + Sync),
    ) {
        let outermost = |len, axis: &BatchAxis| if axis.size * axis.strides[2] == len { axis.strides[2] } else { len };
        let part_len = self.batch.iter().fold(out.len(), outermost);
        let (parts, serial) = (out.len() / part_len, Cpu::serial(cpu.level()));
        let per_part = count(&self.batch) / parts;
        let (outer, inner) = if parts >= 3 * cpu.threads() { (cpu, serial) } else { (serial, cpu) };
        outer.for_rows(out, part_len, cost.saturating_mul(per_part), |first, run| {
            for index in first * per_part..(first + run.len() / part_len) * per_part {
                let [left, right, start] = starts(&self.batch, index);
                product(inner, [left, right], &mut run[start - first * part_len..]);
            }
        });
    }
}

pub fn multiply_generic<T: Number>(
    cpu: Cpu<'_>,
    lhs: &Rows<'_, T>,
    rhs: &[T],
    columns_and_stride: [usize; 2],
    out: Output<'_, T>,
) {
    gemm::multiply_generic(cpu, lhs, rhs, columns_and_stride, out, |sum, a, b| sum.plus(a.times(b)));
}

/// Packs the right matrices of a batch, which lie in `source`, one after the other.
pub fn pack(
    cx: &Context<'_>,
    source: &Tensor,
    batch: &[BatchAxis],
    shape: [usize; 2],
    strides: [usize; 2],
) -> KernelResult<Tensor> {
    let level = cx.cpu.level();
    let (count, len) = (count(batch), gemm::packed_len(level, shape));
    let axes = batch.iter().map(|axis| [axis.size, axis.strides[1]]);
    let layout: SmallVec<[_; 4]> = axes.chain([shape, strides]).collect();
    cx.derived(source, level.name(), layout.as_flattened(), |cx| {
        let mut packed = cx.allocate(DType::F32, &[count, len])?;
        touch_huge_pages(cx, packed.values_mut());
        let matrix = |start: usize, shape| Matrix { data: &source.values()[start..], shape, strides };
        if count > 1 {
            cx.for_rows(packed.values_mut(), len, len, |first, part| {
                for (index, out) in (first..).zip(part.chunks_mut(len)) {
                    gemm::pack(Cpu::serial(level), matrix(starts(batch, index)[1], shape), out);
                }
            });
        } else if len > 0 {
            // Columns that each lie in one piece, as in a vocabulary's table, are let go as they are packed.
            let columns = if strides[0] == 1 { piece_columns(cx.cpu, shape[0]) } else { shape[1] };
            for (index, out) in packed.values_mut().chunks_mut(gemm::packed_len(level, [shape[0], columns])).enumerate()
            {
                let own = columns.min(shape[1] - index * columns);
                gemm::pack(cx.cpu, matrix(index * columns * strides[1], [shape[0], own]), out);
                source.release_pages();
            }
        }
        Ok(packed)
    })
}

/// Whole panels, and as many for each thread.
fn piece_columns(cpu: Cpu<'_>, depth: usize) -> usize {
    (PIECE / depth.max(1)).max(1).next_multiple_of(gemm::panel_width(cpu.level()) * cpu.threads())
}

/// A product with a weight that is read only this once, and so is packed a piece at a time. The sums are those of the
/// weight packed whole. The weight comes with its shape and its strides.
pub fn multiply_unpacked(
    cx: &Context<'_>,
    lhs: &Rows<'_, f32>,
    (source, [depth, columns], strides): (&Tensor, [usize; 2], [usize; 2]),
    epilogue: Epilogue<'_>,
    out: &mut [f32],
) -> KernelResult<()> {
    let (level, most) = (cx.cpu.level(), piece_columns(cx.cpu, depth));
    let mut space = cx.allocate(DType::F32, &[gemm::packed_len(level, [depth, most.min(columns)])])?;
    for first in (0..columns).step_by(most) {
        let shape = [depth, most.min(columns - first)];
        let packed = &mut space.values_mut()[..gemm::packed_len(level, shape)];
        gemm::pack(cx.cpu, Matrix { data: &source.values()[first * strides[1]..], shape, strides }, packed);
        let (rhs, out) = (Packed::new(level, packed, shape), Output { data: &mut out[first..], stride: columns });
        gemm::multiply(cx.cpu, lhs, rhs, epilogue.for_columns(first..first + shape[1]), out);
        if strides[0] == 1 || first + most >= columns {
            source.release_pages();
        }
    }
    Ok(())
}

/// Shares out the page faults of a new block. Left to the packing, threads meet in a huge page and both wait for it,
/// which takes milliseconds in a virtual machine whose host has yet to provide it.
pub fn touch_huge_pages(cx: &Context<'_>, block: &mut [f32]) {
    const PAGE: usize = chainrt_core::memory::HUGE_PAGE / size_of::<f32>();
    if block.len() >= 2 * PAGE {
        cx.for_rows(block, PAGE, PAGE, |_, pages| pages.chunks_mut(PAGE).for_each(|page| page[0] = 0.0));
    }
}

/// Sets every element to zero: a sum of no products.
pub fn clear(cx: &Context<'_>, out: &mut Tensor) {
    with_slot!(out.dtype(), T => cx.for_rows(out.slots_mut::<T>(), 64, 16, |_, part| part.fill(T::default())));
}
