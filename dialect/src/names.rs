//! The names by which messages, profiles and callers refer to ops and values.

use std::borrow::Cow;

use crate::views::KernelOp;
use crate::{AttrData, LocationData, Module, Op, Value, ops};

/// What the name of a TensorFlow op starts with in a program. As in TensorFlow's runtime, it may be left out.
pub const TF_PREFIX: &str = "tf.";

/// A kernel's name without its `tf.`, such as `AddV2`.
pub fn bare_name(kernel: &str) -> &str {
    kernel.strip_prefix(TF_PREFIX).unwrap_or(kernel)
}

/// A kernel's name as a program writes it. A name that has no dialect is TensorFlow's.
pub fn qualified_name(kernel: &str) -> String {
    if kernel.contains('.') { kernel.to_owned() } else { format!("{TF_PREFIX}{kernel}") }
}

/// `node:1` as the node and the output.
pub fn split_output(name: &str) -> (&str, usize) {
    name.rsplit_once(':').and_then(|(node, index)| Some((node, index.parse().ok()?))).unwrap_or((name, 0))
}

/// Whether `wanted`, perhaps with the number of an output, is the name of `node` or its last parts.
pub fn names_node(wanted: &str, node: &str) -> bool {
    node.strip_suffix(split_output(wanted).0).is_some_and(|scope| scope.is_empty() || scope.ends_with('/'))
}

/// The kernel that an op runs, such as `tf.AddV2`, or else the op's own name.
pub fn kernel_name(module: &Module, op: Op) -> Cow<'_, str> {
    match KernelOp::of(module, op) {
        Some(kernel) if !module.is(op, ops::CREATE_OP) => kernel.name(),
        _ => module.text(module[op].name).trim_start_matches("tfrt_fallback_async.").to_owned().into(),
    }
}

pub fn value_name(module: &Module, value: Value) -> String {
    module[value].name.map_or("an operand".into(), |name| format!("%{}", module.text(name)))
}

/// The name in an op's `loc("name")`.
pub fn node_name(module: &Module, op: Op) -> Option<&str> {
    match module[module[op].location.stated?] {
        AttrData::Location(LocationData::Named { name, .. }) => str::from_utf8(&module[name]).ok(),
        _ => None,
    }
}

/// What plans and profiles call the place of an op: the name of its node, or else its line.
pub fn place_name(module: &Module, op: Op) -> String {
    node_name(module, op).map_or_else(|| format!("line {}", module[op].location.position.line), str::to_owned)
}
