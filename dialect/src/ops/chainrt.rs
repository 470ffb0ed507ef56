//! The `chainrt` dialect: this project's own ops.

use super::definition::{many, many_of_any, one, op};
use super::{AttrKind, Effects, HOISTED_WHILE, OpDef, REGION, Rule, Syntax};
use crate::Type;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        op(
            "chainrt.allocator",
            Syntax::Generic,
            "An allocator of the `kind` `system`, `pool`, `arena` or `pinned`. `capacity` limits its bytes; an arena \
             needs one.",
        )
        .gives([one("allocator", Type::ALLOCATOR)])
        .attr("kind", AttrKind::String)
        .optional_attr("capacity", AttrKind::Number(Type::I64))
        .optional_attr("name", AttrKind::String)
        .rule(Rule::Allocator)
        .effects(Effects::Passive),
        op(
            "chainrt.device_put",
            Syntax::Generic,
            "The tensor on `device`. To the transfer guard the copy is explicit.",
        )
        .takes([one("tensor", Type::TENSOR)])
        .gives([one("copy", Type::TENSOR)])
        .attr("device", AttrKind::String)
        .effects(Effects::Passive),
        op(
            "chainrt.device_get",
            Syntax::Generic,
            "The tensor on the host. To the transfer guard the copy is explicit.",
        )
        .takes([one("tensor", Type::TENSOR)])
        .gives([one("copy", Type::TENSOR)])
        .effects(Effects::Passive),
        op(
            REGION,
            Syntax::Generic,
            "Pure `executeop`s of one device, and their constants, which the optimiser compiles together. An error \
             poisons only the results that depend on it. `sizes` lists the operands that are computed from shapes.",
        )
        .takes([many("args", Type::TENSOR)])
        .gives([many("results", Type::TENSOR)])
        .optional_attr("sizes", AttrKind::Integers)
        .regions(&["body"])
        .rule(Rule::DoAsync)
        .runs_bodies(),
        op(
            HOISTED_WHILE,
            Syntax::Generic,
            "As `tfrt.while`, but before a first iteration `preheader_fn` is called with `args`. Each iteration is given \
             its results after the carried values.",
        )
        .takes([one("condition", Type::I1), many_of_any("args")])
        .gives([many_of_any("results")])
        .attr("preheader_fn", AttrKind::Symbol)
        .attr("body_fn", AttrKind::Symbol)
        .optional_attr("parallel_iterations", AttrKind::Number(Type::I64))
        .rule(Rule::HoistedWhile)
        .runs_bodies(),
    ]
}
