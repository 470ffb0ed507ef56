//! The Fourier transform ops, over the last one, two or three axes.

use chainrt_ops::prelude::*;
use rustfft::FftDirection::{self, Forward, Inverse};

use super::transforms::{complex_transform, from_real, to_real};
use super::{PARTS, ResultDType};

macro_rules! complex_ops {
    ($($kernel:ident $name:literal $rank:literal $direction:ident $summary:literal;)*) => {$(
        struct $kernel;

        impl Kernel for $kernel {
            const DEF: KernelDef = KernelDef::pure($name, $summary)
                .inputs(&[Input::main("input")])
                .dtypes(DTypes::COMPLEX)
                .dtype_attribute("Tcomplex").keeps_leading_axes(0, $rank);

            fn create(_: &Attrs) -> KernelResult<Self> {
                Ok(Self)
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                args[0].of_rank_at_least($rank)?;
                Ok(args[0].to_type().into())
            }

            fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
                let axes = args[0].rank() - $rank..args[0].rank();
                Ok(match args[0].dtype() {
                    DType::Complex64 => complex_transform::<f32>(cx, args.take(0), axes, $direction)?,
                    _ => complex_transform::<f64>(cx, args.take(0), axes, $direction)?,
                }
                .into())
            }
        }
    )*};
}

/// A transform between real signals and the half of their spectrum that is not redundant.
struct RealTransform {
    rank: usize,
    direction: FftDirection,
    result: ResultDType,
}

impl RealTransform {
    /// The transformed axes of the operand, as far as they are read, and those of the result.
    fn extents(&self, fft_length: Fact<'_>) -> KernelResult<(Dims, Dims)> {
        let [count] = fft_length.of_rank()?;
        ensure!(count.may_be(self.rank), "{fft_length} must have {} elements", self.rank);
        let signal = fft_length.sizes_as_far_as_known(self.rank)?;
        let mut spectrum = signal.clone();
        spectrum[self.rank - 1] = signal[self.rank - 1].map(|len| if len == 0 { 0 } else { len / 2 + 1 });
        Ok(if self.direction == Forward { (signal, spectrum) } else { (spectrum, signal) })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let dtype = self.result.given(args[0])?;
        let (read, written) = self.extents(args[1])?;
        let dims = args[0].of_rank_at_least(self.rank)?;
        let (batch, given) = dims.split_at(dims.len() - self.rank);
        let suffices = |(given, read): (&Dim, &Dim)| {
            given.get().zip(read.get()).is_none_or(|(given, read)| given >= read || given == 0)
        };
        ensure!(
            given.iter().zip(&read).all(suffices),
            "{} must end in at least the sizes {}, for this fft_length",
            args[0],
            Bracketed(&read)
        );
        Ok(TensorType::new(dtype, batch.iter().copied().chain(written)).into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let (read, _) = self.extents(args.fact(1))?;
        let input = args.take(0);
        let mut out = cx.output(0)?;
        if input.is_empty() {
            out.bytes_mut().fill(0);
            return Ok(out.into());
        }
        let read = Dim::to_sizes(&read)?;
        Ok(match input.dtype() {
            DType::F32 => from_real::<f32>(cx, input, read, out)?,
            DType::F64 => from_real::<f64>(cx, input, read, out)?,
            DType::Complex64 => to_real::<f32>(cx, input, read, out)?,
            _ => to_real::<f64>(cx, input, read, out)?,
        }
        .into())
    }
}

macro_rules! real_ops {
    ($direction:ident, $dtypes:expr, $from:literal -> $to:literal:
        $($kernel:ident $name:literal $rank:literal $summary:literal;)*) => {$(
        struct $kernel(RealTransform);

        impl Kernel for $kernel {
            const DEF: KernelDef = KernelDef::pure($name, $summary)
                .inputs(&[Input::main("input"), Input::of("fft_length", DTypes::of(&[DType::I32]))])
                .dtypes($dtypes)
                .dtype_attribute($from).keeps_leading_axes(0, $rank);

            fn create(attrs: &Attrs) -> KernelResult<Self> {
                Ok(Self(RealTransform { rank: $rank, direction: $direction, result: ResultDType::read(attrs, $to)? }))
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                self.0.shapes(args)
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                self.0.cpu(cx, args)
            }
        }
    )*};
}

complex_ops! {
    Fft "tf.FFT" 1 Forward "The Fourier transform along the last axis.";
    Fft2 "tf.FFT2D" 2 Forward "The Fourier transform over the last two axes.";
    Fft3 "tf.FFT3D" 3 Forward "The Fourier transform over the last three axes.";
    Ifft "tf.IFFT" 1 Inverse "The inverse of `FFT`.";
    Ifft2 "tf.IFFT2D" 2 Inverse "The inverse of `FFT2D`.";
    Ifft3 "tf.IFFT3D" 3 Inverse "The inverse of `FFT3D`.";
}

real_ops! { Forward, PARTS, "Treal" -> "Tcomplex":
    Rfft "tf.RFFT" 1 "The Fourier transform of real signals along the last axis.";
    Rfft2 "tf.RFFT2D" 2 "The Fourier transform of real signals over the last two axes.";
    Rfft3 "tf.RFFT3D" 3 "The Fourier transform of real signals over the last three axes.";
}

real_ops! { Inverse, DTypes::COMPLEX, "Tcomplex" -> "Treal":
    Irfft "tf.IRFFT" 1 "The inverse of `RFFT`.";
    Irfft2 "tf.IRFFT2D" 2 "The inverse of `RFFT2D`.";
    Irfft3 "tf.IRFFT3D" 3 "The inverse of `RFFT3D`.";
}

pub(super) const KERNELS: &[Entry] = &[
    entry::<Fft>(),
    entry::<Fft2>(),
    entry::<Fft3>(),
    entry::<Ifft>(),
    entry::<Ifft2>(),
    entry::<Ifft3>(),
    entry::<Irfft>(),
    entry::<Irfft2>(),
    entry::<Irfft3>(),
    entry::<Rfft>(),
    entry::<Rfft2>(),
    entry::<Rfft3>(),
];
