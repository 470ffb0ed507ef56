//! The `chainrt` dialect: this project's own ops.

use super::definition::{one, op};
use super::{AttrKind, OpDef, Rule, Syntax};
use crate::Type;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        op(
            "chainrt.allocator",
            Syntax::Generic,
            "An allocator of the `kind` `system`, `pool` or `arena`. `capacity` limits its bytes; an arena needs one.",
        )
        .gives([one("allocator", Type::ALLOCATOR)])
        .attr("kind", AttrKind::String)
        .optional_attr("capacity", AttrKind::Number(Type::I64))
        .optional_attr("name", AttrKind::String)
        .rule(Rule::Allocator),
    ]
}
