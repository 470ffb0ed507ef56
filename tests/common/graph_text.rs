//! Writing small graphs in the text form of a `GraphDef`.

use std::fs;

use crate::common::{Finished, chainrt_in};

pub const FLOAT: &str = "type: DT_FLOAT";

pub fn node(name: &str, op: &str, inputs: &[&str], attrs: &[(&str, &str)]) -> String {
    let attrs: String =
        attrs.iter().map(|(key, value)| format!(" attr {{ key: {key:?} value {{ {value} }} }}")).collect();
    format!("node {{ name: {name:?} op: {op:?} input: {inputs:?}{attrs} }}\n")
}

pub fn constant(name: &str, tensor: &str) -> String {
    node(name, "Const", &[], &[("value", &format!("tensor {{ {tensor} }}"))])
}

pub fn float(name: &str, value: f32) -> String {
    constant(name, &format!("dtype: DT_FLOAT float_val: {value}"))
}

pub fn placeholder(name: &str, dtype: &str) -> String {
    node(name, "Placeholder", &[], &[("dtype", dtype), ("shape", "shape {}")])
}

pub fn on_file(name: &str, content: impl AsRef<[u8]>, arguments: &[&str]) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), content).unwrap();
    chainrt_in(folder.path(), &[arguments, &[name]].concat(), "")
}
