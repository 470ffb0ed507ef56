//! The ops of `tfrt_fallback_async` that make, test, store and print tensors.

use chainrt_core::tensor::cast::Castable;
use chainrt_core::tensor::proto::TensorProto;
use chainrt_core::tensor::{Bracketed, ByteString, DType, Tensor, attribute, match_dtype};
use prost::Message;

use super::{Choice, Subject, constant, step};
use crate::lower::Lowering;
use crate::runtime::instructions::Stored;
use crate::runtime::instructions::devices::host_operand;
use crate::runtime::{SlotName, StepResult, Value};

pub(super) fn select(lowering: &mut Lowering<'_>, subject: Subject<'_>) -> Choice {
    let mut resource_slot = |index| {
        let tables = &mut lowering.tables;
        (index, *tables.state.slots.entry(index).or_insert_with(|| tables.layout.named(SlotName::Resource(index))))
    };
    match subject.name.strip_prefix("tfrt_fallback_async.").unwrap_or_default() {
        "const_dense_tensor" => constant(dense_constant(lowering, subject)?),
        "const_string_tensor" => constant(string_constant(subject)?),
        // Upstream parses the proto only when the op runs, so a bad one fails then, and poisons only its users.
        "const_tensor_proto" => match proto_constant(subject.bytes("serialized_tensor_proto").unwrap_or_default()) {
            Ok(tensor) => constant(tensor),
            Err(message) => step(move |_| Err(message.as_str().into())),
        },
        "predicate" => {
            let check = subject.selector_check("predicate");
            step(move |cx| {
                let tensor = cx.operands.get(0).tensor();
                let verdict = if tensor.rank() > 0 {
                    check(tensor)?;
                    !tensor.is_empty()
                } else {
                    is_true(&host_operand(cx, 0)?)?
                };
                cx.give(verdict)
            })
        }
        "copy_if_small" => step(|cx| {
            cx.results.resize(cx.result_count, cx.operands.take(0));
            Ok(())
        }),
        "set_resource" => {
            let (index, slot) = resource_slot(subject.integer("index").unwrap_or(0));
            step(move |cx| {
                let tensor = cx.operands.take(1).into_tensor();
                tensor.mark_as_weight();
                let is_from_call = cx.run.state.resources.is_initialized();
                if cx.run.state.set(slot, Stored { tensor, is_from_call }) {
                    cx.give(Value::Chain)
                } else {
                    Err(format!("the resource {index} is already set").into())
                }
            })
        }
        "get_resource" => {
            let slots: Vec<_> = subject.integers("indices").map(resource_slot).collect();
            step(move |cx| {
                cx.give(Value::Chain)?;
                slots.iter().try_for_each(|&(index, slot)| {
                    let Some(stored) = cx.run.state.get::<Stored>(slot) else {
                        let message = format!("the resource {index} is not set: no set_resource came before");
                        return Err(chainrt_core::kernel::KernelError::new(message)
                            .with_code(crate::Code::FailedPrecondition)
                            .into());
                    };
                    cx.give(stored.tensor.clone())
                })
            })
        }
        "print_tensor" => step(|cx| {
            cx.run.state.host.print(debug_string(&host_operand(cx, 0)?));
            cx.give(Value::Chain)
        }),
        _ => Ok(None),
    }
}

pub(super) fn dense_constant(lowering: &mut Lowering<'_>, subject: Subject<'_>) -> Result<Tensor, String> {
    let value = subject.attr("value");
    if let Some(tensor) = lowering.tables.constants.get(&value) {
        return Ok(tensor.clone());
    }
    let tensor = attribute::tensor_of(subject.module, value).map_err(|error| error.to_string())?;
    lowering.tables.constants.insert(value, tensor.clone());
    Ok(tensor)
}

pub(super) fn string_constant(subject: Subject<'_>) -> Result<Tensor, String> {
    let shape: Vec<usize> = subject.integers("shape").map(|size| size as usize).collect();
    let values = subject.items("value").iter().filter_map(|&value| subject.module.as_bytes(value));
    attribute::strings(&shape, values).map_err(|error| error.to_string())
}

fn proto_constant(serialized: &[u8]) -> Result<Tensor, String> {
    let proto =
        TensorProto::decode(serialized).map_err(|error| format!("Failed to parse const tensor proto: {error}"))?;
    let tensor = proto.to_tensor().map_err(|error| format!("Failed to create tensor from tensor proto: {error}"))?;
    tensor.mark_as_weight();
    Ok(tensor)
}

fn is_true(tensor: &Tensor) -> StepResult<bool> {
    match tensor.dtype() {
        DType::String => Ok(!tensor.values::<ByteString>()[0].is_empty()),
        dtype => {
            match_dtype!(dtype, [Bool bool, I32 i32, I64 i64, F32 f32, F64 f64, U8 u8, I8 i8, I16 i16], T => Ok(tensor.values::<T>()[0].cast()), else {
                Err(format!("{} cannot be converted to a boolean", dtype.tensorflow_name()).into())
            })
        }
    }
}

/// As TensorFlow's `Tensor::DebugString`.
pub(super) fn debug_string(tensor: &Tensor) -> String {
    format!(
        "Tensor<type: {} shape: {} values: {}>",
        tensor.dtype().tensorflow_name(),
        Bracketed(tensor.shape()),
        tensor.summary(3)
    )
}
