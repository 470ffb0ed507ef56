//! The op table: one definition for each op, read by the parser, the printer, the verifier and the passes.

mod builtin;
mod chainrt;
mod corert;
mod definition;
mod fallback;
mod scalars;
mod tfrt;
mod tfrt_test;

use std::sync::LazyLock;

use foldhash::HashMap;

pub(crate) use definition::suffix;
pub use definition::{AttrDef, AttrKind, Effects, OpDef, Port, Rule, Syntax};
pub use tfrt_test::BENCHMARK_SETTINGS;

pub const MODULE: &str = "builtin.module";
pub const FUNC: &str = "func.func";
pub const RETURN: &str = "tfrt.return";
pub const CREATE_OP: &str = "tfrt_fallback_async.createop";
pub const BATCH_FUNCTION: &str = "tfrt_fallback_async.batch_function";
/// The op that was spelled [`BATCH_FUNCTION`] in 2021, and is printed so. It has other operands and results.
pub const BATCH_FUNCTION_2021: &str = "tfrt_fallback_async.batch_function.2021";
pub const REGION: &str = "chainrt.region";
pub const MERGE_CHAINS: &str = "tfrt.merge.chains";
pub const HOISTED_WHILE: &str = "chainrt.while";

/// The dialects that accept any op name in generic form.
const OPEN_DIALECTS: [&str; 4] = ["tfrt", "corert", "tfrt_test", "tfrt_fallback_async"];
/// The dialects that have only the ops of the table.
const CLOSED_DIALECTS: [&str; 4] = ["builtin", "func", "chainrt", "tfrt_fallback"];

static TABLE: LazyLock<Vec<OpDef>> = LazyLock::new(|| {
    [builtin::ops, fallback::ops, tfrt::ops, scalars::ops, corert::ops, tfrt_test::ops, chainrt::ops]
        .iter()
        .flat_map(|ops| ops())
        .collect()
});

static BY_NAME: LazyLock<HashMap<&[u8], &OpDef>> =
    LazyLock::new(|| TABLE.iter().map(|def| (def.name.as_bytes(), def)).collect());

pub fn all() -> &'static [OpDef] {
    &TABLE
}

pub fn find(name: &[u8]) -> Option<&'static OpDef> {
    BY_NAME.get(name).copied()
}

/// The part of an op's, type's or attribute's name before the first `.` or `<`.
pub fn dialect_of(name: &str) -> &str {
    name.split(['.', '<']).next().unwrap_or(name)
}

/// The names that [`is_known_dialect`] accepts, in alphabetical order.
pub fn known_dialects() -> Vec<&'static str> {
    let mut names = [OPEN_DIALECTS, CLOSED_DIALECTS].concat();
    names.sort_unstable();
    names
}

pub fn is_known_dialect(dialect: &str) -> bool {
    accepts_unknown_ops(dialect) || CLOSED_DIALECTS.contains(&dialect)
}

/// What an op, type or attribute is, if it is of one of TFRT's dialects that are not run here. It continues a message.
pub fn foreign_dialect_hint(name: &str) -> &'static str {
    match dialect_of(name) {
        "mlrt" | "tf_mlrt" | "tf_mlrt_tpu" => {
            "; it belongs to MLRT, TensorFlow's later interpreter, which chainrt does not run: give it the SavedModel \
             or the tf dialect text that this was compiled from"
        }
        "gpurt" | "tfrt_gpu" => {
            "; it belongs to TFRT's GPU runtime, which chainrt does not run: place an executeop on \"GPU:0\" instead, \
             and copy with chainrt.device_put and chainrt.device_get"
        }
        "tfrt_dht" | "ts" => {
            "; it belongs to TFRT's dense host tensors and their shapes, which chainrt does not run: make a tensor \
             with tfrt_fallback_async.const_dense_tensor, and compute with executeop"
        }
        _ => "",
    }
}

/// What to do about a dialect that is not registered. It continues a message.
pub fn unregistered_dialect_hint(dialect: &str) -> &'static str {
    match foreign_dialect_hint(dialect) {
        "" => "; if that is intended, use --allow-unregistered-dialect",
        hint => hint,
    }
}

pub fn accepts_unknown_ops(dialect: &str) -> bool {
    OPEN_DIALECTS.contains(&dialect)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_op_is_defined_once_in_a_known_dialect() {
        assert_eq!(BY_NAME.len(), all().len());
        for def in all() {
            assert!(is_known_dialect(dialect_of(&def.name)), "{}", def.name);
        }
    }

    #[test]
    fn only_the_last_port_is_variadic() {
        for def in all() {
            for ports in [&def.operands, &def.results] {
                assert!(ports.iter().rev().skip(1).all(|port| !port.variadic), "{}", def.name);
            }
        }
    }
}
