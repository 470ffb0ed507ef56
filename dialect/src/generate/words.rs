//! What the dialects, their types and the verifier's rules mean, in Markdown.

use super::spelling;
use crate::Type;
use crate::ops::Rule;

pub(super) const DIALECTS: [(&str, &str); 6] = [
    ("tfrt_fallback_async", "TensorFlow's kernels, run asynchronously."),
    ("tfrt_fallback", "The types that TensorFlow's kernels work on."),
    ("tfrt", "Chains, control flow and scalar arithmetic."),
    ("corert", "Ops on tensor handles, dispatched by name to an op handler."),
    ("tfrt_test", "The kernels that TFRT's own test files use."),
    ("chainrt", "The ops that chainrt adds."),
];

pub(super) fn dialect_type(ty: Type) -> &'static str {
    match ty {
        Type::TENSOR => "A tensor. Its dtype and shape are not part of the type.",
        Type::CHAIN => "A value with no content, which orders the ops that have effects.",
        Type::ALLOCATOR => "An allocator for a kernel's outputs and temporaries.",
        Type::STRING => "A string of bytes.",
        Type::DEVICE => "A device.",
        Type::TENSOR_TYPE => "The representation that a tensor has on a device.",
        Type::TENSOR_HANDLE => "A handle on a tensor.",
        Type::OP_HANDLER => "What runs the ops that `corert.executeop` names.",
        _ => panic!("{} needs a description in {}", spelling(ty), file!()),
    }
}

pub(super) fn rule(rule: Rule) -> &'static str {
    match rule {
        Rule::OpAttrs => "Each item of `op_attrs` is a pair of a string and a value.",
        Rule::OpFuncAttrs => "Each item of `op_func_attrs` is a pair of strings.",
        Rule::PositiveCost => "`_tfrt_cost` is larger than 0.",
        Rule::OneResultEach => "There are as many results as operands.",
        Rule::OneResultPerIndex => "There is one tensor result for each of `indices`.",
        Rule::FillsShape => "`shape` has no negative size, and `value` has one item or one for each element.",
        Rule::Allocator => "`kind` is one of the three. `capacity` is not negative, and an arena has one.",
        Rule::Module => "The body is one block without arguments, and no two of its symbols have the same name.",
        Rule::Function => {
            "The entry block's arguments, `arg_attrs` and `res_attrs` match `function_type`, and each block ends in a \
             terminator. The visibility is `public`, `private` or `nested`; a function without a body is not public."
        }
        Rule::Return => "In a function, the operands have the function's result types.",
        Rule::Call => "The function exists, takes the operands' types and returns the results'.",
        Rule::Cond => "Both functions exist, take the types of `args` and return the results'.",
        Rule::Case => "There is a branch. Each exists, takes the types of `args` and returns the results'.",
        Rule::While => {
            "The results have the types of `args`. The body exists, takes those types, and returns them and an `i1`. \
             `parallel_iterations` is larger than 0."
        }
        Rule::BatchFunction => {
            "When the program is loaded to run: `f` exists, takes a chain and `args`, and returns a chain and `results`."
        }
        Rule::CoreCond => "Both functions exist, take the chain and `args`, and return the results' types.",
        Rule::CoreWhile => {
            "The results have the operands' types, which both functions take. The body returns them, and the \
             condition returns a chain and a handle."
        }
        Rule::If => "Each region is one block that takes the types of `args` and returns the results'.",
        Rule::Repeat => "The results have the types of `args`. The body is one block that takes and returns them.",
        Rule::ParallelFor => "The body is one block that takes two `i32` and `args`, and returns nothing or a chain.",
        Rule::ParallelCall => "The function exists, takes two `i32` and `args`, and returns nothing or a chain.",
        Rule::HoistedWhile => {
            "As for `tfrt.while`. The preheader takes the types of `args`, and the body takes its results after those."
        }
        Rule::Benchmark => {
            "The body is one block that takes the operands' types and returns one value. No number is negative."
        }
        Rule::DoAsync => "The body is one block that takes the operands' types and returns the results'.",
    }
}
