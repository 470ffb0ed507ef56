//! Complex numbers, Fourier transforms and sound.

mod audio;
mod complex;
mod fourier;
mod transforms;

use super::prelude::*;

pub(super) const FAMILIES: &[&[Entry]] = &[audio::KERNELS, complex::KERNELS, fourier::KERNELS];

/// The dtypes that complex numbers are made of.
const PARTS: DTypes = DTypes::of(&[DType::F32, DType::F64]);

/// The attribute that states the dtype of a result, for an op that goes between real and complex numbers.
struct ResultDType {
    attribute: &'static str,
    stated: Option<DType>,
}

impl ResultDType {
    fn read(attrs: &Attrs, attribute: &'static str) -> KernelResult<Self> {
        Ok(Self { attribute, stated: attrs.optional(attribute)? })
    }

    /// The complex dtype of a real operand's precision, or the other way round.
    fn given(&self, operand: Fact<'_>) -> KernelResult<DType> {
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
