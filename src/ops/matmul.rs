//! Matrix multiplication.

use super::prelude::*;
use super::product::{self, Orientation};

pub(super) const KERNELS: &[Entry] = &[entry::<BatchMatMulV2>(), entry::<MatMul>()];

/// The rows and columns of the product of two matrices with these last two axes.
fn product_dims(args: &[Fact<'_>], matrices: [[Dim; 2]; 2], orientation: Orientation) -> KernelResult<[Dim; 2]> {
    let [[rows, left_depth], [right_depth, columns]] = [0, 1]
        .map(|side| if orientation.transposed[side] { [matrices[side][1], matrices[side][0]] } else { matrices[side] });
    ensure!(
        left_depth.may_be(right_depth),
        "cannot multiply {} by {}: the inner sizes are {left_depth} and {right_depth}",
        args[0],
        args[1]
    );
    Ok([rows, columns])
}

fn multiply(cx: &Context<'_>, args: &Args<'_>, orientation: Orientation) -> Tensors {
    let mut out = cx.output(0)?;
    product::multiply(cx, &args[0], &args[1], orientation, &mut out)?;
    Ok(out.into())
}

struct MatMul(Orientation);

impl Kernel for MatMul {
    const DEF: KernelDef = KernelDef::pure("tf.MatMul", "The product of two matrices.")
        .inputs(&[Input::main("a"), Input::main("b")])
        .computes(DTypes::NUMBERS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let transposed = [attrs.get_or("transpose_a", false)?, attrs.get_or("transpose_b", false)?];
        Ok(Self(Orientation { transposed, conjugated: false }))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].shaped(product_dims(args, [args[0].of_rank()?, args[1].of_rank()?], self.0)?).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        multiply(cx, &args, self.0)
    }
}

struct BatchMatMulV2(Orientation);

impl Kernel for BatchMatMulV2 {
    const DEF: KernelDef = KernelDef::pure("tf.BatchMatMulV2", "Products of the last two axes; the others broadcast.")
        .inputs(&[Input::main("x"), Input::main("y")])
        .computes(DTypes::NUMBERS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self(Orientation {
            transposed: [attrs.get_or("adj_x", false)?, attrs.get_or("adj_y", false)?],
            conjugated: true,
        }))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (x, y) = (args[0].of_rank_at_least(2)?, args[1].of_rank_at_least(2)?);
        let ((x_batch, x), (y_batch, y)) = (x.split_at(x.len() - 2), y.split_at(y.len() - 2));
        let Some(batch) = Dim::broadcast(x_batch, y_batch) else {
            bail!("the batch axes of {} and {} do not broadcast", args[0], args[1])
        };
        Ok(args[0].shaped(batch.into_iter().chain(product_dims(args, [[x[0], x[1]], [y[0], y[1]]], self.0)?)).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        multiply(cx, &args, self.0)
    }
}
