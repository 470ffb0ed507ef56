//! The `tfrt_fallback_async` dialect: TensorFlow kernels on `!tfrt_fallback.tf_tensor` values.

use super::definition::{IN_CHAIN, OUT_CHAIN, many, one, op};
use super::{AttrKind, Effects, OpDef, Port, Rule, Syntax};
use crate::Type;
use crate::views::{OP_ATTRS, OP_FUNC_ATTRS, OP_KEY, OP_NAME};

const I64: AttrKind = AttrKind::Number(Type::I64);
const TENSOR: Port = one("tensor", Type::TENSOR);
const ARGS: Port = many("args", Type::TENSOR);
const RESULTS: Port = many("results", Type::TENSOR);
const ALLOCATOR: Port = one("allocator", Type::ALLOCATOR);
const IN_OP_CHAIN: Port = one("in_op_chain", Type::CHAIN);
const OUT_OP_CHAIN: Port = one("out_op_chain", Type::CHAIN);

fn fallback(name: &str, syntax: Syntax, summary: &'static str) -> OpDef {
    op(format!("tfrt_fallback_async.{name}"), syntax, summary)
}

fn naming_a_kernel(def: OpDef) -> OpDef {
    def.attr("device", AttrKind::String)
        .attr(OP_ATTRS, AttrKind::Array)
        .attr(OP_FUNC_ATTRS, AttrKind::Array)
        .attr(OP_KEY, I64)
        .attr(OP_NAME, AttrKind::String)
        .rule(Rule::OpAttrs)
}

fn execute(name: &str, summary: &'static str) -> OpDef {
    // `PositiveCost` reports a missing cost, in upstream's words.
    naming_a_kernel(fallback(name, Syntax::Execute, summary).optional_attr("_tfrt_cost", I64).rule(Rule::PositiveCost))
}

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        naming_a_kernel(fallback("createop", Syntax::CreateOp, "Builds a kernel and stores it under `op_key`."))
            .takes([one("in_ch", Type::CHAIN)])
            .gives([one("out_ch", Type::CHAIN)])
            .attr("num_args", I64)
            .rule(Rule::OpFuncAttrs),
        execute("executeop", "Runs the kernel stored under `op_key`, or else the one that it names itself.")
            .takes([ARGS])
            .gives([RESULTS])
            .rule(Rule::OpFuncAttrs)
            .pure(),
        execute("executeop.seq", "As `executeop`, after its in chain and before its out chain.")
            .takes([IN_OP_CHAIN, ARGS])
            .gives([OUT_OP_CHAIN, RESULTS])
            .rule(Rule::OpFuncAttrs),
        execute("executeop.allocator", "As `executeop`, with outputs and temporaries taken from the allocator.")
            .takes([ALLOCATOR, ARGS])
            .gives([RESULTS])
            .pure(),
        execute(
            "executeop.seq.allocator",
            "As `executeop.seq`, with outputs and temporaries taken from the allocator.",
        )
        .takes([IN_OP_CHAIN, ALLOCATOR, ARGS])
        .gives([OUT_OP_CHAIN, RESULTS]),
        fallback("batch_function", Syntax::BatchFunction, "Joins concurrent calls of `f` along dimension 0.")
            .takes([ARGS])
            .gives([RESULTS])
            .attr("device", AttrKind::String)
            .attr("f", AttrKind::Symbol)
            .attr(OP_ATTRS, AttrKind::Array)
            .rule(Rule::OpAttrs)
            .rule(Rule::BatchFunction)
            .pure(),
        fallback(
            "batch_function.2021",
            Syntax::BatchFunction,
            "The `batch_function` of 2021: on handles, with a chain.",
        )
        .takes([IN_OP_CHAIN, many("args", Type::TENSOR_HANDLE)])
        .gives([OUT_OP_CHAIN, many("results", Type::TENSOR_HANDLE)])
        .attr("f", AttrKind::Symbol)
        .attr(OP_ATTRS, AttrKind::Array)
        .rule(Rule::OpAttrs)
        .rule(Rule::BatchFunction),
        fallback("const_dense_tensor", Syntax::Literal, "A numeric or boolean constant.")
            .gives([TENSOR])
            .attr("value", AttrKind::Elements)
            .effects(Effects::Constant),
        fallback("const_string_tensor", Syntax::Plain, "A string constant. A single value fills the shape.")
            .gives([TENSOR])
            .attr("shape", AttrKind::Integers)
            .attr("value", AttrKind::Strings)
            .rule(Rule::FillsShape)
            .pure(),
        fallback("const_tensor_proto", Syntax::Literal, "A constant given as a serialized `TensorProto`.")
            .gives([TENSOR])
            .attr("serialized_tensor_proto", AttrKind::String)
            .pure(),
        fallback(
            "predicate",
            Syntax::Plain,
            "Whether a scalar is not zero or empty; at any other rank, whether it has elements.",
        )
        .takes([TENSOR])
        .gives([one("result", Type::I1)])
        .pure(),
        fallback("copy_if_small", Syntax::Signature, "Gives its operand as every result.")
            .takes([TENSOR])
            .gives([RESULTS])
            .pure(),
        fallback("set_resource", Syntax::Plain, "Stores a tensor in the session's slot `index`, once.")
            .takes([one("in_ch", Type::CHAIN), TENSOR])
            .gives([one("out_ch", Type::CHAIN)])
            .attr("device", AttrKind::String)
            .attr("index", I64)
            .effects(Effects::WritesSlot),
        fallback("get_resource", Syntax::Signature, "Reads the session's slots `indices`.")
            .takes([one("in_ch", Type::CHAIN)])
            .gives([one("out_ch", Type::CHAIN), RESULTS])
            .attr("device", AttrKind::String)
            .attr("indices", AttrKind::Integers)
            .rule(Rule::OneResultPerIndex)
            .effects(Effects::ReadsSlots),
        fallback("corert_tensorhandle_to_fallback_tensor", Syntax::Signature, "The tensor of each handle.")
            .takes([many("args", Type::TENSOR_HANDLE)])
            .gives([RESULTS])
            .attr("device", AttrKind::String)
            .rule(Rule::OneResultEach)
            .pure(),
        fallback("fallback_tensor_to_corert_tensorhandle", Syntax::Signature, "A handle for each tensor.")
            .takes([ARGS])
            .gives([many("results", Type::TENSOR_HANDLE)])
            .attr("device", AttrKind::String)
            .rule(Rule::OneResultEach)
            .pure(),
        fallback("print_tensor", Syntax::Kernel, "Prints a tensor's dtype, shape and first three values.")
            .takes([TENSOR, IN_CHAIN])
            .gives([OUT_CHAIN])
            .prints(),
        fallback(
            "get_test_allocator",
            Syntax::Kernel,
            "An allocator that prints `Using TestAllocator` at each allocation.",
        )
        .gives([ALLOCATOR]),
    ]
}
