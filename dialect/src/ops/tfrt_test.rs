//! The `tfrt_test` dialect: the kernels that TFRT's own test files use.

use super::definition::{IN_CHAIN, OUT_CHAIN, any, many_of_any, one, op, suffix};
use super::{AttrKind, OpDef, Port, Rule, Syntax};
use crate::Type;

const ARGS: Port = many_of_any("args");
const RESULTS: Port = many_of_any("results");
const NUMBER: Port = one("value", Type::I32);
const RESULT: Port = one("result", Type::I32);
const TEXT: Port = one("text", Type::STRING);
const COUNTER: Port = any("counter");

/// The numbers that bound a `tfrt_test.benchmark`, in the order of its custom form.
pub const BENCHMARK_SETTINGS: [&str; 3] = ["duration_secs", "max_count", "num_warmup_runs"];

fn kernel(name: &str, summary: &'static str) -> OpDef {
    op(format!("tfrt_test.{name}"), Syntax::Kernel, summary)
}

fn copy(name: &str, ty: Type, summary: &'static str) -> OpDef {
    kernel(&format!("{name}.{}", suffix(ty)), summary).takes([one("value", ty)]).gives([one("result", ty)])
}

pub(super) fn ops() -> Vec<OpDef> {
    let mut ops = vec![
        op("tfrt_test.do.async", Syntax::DoAsync, "Runs a region as a separate task.")
            .takes([ARGS])
            .gives([RESULTS])
            .regions(&["body"])
            .rule(Rule::DoAsync)
            .runs_bodies(),
        op(
            "tfrt_test.benchmark",
            Syntax::Benchmark,
            "Times a region and prints the figures. After `num_warmup_runs` runs (1 by default), it runs until \
             `duration_secs` have passed or `max_count` runs are done.",
        )
        .takes([ARGS])
        .gives([OUT_CHAIN])
        .attr("name", AttrKind::String)
        .attr("duration_secs", AttrKind::Number(Type::I32))
        .attr("max_count", AttrKind::Number(Type::I32))
        .optional_attr("num_warmup_runs", AttrKind::Number(Type::I32))
        .regions(&["body"])
        .rule(Rule::Benchmark),
        op("tfrt_test.get_string", Syntax::Plain, "A string.").gives([TEXT]).attr("value", AttrKind::String),
        op("tfrt_test.test_cost", Syntax::Typed, "Prints its `id` and gives 0.")
            .takes([ARGS])
            .gives([RESULT])
            .attr("id", AttrKind::Number(Type::I64))
            .optional_attr("_tfrt_cost", AttrKind::Number(Type::I64))
            .rule(Rule::PositiveCost),
        kernel("print_hello", "Prints `hello host executor!`.").takes([IN_CHAIN]).gives([OUT_CHAIN]).prints(),
        kernel("print_string", "Prints a string.").takes([TEXT, IN_CHAIN]).gives([OUT_CHAIN]).prints(),
        kernel("print_bool", "Prints `true` or `false`.")
            .takes([IN_CHAIN, one("value", Type::I1)])
            .gives([OUT_CHAIN])
            .prints(),
        kernel("append_string", "Joins two strings.").takes([TEXT, one("suffix", Type::STRING)]).gives([TEXT]),
        kernel("identity", "Gives the operands after the chain.").takes([IN_CHAIN, ARGS]).gives([RESULTS]),
        kernel("multi_arg_result", "Gives its operands.").takes([ARGS]).gives([RESULTS]),
        kernel("as_chain", "A chain that is ready when the operands are.").takes([ARGS]).gives([OUT_CHAIN]),
        kernel("flat", "The leaves of a nested array.").gives([RESULTS]).attr("value", AttrKind::Array),
        kernel("async_add.i32", "Adds, as a separate task.")
            .takes([one("lhs", Type::I32), one("rhs", Type::I32)])
            .gives([RESULT]),
        copy("async_copy", Type::I32, "Gives its operand from a separate task."),
        copy("async_copy_2", Type::I32, "Gives its operand from a separate task."),
        kernel("usleep", "Sleeps off the compute threads, then says so.").takes([NUMBER]),
        kernel("blocking.usleep", "Sleeps off the compute threads, then says so.").takes([NUMBER]).gives([OUT_CHAIN]),
        kernel("atomic.create.i32", "A shared counter, at 0.").gives([COUNTER]),
        kernel("atomic.inc.i32", "Adds 1 to a counter.").takes([COUNTER, IN_CHAIN]).gives([OUT_CHAIN]),
        kernel("atomic.add.i32", "Adds to a counter.").takes([COUNTER, NUMBER, IN_CHAIN]).gives([OUT_CHAIN]),
        kernel("atomic.get.i32", "Reads a counter.").takes([COUNTER, IN_CHAIN]).gives([RESULT, OUT_CHAIN]),
        kernel("fail", "Fails.").gives([RESULT]),
        kernel("partial_fail", "Gives 1, and an error.").gives([RESULT, one("error", Type::I32)]),
        kernel("report_error_async", "Fails from a separate task.").gives([RESULT]),
        kernel("report_error_concrete_async", "Gives 0 for 0, and fails otherwise.").takes([NUMBER]).gives([RESULT]),
        kernel("report_error_indirect_async", "Gives 0 for 0, and fails otherwise.").takes([NUMBER]).gives([RESULT]),
        kernel("error_chain", "Fails.").takes([IN_CHAIN]).gives([OUT_CHAIN]),
        kernel("error_tensorhandle", "Fails.").gives([one("handle", Type::TENSOR_HANDLE)]),
        kernel("cancel", "Cancels the run, then gives 0 and its chain.").takes([IN_CHAIN]).gives([RESULT, OUT_CHAIN]),
    ];
    for ty in [Type::I1, Type::I32] {
        let constant = kernel(&format!("async_constant.{}", suffix(ty)), "Gives a constant from a separate task.");
        ops.push(constant.gives([one("result", ty)]).attr("value", AttrKind::Number(ty)));
    }
    for ty in [Type::I32, Type::I64] {
        ops.extend([
            copy("async_copy.with_delay", ty, "Gives its operand a few milliseconds later."),
            copy("copy.with_delay", ty, "Gives its operand a few milliseconds later."),
            op(format!("tfrt_test.count3.{}", suffix(ty)), Syntax::Plain, "The next three numbers.")
                .takes([one("value", ty)])
                .gives([one("first", ty), one("second", ty), one("third", ty)])
                .pure(),
        ]);
    }
    ops
}
