//! The `chainrt` dialect: this project's own ops.

use super::definition::{one, op};
use super::{AttrKind, Effects, OpDef, Rule, Syntax};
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
    ]
}
