//! Reading numbers from text.

use std::str::FromStr;

use chainrt_ops::prelude::*;
use rustc_apfloat::{Float, ieee};

use super::{READ, map, trim};

pub(super) const KERNELS: &[Entry] = &[entry::<StringToNumber>()];

const RESULTS: DTypes = DTypes::of(&[DType::F32, DType::F64, DType::U32, DType::U64]).or(DTypes::INDICES);

struct StringToNumber(DType);

/// `otherwise` reads the spellings that C has and Rust lacks.
fn parse_each<T: Element + FromStr>(cx: &Context<'_>, input: &Tensor, otherwise: fn(&str) -> Option<T>) -> Tensors {
    map(cx, input, READ, |text, _| {
        let number = str::from_utf8(trim(text)).ok().and_then(|text| text.parse().ok().or_else(|| otherwise(text)));
        number.ok_or_else(|| KernelError::new(format!("could not convert {} to {}", text.excerpt(), T::DTYPE)))
    })
}

/// The bits of a hexadecimal float, or of a NaN with a tag such as `nan(1)`.
fn unusual_float<F: Float>(text: &str) -> Option<u128> {
    let text = text.to_ascii_lowercase();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    if let Some(tag) = unsigned.strip_prefix("nan(").and_then(|rest| rest.strip_suffix(')')) {
        return tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_').then(|| F::NAN.to_bits());
    }
    let exponent = if unsigned.strip_prefix("0x")?.contains('p') { "" } else { "p0" };
    format!("{text}{exponent}").parse().ok().map(F::to_bits)
}

/// A tensor of strings, as one of numbers.
pub(super) fn parse(cx: &Context<'_>, input: &Tensor, dtype: DType) -> Tensors {
    match dtype {
        DType::F32 => parse_each(cx, input, |text| Some(f32::from_bits(unusual_float::<ieee::Single>(text)? as u32))),
        DType::F64 => parse_each(cx, input, |text| Some(f64::from_bits(unusual_float::<ieee::Double>(text)? as u64))),
        _ => with_type!([I32 i32, I64 i64, U32 u32, U64 u64], dtype, T => parse_each::<T>(cx, input, |_| None)),
    }
}

impl Kernel for StringToNumber {
    const DEF: KernelDef = KernelDef::pure("tf.StringToNumber", "Reads each string as a number of `out_type`.")
        .inputs(&[Input::of("string_tensor", DTypes::STRING)])
        .elementwise();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let dtype = attrs.get_or("out_type", DType::F32)?;
        ensure!(RESULTS.contains(dtype), "out_type is {dtype}, but must be one of: {RESULTS}");
        Ok(Self(dtype))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().with_dtype(self.0).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        parse(cx, &args[0], self.0)
    }
}
