//! Making complex numbers, and taking them apart.

use crate::elementwise::{CHEAP, EXPENSIVE, broadcast_type, elementwise_ops, map, zip};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] =
    &[entry::<Angle>(), entry::<Complex>(), entry::<ComplexAbs>(), entry::<Conj>(), entry::<Imag>(), entry::<Real>()];

elementwise_ops! {
    Conj COMPLEX, CHEAP, "The complex conjugate.", |input| input.conj();
}

macro_rules! conversions {
    ($($name:ident($($x:ident),+) $dtypes:expr, $summary:literal, |$cx:ident, $args:ident| $cpu:expr;)*) => {$(
        struct $name(ResultDType);

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary)
                .inputs(&[$(Input::main(stringify!($x))),+])
                .dtypes($dtypes).elementwise();

            fn create(attrs: &Attrs) -> KernelResult<Self> {
                ResultDType::read(attrs, "Tout").map(Self)
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                Ok(broadcast_type(self.0.given(args[0])?, args)?.into())
            }

            fn cpu(&self, $cx: &Context<'_>, $args: Args<'_>) -> Tensors {
                $cpu
            }
        }
    )*};
}

conversions! {
    Complex(real, imag) PARTS, "Complex numbers from their parts.",
        |cx, args| with_type!(FLOATS, args[0].dtype(), T => zip(cx, args, CHEAP, num_complex::Complex::<T>::new));
    Real(input) DTypes::COMPLEX, "The real part.",
        |cx, args| with_type!(COMPLEX, args[0].dtype(), T => map(cx, args, CHEAP, |z: T| z.re));
    Imag(input) DTypes::COMPLEX, "The imaginary part.",
        |cx, args| with_type!(COMPLEX, args[0].dtype(), T => map(cx, args, CHEAP, |z: T| z.im));
    Angle(input) DTypes::COMPLEX, "The angle to the positive real axis.",
        |cx, args| with_type!(COMPLEX, args[0].dtype(), T => map(cx, args, 8 * EXPENSIVE, T::arg));
    ComplexAbs(x) DTypes::COMPLEX, "The distance from 0.", |cx, args| match args[0].dtype() {
        DType::Complex64 => map(cx, args, EXPENSIVE, modulus),
        _ => map(cx, args, 4 * EXPENSIVE, num_complex::Complex::<f64>::norm),
    };
}

/// As `hypot`, but it vectorises: the squares cannot leave the range of `f64`.
#[inline(always)]
fn modulus(z: num_complex::Complex<f32>) -> f32 {
    let (re, im) = (f64::from(z.re), f64::from(z.im));
    if z.re.is_infinite() | z.im.is_infinite() { f32::INFINITY } else { (re * re + im * im).sqrt() as f32 }
}

/// The dtypes that complex numbers are made of.
pub const PARTS: DTypes = DTypes::of(&[DType::F32, DType::F64]);

/// The attribute that states the dtype of a result, for an op that goes between real and complex numbers.
pub struct ResultDType {
    attribute: &'static str,
    stated: Option<DType>,
}

impl ResultDType {
    pub fn read(attrs: &Attrs, attribute: &'static str) -> KernelResult<Self> {
        Ok(Self { attribute, stated: attrs.optional(attribute)? })
    }

    /// The complex dtype of a real operand's precision, or the other way round.
    pub fn given(&self, operand: Fact<'_>) -> KernelResult<DType> {
        let dtype = match operand.dtype() {
            DType::F32 => DType::Complex64,
            DType::F64 => DType::Complex128,
            DType::Complex64 => DType::F32,
            _ => DType::F64,
        };
        let stated = self.stated.unwrap_or(dtype);
        ensure!(stated == dtype, "{} is {stated}, but must be {dtype} for {operand}", self.attribute);
        Ok(dtype)
    }
}
