//! Adding cells around a tensor.

use chainrt_kernels::strided;
use smallvec::SmallVec;

use crate::ops::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<Pad>()];

type Sides = SmallVec<[[usize; 2]; 4]>;

/// `input` with cells of `filler`, or of zero, before and after each axis. If there are none, it is not copied.
pub(crate) fn padded(
    cx: &Context<'_>,
    input: &Tensor,
    sides: &[[usize; 2]],
    filler: Option<&Tensor>,
) -> KernelResult<Tensor> {
    if sides.as_flattened().iter().all(|&cells| cells == 0) {
        return Ok(input.clone());
    }
    let shape: Shape = input
        .shape()
        .iter()
        .zip(sides)
        .map(|(size, [before, after])| size.saturating_add(*before).saturating_add(*after))
        .collect();
    let mut out = cx.allocate(input.dtype(), &shape)?;
    with_slot!(input.dtype(), T => {
        let zero = T::default();
        strided::pad(cx.cpu, input.slots(), input.shape(), sides, filler.map_or(&zero, |filler| &filler.slots()[0]), out.slots_mut());
    });
    Ok(out)
}

/// The operand `paddings`: a row of two for each axis of `input`.
fn sides(input: Fact<'_>, paddings: Fact<'_>) -> KernelResult<Sides> {
    let ([rows, columns], rank) = (paddings.of_rank()?, input.rank()?);
    ensure!(rows.may_be(rank) && columns.may_be(2), "{paddings} must have the shape [{rank},2] for {input}");
    let cells = paddings.ints()?;
    ensure!(cells.iter().all(|&cells| cells >= 0), "paddings must not be negative: {}", Bracketed(&cells));
    Ok(cells.as_chunks().0.iter().map(|sides: &[i64; 2]| sides.map(|cells| cells as usize)).collect())
}

struct Pad;

impl Kernel for Pad {
    const DEF: KernelDef = KernelDef::pure("tf.Pad", "Surrounds a tensor with zeros.")
        .inputs(&[Input::main("input"), Input::index("paddings")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let dims = args[0].dims()?.iter().zip(sides(args[0], args[1])?);
        Ok(args[0].shaped(dims.map(|(&dim, [before, after])| dim + before + after)).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(padded(cx, &args[0], &sides(args.fact(0), args.fact(1))?, None)?.into())
    }
}
