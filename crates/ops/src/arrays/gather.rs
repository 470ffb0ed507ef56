//! Picking slices by index.

use chainrt_core::Device;
use chainrt_core::device::transfer::Intent;

use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[portable_entry::<GatherV1>(), portable_entry::<GatherV2>()];

/// `indices` as `i64`, all of which lie in `0..size`.
pub fn checked_indices(cx: &Context<'_>, indices: &Tensor, size: usize) -> KernelResult<Tensor> {
    let wide = cx.cast(indices, DType::I64)?;
    match wide.values::<i64>().iter().position(|&index| index as u64 >= size as u64) {
        Some(flat) => refuse_index(&wide, flat, size),
        None => Ok(wide),
    }
}

/// As [`checked_indices`], but they may be left as `i32`. Only the verdict comes to the host, which waits for it.
pub fn checked_on_gpu(cx: &Context<'_>, gpu: Cuda<'_>, indices: &Tensor, size: usize) -> KernelResult<Tensor> {
    let wide = cx.cast(indices, if indices.dtype() == DType::I64 { DType::I64 } else { DType::I32 })?;
    match gpu.first_bad_index(wide.array(), size)? {
        Some(flat) => refuse_index(&cx.send(&wide, Device::HOST, Intent::Unguarded)?.cast(DType::I64)?, flat, size),
        None => Ok(wide),
    }
}

fn refuse_index(indices: &Tensor, mut flat: usize, size: usize) -> KernelResult<Tensor> {
    let (index, mut position) = (indices.values::<i64>()[flat], Shape::from_slice(indices.shape()));
    for size in position.iter_mut().rev() {
        (*size, flat) = (flat % *size, flat / *size);
    }
    bail!(
        "indices{} = {index} is not in [0, {size})",
        if position.is_empty() { String::new() } else { Bracketed(&position).to_string() }
    )
}

/// A gather along `axis`, in which the first `batch_dims` axes of the source and of the indices go together.
pub struct Gather {
    axis: usize,
    batch_dims: usize,
}

impl Gather {
    /// Without an `axis`, it is the first after the batch.
    pub fn new(params: Fact<'_>, indices: Fact<'_>, axis: Option<i64>, batch_dims: i64) -> KernelResult<Self> {
        let rank = indices.rank()? as i64;
        ensure!(
            (-rank..=rank).contains(&batch_dims),
            "batch_dims is {batch_dims}, but must be in [{}, {rank}] for {indices}",
            -rank
        );
        let batch_dims = if batch_dims < 0 { batch_dims + rank } else { batch_dims };
        let (axis, batch_dims) = (params.axis(axis.unwrap_or(batch_dims))?, batch_dims as usize);
        ensure!(batch_dims <= axis, "batch_dims is {batch_dims}, but must not exceed the axis {axis}");
        Ok(Self { axis, batch_dims })
    }

    pub fn primitive(&self) -> Primitive {
        Primitive::Gather { axis: self.axis, batch_rank: self.batch_dims }
    }

    pub fn result(&self, params: Fact<'_>, indices: Fact<'_>) -> KernelResult<TensorType> {
        let (source, (index_batch, picked)) = (params.dims()?, indices.dims()?.split_at(self.batch_dims));
        let Some(batch) = Dim::merge_all(&source[..self.batch_dims], index_batch) else {
            bail!("{params} and {indices} must agree on their first {} axes", self.batch_dims)
        };
        Ok(params.shaped(
            [&batch, &source[self.batch_dims..self.axis], picked, &source[self.axis + 1..]]
                .into_iter()
                .flatten()
                .copied(),
        ))
    }

