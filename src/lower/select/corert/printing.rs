//! `corert.print_tensorhandle`, whose line depends on where the tensor came from.

use chainrt_core::tensor::cast::{Castable, Wide};
use chainrt_core::tensor::summary::exponential;
use chainrt_core::tensor::{ByteString, DType, Tensor, with_castable};
use half::{bf16, f16};

use crate::lower::select::tensors::debug_string;
use crate::runtime::Value;

const MAX_SHOWN: usize = 16;

pub(crate) fn describe(handle: &Value) -> Vec<u8> {
    let Value::HostTensor(tensor) = handle else { return debug_string(handle.tensor()).into_bytes() };
    let shape = tensor.shape();
    let head = match tensor.dtype() {
        DType::String => format!("StringHostTensor shape = {shape:?}, values = ["),
        dtype => format!("DenseHostTensor dtype = {}, shape = {shape:?}, values = [", dtype_name(dtype)),
    };
    let elements: Vec<Vec<u8>> = (0..tensor.len().min(MAX_SHOWN)).map(|index| element(tensor, index)).collect();
    [head.as_bytes(), &elements.join(&b", "[..]), if tensor.len() > MAX_SHOWN { b", ... ]" } else { b"]" }].concat()
}

fn dtype_name(dtype: DType) -> String {
    match dtype {
        DType::Bool => "i1".to_owned(),
        _ if dtype.name().starts_with('q') => format!("q{}", dtype.stored_as()),
        _ => dtype.to_string(),
    }
}

fn element(tensor: &Tensor, index: usize) -> Vec<u8> {
    let text = match tensor.dtype().stored_as() {
        DType::String => return [b"\"", &*tensor.values::<ByteString>()[index], b"\""].concat(),
        DType::F16 => format!("fp16({})", tensor.values::<f16>()[index].to_bits()),
        DType::BF16 => format!("bf16({})", tensor.values::<bf16>()[index].to_bits()),
        dtype => with_castable!(dtype, T => match tensor.values::<T>()[index].widen() {
            Wide::Signed(value) => value.to_string(),
            Wide::Unsigned(value) => value.to_string(),
            Wide::Float(value) => exponential(value, 6),
            Wide::Complex(real, imaginary) => format!("({},{})", exponential(real, 6), exponential(imaginary, 6)),
        }, else format!("<{dtype}>")),
    };
    text.into_bytes()
}
