//! Padding that may lie between the cells of a tensor too, and that crops where it is negative.

use super::per_axis;
use crate::arrays::{StridedCut, block, filled, write_cells};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<Pad>()];

/// The cells that are added along one axis.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Edges {
    pub low: i64,
    pub high: i64,
    /// How many lie between two neighbours.
    pub interior: i64,
}

impl Edges {
    /// The size of the padded axis. It is unknown unless nothing is added, or `size` is known.
    pub fn around(self, size: Dim) -> KernelResult<Dim> {
        ensure!(self.interior >= 0, "the padding between cells is {}, but cannot be negative", self.interior);
        let Some(cells) = size.get().map(|size| size as i128) else {
            return Ok(if self == Self::default() { size } else { Dim::UNKNOWN });
        };
        let padded =
            i128::from(self.low) + cells + (cells - 1).max(0) * i128::from(self.interior) + i128::from(self.high);
        ensure!(
            (0..=i128::from(u32::MAX)).contains(&padded),
            "padding gives an axis of {size} cells the size {padded}"
        );
        Ok((padded as usize).into())
    }
}

/// `value` is a scalar.
pub(super) fn pad(cx: &Context<'_>, input: &Tensor, value: &Tensor, edges: &[Edges]) -> KernelResult<Tensor> {
    if edges.iter().all(|&edges| edges == Edges::default()) {
        return Ok(input.clone());
    }
    let (mut shape, mut first_kept, mut kept, mut cuts) = (Shape::new(), Shape::new(), Shape::new(), Vec::new());
    for (&size, edges) in input.shape().iter().zip(edges) {
        let padded = edges.around(size.into())?.known()?;
        let step = i128::from(edges.interior) + 1;
        let cells_before =
            |place: i128| (place - i128::from(edges.low) + step - 1).div_euclid(step).clamp(0, size as i128);
        let first = cells_before(0);
        let count = (cells_before(padded as i128) - first) as usize;
        let start = (i128::from(edges.low) + first * step).clamp(0, padded as i128);
        shape.push(padded);
        first_kept.push(first as usize);
        kept.push(count);
        cuts.push(StridedCut::every(start as usize, if count > 1 { step as i64 } else { 1 }, count));
    }
    let mut out = filled(cx, value, &shape)?;
    write_cells(cx, &cuts, &block(cx, input, &first_kept, &kept)?, &mut out)?;
    Ok(out)
}

struct Pad;

impl Pad {
    /// The edges of each axis, where they are known.
    fn edges(args: &[Fact<'_>]) -> KernelResult<Vec<Option<Edges>>> {
        let rank = args[0].rank()?;
        let [low, high, interior] = [per_axis(args[2], rank)?, per_axis(args[3], rank)?, per_axis(args[4], rank)?];
        Ok((0..rank)
            .map(|axis| Some(Edges { low: low[axis]?, high: high[axis]?, interior: interior[axis]? }))
            .collect())
    }
}

impl Kernel for Pad {
    const DEF: KernelDef =
        KernelDef::pure("chainrt.Pad", "Pads before, after and between cells; a negative edge crops.")
            .inputs(&[
                Input::main("input"),
                Input::main("value"),
                Input::index("low"),
                Input::index("high"),
                Input::index("interior"),
            ])
            .attributes(&[]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].of_rank::<0>()?;
        let padded = |(edges, &size): (Option<Edges>, &Dim)| edges.map_or(Ok(Dim::UNKNOWN), |edges| edges.around(size));
        let dims = Self::edges(args)?.into_iter().zip(args[0].dims()?).map(padded);
        Ok(args[0].shaped(dims.collect::<KernelResult<Dims>>()?).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let edges: Vec<Edges> = Self::edges(&args.facts())?.into_iter().flatten().collect();
        Ok(pad(cx, &args[0], &args[1], &edges)?.into())
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        (Self::edges(args).ok()?[query.of(0)?.axis]? == Edges::default()).then_some(query.axis)
    }
}
