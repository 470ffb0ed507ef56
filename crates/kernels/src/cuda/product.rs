//! Matrix products, by cuBLAS. Sums are kept in `f32`, and TF32 is never used.

use std::ffi::c_void;
use std::sync::PoisonError;

use cudarc::cublas::sys::{cublasComputeType_t, cublasGemmAlgo_t, cublasOperation_t, cudaDataType};

use super::error::cublas;
use super::launch::narrow;
use super::walk::{Axis, Piece};
use super::{Array, Cuda, Element, Error};
use crate::strided::Layout;

/// Matrices inside an array.
#[derive(Clone, Copy)]
pub struct Matrices<'a> {
    pub array: Array<'a>,
    /// From one row to the next, and from one column to the next. One of the two axes must be contiguous.
    pub strides: [usize; 2],
}

impl Matrices<'_> {
    /// cuBLAS keeps columns contiguous, so it sees the transpose of a matrix whose rows are. This gives how it must
    /// read a matrix to see the transpose, and the stride that it is told.
    fn for_cublas(self, [rows, columns]: [usize; 2]) -> Result<(cublasOperation_t, i32), Error> {
        let [down, across] = self.strides;
        let (operation, lines, len, stride) = if across == 1 || columns == 1 {
            (cublasOperation_t::CUBLAS_OP_N, rows, columns, down)
        } else {
            assert!(down == 1 || rows == 1, "neither axis of the matrix is contiguous");
            (cublasOperation_t::CUBLAS_OP_T, columns, rows, across)
        };
        Ok((operation, narrow(if lines == 1 { len } else { stride }, "the stride of a matrix")? as i32))
    }
}

impl Cuda<'_> {
    /// Multiplies `rows` by `depth` and `depth` by `columns` matrices, none of which is empty. `batch` walks from
    /// product to product in the three arrays. The rows of `out` are contiguous.
    pub fn multiply(
        self,
        sizes @ [rows, depth, columns]: [usize; 3],
        batch: &Layout<3>,
        all @ [left, right, out]: [Matrices<'_>; 3],
    ) -> Result<(), Error> {
        let element = out.array.element;
        assert!(!sizes.contains(&0) && left.array.element == element && right.array.element == element);
        let mut batch = Piece::whole(batch);
        let step = |matrices: Matrices<'_>, axis: usize| matrices.strides[axis] as isize;
        let mut cells = batch.clone();
        cells.axes.extend([
            (rows, [step(left, 0), 0, step(out, 0)]),
            (depth, [step(left, 1), step(right, 0), 0]),
            (columns, [0, step(right, 1), step(out, 1)]),
        ]);
        cells.check(all.map(|matrices| matrices.array.len()));

        let kind = match element {
            Element::F32 => cudaDataType::CUDA_R_32F,
            Element::F16 => cudaDataType::CUDA_R_16F,
            Element::BF16 => cudaDataType::CUDA_R_16BF,
            _ => panic!("no product of {element:?}"),
        };
        let ((left_as, left_stride), (right_as, right_stride), (out_as, out_stride)) =
            (left.for_cublas([rows, depth])?, right.for_cublas([depth, columns])?, out.for_cublas([rows, columns])?);
        assert_eq!(out_as, cublasOperation_t::CUBLAS_OP_N, "the rows of the result are not contiguous");
        let size = |size| narrow(size, "the size of a matrix").map(|size| size as i32);
        let (m, n, k) = (size(columns)?, size(rows)?, size(depth)?);
        // One call takes the longest axis of the batch.
        let longest = (0..batch.axes.len()).max_by_key(|&axis| batch.axes[axis].0).unwrap_or(0);
        let (count, steps): Axis<3> = batch.axes.remove(longest);
        let (count, [left_step, right_step, out_step]) = (size(count)?, steps.map(|step| step as i64));
        let (calls, one, zero) = (batch.count(), 1_f32, 0_f32);
        let (one, zero) = ((&raw const one).cast(), (&raw const zero).cast());
        let (others, sum_in, algorithm) = (
            Layout::new(batch.starts, batch.axes),
            cublasComputeType_t::CUBLAS_COMPUTE_32F,
            cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
        );

        self.gpu.stream.bind()?;
        let handle = self.gpu.cublas.lock().unwrap_or_else(PoisonError::into_inner);
        (0..calls).filter(|_| count > 0).try_for_each(|call| {
            let starts = others.locate(call).0;
            let [left, right, out] =
                [0, 1, 2].map(|side| self.address(all[side].array.skip(starts[side]).span) as *mut c_void);
            // SAFETY: every cell of every matrix has been checked to lie in its array. The scalars are read at once.
            self.gpu.device_memory.with_room(|| unsafe {
                if count == 1 {
                    return cublas!(cublasGemmEx(
                        handle.0,
                        right_as,
                        left_as,
                        m,
                        n,
                        k,
                        one,
                        right,
                        kind,
                        right_stride,
                        left,
                        kind,
                        left_stride,
                        zero,
                        out,
                        kind,
                        out_stride,
                        sum_in,
                        algorithm
                    ));
                }
                cublas!(cublasGemmStridedBatchedEx(
                    handle.0,
                    right_as,
                    left_as,
                    m,
                    n,
                    k,
                    one,
                    right,
                    kind,
                    right_stride,
                    right_step,
                    left,
                    kind,
                    left_stride,
                    left_step,
                    zero,
                    out,
                    kind,
                    out_stride,
                    out_step,
                    count,
                    sum_in,
                    algorithm
                ))
            })
        })
    }
}
