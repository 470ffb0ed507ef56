//! The `tfrt` dialect: chains and control flow. Its arithmetic is in `scalars`.

use super::definition::{IN_CHAIN, OUT_CHAIN, any, many_of_any, one, op};
use super::{AttrKind, Effects, OpDef, Port, RETURN, Rule, Syntax};
use crate::Type;

const ARGS: Port = many_of_any("args");
const RESULTS: Port = many_of_any("results");
const CONDITION: Port = one("condition", Type::I1);
const BLOCKED_RANGE: [Port; 4] = [one("start", Type::I32), one("end", Type::I32), one("block_size", Type::I32), ARGS];

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        op("tfrt.new.chain", Syntax::Plain, "A chain that is ready.").gives([OUT_CHAIN]).pure(),
        op("tfrt.merge.chains", Syntax::Typed, "A chain that is ready when all the operands are.")
            .takes([ARGS])
            .gives([OUT_CHAIN])
            .pure(),
        op(RETURN, Syntax::Typed, "Ends a function or a region.")
            .takes([ARGS])
            .effects(Effects::Terminator)
            .rule(Rule::Return),
        op("tfrt.call", Syntax::Call, "Calls a function. Each result is available as soon as the callee has it.")
            .takes([ARGS])
            .gives([RESULTS])
            .attr("callee", AttrKind::Symbol)
            .rule(Rule::Call)
            .runs_bodies(),
        op("tfrt.once", Syntax::Once, "Calls a function the first time; later it gives the results of that call.")
            .takes([ARGS])
            .gives([RESULTS])
            .attr("function", AttrKind::Symbol)
            .rule(Rule::Call),
        op("tfrt.cond", Syntax::Cond, "Calls one of two functions.")
            .takes([CONDITION, ARGS])
            .gives([RESULTS])
            .attr("a_true_fn", AttrKind::Symbol)
            .attr("b_false_fn", AttrKind::Symbol)
            .rule(Rule::Cond)
            .runs_bodies(),
        op("tfrt.case", Syntax::Case, "Calls the branch of that index, or the last if there is none.")
            .takes([one("branch_index", Type::I32), ARGS])
            .gives([RESULTS])
            .attr("branches", AttrKind::Symbols)
            .rule(Rule::Case)
            .runs_bodies(),
        op("tfrt.while", Syntax::While, "Loops. The body returns the next operands, then the next condition.")
            .takes([CONDITION, ARGS])
            .gives([RESULTS])
            .attr("body_fn", AttrKind::Symbol)
            .optional_attr("parallel_iterations", AttrKind::Number(Type::I64))
            .rule(Rule::While)
            .runs_bodies(),
        op("tfrt.if", Syntax::If, "Runs one of two regions.")
            .takes([CONDITION, ARGS])
            .gives([RESULTS])
            .regions(&["then_region", "else_region"])
            .rule(Rule::If)
            .runs_bodies(),
        op("tfrt.repeat.i32", Syntax::Repeat, "Runs a region a number of times, feeding its results back.")
            .takes([one("trip_count", Type::I32), ARGS])
            .gives([RESULTS])
            .regions(&["body"])
            .rule(Rule::Repeat)
            .runs_bodies(),
        op("tfrt.parallel_for.i32", Syntax::ParallelFor, "Runs a region for each block of a range, in parallel.")
            .takes(BLOCKED_RANGE)
            .gives([OUT_CHAIN])
            .regions(&["body"])
            .rule(Rule::ParallelFor)
            .runs_bodies(),
        op("tfrt.parallel_call.i32", Syntax::ParallelCall, "Calls a function for each block of a range, in parallel.")
            .takes(BLOCKED_RANGE)
            .gives([OUT_CHAIN])
            .attr("callee", AttrKind::Symbol)
            .rule(Rule::ParallelCall)
            .runs_bodies(),
        op("tfrt.alias.value", Syntax::Kernel, "Gives the value once the chain is ready.")
            .takes([IN_CHAIN, any("value")])
            .gives([any("result")])
            .effects(Effects::Passive),
        op("tfrt.get_device", Syntax::Plain, "The device of that name.")
            .takes([IN_CHAIN])
            .gives([one("device", Type::DEVICE)])
            .attr("device_name", AttrKind::String),
    ]
}
