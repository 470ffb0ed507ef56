//! Matrix products. Sums are kept in `f32`. Halves use tensor cores, and so does `f32` if TF32 is allowed.

use cudarc::cublaslt::sys::cudaDataType;

use super::blas::{Addresses, Matmul, Stored};
use super::launch::{BLOCK, Divisor, narrow};
use super::tiles::SMALL;
use super::walk::{Piece, Walk};
use super::{Array, Cuda, Element, Error, Module};
use crate::strided::Layout;

/// Some of cuBLASLt's kernels count the batch in an axis of the grid that ends here.
const MAX_BATCH: usize = 65_535;
/// A call with fewer multiply-adds than this is estimated to take little longer than its launch.
const SMALL_CALL: usize = 1 << 27;

/// Matrices inside an array.
#[derive(Clone, Copy)]
pub struct Matrices<'a> {
    pub array: Array<'a>,
    /// From one row to the next, and from one column to the next. One of the two axes must be contiguous.
    pub strides: [usize; 2],
}

/// What cuBLASLt adds to a product as it stores it. Both have the product's type.
#[derive(Clone, Copy, Default)]
pub(super) struct Addends<'a> {
    /// The bias has an element for each column.
    pub bias: Option<Array<'a>>,
    /// The residual is laid out like the result.
    pub residual: Option<Array<'a>>,
}

#[repr(C)]
struct Operand {
    start: u64,
    row_stride: i64,
    column_stride: i64,
    packed: u64,
}

#[repr(C)]
struct Products {
    matrices: [Operand; 3],
    batch: Walk<3>,
    row_tiles: Divisor,
    column_tiles: Divisor,
    sizes: [u32; 3],
}

impl Matrices<'_> {
    /// cuBLASLt keeps columns contiguous, so it sees the transpose of a matrix whose rows are. This says how it must read
    /// a matrix to see the transpose.
    fn for_cublas(self, [rows, columns]: [usize; 2], batch_stride: isize) -> Result<Stored, Error> {
        let [down, across] = self.strides;
        let is_transposed = across != 1 && columns != 1;
        assert!(!is_transposed || down == 1 || rows == 1, "neither axis of the matrix is contiguous");
        let [lines, len, stride] = if is_transposed { [columns, rows, across] } else { [rows, columns, down] };
        let column_stride = if lines == 1 { len } else { stride };
        narrow(lines.max(column_stride), "the size of a matrix")?;
        Ok(Stored { rows: len, columns: lines, column_stride, batch_stride: batch_stride as i64, is_transposed })
    }
}

