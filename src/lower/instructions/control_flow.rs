//! Chains, calls and branches of the `tfrt` dialect.

use super::{Choice, Subject, constant, step, waiting_step};
use crate::lower::Lowering;
use crate::runtime::code::FunctionId;
use crate::runtime::{Sink, StepContext, StepResult, Value};

pub(super) fn select(lowering: &mut Lowering<'_>, subject: Subject<'_>) -> Choice {
    match subject.name {
        "tfrt.new.chain" => constant(Value::Chain),
        "tfrt.merge.chains" => step(|cx| cx.give(Value::Chain)),
        "tfrt.alias.value" => subject.forward_operands(1),
        "tfrt.call" => {
            let callee = lowering.callee(subject.attr("callee"))?;
            waiting_step(move |cx| call(cx, callee, 0))
        }
        "tfrt.cond" => {
            branch([lowering.callee(subject.attr("a_true_fn"))?, lowering.callee(subject.attr("b_false_fn"))?])
        }
        "tfrt.if" => branch([0, 1].map(|index| lowering.region(subject.module[subject.op].regions[index]))),
        "tfrt.case" => {
            let branches: Vec<_> =
                subject.items("branches").iter().map(|&branch| lowering.callee(branch)).collect::<Result<_, _>>()?;
            waiting_step(move |cx| {
                let index = usize::try_from(cx.operands.get(0).scalar::<i32>()).unwrap_or(usize::MAX);
                call(cx, branches[index.min(branches.len() - 1)], 1)
            })
        }
        _ => Ok(None),
    }
}

fn branch([if_true, if_false]: [FunctionId; 2]) -> Choice {
    waiting_step(move |cx| call(cx, if cx.operands.get(0).scalar() { if_true } else { if_false }, 1))
}

/// Calls a function with the operands from `first_argument` on. Its results are the step's.
pub(super) fn call(cx: &mut StepContext<'_>, function: FunctionId, first_argument: usize) -> StepResult {
    let arguments = cx.operands.take_from(first_argument);
    cx.defer().call(function, arguments, Sink::Forward, cx.scheduler);
    Ok(())
}
