//! The scalar constants, arithmetic and printing of the `tfrt` dialect.

use chainrt_core::tensor::attribute::dtype_of;
use chainrt_core::tensor::cast::{Castable, Wide};
use chainrt_core::tensor::summary::fixed;
use chainrt_core::tensor::{DType, Element, Tensor, match_dtype};
use chainrt_dialect::{AttrData, Type};
use half::{bf16, f16};
use num_complex::Complex;

use super::{Choice, Subject, constant, step};
use crate::lower::Lowering;
use crate::runtime::Value;

const DIVIDE_BY_ZERO: &str = "Divide by zero";

pub(super) fn select(_: &mut Lowering<'_>, subject: Subject<'_>) -> Choice {
    let Subject { module, op, name } = subject;
    let Some((operation, _)) =
        name.strip_prefix("tfrt.").and_then(|rest| rest.split_once('.')).filter(|_| module[op].def.is_some())
    else {
        return Ok(None);
    };
    let first_type = module.operand_types(op).chain(module.result_types(op)).next();
    let Some(dtype) = first_type.and_then(|ty| dtype_of(module, ty)) else { return Ok(None) };
    match (operation, dtype) {
        ("constant", DType::Complex64) => constant(Tensor::scalar(Complex::<f32>::new(
            subject.number("real").scalar(),
            subject.number("imaginary").scalar(),
        ))),
        ("constant", DType::Complex128) => constant(Tensor::scalar(Complex::<f64>::new(
            subject.number("real").scalar(),
            subject.number("imaginary").scalar(),
        ))),
        ("constant", _) => constant(subject.number("value")),
        ("print", _) => step(|cx| {
            cx.run.state.host.print(line(cx.operands.get(0)));
            cx.give(Value::Chain)
        }),
        ("cast", _) => {
            let to = module.result_types(op).next().and_then(|ty| dtype_of(module, ty)).unwrap_or(dtype);
            step(move |cx| cx.give(cx.operands.get(0).tensor().cast(to).map_err(|error| error.to_string())?))
        }
        ("and", _) => binary(|a: bool, b| a && b),
        _ => match_dtype!(dtype, [I32 i32, I64 i64], T => match operation {
            "add" => binary(T::wrapping_add),
            "minus" => binary(T::wrapping_sub),
            "mul" => binary(T::wrapping_mul),
            "equal" => binary(|a: T, b| a == b),
            "lessequal" => binary(|a: T, b| a <= b),
            "div" => step(|cx| match [0, 1].map(|index| cx.operands.get(index).scalar::<T>()) {
                [_, 0] => Err(DIVIDE_BY_ZERO.into()),
                [a, b] => cx.give(a.wrapping_div(b)).and_then(|()| cx.give(a.wrapping_rem(b))),
            }),
            _ => Ok(None),
        }, else match_dtype!(dtype, [F32 f32, F64 f64], T => match operation {
            "add" => binary(|a: T, b| a + b),
            "multiply" => binary(|a: T, b| a * b),
            "minimum" => binary(|a: T, b| if b < a { b } else { a }),
            "div" => step(|cx| match [0, 1].map(|index| cx.operands.get(index).scalar::<T>()) {
                [_, 0.0] => Err(DIVIDE_BY_ZERO.into()),
                [a, b] => cx.give(Tensor::scalar(a / b)),
            }),
            _ => Ok(None),
        }, else Ok(None))),
    }
}

fn binary<T: Element, O: Element>(apply: impl Fn(T, T) -> O + Send + Sync + 'static) -> Choice {
    step(move |cx| cx.give(Tensor::scalar(apply(cx.operands.get(0).scalar(), cx.operands.get(1).scalar()))))
}

impl Subject<'_> {
    /// A declared attribute of the kind `Number`.
    pub(super) fn number(self, name: &str) -> Value {
        number(self.module, self.attr(name)).expect("the verifier requires a number").into()
    }
}

/// An integer or float attribute as a scalar, if its type is a dtype.
pub(super) fn number(module: &chainrt_dialect::Module, attr: chainrt_dialect::Attr) -> Option<Tensor> {
    match module[attr] {
        AttrData::Integer { value, ty } => Tensor::scalar(value as i64).cast(dtype_of(module, ty)?).ok(),
        AttrData::Float { bits, ty: Type::F32 } => Some(Tensor::scalar(f32::from_bits(bits as u32))),
        AttrData::Float { bits, ty: Type::F64 } => Some(Tensor::scalar(f64::from_bits(bits as u64))),
        AttrData::Float { bits, ty: Type::F16 } => Some(Tensor::scalar(f16::from_bits(bits as u16))),
        AttrData::Float { bits, ty: Type::BF16 } => Some(Tensor::scalar(bf16::from_bits(bits as u16))),
        _ => None,
    }
}

fn line(value: &Value) -> String {
    let (dtype, tensor) = (value.tensor().dtype(), value.tensor());
    let wide = match_dtype!(dtype, [F32 f32, F64 f64, Complex64 Complex<f32>, Complex128 Complex<f64>], T => Some(value.scalar::<T>().widen()), else None);
    match (dtype, wide) {
        (_, Some(Wide::Float(real))) => format!("{dtype} = {}", fixed(real, 6)),
        (_, Some(Wide::Complex(real, imaginary))) => format!("{dtype} = {}+{}i", fixed(real, 6), fixed(imaginary, 6)),
        (DType::F16, _) => format!("f16 = {}", value.scalar::<f16>().to_bits()),
        (DType::Bool, _) => format!("int1 = {}", tensor.summary(1)),
        _ => format!("{} = {}", dtype.tensorflow_name(), tensor.summary(1)),
    }
}
