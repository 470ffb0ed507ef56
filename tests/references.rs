//! The reference pages under `docs/` are what the op table and `chainrt ops --json` give.

mod common;

use serde_json::Value;

const INTRODUCTION: &str = "\
# TensorFlow ops

Generated from `chainrt ops --json`. An op with state or effects belongs in an `executeop.seq`. The dtypes are those of
the op's main type attribute, usually `T`. [Conformance](conformance.md) says how the ops are checked, and where they
differ from TensorFlow.
";

/// Whole families of dtypes, by their names.
const FAMILIES: [(&str, &str); 6] = [
    ("f32, f64, f16, bf16", "floats"),
    ("i8, i16, i32, i64, u8, u16, u32, u64", "integers"),
    ("complex64, complex128", "complex"),
    ("qint8, quint8, qint16, quint16, qint32", "quantized"),
    ("floats, integers, bool, complex, string, quantized, resource, variant", "any"),
    ("floats, integers, complex", "numbers"),
];

fn row(op: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap().replace('|', "\\|");
    let dtypes = op["dtypes"].as_array().unwrap().iter().map(text).collect::<Vec<_>>().join(", ");
    let dtypes = FAMILIES.iter().fold(dtypes, |dtypes, (members, family)| dtypes.replace(members, family));
    format!(
        "| `{}` | {} | {dtypes} | {} |\n",
        text(&op["name"]),
        text(&op["summary"]),
        if op["pure"] == true { "" } else { "yes" }
    )
}

#[test]
fn the_op_page_is_current() {
    let ops: Vec<Value> = serde_json::from_str(&common::chainrt(&["ops", "--json"], "").success()).unwrap();
    let rows: String = ops.iter().map(row).collect();
    let page = format!(
        "{INTRODUCTION}\nThere are {} ops.\n\n| op | does | dtypes | state or effects |\n| --- | --- | --- | --- |\n{rows}",
        ops.len()
    );
    common::assert_current("docs/ops.md", &page);
}

#[test]
fn the_dialect_reference_is_current() {
    common::assert_current("docs/dialects.md", &chainrt_dialect::generate::reference());
}
