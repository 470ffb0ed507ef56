//! The names by which messages, profiles and callers refer to ops and values.

use crate::{AttrData, LocationData, Module, Op, Value};

/// `node:1` as the node and the output.
pub fn split_output(name: &str) -> (&str, usize) {
    name.rsplit_once(':').and_then(|(node, index)| Some((node, index.parse().ok()?))).unwrap_or((name, 0))
}

/// Whether `wanted`, perhaps with the number of an output, is the name of `node` or its last parts.
pub fn names_node(wanted: &str, node: &str) -> bool {
    node.strip_suffix(split_output(wanted).0).is_some_and(|scope| scope.is_empty() || scope.ends_with('/'))
}

/// The kernel that an op names, such as `tf.AddV2`, or else the op's own name.
pub fn kernel_name(module: &Module, op: Op) -> std::borrow::Cow<'_, str> {
    let named = module.attr(op, "op_name").filter(|_| !module.is(op, "tfrt_fallback_async.createop"));
    match named.and_then(|name| module.as_name(name)) {
        Some(name) => module.text(name),
        None => module.text(module[op].name).trim_start_matches("tfrt_fallback_async.").to_owned().into(),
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
