//! The kernels of the `tfrt_test` dialect, which exist for TFRT's own test files.

mod tensor_ops;

use std::sync::Arc;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use chainrt_core::tensor::ByteString;
use chainrt_dialect::{Attr, AttrData, Type};

use super::{Choice, Subject, constant, scalars, step, waiting_step};
use crate::lower::Lowering;
use crate::runtime::instructions::benchmark;
use crate::runtime::{Sink, StepContext, Value};

pub(super) use tensor_ops::{async_identity, handler_op};

const FAILURE: &str = "something bad happened";
const ASYNC_FAILURE: &str = "something bad happened asynchronously";

pub(super) fn select(lowering: &mut Lowering<'_>, subject: Subject<'_>) -> Choice {
    let Some(name) = subject.name.strip_prefix("tfrt_test.").filter(|_| subject.module[subject.op].def.is_some())
    else {
        return Ok(None);
    };
    let int = |cx: &StepContext<'_>, index| cx.operands.get(index).scalar::<i32>();
    match name {
        "print_hello" => print(|_| b"hello host executor!".into()),
        "print_string" => print(|cx| [b"string = ", &*cx.operands.get(0).scalar::<ByteString>()].concat()),
        "print_bool" => print(|cx| cx.operands.get(1).scalar::<bool>().to_string().into()),
        "get_string" => constant(ByteString::from(subject.bytes("value").unwrap_or_default())),
        "append_string" => step(|cx| {
            cx.give(ByteString::from(
                [0, 1].map(|index| cx.operands.get(index).scalar::<ByteString>().to_vec()).concat(),
            ))
        }),
        "identity" => subject.forward_operands(1),
        "multi_arg_result" => subject.forward_operands(0),
        "as_chain" => step(|cx| cx.give(Value::Chain)),
        "flat" => flat(subject),
        "test_cost" => {
            let line = format!("id: {}", subject.integer("id").unwrap_or(0));
            step(move |cx| {
                cx.run.state.host.print(&line);
                cx.give(0)
            })
        }
        "count3.i32" => step(move |cx| (1..=3).try_for_each(|step| cx.give(int(cx, 0).wrapping_add(step)))),
        "count3.i64" => {
            step(|cx| (1..=3).try_for_each(|step| cx.give(cx.operands.get(0).scalar::<i64>().wrapping_add(step))))
        }
        "do.async" => {
            let body = lowering.region(subject.module[subject.op].regions[0]);
            waiting_step(move |cx| {
                let arguments = cx.operands.take_from(0);
                cx.defer().spawn(move |deferred, scheduler| deferred.call(body, arguments, Sink::Forward, scheduler));
                Ok(())
            })
        }
        "benchmark" => {
            let count = |name, default| subject.integer(name).unwrap_or(default).unsigned_abs();
            let settings = Arc::new(benchmark::Settings {
                name: String::from_utf8_lossy(subject.bytes("name").unwrap_or_default()).into_owned(),
                body: lowering.region(subject.module[subject.op].regions[0]),
                duration: Duration::from_secs(count("duration_secs", 0)),
                max_runs: count("max_count", 0),
                warm_up_runs: count("num_warmup_runs", 1),
            });
            waiting_step(move |cx| benchmark::start(cx, Arc::clone(&settings)))
        }
        "async_constant.i1" | "async_constant.i32" => {
            let value = subject.number("value");
            later(Duration::ZERO, move |_| Ok(value.clone()))
        }
        "async_add.i32" => later(Duration::ZERO, move |cx| Ok(int(cx, 0).wrapping_add(int(cx, 1)).into())),
        "async_copy.i32" | "async_copy_2.i32" => later(Duration::ZERO, |cx| Ok(cx.operands.get(0).clone())),
        _ if name.contains("copy.with_delay.") => later(Duration::from_millis(2), |cx| Ok(cx.operands.get(0).clone())),
        "usleep" | "blocking.usleep" => waiting_step(move |cx| {
            let microseconds = int(cx, 0);
            cx.defer().after(Duration::from_micros(microseconds.max(0) as u64), move |deferred, scheduler| {
                deferred.run().state.host.print(format!("Slept for {microseconds} microseconds"));
                deferred.resolve([Value::Chain], scheduler);
            });
            Ok(())
        }),
        "atomic.create.i32"
            if subject
                .module
                .result_types(subject.op)
                .any(|ty| chainrt_core::ir::signature::has_fixed_meaning(subject.module, ty)) =>
        {
            Err("a counter needs a type of its own, such as !test.atomic.i32".to_owned())
        }
        "atomic.create.i32" => step(|cx| cx.give(Value::opaque(AtomicI32::new(0)))),
        "atomic.inc.i32" | "atomic.add.i32" => {
            let has_amount = name == "atomic.add.i32";
            step(move |cx| {
                cx.operands
                    .get(0)
                    .downcast::<AtomicI32>("a counter")?
                    .fetch_add(if has_amount { int(cx, 1) } else { 1 }, Relaxed);
                cx.give(Value::Chain)
            })
        }
        "atomic.get.i32" => step(|cx| {
            cx.give(cx.operands.get(0).downcast::<AtomicI32>("a counter")?.load(Relaxed))?;
            cx.give(Value::Chain)
        }),
        "fail" => step(|_| Err(FAILURE.into())),
        "partial_fail" => {
            let op = subject.op;
            step(move |cx| cx.give(1).and_then(|()| cx.give(Value::Error(cx.run.report(op, FAILURE)))))
        }
        "report_error_async" => later(Duration::ZERO, |_| Err(ASYNC_FAILURE)),
        "report_error_concrete_async" | "report_error_indirect_async" => {
            later(Duration::ZERO, move |cx| if int(cx, 0) == 0 { Ok(0.into()) } else { Err(ASYNC_FAILURE) })
        }
        "error_chain" => step(|_| Err("error chain".into())),
        "error_tensorhandle" => step(|_| Err("invalid tensorhandle".into())),
        "cancel" => step(|cx| {
            cx.run.cancel();
            cx.give(0).and_then(|()| cx.give(Value::Chain))
        }),
        _ => Ok(None),
    }
}

