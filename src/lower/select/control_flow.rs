//! The ops that run other functions: calls, branches, loops, `tfrt.once` and `batch_function`.

use std::sync::Arc;

use chainrt_core::kernel::Attrs;
use chainrt_dialect::ops::{BATCH_FUNCTION, BATCH_FUNCTION_2021, HOISTED_WHILE};
use chainrt_dialect::views::OP_ATTRS;

use super::{Choice, Selected, Subject, constant, step, waiting_step};
use crate::analysis::calls::CallGraph;
use crate::lower::Lowering;
use crate::runtime::SlotName;
use crate::runtime::code::FunctionId;
use crate::runtime::instructions::calls::{self, Linkage};
use crate::runtime::instructions::loops::{self, Bodies, Bound};
use crate::runtime::instructions::{batching, once, parallel};
use crate::runtime::{StepContext, StepResult, Value};

pub(super) fn select(lowering: &mut Lowering<'_>, subject: Subject<'_>) -> Choice {
    let callee = |lowering: &Lowering<'_>, name| lowering.callee(subject.attr(name));
    let region = |lowering: &mut Lowering<'_>, index: usize| lowering.region(subject.module[subject.op].regions[index]);
    let by_condition = |cx: &StepContext<'_>| Ok(usize::from(!cx.operands.get(0).scalar::<bool>()));
    match subject.name {
        "tfrt.new.chain" => constant(Value::Chain),
        "tfrt.merge.chains" => step(|cx| cx.give(Value::Chain)),
        "tfrt.alias.value" => subject.forward_operands(1),
        "tfrt.call" => call_one_of(vec![callee(lowering, "callee")?], lowering, 0, |_| Ok(0)),
        "tfrt.cond" => call_one_of(
            vec![callee(lowering, "a_true_fn")?, callee(lowering, "b_false_fn")?],
            lowering,
            1,
            by_condition,
        ),
        "tfrt.if" => call_one_of(vec![region(lowering, 0), region(lowering, 1)], lowering, 1, by_condition),
        "tfrt.case" => {
            let branches: Vec<_> =
                subject.items("branches").iter().map(|&branch| lowering.callee(branch)).collect::<Result<_, _>>()?;
            let last = branches.len().saturating_sub(1);
            call_one_of(branches, lowering, 1, move |cx| {
                Ok(usize::try_from(cx.operands.get(0).scalar::<i32>()).map_or(last, |index| index.min(last)))
            })
        }
        "tfrt.while" | HOISTED_WHILE => {
            let preheader = (subject.name == HOISTED_WHILE).then(|| callee(lowering, "preheader_fn")).transpose()?;
            let bodies = Bodies { preheader, body: callee(lowering, "body_fn")? };
            waiting_step(move |cx| {
                let mut carried = cx.operands.take_from(1);
                carried.push(cx.operands.take(0));
                loops::start(cx, bodies, Bound::Condition, carried);
                Ok(())
            })
        }
        "tfrt.repeat.i32" => {
            let body = region(lowering, 0);
            waiting_step(move |cx| {
                let count = cx.operands.get(0).scalar();
                let carried = cx.operands.take_from(1);
                loops::start(cx, Bodies { preheader: None, body }, Bound::Count(count), carried);
                Ok(())
            })
        }
        "tfrt.parallel_call.i32" => parallel_loop(callee(lowering, "callee")?),
        "tfrt.parallel_for.i32" => parallel_loop(region(lowering, 0)),
        "tfrt.once" => call_once(callee(lowering, "function")?, lowering, subject),
        BATCH_FUNCTION | BATCH_FUNCTION_2021 => call_batched(callee(lowering, "f")?, subject),
        _ => Ok(None),
    }
}

/// The instruction that calls the callee whose index `choose` gives, with the operands from `first_argument` on.
pub(super) fn call_one_of(
    callees: Vec<FunctionId>,
    lowering: &mut Lowering<'_>,
    first_argument: usize,
    choose: impl Fn(&StepContext<'_>) -> StepResult<usize> + Send + Sync + 'static,
) -> Choice {
    let direct_calls = lowering.direct_calls(&callees);
    let linkage = if direct_calls.is_some() { Linkage::Direct } else { Linkage::Deferred };
    let execute = move |cx: &mut StepContext<'_>| calls::call(cx, linkage, callees[choose(cx)?], first_argument);
    let may_wait = linkage == Linkage::Deferred;
    Selected { may_wait, direct_calls: direct_calls.unwrap_or_default(), ..Selected::new(execute) }.into()
}

fn parallel_loop(body: FunctionId) -> Choice {
    waiting_step(move |cx| parallel::start_blocks(cx, body))
}

fn call_once(function: FunctionId, lowering: &mut Lowering<'_>, subject: Subject<'_>) -> Choice {
    let tables = &mut lowering.tables;
    let find_recursive = || CallGraph::of(subject.module, subject.module.root).recursive_references();
    if tables.recursive_references.get_or_insert_with(find_recursive).contains(&subject.op) {
        return Err(
            "this 'tfrt.once' can be reached from the function that it calls, and would wait for itself".to_owned()
        );
    }
    let slot = *tables.state.once.entry(function).or_insert_with(|| tables.layout.named(SlotName::Once(function)));
    waiting_step(move |cx| {
        let arguments = cx.operands.take_from(0);
        once::request(cx.defer(), arguments, function, slot, cx.scheduler);
        Ok(())
    })
}

fn call_batched(function: FunctionId, subject: Subject<'_>) -> Choice {
    let has_chain = subject.name == BATCH_FUNCTION_2021;
    let tensor_count = subject.module[subject.op].operands.len() - usize::from(has_chain);
    let attrs = Attrs::from_ir(subject.module, [subject.attr(OP_ATTRS)]);
    // As with any kernel, a bad attribute fails the op when it runs.
    let policy = batching::Policy::new(&attrs, function, has_chain, tensor_count).map(Arc::new);
    waiting_step(move |cx| batching::enqueue(cx, policy.as_ref().map_err(ToString::to_string)?))
}
