//! Changing the dtype.

use chainrt_core::tensor::cast;

use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[cuda_entry::<Cast>()];

struct Cast {
    to: DType,
    /// Whether a float that is narrowed loses its low bits instead of being rounded.
    truncates: bool,
}

/// The bits of a float's mantissa.
fn mantissa(dtype: DType) -> Option<u32> {
    match dtype {
        DType::BF16 => Some(7),
        DType::F16 => Some(10),
        DType::F32 | DType::Complex64 => Some(23),
        DType::F64 | DType::Complex128 => Some(52),
        _ => None,
    }
}

impl Cast {
    /// The bits of mantissa before and after, if the cast cuts some off.
    fn truncation(&self, from: DType) -> Option<(u32, u32)> {
        mantissa(from).zip(mantissa(self.to)).filter(|(from, to)| self.truncates && from > to)
    }
}

impl Kernel for Cast {
    const DEF: KernelDef = KernelDef::pure("tf.Cast", "Converts to the dtype `DstT`.")
        .inputs(&[Input::main("x")])
        .dtype_attribute("SrcT")
        .elementwise();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { to: attrs.get("DstT")?, truncates: attrs.get_or("Truncate", false)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (x, to) = (args[0], self.to);
        ensure!(x.dtype() == to || x.dtype().size().and(to.size()).is_some(), "{x} cannot be converted to {to}");
        Ok(x.to_type().with_dtype(to).into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let mut x = args.take(0);
        if let Some((from, to)) = self.truncation(x.dtype()) {
            let wide = if DTypes::COMPLEX.contains(x.dtype()) { DType::Complex128 } else { DType::F64 };
            x = cx.writable(if from == 52 { x } else { cx.cast(&x, wide)? })?;
            // A NaN could lose all its set bits, and become an infinity.
            let truncate = |part: &mut f64| {
                *part = if part.is_nan() { *part } else { f64::from_bits(part.to_bits() & u64::MAX << (52 - to)) }
            };
            match x.as_mut_slice::<f64>() {
                Some(reals) => reals.iter_mut().for_each(truncate),
                None => x
                    .values_mut::<num_complex::Complex<f64>>()
                    .iter_mut()
                    .flat_map(|z| [&mut z.re, &mut z.im])
                    .for_each(truncate),
            }
        }
        Ok(cx.cast(&x, self.to)?.into())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        (!self.truncates).then_some(Primitive::Convert)
    }

    fn routine(&self, args: &[Fact<'_>], _: &[usize]) -> Option<Routine> {
        let converts = args[0].dtype() != self.to && self.truncation(args[0].dtype()).is_none();
        converts.then(|| Routine::partial(|cpu, operands, out| cast::convert(cpu, operands[0], out)))
    }
}

impl CudaKernel for Cast {
    const CUDA_DTYPES: DTypes = DTypes::REALS.or(DTypes::BOOL);

    fn has_cuda_form(&self) -> bool {
        self.to.element().is_some()
    }

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
        let Some((_, kept_bits)) = self.truncation(args[0].dtype()) else { return self.cpu(cx, args) };
        let out = cx.output(0)?;
        gpu.cast(args[0].array(), Some(kept_bits), out.array())?;
        Ok(out.into())
    }
}
