//! Conversion between numeric dtypes, by TensorFlow's rules.

use chainrt_kernels::{Cpu, Level};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use num_complex::Complex;

use super::{DType, Element, Tensor, with_castable};
use crate::error::{Error, Result};
use crate::memory::Metered;

/// Any element, without loss. The compiler sees through it.
#[derive(Clone, Copy)]
pub enum Wide {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Complex(f64, f64),
}

pub trait Castable: Element + Copy {
    fn widen(self) -> Wide;
    fn narrow(value: Wide) -> Self;

    #[inline(always)]
    fn cast<T: Castable>(self) -> T {
        T::narrow(self.widen())
    }
}

macro_rules! castable {
    ($($ty:ty: |$this:ident| $widen:expr, |$value:ident| $narrow:expr;)*) => {$(
        impl Castable for $ty {
            #[inline(always)]
            fn widen(self) -> Wide {
                let $this = self;
                $widen
            }

            #[inline(always)]
            fn narrow($value: Wide) -> Self {
                $narrow
            }
        }
    )*};
    ($variant:ident: $($ty:ty),*) => {
        castable! {$(
            $ty: |this| Wide::$variant(this.into()), |value| match value {
                Wide::Signed(value) => value as Self,
                Wide::Unsigned(value) => value as Self,
                Wide::Float(value) | Wide::Complex(value, _) => value as Self,
            };
        )*}
    };
}

castable!(Signed: i8, i16, i32, i64);
castable!(Unsigned: u8, u16, u32, u64);
castable!(Float: f32, f64);
castable! {
    // TensorFlow reaches the halves through `f32`, and so rounds a double twice.
    f16: |this| Wide::Float(this.to_f32().into()), |value| Self::from_f32(f32::narrow(value));
    bf16: |this| Wide::Float(this.to_f32().into()), |value| Self::from_f32(f32::narrow(value));
    bool: |this| Wide::Unsigned(this.into()), |value| f64::narrow(value) != 0.0;
    Complex<f32>: |this| Wide::Complex(this.re.into(), this.im.into()), |value| Self::new(f32::narrow(value), imaginary(value) as f32);
    Complex<f64>: |this| Wide::Complex(this.re, this.im), |value| Self::new(f64::narrow(value), imaginary(value));
}

#[inline(always)]
fn imaginary(value: Wide) -> f64 {
    if let Wide::Complex(_, imaginary) = value { imaginary } else { 0.0 }
}

/// Fills `out` from a tensor of as many elements. It is `false` if either is not numeric or bool.
pub fn convert(cpu: Cpu<'_>, source: &Tensor, out: &mut Tensor) -> bool {
    match (source.dtype(), out.dtype()) {
        (DType::F16, DType::F32) => in_parts(cpu, source, out, &|from: &[f16], to| from.convert_to_f32_slice(to)),
        (DType::F32, DType::F16) => in_parts(cpu, source, out, &|from, to: &mut [f16]| to.convert_from_f32_slice(from)),
        (from, to) => with_castable!(from.stored_as(), From => with_castable!(to.stored_as(), To => {
            in_parts(cpu, source, out, &|from: &[From], to: &mut [To]| to.iter_mut().zip(from).for_each(|(to, from)| *to = from.cast()));
        }, else return false), else return false),
    }
    true
}

fn in_parts<A: Element, B: Element>(
    cpu: Cpu<'_>,
    source: &Tensor,
    out: &mut Tensor,
    convert: &(dyn Fn(&[A], &mut [B]) + Sync),
) {
    let source = source.values();
    cpu.for_rows(out.values_mut(), 64, 64, |first, part| convert(&source[first * 64..][..part.len()], part));
}

impl Tensor {
    /// The elements converted as `tf.Cast` does. Strings, resources and variants cannot be converted.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() {
            return Ok(self.clone());
        }
        self.check_readable().map_err(Error::Device)?;
        let mut out = Self::allocate_on(self.device(), dtype, self.shape(), Metered::system())?;
        if !convert(Cpu::serial(Level::best()), self, &mut out) {
            return Err(Error::Invalid(format!("cannot convert {} to {dtype}", self.dtype())));
        }
        Ok(out)
    }
}
