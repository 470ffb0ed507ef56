//! Gathers and scatters whose indices are coordinates on several leading axes.

use chainrt_core::Device;
use chainrt_core::device::transfer::Intent;

use super::rows::{Fold, NOWHERE, fold_rows, put_rows, ravel, take_rows};
use super::zeros;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    portable_entry::<GatherNd>(),
    entry::<ScatterNd>(),
    entry::<TensorScatterAdd>(),
    entry::<TensorScatterMax>(),
    entry::<TensorScatterMin>(),
    entry::<TensorScatterSub>(),
    entry::<TensorScatterUpdate>(),
];

pub(crate) const COORDINATES: Input = Input::of("indices", DTypes::INDICES.or(DTypes::of(&[DType::I16, DType::U16])));

/// What becomes of coordinates that are out of bounds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BadIndices {
    Refuse,
    Ignore,
}

impl BadIndices {
    pub fn read(attrs: &Attrs) -> KernelResult<Self> {
        let choices =
            [("", Self::Refuse), ("DEFAULT", Self::Refuse), ("ERROR", Self::Refuse), ("IGNORE", Self::Ignore)];
        attrs.choice("bad_indices_policy", &choices, true)
    }

    /// `GatherNd`, with its checks, for a tensor that need be no operand. The indices are operand 1.
    pub fn gather(self, cx: &Context<'_>, source: &Tensor, args: &Args<'_>) -> KernelResult<Tensor> {
        let indices = &args[1];
        let shape = slices(args.fact(1), Dim::from_sizes(source.shape()))?;
        let Some((gpu, size)) = cx.gpu().zip(source.dtype().size()) else {
            let (rows, _) = self.rows(cx, indices, source.shape())?;
            return take_rows(cx, source, rows.values(), Dim::to_sizes(&shape)?);
        };
        let rows = self.rows_on_gpu(cx, gpu, indices, source.shape())?;
        let (indexed, row_shape) = source.shape().split_at(indices.shape()[indices.rank() - 1]);
        let sizes = [1, 1, indexed.iter().product(), size * row_shape.iter().product::<usize>()];
        let out = cx.allocate(source.dtype(), Dim::to_sizes(&shape)?)?;
        gpu.gather(sizes, source.span(), rows.array(), out.span())?;
        Ok(out)
    }

    /// Writes `updates` into `out`, or with a `fold` combines them with it. An error changes nothing.
    pub fn scatter(
        self,
        cx: &Context<'_>,
        fold: Option<Fold>,
        [indices, updates]: [Fact<'_>; 2],
        out: &mut Tensor,
    ) -> KernelResult<()> {
        check_scatter(Dim::from_sizes(out.shape()), indices, updates)?;
        let updates = updates.value()?;
        if updates.is_empty() {
            return Ok(());
        }
        let (rows, row_len) = self.rows(cx, indices.value()?, out.shape())?;
        match fold {
            Some(fold) if DTypes::HALVES.contains(out.dtype()) => {
                let mut wide = cx.cast(out, DType::F32)?;
                fold_rows(cx, fold, &cx.cast(updates, DType::F32)?, rows.values(), row_len, &mut wide)?;
                *out = cx.cast(&wide, out.dtype())?;
            }
            Some(fold) => fold_rows(cx, fold, updates, rows.values(), row_len, out)?,
            None => put_rows(cx, updates, rows.values(), row_len, out),
        }
        Ok(())
    }

    /// The rows that `indices` names in a tensor of `shape`, and the length of one.
    fn rows(self, cx: &Context<'_>, indices: &Tensor, shape: &[usize]) -> KernelResult<(Tensor, usize)> {
        let (outer, depth) = (&indices.shape()[..indices.rank() - 1], indices.shape()[indices.rank() - 1]);
        let (indices, mut rows) = (cx.cast(indices, DType::I64)?, cx.allocate(DType::I64, outer)?);
        let (cells, (indexed, row_shape)) = (indices.values::<i64>(), shape.split_at(depth));
        for (entry, row) in rows.values_mut::<i64>().iter_mut().enumerate() {
            let cell = &cells[entry * depth..][..depth];
            *row = match ravel(cell, indexed) {
                Some(position) => position,
                None if self == Self::Ignore => NOWHERE,
                None => return Err(out_of_bounds(entry, cell, shape)),
            };
        }
        Ok((rows, row_shape.iter().product()))
    }

    /// The rows of [`Self::rows`]. Only the verdict comes to the host, which waits for it unless it ignores bad indices.
    fn rows_on_gpu(self, cx: &Context<'_>, gpu: Cuda<'_>, indices: &Tensor, shape: &[usize]) -> KernelResult<Tensor> {
        let (outer, depth) = (&indices.shape()[..indices.rank() - 1], indices.shape()[indices.rank() - 1]);
        let indices = cx.cast(indices, if indices.dtype() == DType::I64 { DType::I64 } else { DType::I32 })?;
        let rows = cx.allocate(DType::I64, outer)?;
        if self == Self::Ignore {
            gpu.ravel(&shape[..depth], indices.array(), rows.array())?;
        } else if let Some(entry) = gpu.ravel_checked(&shape[..depth], indices.array(), rows.array())? {
            let cells = cx.send(&indices, Device::HOST, Intent::Unguarded)?.cast(DType::I64)?;
            return Err(out_of_bounds(entry, &cells.values()[entry * depth..][..depth], shape));
        }
        Ok(rows)
    }
}

fn out_of_bounds(entry: usize, cell: &[i64], shape: &[usize]) -> KernelError {
    KernelError::new(format!("indices[{entry}] = {} is out of bounds for {}", Bracketed(cell), Bracketed(shape)))
}

/// The shape of the slices that `indices` names in a tensor of the shape `dims`.
fn slices(indices: Fact<'_>, dims: &[Dim]) -> KernelResult<Dims> {
    let [outer @ .., depth] = indices.dims()? else { bail!("{indices} must have at least rank 1") };
    let Some(inner) = dims.get(depth.known()?..) else {
        bail!("{indices} has too many coordinates for the shape {}", Bracketed(dims))
    };
    let has_cells = Dim::product(dims) != 0.into() || Dim::product(outer).may_be(0);
    ensure!(has_cells, "{indices} names cells, but the shape {} has none", Bracketed(dims));
    Ok(outer.iter().chain(inner).copied().collect())
}

struct GatherNd(BadIndices);

impl Kernel for GatherNd {
    const DEF: KernelDef = KernelDef::pure("tf.GatherNd", "Picks slices by their coordinates on the leading axes.")
        .inputs(&[Input::main("params"), COORDINATES])
        .dtype_attribute("Tparams")
        .cost(Cost::Gather);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        BadIndices::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].shaped(slices(args[1], args[0].of_rank_at_least(1)?)?).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(self.0.gather(cx, &args[0], &args)?.into())
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        query.of(1)?.across(args[1].rank().ok()?.checked_sub(1)?)
    }
}