    pub fn fill(&self, cx: &Context<'_>, params: &Tensor, indices: &Tensor, out: &mut Tensor) -> KernelResult<()> {
        let (shape, size) = (params.shape(), params.shape()[self.axis]);
        let [outer, inner, picks] =
            [&shape[self.batch_dims..self.axis], &shape[self.axis + 1..], &indices.shape()[self.batch_dims..]]
                .map(|sizes| sizes.iter().product::<usize>());
        if let Some((gpu, bytes)) = cx.gpu().zip(params.dtype().size()) {
            let sizes = [shape[..self.batch_dims].iter().product(), outer, size, inner * bytes];
            return Ok(gpu.gather(
                sizes,
                params.span(),
                checked_on_gpu(cx, gpu, indices, size)?.array(),
                out.span(),
            )?);
        }
        let indices = checked_indices(cx, indices, size)?;
        let indices = indices.values::<i64>();
        with_slot!(params.dtype(), T => {
            let source = params.slots::<T>();
            cx.for_rows(out.slots_mut::<T>(), inner, inner + 2, |first, mut rest| {
                let (mut block, mut pick) = (first / picks, first % picks);
                while !rest.is_empty() {
                    let part;
                    (part, rest) = rest.split_at_mut(rest.len().min((picks - pick) * inner));
                    let (table, indices) = (&source[block * size * inner..], &indices[block / outer * picks + pick..]);
                    if inner == 1 {
                        part.iter_mut().zip(indices).for_each(|(out, &index)| out.clone_from(&table[index as usize]));
                    } else {
                        part.chunks_mut(inner).zip(indices).for_each(|(out, &index)| out.clone_from_slice(&table[index as usize * inner..][..inner]));
                    }
                    (block, pick) = (block + 1, 0);
                }
            });
        });
        Ok(())
    }
}

/// The slices of `input` along `axis` that the vector `indices` names.
pub(super) fn picked(cx: &Context<'_>, input: &Tensor, axis: usize, indices: &Tensor) -> KernelResult<Tensor> {
    let mut shape = Shape::from_slice(input.shape());
    shape[axis] = indices.len();
    let mut out = cx.allocate(input.dtype(), &shape)?;
    Gather { axis, batch_dims: 0 }.fill(cx, input, indices, &mut out)?;
    Ok(out)
}

struct GatherV1;

impl Kernel for GatherV1 {
    const DEF: KernelDef = KernelDef::pure("tf.Gather", "Picks slices along the first axis.")
        .inputs(&[Input::main("params"), Input::of("indices", DTypes::INDICES)])
        .dtype_attribute("Tparams")
        .only_moves_elements()
        .cost(Cost::Gather);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(Gather::new(args[0], args[1], None, 0)?.result(args[0], args[1])?.into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = cx.output(0)?;
        Gather { axis: 0, batch_dims: 0 }.fill(cx, &args[0], &args[1], &mut out)?;
        Ok(out.into())
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        Some(Gather::new(args[0], args[1], None, 0).ok()?.primitive())
    }
}

struct GatherV2 {
    batch_dims: i64,
}

impl GatherV2 {
    fn gather(&self, args: &[Fact<'_>]) -> KernelResult<Gather> {
        // With batch axes, TensorFlow reads the axis 0 as the first after them.
        let axis = Some(args[2].int()?).filter(|&axis| axis != 0);
        Gather::new(args[0], args[1], axis, self.batch_dims)
    }
}

impl Kernel for GatherV2 {
    const DEF: KernelDef = KernelDef::pure("tf.GatherV2", "Picks slices along an axis.")
        .inputs(&[
            Input::main("params"),
            Input::of("indices", DTypes::INDICES.or(DTypes::of(&[DType::I16]))),
            Input::index("axis"),
        ])
        .dtype_attribute("Tparams")
        .only_moves_elements()
        .cost(Cost::Gather);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { batch_dims: attrs.get_or("batch_dims", 0)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(self.gather(args)?.result(args[0], args[1])?.into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = cx.output(0)?;
        self.gather(&args.facts())?.fill(cx, &args[0], &args[1], &mut out)?;
        Ok(out.into())
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        Some(self.gather(args).ok()?.primitive())
    }
}
