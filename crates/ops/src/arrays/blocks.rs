//! Moving blocks of the spatial axes to and from the batch or the channels.

use chainrt_core::kernel::{Blocking, Padding, PartialInts};

use super::padding::sides;
use super::splitting::block;
use super::{copy_strided, padded, strides};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    portable_entry::<BatchToSpaceND>(),
    portable_entry::<DepthToSpace>(),
    portable_entry::<SpaceToBatchND>(),
    portable_entry::<SpaceToDepth>(),
];

/// Reads `input` in the shape `factors`, and gives its axes in `order`, as a tensor of `shape`.
fn regrouped(
    cx: &Context<'_>,
    input: &Tensor,
    factors: &[usize],
    order: &[usize],
    shape: &[usize],
) -> KernelResult<Tensor> {
    let (mut out, strides) = (cx.allocate(input.dtype(), shape)?, strides(factors));
    copy_strided(cx, input, 0, order.iter().map(|&axis| (factors[axis], strides[axis] as isize)), &mut out)?;
    Ok(out)
}

/// The size of a block on each spatial axis.
fn block_sizes(args: &[Fact<'_>]) -> KernelResult<Shape> {
    let blocks = Shape::from_slice(Dim::to_sizes(&args[1].as_shape()?)?);
    ensure!(!blocks.contains(&0), "block_shape must be positive: {}", Bracketed(&blocks));
    args[0].of_rank_at_least(blocks.len() + 1)?;
    Ok(blocks)
}

/// The size of a block on each spatial axis, and the cells that are added or removed there.
fn blocks_and_sides(args: &[Fact<'_>]) -> KernelResult<(Shape, Padding)> {
    let blocks = block_sizes(args)?;
    let sides = sides(args[2], blocks.len())?;
    Ok((blocks, sides))
}

fn blocking(args: &[Fact<'_>]) -> Option<Blocking> {
    let sizes = block_sizes(args).ok()?;
    let before = |sides: PartialInts| sides.iter().step_by(2).map(|cells| cells.to_dim().get()).collect();
    Some(Blocking { before: args[2].partial_ints().ok().and_then(before), sizes })
}

/// The result of either op while its sides are not known, as they are not for images of an open size.
fn type_without_sides(args: &[Fact<'_>]) -> Types {
    let mut dims = Dims::from_slice(args[0].dims()?);
    dims[..=block_sizes(args)?.len()].fill(Dim::UNKNOWN);
    Ok(args[0].shaped(dims).into())
}

struct SpaceToBatchND;

impl Kernel for SpaceToBatchND {
    const DEF: KernelDef =
        KernelDef::pure("tf.SpaceToBatchND", "Pads, and moves the cells of each block to the batch.")
            .inputs(&[Input::main("input"), Input::index("block_shape"), Input::index("paddings")])
            .only_moves_elements();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        if args[2].value().is_err() {
            return type_without_sides(args);
        }
        let ((blocks, sides), mut dims) = (blocks_and_sides(args)?, Dims::from_slice(args[0].dims()?));
        for (axis, (block, [before, after])) in (1..).zip(blocks.into_iter().zip(sides)) {
            let size = dims[axis] + before + after;
            let divides = size.map(|size| size % block).may_be(0);
            ensure!(divides, "axis {axis} of {} is padded to {size}, which is not a multiple of {block}", args[0]);
            (dims[0], dims[axis]) = (dims[0] * block, size.map(|size| size / block));
        }
        Ok(args[0].shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let ((blocks, mut sides), shape) = (blocks_and_sides(&args.facts())?, cx.output_shape(0)?);
        sides.insert(0, [0, 0]);
        sides.resize(shape.len(), [0, 0]);
        let (input, spatial) = (padded(cx, &args[0], &sides, None)?, blocks.len());
        let mut factors = Shape::from_slice(&input.shape()[..1]);
        factors.extend(shape[1..].iter().zip(blocks).flat_map(|(&tiles, block)| [tiles, block]));
        factors.push(shape[spatial + 1..].iter().product());
        let (within, across) = ((1..=spatial).map(|axis| 2 * axis), (0..=spatial).map(|axis| 2 * axis + 1));
        let order: Shape = within.chain([0]).chain(across).collect();
        Ok(regrouped(cx, &input, &factors, &order, shape)?.into())
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        blocking(args).map(Primitive::SpaceToBatch)
    }
}

struct BatchToSpaceND;

impl Kernel for BatchToSpaceND {
    const DEF: KernelDef = KernelDef::pure("tf.BatchToSpaceND", "Moves cells from the batch into blocks, and crops.")
        .inputs(&[Input::main("input"), Input::index("block_shape"), Input::index("crops")])
        .only_moves_elements();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        if args[2].value().is_err() {
            return type_without_sides(args);
        }
        let ((blocks, sides), mut dims) = (blocks_and_sides(args)?, Dims::from_slice(args[0].dims()?));
        for (axis, (&block, [before, after])) in (1..).zip(blocks.iter().zip(sides)) {
            let divides = dims[0].map(|size| size % block).may_be(0);
            ensure!(divides, "the batch of {} is not a multiple of the block {}", args[0], Bracketed(&blocks));
            let (size, cropped) = (dims[axis] * block, before + after);
            ensure!(
                size.get().is_none_or(|size| cropped <= size),
                "cannot crop {cropped} of the {size} cells of axis {axis}"
            );
            (dims[0], dims[axis]) = (dims[0].map(|size| size / block), size.map(|size| size - cropped));
        }
        Ok(args[0].shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let ((blocks, sides), shape) = (blocks_and_sides(&args.facts())?, cx.output_shape(0)?);
        let (spatial, (tiles, rest)) = (blocks.len(), args[0].shape()[1..].split_at(blocks.len()));
        let factors = [&blocks, &shape[..1], tiles, &[rest.iter().product()]].concat();
        let interleaved = (0..spatial).flat_map(|axis| [spatial + 1 + axis, axis]);
        let order: Shape = [spatial].into_iter().chain(interleaved).chain([2 * spatial + 1]).collect();
        let (mut whole, mut begin) = (Shape::from_slice(shape), Shape::from_elem(0, shape.len()));
        for axis in 0..spatial {
            (whole[axis + 1], begin[axis + 1]) = (tiles[axis] * blocks[axis], sides[axis][0]);
        }
        Ok(block(cx, &regrouped(cx, &args[0], &factors, &order, &whole)?, &begin, shape)?.into())
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        blocking(args).map(Primitive::BatchToSpace)
    }
}

/// Square blocks of an image.
struct Squares {
    side: usize,
    channels_first: bool,
}

impl Squares {
    fn read(attrs: &Attrs) -> KernelResult<Self> {
        let side = attrs.get("block_size")?;
        ensure!((2..=i32::MAX as usize).contains(&side), "block_size is {side}, but must be in [2, {}]", i32::MAX);
        Ok(Self { side, channels_first: attrs.choice("data_format", &[("NHWC", false), ("NCHW", true)], true)? })
    }

    /// The axes of the height, the width and the channels.
    fn axes(&self) -> [usize; 3] {
        if self.channels_first { [2, 3, 1] } else { [1, 2, 3] }
    }

    /// The type of `input` with each spatial axis and the channels resized.
    fn result(&self, input: Fact<'_>, to_depth: bool) -> Types {
        let mut dims = input.of_rank::<4>()?;
        let steps = [(self.side, to_depth), (self.side, to_depth), (self.side * self.side, !to_depth)];
        for (axis, (factor, shrinks)) in self.axes().into_iter().zip(steps) {
            let divides = !shrinks || dims[axis].map(|size| size % factor).may_be(0);
            ensure!(divides, "axis {axis} of {input} must be a multiple of {factor}");
            dims[axis] = if shrinks { dims[axis].map(|size| size / factor) } else { dims[axis] * factor };
        }
        Ok(input.shaped(dims).into())
    }

    fn rearrange(&self, cx: &Context<'_>, input: &Tensor, to_depth: bool) -> Tensors {
        let shape = cx.output_shape(0)?;
        let deep = if to_depth { shape } else { input.shape() };
        let [height, width, depth] = self.axes().map(|axis| deep[axis]);
        // Each layout is an order of these six.
        let sizes = [deep[0], height, self.side, width, self.side, depth / (self.side * self.side)];
        let (wide, deep) = if self.channels_first {
            ([0, 5, 1, 2, 3, 4], [0, 2, 4, 5, 1, 3])
        } else {
            ([0, 1, 2, 3, 4, 5], [0, 1, 3, 2, 4, 5])
        };
        let (from, to): ([usize; 6], _) = if to_depth { (wide, deep) } else { (deep, wide) };
        let mut places = [0; 6];
        (0..6).for_each(|place| places[from[place]] = place);
        Ok(regrouped(cx, input, &from.map(|factor| sizes[factor]), &to.map(|factor| places[factor]), shape)?.into())
    }
}

macro_rules! depth_ops {
    ($($name:ident $summary:literal, to_depth: $to_depth:literal;)*) => {$(
        struct $name(Squares);

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary).inputs(&[Input::main("input")]).only_moves_elements().keeps_leading_axes(0, 3);

            fn create(attrs: &Attrs) -> KernelResult<Self> {
                Squares::read(attrs).map(Self)
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                self.0.result(args[0], $to_depth)
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                self.0.rearrange(cx, &args[0], $to_depth)
            }
        }
    )*};
}

depth_ops! {
    DepthToSpace "Spreads the channels over square blocks.", to_depth: false;
    SpaceToDepth "Moves the cells of each square block to the channels.", to_depth: true;
}
