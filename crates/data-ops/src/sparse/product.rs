//! The product of a sparse matrix and a dense one.

use chainrt_ops::arrays::transposed;
use chainrt_ops::prelude::*;

use super::I64;
use super::coordinates::{Coordinates, dense_size, sparse_dims};
use super::groups::Groups;

pub(super) const KERNELS: &[Entry] = &[entry::<SparseTensorDenseMatMul>()];

struct SparseTensorDenseMatMul {
    adjoint_a: bool,
    adjoint_b: bool,
}

/// The axes of a matrix that are the rows and the columns of its factor.
fn axes(is_adjoint: bool) -> [usize; 2] {
    if is_adjoint { [1, 0] } else { [0, 1] }
}

impl Kernel for SparseTensorDenseMatMul {
    const DEF: KernelDef = KernelDef::pure("tf.SparseTensorDenseMatMul", "Multiplies a sparse matrix by a dense one.")
        .inputs(&[Input::index("a_indices"), Input::main("a_values"), Input::of("a_shape", I64), Input::main("b")])
        .computes(dtype_set!(INEXACT).or(super::I32));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { adjoint_a: attrs.get_or("adjoint_a", false)?, adjoint_b: attrs.get_or("adjoint_b", false)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [_, rank] = sparse_dims(args[0], args[1], args[2])?;
        let b = args[3].of_rank::<2>()?;
        ensure!(rank.may_be(2), "the sparse operand has rank {rank}, but must be a matrix");
        let a = [dense_size(args[2], 0)?, dense_size(args[2], 1)?];
        let [rows, depth] = axes(self.adjoint_a).map(|axis| a[axis]);
        let [b_depth, columns] = axes(self.adjoint_b).map(|axis| b[axis]);
        ensure!(depth.may_be(b_depth), "a {} has the depth {depth}, but {} has {b_depth}", Bracketed(&a), args[3]);
        Ok(args[3].shaped([rows, columns]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = cx.output(0)?;
        let indices = cx.cast(&args[0], DType::I64)?;
        let indices = Coordinates::of(&indices);
        let [row_axis, depth_axis] = axes(self.adjoint_a);
        indices.check_bounds(args[2].values())?;
        let rows = out.shape()[0];
        let row_len = out.shape()[1];
        let entries = Groups::by_key(cx, indices.column(cx, row_axis)?.values(), rows)?;
        let b = match self.adjoint_b {
            true => cx.derived(&args[3], "transposed", args[3].shape(), |cx| transposed(cx, &args[3], &[1, 0]))?,
            false => args[3].clone(),
        };
        let cost = row_len.saturating_mul(indices.count / rows + 1);
        with_type!(complex [F32 f32, F64 f64, I32 i32], out.dtype(), T => {
            let a = args[1].values::<T>();
            let b = b.values::<T>();
            let adjusted = |value: T, is_adjoint: bool| if is_adjoint { value.conjugate() } else { value };
            cx.for_rows(out.values_mut::<T>(), row_len, cost, |first, out| {
                out.fill(<T as Number>::ZERO);
                for (sums, entries) in out.chunks_exact_mut(row_len).zip(entries.iter_from(first)) {
                    for entry in entries {
                        let factor = adjusted(a[entry], self.adjoint_a);
                        let terms = &b[indices.get(entry)[depth_axis] as usize * row_len..][..row_len];
                        for (sum, &term) in sums.iter_mut().zip(terms) {
                            *sum = sum.plus(factor.times(adjusted(term, self.adjoint_b)));
                        }
                    }
                }
            });
            Ok(out.into())
        })
    }
}
