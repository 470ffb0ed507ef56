//! Numbers to and from JSON's text, so that each reads back as it was.

use std::io::Write;

use chainrt_core::tensor::match_dtype;

use crate::{DType, Tensor};

/// Floats are rounded once, from their text. An integer must be exact, and in range.
pub fn push_number(bytes: &mut Vec<u8>, dtype: DType, text: &str) -> Option<()> {
    let whole = || {
        let is_exact = |value: &f64| value.fract() == 0.0 && value.abs() < (1_u64 << 53) as f64;
        text.parse::<i128>().ok().or_else(|| text.parse().ok().filter(is_exact).map(|value| value as i128))
    };
    match dtype.stored_as() {
        DType::F32 => bytes.extend(text.parse::<f32>().ok()?.to_le_bytes()),
        DType::F64 => bytes.extend(text.parse::<f64>().ok()?.to_le_bytes()),
        DType::F16 => bytes.extend(half::f16::from_f64(text.parse().ok()?).to_le_bytes()),
        DType::BF16 => bytes.extend(half::bf16::from_f64(text.parse().ok()?).to_le_bytes()),
        DType::Bool => bytes.push(text.parse::<bool>().ok()?.into()),
        dtype => {
            match_dtype!(dtype, [I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64],
            T => bytes.extend(T::try_from(whole()?).ok()?.to_le_bytes()), else return None)
        }
    }
    Some(())
}

/// Writes one element of a tensor of `f32`, `f64`, integers or bools.
pub fn write_number(out: &mut Vec<u8>, tensor: &Tensor, index: usize) {
    match tensor.dtype().stored_as() {
        DType::F32 => write_float(out, tensor.values::<f32>()[index]),
        DType::F64 => write_double(out, tensor.values::<f64>()[index]),
        dtype => {
            match_dtype!(dtype, [I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, Bool bool],
                T => drop(write!(out, "{}", tensor.values::<T>()[index])), else unreachable!("the tensor has no numbers for JSON"))
        }
    }
}

/// Clients read a double and round that, which for a few floats is not what their shortest text means.
pub fn write_float(out: &mut Vec<u8>, value: f32) {
    let start = out.len();
    let _ = write!(out, "{value:?}");
    let read = str::from_utf8(&out[start..]).ok().and_then(|text| text.parse::<f64>().ok());
    if !value.is_finite() || read.map(|read| read as f32) != Some(value) {
        out.truncate(start);
        write_double(out, value.into());
    }
}

fn write_double(out: &mut Vec<u8>, value: f64) {
    let _ = match value {
        f64::INFINITY => write!(out, "Infinity"),
        f64::NEG_INFINITY => write!(out, "-Infinity"),
        _ => write!(out, "{value:?}"),
    };
}