impl Cuda<'_> {
    /// Multiplies `rows` by `depth` and `depth` by `columns` matrices, none of which is empty. `batch` walks from
    /// product to product in the three arrays. The rows of `out` are contiguous.
    pub fn multiply(self, sizes: [usize; 3], batch: &Layout<3>, all: [Matrices<'_>; 3]) -> Result<(), Error> {
        self.multiply_and_add(sizes, batch, all, Addends::default())
    }

    /// As [`Self::multiply`]. Only a single product may have addends.
    pub(super) fn multiply_and_add(
        self,
        sizes @ [rows, depth, columns]: [usize; 3],
        batch: &Layout<3>,
        all @ [left, right, out]: [Matrices<'_>; 3],
        addends: Addends<'_>,
    ) -> Result<(), Error> {
        let element = out.array.element;
        assert!(!sizes.contains(&0) && left.array.element == element && right.array.element == element);
        assert!(out.strides[1] == 1 || columns == 1, "the rows of the result are not contiguous");
        let batch = Piece::whole(batch);
        let step = |matrices: Matrices<'_>, axis: usize| matrices.strides[axis] as isize;
        let mut cells = batch.clone();
        cells.axes.extend([
            (rows, [step(left, 0), 0, step(out, 0)]),
            (depth, [step(left, 1), step(right, 0), 0]),
            (columns, [0, step(right, 1), step(out, 1)]),
        ]);
        cells.check(all.map(|matrices| matrices.array.len()));
        assert!(batch.count() == 1 || addends.bias.or(addends.residual).is_none());
        addends.bias.inspect(|bias| bias.check(element, &[columns]));
        addends.residual.inspect(|residual| residual.check(element, &[out.array.len()]));

        // One call to the library takes the longest axis of the batch.
        let longest = (0..batch.axes.len()).max_by_key(|&axis| batch.axes[axis].0).unwrap_or(0);
        let count = batch.axes[longest].0;
        let work = sizes.iter().fold(count, |work, &size| work.saturating_mul(size));
        // SAFETY: every cell of every matrix has been checked to lie in its array.
        unsafe {
            if batch.count() > count && work < SMALL_CALL {
                batch.for_launches(&mut |piece| self.multiply_in_tiles(sizes, piece, all))
            } else {
                self.multiply_by_library(sizes, batch, longest, all, addends)
            }
        }
    }

    /// Makes a call for each position of the batch's axes other than `axis`.
    ///
    /// # Safety
    /// Every cell lies in its array, and the addends fit the result.
    unsafe fn multiply_by_library(
        self,
        [rows, depth, columns]: [usize; 3],
        mut batch: Piece<3>,
        axis: usize,
        all @ [left, right, out]: [Matrices<'_>; 3],
        addends: Addends<'_>,
    ) -> Result<(), Error> {
        let element = match out.array.element {
            Element::F32 => cudaDataType::CUDA_R_32F,
            Element::F16 => cudaDataType::CUDA_R_16F,
            Element::BF16 => cudaDataType::CUDA_R_16BF,
            other => panic!("no product of {other:?}"),
        };
        let uses_tf32 = self.uses_tf32 && element == cudaDataType::CUDA_R_32F;
        let (count, steps) = batch.axes.remove(axis);
        // The library gives the transpose of the result, which is the product of the transposes in reverse order.
        let matrices = [
            right.for_cublas([depth, columns], steps[1])?,
            left.for_cublas([rows, depth], steps[0])?,
            out.for_cublas([rows, columns], steps[2])?,
        ];
        let bias = addends.bias.map(|bias| self.address(bias.span));
        let residual = addends.residual.map(|residual| self.address(residual.skip(batch.starts[2]).span));
        let calls = batch.count();
        let others = Layout::new(batch.starts, batch.axes);
        for call in 0..calls {
            let starts = others.locate(call).0;
            for first in (0..count).step_by(MAX_BATCH) {
                let start = |side: usize| starts[side].wrapping_add_signed(first as isize * steps[side]);
                let [b, a, out] = [0, 1, 2].map(|side| self.address(all[side].array.skip(start(side)).span));
                let matmul = Matmul { element, uses_tf32, batch: MAX_BATCH.min(count - first) as i32, matrices };
                // SAFETY: the caller's.
                unsafe { self.gpu.matmul(matmul, Addresses { a, b, out, bias, residual }) }?;
            }
        }
        Ok(())
    }

    /// Makes one launch for the whole batch.
    ///
    /// # Safety
    /// Every cell lies in its array.
    unsafe fn multiply_in_tiles(
        self,
        [rows, depth, columns]: [usize; 3],
        batch: &Piece<3>,
        all: [Matrices<'_>; 3],
    ) -> Result<(), Error> {
        let operand = |side: usize| {
            let array = all[side].array.skip(batch.starts[side]);
            let [row_stride, column_stride] = all[side].strides.map(|stride| stride as i64);
            let row_len = if side == 0 { depth } else { columns };
            let steps = batch.axes.iter().map(|axis| axis.1[side] as i64).chain([row_stride, row_len as i64]);
            let packed = column_stride == 1 && array.is_aligned(4) && steps.into_iter().all(|step| step % 4 == 0);
            Operand { start: self.address(array.span), row_stride, column_stride, packed: packed.into() }
        };
        let [row_tiles, column_tiles] = [rows, columns].map(|len| len.div_ceil(SMALL.side));
        let size = |size| narrow(size, "the size of a matrix");
        let products = Products {
            matrices: [0, 1, 2].map(operand),
            batch: Walk::new(&batch.axes)?,
            row_tiles: Divisor::new(row_tiles)?,
            column_tiles: Divisor::new(column_tiles)?,
            sizes: [size(rows)?, size(depth)?, size(columns)?],
        };
        let blocks = batch.count() * row_tiles * column_tiles;
        // SAFETY: the caller's, and there is exactly a block for each tile.
        unsafe { self.launch(Module::Product, ["products", all[2].array.element.suffix()], blocks * BLOCK, products) }
    }
}
