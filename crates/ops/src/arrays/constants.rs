//! Ops that make a tensor from a description.

use chainrt_core::tensor::cast::Castable;
use chainrt_kernels::cuda::Progression;

use super::{copy_strided, zeros};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] =
    &[entry::<Const>(), portable_entry::<Empty>(), portable_entry::<Fill>(), cuda_entry::<Range>()];

struct Const(Tensor);

impl Kernel for Const {
    const DEF: KernelDef = KernelDef::pure("tf.Const", "The tensor in the attribute `value`.")
        .constant()
        .dtype_attribute("dtype")
        .locality(Locality::ShapesOnly);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let value: Tensor = attrs.get("value")?;
        let dtype = attrs.get_or("dtype", value.dtype())?;
        ensure!(dtype == value.dtype(), "the attribute dtype is {dtype}, but value is {}", value.dtype());
        Ok(Self(value))
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(Fact::of(&self.0).to_type().into())
    }

    fn cpu(&self, _: &Context<'_>, _: Args<'_>) -> Tensors {
        Ok(self.0.clone().into())
    }
}

struct Empty(DType);

impl Kernel for Empty {
    const DEF: KernelDef = KernelDef::pure("tf.Empty", "Zeros, even if `init` leaves the elements open.")
        .inputs(&[Input::index("shape")])
        .dtypes(DTypes::NUMBERS.or(DTypes::BOOL).or(DTypes::STRING))
        .dtype_attribute("dtype");

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.get("dtype").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(TensorType::new(self.0, args[0].as_shape()?).into())
    }

    fn cpu(&self, cx: &Context<'_>, _: Args<'_>) -> Tensors {
        Ok(zeros(cx, self.0, cx.output_shape(0)?)?.into())
    }
}

struct Fill;

impl Kernel for Fill {
    const DEF: KernelDef = KernelDef::pure("tf.Fill", "A tensor with one value everywhere.")
        .inputs(&[Input::index("dims"), Input::main("value")])
        .only_moves_elements();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].check_scalar()?;
        // TensorFlow takes a scalar as the size of a vector.
        let dims = if args[0].rank()? == 0 { args[0].sizes()? } else { args[0].as_shape()? };
        Ok(args[1].shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = cx.output(0)?;
        copy_strided(cx, &args[1], 0, [(out.len(), 0)].into_iter(), &mut out)?;
        Ok(out.into())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Broadcast { operand: 1 })
    }
}

struct Range;

impl Range {
    /// Floats are counted in their own precision, as in TensorFlow.
    fn len(start: &Tensor, limit: &Tensor, delta: &Tensor) -> KernelResult<usize> {
        let steps = match start.dtype() {
            DType::F64 => (limit.values::<f64>()[0] - start.values::<f64>()[0]) / delta.values::<f64>()[0],
            dtype if DTypes::FLOATS.contains(dtype) => {
                let read = |tensor: &Tensor| tensor.cast(DType::F32).map(|tensor| tensor.values::<f32>()[0]);
                f64::from((read(limit)? - read(start)?) / read(delta)?)
            }
            _ => {
                let read = |tensor: &Tensor| Fact::of(tensor).int().map(i128::from);
                let (span, delta) = (read(limit)? - read(start)?, read(delta)?);
                if delta != 0 && span * delta >= 0 {
                    return Ok(span.unsigned_abs().div_ceil(delta.unsigned_abs()) as usize);
                }
                f64::NAN
            }
        };
        ensure!(steps >= 0.0 && steps.is_finite(), "steps of {delta} do not lead from {start} to {limit}");
        Ok(steps.ceil() as usize)
    }
}

impl Kernel for Range {
    const DEF: KernelDef =
        KernelDef::pure("tf.Range", "The numbers from `start` in steps of `delta`, short of `limit`.")
            .inputs(&[
                Input::main("start").steering(),
                Input::main("limit").steering(),
                Input::main("delta").steering(),
            ])
            .computes(DTypes::FLOATS.or(DTypes::SIGNED).or(DTypes::of(&[DType::U16, DType::U32])))
            .dtype_attribute("Tidx");

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args.iter().try_for_each(Fact::check_scalar)?;
        let len = match (args[0].value(), args[1].value(), args[2].value()) {
            (Ok(start), Ok(limit), Ok(delta)) => Self::len(start, limit, delta)?.into(),
            _ => Dim::UNKNOWN,
        };
        Ok(args[0].shaped([len]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = cx.output(0)?;
        with_type!(REALS, out.dtype(), T => {
            let (start, delta) = (args[0].values::<T>()[0], args[2].values::<T>()[0]);
            (0_u64..).zip(out.values_mut::<T>()).for_each(|(index, out)| *out = start.plus(delta.times(index.cast())));
            Ok(out.into())
        })
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Range)
    }
}

impl CudaKernel for Range {
    const CUDA_DTYPES: DTypes = CUDA_NUMBERS;

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
        let out = cx.output(0)?;
        let progression = if CUDA_FLOATS.contains(out.dtype()) {
            let read = |index: usize| args[index].cast(DType::F32).map(|term| term.values::<f32>()[0]);
            Progression::Floats([read(0)?, read(2)?])
        } else {
            Progression::Integers([args.fact(0).int()?, args.fact(2).int()?])
        };
        gpu.range(progression, out.array())?;
        Ok(out.into())
    }
}
