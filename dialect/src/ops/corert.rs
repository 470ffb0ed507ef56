//! The `corert` dialect: ops on tensor handles, dispatched by name to an op handler.

use super::definition::{IN_CHAIN, OUT_CHAIN, many, many_of_any, one, op, suffix};
use super::{AttrKind, Effects, OpDef, Port, Rule, Syntax};
use crate::Type;
use crate::views::{OP_ATTRS, OP_FUNC_ATTRS, OP_NAME};

const HANDLE: Port = one("handle", Type::TENSOR_HANDLE);
const RESULT: Port = one("result", Type::TENSOR_HANDLE);
const HANDLER: Port = one("op_handler", Type::OP_HANDLER);
const FALLBACK: Port = one("fallback", Type::OP_HANDLER);
const DEVICE: Port = one("device", Type::DEVICE);
const TENSOR_TYPE: Port = one("tensor_type", Type::TENSOR_TYPE);
const ARGS: Port = many("args", Type::TENSOR_HANDLE);
const RESULTS: Port = many("results", Type::TENSOR_HANDLE);
const OUT_OP_CHAIN: Port = one("out_op_chain", Type::CHAIN);

fn execute(name: &str, summary: &'static str) -> OpDef {
    op(name, Syntax::CoreExecute, summary)
        .attr(OP_ATTRS, AttrKind::Array)
        .attr(OP_FUNC_ATTRS, AttrKind::Array)
        .attr(OP_NAME, AttrKind::String)
        .rule(Rule::OpAttrs)
}

fn create_dense_tensor(ty: Type) -> OpDef {
    op(format!("corert.create_dense_tensor.{}", suffix(ty)), Syntax::Plain, "A constant, given element by element.")
        .gives([HANDLE])
        .attr("shape", AttrKind::Integers)
        .attr("value", AttrKind::Array)
        .pure()
}

pub(super) fn ops() -> Vec<OpDef> {
    let mut ops = vec![
        execute("corert.executeop", "Has the handler run the op of that name.")
            .takes([HANDLER, ARGS])
            .gives([RESULTS])
            .pure(),
        execute("corert.executeop.seq", "As `corert.executeop`, after its in chain and before its out chain.")
            .takes([HANDLER, one("in_op_chain", Type::CHAIN), ARGS])
            .gives([OUT_OP_CHAIN, RESULTS]),
        op("corert.get_op_handler", Syntax::Literal, "The handler registered under that name.")
            .takes([IN_CHAIN])
            .gives([HANDLER])
            .attr("op_handler_name", AttrKind::String)
            .pure(),
        op("corert.register_op_handler", Syntax::Literal, "Registers a handler, unless the name is taken.")
            .takes([HANDLER])
            .gives([OUT_CHAIN])
            .attr("op_handler_name", AttrKind::String),
        op("corert.const_dense_tensor", Syntax::Literal, "A numeric or boolean constant.")
            .gives([HANDLE])
            .attr("value", AttrKind::Elements)
            .effects(Effects::Constant),
        op("corert.const_string_tensor", Syntax::Plain, "A string constant. A single value fills the shape.")
            .gives([HANDLE])
            .attr("shape", AttrKind::Integers)
            .attr("value", AttrKind::Strings)
            .rule(Rule::FillsShape)
            .pure(),
        op("corert.cond", Syntax::CoreCond, "Calls one of two functions, by the value of a one-element tensor.")
            .takes([one("condition", Type::TENSOR_HANDLE), IN_CHAIN, many_of_any("args")])
            .gives([OUT_OP_CHAIN, many_of_any("fn_outputs")])
            .attr("a_true_fn", AttrKind::Symbol)
            .attr("b_false_fn", AttrKind::Symbol)
            .rule(Rule::CoreCond)
            .runs_bodies(),
        op("corert.while", Syntax::CoreWhile, "Calls the body for as long as the condition function gives true.")
            .takes([IN_CHAIN, many_of_any("args")])
            .gives([OUT_OP_CHAIN, many_of_any("fn_outputs")])
            .attr("a_cond_fn", AttrKind::Symbol)
            .attr("b_body_fn", AttrKind::Symbol)
            .rule(Rule::CoreWhile)
            .runs_bodies(),
        op("corert.tensorhandle_to_int32", Syntax::Plain, "The one element of an `i32` tensor.")
            .takes([HANDLE])
            .gives([one("result", Type::I32)])
            .pure(),
        op("corert.get_dst_tensor_type", Syntax::Plain, "The representation that a tensor has on a device.")
            .takes([HANDLE, DEVICE])
            .gives([TENSOR_TYPE])
            .pure(),
        op("corert.transfer", Syntax::Plain, "Copies a tensor to a device.")
            .takes([HANDLE, DEVICE, TENSOR_TYPE])
            .gives([RESULT])
            .pure(),
        op("corert.transfer_inferred_tensortype", Syntax::Plain, "Copies a tensor to a device.")
            .takes([HANDLE, DEVICE])
            .gives([RESULT])
            .pure(),
        op("corert.print_tensorhandle", Syntax::Kernel, "Prints a line that describes the tensor.")
            .takes([HANDLE, IN_CHAIN])
            .gives([OUT_CHAIN])
            .prints(),
        op("corert.create_null_op_handler", Syntax::Kernel, "A handler that refuses every op.").gives([HANDLER]),
        op(
            "corert.create_cpu_op_handler",
            Syntax::Kernel,
            "A handler that runs the ops it has, and hands on the rest.",
        )
        .takes([FALLBACK])
        .gives([HANDLER]),
        op(
            "corert.create_cpu_op_handler_with_ordinal",
            Syntax::Kernel,
            "A CPU handler that also adds the device `CPU:N`.",
        )
        .takes([FALLBACK, one("ordinal", Type::I32)])
        .gives([HANDLER]),
        op("corert.create_kernel_fallback_op_handler", Syntax::Kernel, "A handler that runs TensorFlow's ops.")
            .gives([HANDLER]),
        op(
            "corert.add_kernel_fallback_implicit_conversions",
            Syntax::Kernel,
            "Does nothing: tensors have one representation.",
        )
        .takes([HANDLER])
        .gives([OUT_CHAIN]),
    ];
    let integers = [Type::I1, Type::I8, Type::I16, Type::I32, Type::I64, Type::UI8, Type::UI16, Type::UI32, Type::UI64];
    let others = [Type::F16, Type::BF16, Type::F32, Type::F64, Type::COMPLEX64, Type::COMPLEX128];
    ops.extend(integers.into_iter().chain(others).map(create_dense_tensor));
    ops
}