fn print(line: fn(&StepContext<'_>) -> Vec<u8>) -> Choice {
    step(move |cx| {
        cx.run.state.host.print(line(cx));
        cx.give(Value::Chain)
    })
}

/// An op whose one result comes from a separate task.
fn later(
    delay: Duration,
    compute: impl Fn(&StepContext<'_>) -> Result<Value, &'static str> + Send + Sync + 'static,
) -> Choice {
    waiting_step(move |cx| {
        let outcome = compute(cx);
        cx.defer().after(delay, |deferred, scheduler| match outcome {
            Ok(value) => deferred.resolve([value], scheduler),
            Err(message) => deferred.fail(message, scheduler),
        });
        Ok(())
    })
}

fn flat(subject: Subject<'_>) -> Choice {
    let module = subject.module;
    let (mut pending, mut leaves): (Vec<Attr>, Vec<(Type, Value)>) = (vec![subject.attr("value")], Vec::new());
    while let Some(attr) = pending.pop().filter(|_| leaves.len() <= module[subject.op].results.len()) {
        match (&module[attr], scalars::number(module, attr)) {
            (AttrData::Array(items), _) => pending.extend(items.iter().rev()),
            (&AttrData::String { value, .. }, _) => {
                leaves.push((Type::STRING, ByteString::from(&module[value]).into()))
            }
            (&(AttrData::Integer { ty, .. } | AttrData::Float { ty, .. }), Some(scalar)) => {
                leaves.push((ty, scalar.into()))
            }
            _ => return Err("each leaf of 'value' must be a string or a number".to_owned()),
        }
    }
    if !module.result_types(subject.op).eq(leaves.iter().map(|leaf| leaf.0)) {
        return Err("the results must have the types of the leaves of 'value'".to_owned());
    }
    step(move |cx| leaves.iter().try_for_each(|leaf| cx.give(leaf.1.clone())))
}
