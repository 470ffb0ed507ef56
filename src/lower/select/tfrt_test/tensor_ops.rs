//! The test ops on tensors: those of the CPU op handler, and one that stands for a TensorFlow kernel.

use chainrt_core::tensor::{Tensor, match_dtype};
use chainrt_dialect::ops::Syntax;
use chainrt_dialect::views::KernelOp;
use chainrt_ops::Number;

use crate::lower::Lowering;
use crate::lower::select::corert::{describe, listed_tensor};
use crate::lower::select::{Choice, Subject, step, waiting_step};
use crate::runtime::{StepContext, StepResult, Value};

/// An op of a test handler, which is given the index of its first tensor operand.
type HandlerOp = Box<dyn Fn(&mut StepContext<'_>, usize) -> StepResult + Send + Sync>;

/// The op that a `corert.executeop` names, if it is one of these.
pub(crate) fn handler_op(subject: Subject<'_>, name: &str) -> Option<HandlerOp> {
    let with_operands = |count: usize, run: fn(&mut StepContext<'_>, Vec<Value>) -> StepResult| -> HandlerOp {
        Box::new(move |cx, first| match cx.operands.take_from(first) {
            operands if operands.len() == count => run(cx, operands),
            operands => Err(format!("the op takes {count} tensors, but has {}", operands.len()).into()),
        })
    };
    Some(match name {
        "tfrt_test.create_dense_tensor" => {
            let pairs = || subject.items("op_attrs").iter().filter_map(|&pair| subject.module.as_pair(pair));
            let attribute =
                |name: &str| pairs().find(|pair| &subject.module[pair.0] == name.as_bytes()).map(|pair| pair.1);
            let listed = attribute("shape")
                .zip(attribute("values"))
                .ok_or_else(|| "the op needs 'shape' and 'values'".to_owned());
            let tensor = listed.and_then(|(shape, values)| listed_tensor(subject, shape, values));
            Box::new(move |cx, _| cx.give(Value::host_tensor(tensor.clone()?)))
        }
        "tfrt_test.add" => with_operands(2, |cx, operands| {
            cx.give(Value::host_tensor(add(operands[0].tensor(), operands[1].tensor())?))
        }),
        "tfrt_test.print" => with_operands(1, |cx, operands| {
            cx.run.state.host.print(describe(&operands[0]));
            Ok(())
        }),
        "tfrt_test.async.noop" | "tfrt_test.async.noop_no_md" => {
            with_operands(1, |cx, mut operands| cx.give(operands.remove(0)))
        }
        _ => return None,
    })
}

fn add(a: &Tensor, b: &Tensor) -> StepResult<Tensor> {
    if a.dtype() != b.dtype() {
        return Err("incompatible dtypes for test.add".into());
    }
    if a.shape() != b.shape() {
        return Err("arguments of test.add must have same shape".into());
    }
    let mut sum = Tensor::zeros(a.dtype(), a.shape()).map_err(|error| error.to_string())?;
    match_dtype!(a.dtype(), [I32 i32, I64 i64, F32 f32, F64 f64, I8 i8, I16 i16, U8 u8, U16 u16, U32 u32, U64 u64], T => {
        sum.values_mut::<T>().iter_mut().zip(a.values::<T>().iter().zip(b.values())).for_each(|(sum, (a, b))| *sum = a.plus(*b));
    }, else return Err("unsupported dtype for test.add".into()));
    Ok(sum)
}

/// The `createop` and the `executeop`s of `TestAsyncIdentity`, which gives its operand from a separate task.
pub(in crate::lower) fn async_identity(_: &mut Lowering<'_>, subject: Subject<'_>) -> Choice {
    let is_ours = KernelOp::of(subject.module, subject.op).is_some_and(|op| op.name() == "tf.TestAsyncIdentity");
    let (true, Some(def)) = (is_ours, subject.module[subject.op].def) else { return Ok(None) };
    let (op, chains) = (&subject.module[subject.op], def.fixed_results());
    let tensors = (op.operands.len() - def.fixed_operands(), op.results.len() - chains);
    match def.syntax {
        Syntax::CreateOp => step(|cx| cx.give(Value::Chain)),
        Syntax::Execute if tensors == (1, 1) => waiting_step(move |cx| {
            let results = std::iter::repeat_n(Value::Chain, chains).chain([cx.operands.take(cx.operands.len() - 1)]);
            cx.defer().spawn(|deferred, scheduler| deferred.resolve(results, scheduler));
            Ok(())
        }),
        Syntax::Execute => Err("tf.TestAsyncIdentity takes one tensor and gives one".to_owned()),
        _ => Ok(None),
    }
}