fn check_scatter(dims: &[Dim], indices: Fact<'_>, updates: Fact<'_>) -> KernelResult<()> {
    ensure!(!dims.is_empty(), "the result must have at least rank 1");
    // The operands may yet turn out right, and the result's shape does not depend on them.
    let (Ok([.., depth]), Ok(given)) = (indices.dims(), updates.dims()) else {
        ensure!(indices.rank().ok() != Some(0), "{indices} must have at least rank 1");
        return Ok(());
    };
    let is_idle = Dim::product(indices.dims()?).may_be(0) && Dim::product(given).may_be(0);
    if !is_idle && depth.get().is_some() {
        ensure!(indices.rank()? >= 2 && *depth != 0.into(), "{indices} must have a row of coordinates for each update");
        let wanted = slices(indices, dims)?;
        ensure!(Dim::merge_all(&wanted, given).is_some(), "{updates} must have the shape {}", Bracketed(&wanted));
    }
    Ok(())
}

struct ScatterNd(BadIndices);

impl Kernel for ScatterNd {
    const DEF: KernelDef = KernelDef::pure("tf.ScatterNd", "Adds slices to zeros, at the given coordinates.")
        .inputs(&[COORDINATES, Input::main("updates"), Input::index("shape")])
        .computes(DTypes::NUMBERS.or(DTypes::BOOL).or(DTypes::STRING));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        BadIndices::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let dims = args[2].as_shape()?;
        check_scatter(&dims, args[0], args[1])?;
        Ok(args[1].shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = zeros(cx, args[1].dtype(), cx.output_shape(0)?)?;
        self.0.scatter(cx, Some(Fold::Add), [args.fact(0), args.fact(1)], &mut out)?;
        Ok(out.into())
    }
}

macro_rules! tensor_scatters {
    ($($name:ident $summary:literal, $accepts:ident($dtypes:expr), $fold:expr;)*) => {$(
        struct $name(BadIndices);

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary)
                .inputs(&[Input::main("tensor"), COORDINATES, Input::main("updates")])
                .updates_in_place()
                .$accepts($dtypes);

            fn create(attrs: &Attrs) -> KernelResult<Self> {
                BadIndices::read(attrs).map(Self)
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                check_scatter(args[0].dims()?, args[1], args[2])?;
                Ok(args[0].to_type().into())
            }

            fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
                let mut out = cx.writable(args.take(0))?;
                self.0.scatter(cx, $fold, [args.fact(1), args.fact(2)], &mut out)?;
                Ok(out.into())
            }
        }
    )*};
}

tensor_scatters! {
    TensorScatterAdd "A tensor with slices added at the given coordinates.", computes(DTypes::NUMBERS), Some(Fold::Add);
    TensorScatterMax "A tensor with slices raised to at least the updates.", computes(DTypes::REALS), Some(Fold::Max);
    TensorScatterMin "A tensor with slices lowered to at most the updates.", computes(DTypes::REALS), Some(Fold::Min);
    TensorScatterSub "A tensor with updates subtracted from slices.", computes(DTypes::NUMBERS), Some(Fold::Subtract);
    TensorScatterUpdate "A tensor with the slices at the given coordinates replaced.", dtypes(DTypes::ANY), None;
}
