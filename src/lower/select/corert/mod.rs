//! The `corert` dialect: tensor handles, and the control flow on them.

mod handlers;
mod printing;

pub(super) use printing::describe;

use chainrt_core::tensor::attribute::dtype_of;
use chainrt_core::tensor::{Bracketed, ByteString, DType, DTypes, Tensor, with_slot};

use super::control_flow::call_one_of;
use super::tensors::{dense_constant, string_constant};
use super::{Choice, Subject, constant, scalars, step, waiting_step};
use crate::lower::Lowering;
use crate::runtime::code::FunctionId;
use crate::runtime::instructions::devices::host_operand;
use crate::runtime::instructions::loops::call_then;
use crate::runtime::{Deferred, Scheduler, Value};

pub(super) fn select(lowering: &mut Lowering<'_>, subject: Subject<'_>) -> Choice {
    match subject.name {
        "tfrt_fallback_async.corert_tensorhandle_to_fallback_tensor"
        | "tfrt_fallback_async.fallback_tensor_to_corert_tensorhandle" => step(|cx| {
            (0..cx.operands.len()).try_for_each(|index| {
                let tensor = host_operand(cx, index)?;
                cx.give(tensor)
            })
        }),
        "corert.const_dense_tensor" => constant(Value::host_tensor(dense_constant(lowering, subject)?)),
        "corert.const_string_tensor" => constant(Value::host_tensor(string_constant(subject)?)),
        name if name.starts_with("corert.create_dense_tensor.") && subject.module[subject.op].def.is_some() => {
            let tensor = listed_tensor(subject, subject.attr("shape"), subject.attr("value"))?;
            let spelled = subject.module.all_types().find(|ty| ty.well_known_spelling() == name.rsplit('.').next());
            match spelled.and_then(|ty| dtype_of(subject.module, ty)) {
                Some(dtype) if tensor.is_empty() || dtype == tensor.dtype() => {
                    constant(Value::host_tensor(tensor.cast(dtype).map_err(|error| error.to_string())?))
                }
                Some(dtype) => Err(format!("the values are {}, but must be {dtype}", tensor.dtype())),
                None => Ok(None),
            }
        }
        "corert.print_tensorhandle" => step(|cx| {
            cx.run.state.host.print(describe(cx.operands.get(0)));
            cx.give(Value::Chain)
        }),
        "corert.tensorhandle_to_int32" => {
            let check = subject.selector_check("index of the branch");
            step(move |cx| {
                let tensor = cx.operands.get(0).tensor();
                check(tensor)?;
                match tensor.as_slice::<i32>() {
                    _ if tensor.len() != 1 || tensor.rank() > 1 => {
                        Err("The tensor should have only one element, which is the index.".into())
                    }
                    Some(index) => cx.give(index[0]),
                    None => Err(format!("the index must be i32, but is {}", tensor.dtype()).into()),
                }
            })
        }
        "corert.cond" => {
            let branches =
                vec![lowering.callee(subject.attr("b_false_fn"))?, lowering.callee(subject.attr("a_true_fn"))?];
            call_one_of(branches, lowering, 1, |cx| Ok(truth(cx.operands.get(0).tensor())?.into()))
        }
        "corert.while" => {
            let functions = [lowering.callee(subject.attr("a_cond_fn"))?, lowering.callee(subject.attr("b_body_fn"))?];
            waiting_step(move |cx| {
                let carried = cx.operands.take_from(0);
                test_and_loop(cx.defer(), functions, carried, cx.scheduler);
                Ok(())
            })
        }
        _ => handlers::select(lowering, subject),
    }
}

/// Unlike `tfrt_fallback_async.predicate`, this is the value of the one element, at any rank.
fn truth(tensor: &Tensor) -> Result<bool, String> {
    match tensor.dtype() {
        DType::String if !tensor.is_empty() => Ok(!tensor.values::<ByteString>()[0].is_empty()),
        dtype if tensor.len() == 1 && DTypes::INTEGERS.or(DTypes::BOOL).contains(dtype) => {
            Ok(tensor.bytes().iter().any(|&byte| byte != 0))
        }
        dtype => Err(format!(
            "the condition must be one bool, integer or string, but is {dtype}{}",
            Bracketed(tensor.shape())
        )),
    }
}

/// An error from either function becomes every result.
fn test_and_loop(
    deferred: Deferred,
    functions @ [condition, body]: [FunctionId; 2],
    carried: Vec<Value>,
    scheduler: &mut Scheduler,
) {
    if let Some(fault) = Value::last_fault(&carried) {
        return deferred.poison(fault, scheduler);
    }
    call_then(deferred, condition, carried.clone(), scheduler, move |deferred, verdict, scheduler| {
        match Value::last_fault(&verdict).map_or_else(|| Ok(truth(verdict[1].tensor())), Err) {
            Err(fault) => deferred.poison(fault, scheduler),
            Ok(Err(message)) => deferred.fail(message.as_str(), scheduler),
            Ok(Ok(false)) => deferred.resolve(carried, scheduler),
            Ok(Ok(true)) => call_then(deferred, body, carried, scheduler, move |deferred, results, scheduler| {
                test_and_loop(deferred, functions, results, scheduler)
            }),
        }
    });
}

/// A tensor from an array of sizes and an array of numbers of one type. A single number fills the shape.
pub(super) fn listed_tensor(
    subject: Subject<'_>,
    shape: chainrt_dialect::Attr,
    values: chainrt_dialect::Attr,
) -> Result<Tensor, String> {
    let module = subject.module;
    let size = |&size| usize::try_from(module.as_integer(size)?).ok();
    let shape: Option<Vec<usize>> = module.as_array(shape).and_then(|sizes| sizes.iter().map(size).collect());
    let values: Option<Vec<Tensor>> =
        module.as_array(values).and_then(|values| values.iter().map(|&value| scalars::number(module, value)).collect());
    let (shape, values) =
        (shape.ok_or("the shape must be a list of sizes")?, values.ok_or("the values must be a list of numbers")?);
    let dtype = values.first().map_or(DType::F32, Tensor::dtype);
    let mut tensor = Tensor::zeros(dtype, &shape).map_err(|error| error.to_string())?;
    if values.iter().any(|value| value.dtype() != dtype) || ![1, tensor.len()].contains(&values.len()) {
        return Err(format!(
            "the shape {} needs {} values of one type, or a single one",
            Bracketed(&shape),
            tensor.len()
        ));
    }
    with_slot!(dtype, T => {
        tensor.slots_mut::<T>().iter_mut().zip(values.iter().cycle()).for_each(|(slot, value)| slot.clone_from(&value.slots::<T>()[0]));
    });
    Ok(tensor)
}
