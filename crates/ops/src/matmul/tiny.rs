//! Products of matrices so small that packing them would take longer than multiplying them.

use chainrt_kernels::Cpu;

use crate::prelude::*;

/// The most rows and columns of each matrix. A row of the result is then one vector of the widest kind.
const MAX_SIDE: usize = 16;

/// The product of two single matrices.
#[derive(Clone, Copy)]
pub(super) struct TinyProduct {
    depth: usize,
    columns: usize,
    /// The strides of the left matrix, along its rows and along the depth.
    left_strides: [usize; 2],
    /// The strides of the right matrix, along the depth and along its columns.
    right_strides: [usize; 2],
}

impl TinyProduct {
    /// `None` if the operands are not small matrices of a common dtype. Their inner sizes agree.
    pub fn of(dtype: DType, shapes: [&[usize]; 2], transposed: [bool; 2]) -> Option<Self> {
        let [&[left_rows, left_columns], &[right_rows, right_columns]] = shapes else { return None };
        let is_small =
            [left_rows, left_columns, right_rows, right_columns].iter().all(|side| (1..=MAX_SIDE).contains(side));
        if !is_small || !matches!(dtype, DType::F32 | DType::F64 | DType::I32 | DType::I64) {
            return None;
        }
        let strides = |row_len, is_transposed| if is_transposed { [1, row_len] } else { [row_len, 1] };
        Some(Self {
            depth: if transposed[0] { left_rows } else { left_columns },
            columns: if transposed[1] { right_rows } else { right_columns },
            left_strides: strides(left_columns, transposed[0]),
            right_strides: strides(right_columns, transposed[1]),
        })
    }

    pub fn compute(self, cpu: Cpu<'_>, operands: [&Tensor; 2], out: &mut Tensor) {
        match out.dtype() {
            // The sums round as those of a packed product do.
            DType::F32 => cpu.vectorized(
                #[inline(always)]
                || self.sum_products(operands, out, f32::mul_add),
            ),
            DType::F64 => self.sum_products(operands, out, |a: f64, b, sum| sum + a * b),
            DType::I32 => self.sum_products(operands, out, |a: i32, b, sum| sum.plus(a.times(b))),
            _ => self.sum_products(operands, out, |a: i64, b, sum| sum.plus(a.times(b))),
        }
    }

    #[inline(always)]
    fn sum_products<T: Number>(
        self,
        [left, right]: [&Tensor; 2],
        out: &mut Tensor,
        add_product: impl Fn(T, T, T) -> T,
    ) {
        let Self { depth, columns, left_strides, right_strides } = self;
        let [left, right] = [left.values::<T>(), right.values::<T>()];
        let mut padded = [[T::ZERO; MAX_SIDE]; MAX_SIDE];
        for (step, row) in padded[..depth].iter_mut().enumerate() {
            for (column, element) in row[..columns].iter_mut().enumerate() {
                *element = right[step * right_strides[0] + column * right_strides[1]];
            }
        }
        for (row, out) in out.values_mut::<T>().chunks_mut(columns).enumerate() {
            let mut sums = [T::ZERO; MAX_SIDE];
            for (step, weights) in padded[..depth].iter().enumerate() {
                let factor = left[row * left_strides[0] + step * left_strides[1]];
                for column in 0..MAX_SIDE {
                    sums[column] = add_product(factor, weights[column], sums[column]);
                }
            }
            out.copy_from_slice(&sums[..out.len()]);
        }
    }
}
