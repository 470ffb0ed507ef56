//! Ops that read a shape, or give the same elements another.

use chainrt_core::kernel::Measure;

use super::{index_dtype, view};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    portable_entry::<ExpandDims>(),
    entry::<Rank>(),
    portable_entry::<Reshape>(),
    entry::<ShapeN>(),
    entry::<ShapeOf>(),
    entry::<Size>(),
    portable_entry::<Squeeze>(),
];

/// A tensor of `i32` or `i64` that holds `sizes`.
pub fn shape_tensor(cx: &Context<'_>, dtype: DType, shape: &[usize], sizes: &[usize]) -> KernelResult<Tensor> {
    let mut out = cx.allocate(dtype, shape)?;
    with_type!(INDICES, dtype, T => {
        for (slot, &size) in out.values_mut::<T>().iter_mut().zip(sizes) {
            *slot = size.try_into().map_err(|_| KernelError::new(format!("the size {size} does not fit {dtype}")))?;
        }
        Ok(out)
    })
}

struct ShapeOf(DType);

impl ShapeOf {
    fn result_type(&self, input: Fact<'_>) -> TensorType {
        TensorType::new(self.0, [input.rank().map_or(Dim::UNKNOWN, Dim::from)])
    }

    fn result(&self, cx: &Context<'_>, input: &Tensor) -> KernelResult<Tensor> {
        shape_tensor(cx, self.0, &[input.rank()], input.shape())
    }
}

impl Kernel for ShapeOf {
    const DEF: KernelDef = KernelDef::pure("tf.Shape", "The size of each axis.")
        .inputs(&[Input::main("input")])
        .locality(Locality::ShapesOnly);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        index_dtype(attrs, "out_type").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(self.result_type(args[0]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(self.result(cx, &args[0])?.into())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Measure(Measure::Sizes))
    }
}

struct ShapeN(ShapeOf);

impl Kernel for ShapeN {
    const DEF: KernelDef = KernelDef::pure("tf.ShapeN", "The shape of each operand.")
        .inputs(&[Input::main("input").list()])
        .locality(Locality::ShapesOnly)
        .outputs(&[Output::list("output", "N")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        ShapeOf::create(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args.iter().map(|&input| self.0.result_type(input)).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        args.iter().map(|input| self.0.result(cx, input)).collect()
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Measure(Measure::Sizes))
    }
}

struct Size(DType);

impl Kernel for Size {
    const DEF: KernelDef = KernelDef::pure("tf.Size", "The number of elements.")
        .inputs(&[Input::main("input")])
        .locality(Locality::ShapesOnly);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        index_dtype(attrs, "out_type").map(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(TensorType::new(self.0, []).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(shape_tensor(cx, self.0, &[], &[args[0].len()])?.into())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Measure(Measure::Count))
    }
}

struct Rank;

impl Kernel for Rank {
    const DEF: KernelDef = KernelDef::pure("tf.Rank", "The number of axes.")
        .inputs(&[Input::main("input")])
        .locality(Locality::ShapesOnly);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(TensorType::new(DType::I32, []).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(shape_tensor(cx, DType::I32, &[], &[args[0].rank()])?.into())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Measure(Measure::Rank))
    }
}

struct Squeeze(Vec<i64>);

impl Kernel for Squeeze {
    const DEF: KernelDef = KernelDef::pure("tf.Squeeze", "Removes the listed axes of size 1, or all of them.")
        .inputs(&[Input::main("input")])
        .only_moves_elements();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.get_or("squeeze_dims", Vec::new()).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (input, dims) = (args[0], args[0].dims()?);
        if self.0.is_empty() {
            return Ok(input
                .shaped(Dim::to_sizes(dims)?.iter().filter(|&&size| size != 1).map(|&size| size.into()))
                .into());
        }
        let removed: Shape = self.0.iter().map(|&axis| input.axis(axis)).collect::<KernelResult<_>>()?;
        if let Some(axis) = removed.iter().find(|&&axis| !dims[axis].may_be(1)) {
            bail!("axis {axis} of {input} must have the size 1");
        }
        Ok(input.shaped((0..dims.len()).filter(|axis| !removed.contains(axis)).map(|axis| dims[axis])).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        view(cx, args)
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::View)
    }
}

struct ExpandDims;

impl Kernel for ExpandDims {
    const DEF: KernelDef = KernelDef::pure("tf.ExpandDims", "Inserts an axis of size 1.")
        .inputs(&[Input::main("input"), Input::index("dim")])
        .only_moves_elements();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let mut dims = Dims::from_slice(args[0].dims()?);
        dims.insert(args[0].axis_among(args[1].int()?, dims.len() + 1)?, 1.into());
        Ok(args[0].shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        view(cx, args)
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::View)
    }
}

struct Reshape;

impl Kernel for Reshape {
    const DEF: KernelDef =
        KernelDef::pure("tf.Reshape", "The same elements in another shape, in which one size may be -1.")
            .inputs(&[Input::main("tensor"), Input::index("shape")])
            .only_moves_elements();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (tensor, shape) = (args[0], args[1]);
        ensure!(shape.rank()? <= 1, "{shape} must be a vector");
        let Ok(sizes) = shape.ints() else {
            let dims = match shape.partial_ints() {
                Ok(sizes) => sizes.iter().map(|size| size.to_dim()).collect(),
                Err(_) if shape.rank()? == 0 => Dims::from_elem(Dim::UNKNOWN, 1),
                Err(_) => shape.as_shape()?,
            };
            return Ok(tensor.shaped(dims).into());
        };
        let refusal =
            |reason: &str| KernelError::new(format!("cannot reshape {tensor} to {}: {reason}", Bracketed(&sizes)));
        let mut dims: Dims = sizes.iter().map(|&size| usize::try_from(size).map_or(Dim::UNKNOWN, Dim::from)).collect();
        let given = tensor.dims().unwrap_or(&[Dim::UNKNOWN]);
        match (sizes.iter().filter(|&&size| size < 0).count(), sizes.iter().position(|&size| size == -1)) {
            (0, _) => {}
            (1, Some(inferred)) => {
                // If both shapes are empty anyway, their other sizes decide.
                let counts = |dim: &&Dim| !sizes.contains(&0) || dim.get() != Some(0);
                let product =
                    |dims: &[Dim]| dims.iter().filter(counts).fold(Dim::from(1), |product, &dim| product * dim);
                let others = product(&dims[..inferred]) * product(&dims[inferred + 1..]);
                let (Some(total), Some(others)) = (product(given).get(), others.get()) else {
                    return Ok(tensor.shaped(dims).into());
                };
                if !total.is_multiple_of(others) {
                    return Err(refusal(&format!("{total} elements are not a multiple of {others}")));
                }
                dims[inferred] = (total / others).into();
            }
            _ => return Err(refusal("only one size may be -1, and none may be less")),
        }
        let (has, needs) = (Dim::product(given), Dim::product(&dims));
        if has.may_be(needs) {
            Ok(tensor.shaped(dims).into())
        } else {
            Err(refusal(&format!("it has {has} elements, not {needs}")))
        }
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        view(cx, args)
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::View)
    }
}
