//! Op handlers, which run ops by name, and the devices that they make.

use std::sync::Arc;

use chainrt_core::tensor::ByteString;
use chainrt_dialect::views::ExecuteOp;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use crate::Device;
use crate::lower::Lowering;
use crate::lower::select::{Choice, Subject, step, tfrt_test};
use crate::runtime::instructions::kernels::KernelSite;
use crate::runtime::{StepContext, Value};

#[derive(Clone, Copy)]
struct Handler {
    /// Whether it runs the test ops and the pure TensorFlow ops itself, and gives host tensors.
    is_cpu: bool,
    /// Whether it, or a handler that it falls back on, runs every TensorFlow kernel.
    has_kernels: bool,
}

const KERNEL_FALLBACK: Handler = Handler { is_cpu: false, has_kernels: true };

/// What programs have registered. It belongs to the host, so it outlasts each function of a test file.
#[derive(Default)]
struct Registry {
    handlers: HashMap<Vec<u8>, Handler>,
    cpu_ordinals: HashSet<usize>,
}

fn registry(cx: &StepContext<'_>) -> Arc<Mutex<Registry>> {
    cx.run.state.host.resources.get_or_create(&ByteString::default(), &ByteString::default(), Mutex::default)
}

pub(super) fn select(lowering: &mut Lowering<'_>, subject: Subject<'_>) -> Choice {
    let handler_name = subject.bytes("op_handler_name").unwrap_or_default().to_vec();
    match subject.name {
        "corert.create_null_op_handler" => {
            step(|cx| cx.give(Value::opaque(Handler { is_cpu: false, has_kernels: false })))
        }
        "corert.create_kernel_fallback_op_handler" => step(|cx| cx.give(Value::opaque(KERNEL_FALLBACK))),
        "corert.create_cpu_op_handler" | "corert.create_cpu_op_handler_with_ordinal" => {
            let has_ordinal = subject.name.ends_with("ordinal");
            step(move |cx| {
                if has_ordinal {
                    let ordinal =
                        usize::try_from(cx.operands.get(1).scalar::<i32>()).map_err(|_| "the ordinal is negative")?;
                    registry(cx).lock().cpu_ordinals.insert(ordinal);
                }
                cx.give(Value::opaque(Handler { is_cpu: true, ..*cx.operands.get(0).downcast("an op handler")? }))
            })
        }
        "corert.add_kernel_fallback_implicit_conversions" => step(|cx| cx.give(Value::Chain)),
        "corert.register_op_handler" => step(move |cx| {
            let handler = *cx.operands.get(0).downcast("an op handler")?;
            registry(cx).lock().handlers.entry(handler_name.clone()).or_insert(handler);
            cx.give(Value::Chain)
        }),
        "corert.get_op_handler" => step(move |cx| {
            let (name, registered) =
                (String::from_utf8_lossy(&handler_name), registry(cx).lock().handlers.get(&handler_name).copied());
            // TensorFlow's compiler asks by a device's full name, and expects the host to have a handler for it.
            let handler = registered.or(name.contains("/device:").then_some(KERNEL_FALLBACK));
            cx.give(Value::opaque(handler.ok_or_else(|| format!("op_handler not found: {name}"))?))
        }),
        "corert.executeop" | "corert.executeop.seq" => execute(lowering, subject),
        "tfrt.get_device" => {
            let name = subject.text("device_name").unwrap_or_default();
            step(move |cx| {
                match name
                    .parse()
                    .ok()
                    .filter(|_| name.contains("CPU:") || name.contains("/cpu:"))
                    .and_then(Device::cpu_ordinal)
                    .filter(|ordinal| *ordinal == 0 || registry(cx).lock().cpu_ordinals.contains(ordinal))
                {
                    Some(ordinal) => cx.give(Value::opaque(ordinal)),
                    None => Err(format!("cannot find device {name}").into()),
                }
            })
        }
        // A tensor handle is always on the host, and has one representation.
        "corert.get_dst_tensor_type" => step(|cx| cx.give(Value::opaque(()))),
        "corert.transfer" | "corert.transfer_inferred_tensortype" => step(|cx| {
            let handle = cx.operands.take(0);
            cx.give(handle)
        }),
        _ => Ok(None),
    }
}

fn execute(lowering: &mut Lowering<'_>, subject: Subject<'_>) -> Choice {
    let op = ExecuteOp::of(subject.module, subject.op).expect("the verifier requires the kernel's name");
    let name = op.name().into_owned();
    let has_chain = op.has_chain();
    let first_tensor = op.first_input();
    let test_op = tfrt_test::handler_op(subject, &name);
    let recipe = lowering.tables.kernels.recipe(&op);
    let is_native = recipe.has_pure_kernel();
    let kernel = KernelSite::new(subject.op, recipe, None, None, &mut lowering.tables.layout);
    lowering.tables.declare(subject.op, &kernel);
    step(move |cx| {
        let handler: Handler = *cx.operands.get(0).downcast("an op handler")?;
        cx.results.extend(has_chain.then_some(Value::Chain));
        match &test_op {
            Some(test_op) if handler.is_cpu => test_op(cx, first_tensor),
            _ if handler.is_cpu && is_native => {
                kernel.run(cx, first_tensor, None)?;
                cx.results[first_tensor - 1..]
                    .iter_mut()
                    .for_each(|result| *result = Value::host_tensor(std::mem::take(result).into_tensor()));
                Ok(())
            }
            _ if handler.has_kernels => kernel.run(cx, first_tensor, None),
            _ => Err(format!("{name} was not supported by NullOpHandler.").into()),
        }
    })
}
