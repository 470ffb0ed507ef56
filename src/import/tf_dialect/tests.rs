//! The texts and TensorFlow's answers are made by `tools/fixtures/tf_dialect.py`.

use super::*;
use crate::npy::{self, Contents};
use crate::{ParseOptions, Program, Session, Tensor};

const FOLDER: &str = "tests/data/tf_dialect";

fn path(text: &str) -> String {
    format!("{FOLDER}/{text}.mlir")
}

/// Checks the only entry of each form against TensorFlow, and gives its signature in each.
fn check(model: &str, forms: &[&str]) -> Vec<String> {
    let Contents::Archive(arrays) = npy::read(format!("{FOLDER}/{model}.npz")).unwrap() else { panic!("no archive") };
    let named = |prefix| arrays.iter().filter(move |array| array.0.starts_with(prefix)).map(|array| array.1.clone());
    let check = |form| {
        let program = Program::load(path(&format!("{model}.{form}"))).unwrap_or_else(|error| panic!("{error}"));
        let [entry] = program.entries()[..] else { panic!("{form} has not exactly one entry") };
        let outputs = Session::new(&program).unwrap().call(entry.name(), named("input")).unwrap();
        assert_eq!(outputs, named("output").collect::<Vec<Tensor>>(), "{form}");
        let names = |all: &[crate::Parameter]| all.iter().map(|one| one.name()).collect::<Vec<_>>().join(", ");
        format!("({}) -> ({})", names(entry.inputs()), names(entry.outputs()))
    };
    forms.iter().map(check).collect()
}

#[test]
fn a_graph_with_frames_runs_from_its_placeholders() {
    assert_eq!(check("graph", &["debug", "islands"]), ["(x) -> (y)"; 2]);
    assert!(check("graph", &["plain"])[0].starts_with("(Placeholder) -> (Identity_"));
}

#[test]
fn control_flow_runs_as_calls_and_as_regions() {
    assert_eq!(check("flow", &["plain", "standard", "regions", "unshaped"]), ["(x, k) -> (identity_RetVal)"; 4]);
}

#[test]
fn attributes_are_derived_from_types() {
    check("derived", &["plain"]);
}

#[test]
fn global_tensors_are_variables() {
    assert_eq!(check("module", &["debug", "regions"]), ["(x, add) -> (after, before)"; 2]);
}

#[test]
fn initializers_fill_tables_from_assets() {
    assert_eq!(check("table", &["lifted", "initialized"]), ["(words) -> (weights)"; 2]);
}

fn read_text(text: &str) -> Result<Model, String> {
    read(Source::new("t", text), &ImportOptions::default()).map_err(|error| error.to_string())
}

#[test]
fn the_generic_form_gives_the_same_graph() {
    let nodes = |text: &str| -> Vec<_> {
        let nodes = read_text(text).unwrap().entries.remove(0).function.nodes.into_iter();
        nodes.map(|node| (node.name, node.op, node.inputs, node.controls, format!("{:?}", node.attrs))).collect()
    };
    for name in ["graph.plain", "flow.plain"] {
        let source = Source::read(path(name)).unwrap();
        let generic =
            crate::Module::parse(source.clone(), &ParseOptions { allow_unregistered_dialects: true }).unwrap();
        assert!(generic.to_string().contains("\"tf_executor.island\"("));
        assert_eq!(nodes(&generic.to_string()), nodes(source.text()));
    }
}

#[test]
fn the_rarer_forms_of_the_executor_are_read() {
    let text = r#"func.func @f(%x: tensor<2xf32>, %i: tensor<*xi32>) -> tensor<*xf32> {
      %r = tf_executor.graph {
        %t = tf_executor.ControlTrigger
        %s:4 = tf_executor._SwitchN %x, %i of 3 (%t) : tensor<2xf32> {T = f32}
        %m:3 = tf_executor.Merge %s#0, %s#1, %s#2, %s#3 : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>,
            !tf_executor.control) -> (tensor<*xf32>, tensor<i32>, !tf_executor.control)
        %e:2 = tf_executor.Enter %m#0, %t frame "f" parallel_iterations 3 constant : tensor<*xf32>
        tf_executor.fetch %e#0, %m#2 : tensor<*xf32>, !tf_executor.control
      }
      return %r : tensor<*xf32>
    }"#;
    let Function { nodes, effects, .. } = read_text(text).unwrap().entries.remove(0).function;
    let edges: Vec<_> = nodes[2..].iter().map(|node| (&*node.op, node.inputs.len(), &node.controls[..])).collect();
    assert_eq!(edges, [("ControlTrigger", 0, &[][..]), ("_SwitchN", 2, &[2]), ("Merge", 3, &[3]), ("Enter", 1, &[2])]);
    let number = |node: usize, name| nodes[node].attr::<i64>(name).unwrap();
    assert_eq!([number(3, "num_outs"), number(4, "N"), number(5, "parallel_iterations")], [3; 3]);
    assert!(nodes[5].attr::<bool>("is_constant").unwrap() && effects == [4]);
}

#[test]
fn what_cannot_be_imported_is_located() {
    for (ops, wanted) in [
        (r#""mhlo.abs"() : () -> ()"#, "t:2:1: error: 'mhlo.abs' is not an op of TensorFlow's graphs"),
        (r#""tf.IfRegion"() ({^bb0:}) : () -> ()"#, "t:2:1: error: the number of regions must be 2"),
        (r#""tf.Other"() ({}) : () -> ()"#, "t:2:1: error: the regions of 'Other' cannot be imported"),
        ("tf_executor.Exit : tensor<f32>", "t:2:1: error: 'tf_executor.Exit' expects 1 operands, but has 0"),
        ("tf_executor.Enter %a : tensor<f32>", "t:2:22: error: expected 'frame'"),
        ("tf_executor.island wraps return", "t:2:26: error: expected an op in the generic form"),
        ("", "@main is empty, as TensorFlow's passes leave a graph; convert it with `pass_pipeline=\"\"`"),
    ] {
        let refusal = read_text(&format!("func.func @main() {{\n{ops}\nreturn\n}}")).err().unwrap();
        assert_eq!(refusal.lines().next(), Some(wanted));
    }
}

#[test]
fn only_tensorflow_s_text_is_recognised() {
    assert!(is_tf_dialect(&std::fs::read(path("flow.standard")).unwrap()));
    assert!(is_tf_dialect("\u{feff}// tfrt.return\nfunc.func @f() { \"tf.NoOp\"() {a = \"tfrt.x\"}".as_bytes()));
    assert!(!is_tf_dialect(&std::fs::read("examples/executeop.mlir").unwrap()));
    assert!(!is_tf_dialect(b"func.func @f() { \"tf.NoOp\"() : () -> () \"tfrt.return\"() : () -> () }"));
    assert!(!is_tf_dialect(b"module { // tf_executor.graph\n }"));
    assert!(!is_tf_dialect(b"node { op: \"tf.NoOp\"( }") && !is_tf_dialect(b""));
}
