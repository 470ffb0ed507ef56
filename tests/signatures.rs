//! What an imported entry takes and gives, and when it can run. The expected values are TensorFlow 2.20's.

mod common;
#[path = "common/graph_text.rs"]
mod graph_text;

use std::fs;

use chainrt::{Code, Program, Session, Tensor, npy};
use common::{chainrt, chainrt_in, vector};
use graph_text::{FLOAT, constant, float, node, on_file, placeholder};
use tempfile::TempDir;

const INT: &str = "type: DT_INT32";
const BOOL: &str = "type: DT_BOOL";
const AS_SWITCHES: (&str, &str) = ("_lower_using_switch_merge", "b: true");
const SEEDS: [(&str, &str); 2] = [("seed", "i: 1"), ("seed2", "i: 2")];

fn unranked(name: &str, dtype: &str) -> String {
    node(name, "Placeholder", &[], &[("dtype", dtype)])
}

fn with_default(name: &str, default: &str) -> String {
    node(name, "PlaceholderWithDefault", &[default], &[("dtype", FLOAT), ("shape", "shape { unknown_rank: true }")])
}

fn integer(name: &str, value: i32) -> String {
    constant(name, &format!("dtype: DT_INT32 int_val: {value}"))
}

fn func(name: &str) -> String {
    format!("func {{ name: {name:?} }}")
}

/// A function from `a` to `results`, for a library.
fn function(name: &str, nodes: &[String], results: &[&str]) -> String {
    let outputs: String = (0..results.len()).map(|index| format!("output_arg {{ name: 'r{index}' }}")).collect();
    let returned =
        results.iter().enumerate().map(|(index, value)| format!("ret {{ key: 'r{index}' value: '{value}' }}"));
    let returned: String = returned.collect();
    let nodes = nodes.concat().replace("node {", "node_def {");
    format!("function {{ signature {{ name: '{name}' input_arg {{ name: 'a' }} {outputs} }} {nodes} {returned} }}")
}

fn library(functions: &[String]) -> String {
    format!("library {{ {} }}", functions.concat())
}

fn folder_with(name: &str, text: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), text).unwrap();
    folder
}

fn session_of(graph: &str) -> Session {
    Session::new(&Program::load(folder_with("graph.pbtxt", graph).path().join("graph.pbtxt")).unwrap()).unwrap()
}

/// Each signature is its name, the nodes of its inputs, and the node of its output `y`. The init op is `init`.
fn saved_model(graph: &str, signatures: &[(&str, &[&str], &str)]) -> TempDir {
    let signature = |&(name, inputs, output): &(&str, &[&str], &str)| {
        let input = |node: &&str| format!("inputs {{ key: '{node}' value {{ name: '{node}:0' dtype: DT_FLOAT }} }}");
        let inputs: String = inputs.iter().map(input).collect();
        format!(
            "signature_def {{ key: '{name}' value {{ {inputs} outputs {{ key: 'y' value {{ name: '{output}' }} }} }} }}"
        )
    };
    let signatures: String = signatures.iter().map(signature).collect();
    let init = "collection_def { key: 'legacy_init_op' value { node_list { value: 'init' } } }";
    folder_with("saved_model.pbtxt", &format!("meta_graphs {{ graph_def {{ {graph} }} {init} {signatures} }}"))
}

fn run(graph: &str, inputs: &[&str]) -> common::Finished {
    let flags = inputs.iter().flat_map(|input| ["--input", input]);
    on_file("graph.pbtxt", graph, &["run", "--entry", "main"].into_iter().chain(flags).collect::<Vec<_>>())
}

fn branches() -> String {
    library(&[function("same", &[], &["a"]), function("negated", &[node("n", "Neg", &["a"], &[])], &["n:y:0"])])
}

#[test]
fn only_a_plain_if_takes_a_predicate_that_is_no_scalar() {
    let start = unranked("p", BOOL) + &float("x", 2.0);
    let choice = |more: &[(&str, &str)]| {
        let attrs = [("then_branch", &*func("same")), ("else_branch", &*func("negated"))];
        start.clone() + &node("y", "If", &["p", "x"], &[&attrs, more].concat()) + &branches()
    };
    let switches = [
        start.clone(),
        node("s", "Switch", &["x", "p"], &[]),
        node("n", "Neg", &["s"], &[]),
        node("y", "Merge", &["n", "s:1"], &[]),
    ];
    for graph in [choice(&[AS_SWITCHES]), switches.concat()] {
        assert_eq!(run(&graph, &["p=false"]).success(), "y = f32[] -2.0\n");
        run(&graph, &["p=[false]"]).assert_fails(1, "the predicate must be a scalar, but is bool[1]");
        let text = on_file("graph.pbtxt", &graph, &["import"]).success();
        chainrt(&["run", "-", "--input", "p=[]"], text).assert_fails(1, "must be a scalar, but is bool[0]");
    }
    assert_eq!(run(&choice(&[]), &["p=[false]"]).success(), "y = f32[] 2.0\n");
    assert_eq!(run(&choice(&[]), &["p=[]"]).success(), "y = f32[] -2.0\n");
}

#[test]
fn a_case_takes_only_a_scalar_index() {
    let list = format!("list {{ {} {} }}", func("same"), func("negated"));
    let case = node("y", "Case", &["i", "x"], &[("branches", &list)]);
    let graph = unranked("i", INT) + &float("x", 2.0) + &case + &branches();
    assert_eq!(run(&graph, &["i=1"]).success(), "y = f32[] -2.0\n");
    run(&graph, &["i=[1]"]).assert_fails(1, "the index of the branch must be a scalar, but is i32[1]");
}

#[test]
fn a_loop_checks_its_predicate_before_each_iteration() {
    let widen = [integer("axis", 0), node("wide", "ExpandDims", &["a", "axis:output:0"], &[])];
    let functions = library(&[function("same", &[], &["a"]), function("widened", &widen, &["wide:output:0"])]);
    let repeat = node("y", "While", &["p"], &[("cond", &func("same")), ("body", &func("widened")), AS_SWITCHES]);
    let graph = unranked("p", BOOL) + &repeat + &functions;
    assert_eq!(run(&graph, &["p=false"]).success(), "y = bool[] false\n");
    run(&graph, &["p=[false,false]"]).assert_fails(1, "must be a scalar, but is bool[2]");
    run(&graph, &["p=true"]).assert_fails(1, "must be a scalar, but is bool[1]");
}

/// `x * scale + shift`, where `scale` is 2 by default, and `shift` is `x`.
fn scaling() -> String {
    let nodes = [
        float("two", 2.0),
        with_default("scale", "two"),
        unranked("x", FLOAT),
        with_default("shift", "x"),
        node("scaled", "Mul", &["x", "scale"], &[]),
        node("y", "AddV2", &["scaled", "shift"], &[]),
    ];
    nodes.concat()
}

#[test]
fn a_placeholder_with_a_default_is_an_optional_input() {
    let folder = folder_with("graph.pbtxt", &scaling());
    let run = |line: &str| chainrt_in(folder.path(), &line.split(' ').collect::<Vec<_>>(), "");
    let ten = Tensor::scalar(10.0_f32);
    npy::write_array(folder.path().join("x.npy"), &ten).unwrap();
    npy::write_archive(folder.path().join("in.npz"), [("x", &ten), ("scale:0", &ten)]).unwrap();
    fs::write(folder.path().join("in.json"), r#"{"x": 10, "shift": 1}"#).unwrap();
    assert!(run("show graph.pbtxt").success().contains("input  scale: f32[...] (optional)\n"));
    run("compile graph.pbtxt -o graph.crt").success();
    run("import graph.pbtxt -o graph.mlir").success();
    run("check graph.mlir --deny-warnings").success();
    let elsewhere = "graph.crt --cpu-devices 2 --device CPU:1 --transfer-guard disallow";
    for form in ["graph.pbtxt", "graph.mlir -O0", elsewhere] {
        for (input, y) in [("x.npy", 30), ("in.npz", 110), ("in.json", 21)] {
            assert_eq!(run(&format!("run {form} --input {input}")).success(), format!("y = f32[] {y}.0\n"));
        }
    }
    run("run graph.pbtxt --input scale=1").assert_fails(1, "still needs the inputs [\"x\"]");
    run("run graph.pbtxt --inputs x --input x=1 --input scale=1").assert_fails(1, "there is no input 'scale'");
}

#[test]
fn a_flag_keeps_its_default_if_its_other_branch_cannot_run() {
    let graph = |training_op: &str| {
        let nodes = [
            unranked("x", FLOAT),
            constant("no", "dtype: DT_BOOL bool_val: false"),
            node("training", "PlaceholderWithDefault", &["no"], &[("dtype", BOOL)]),
            node("s", "Switch", &["x", "training"], &[]),
            node("trained", training_op, &["s:1"], &[]),
            node("y", "Merge", &["s", "trained"], &[]),
        ];
        nodes.concat()
    };
    assert_eq!(run(&graph("Neg"), &["x=2", "training=true"]).success(), "y = f32[] -2.0\n");
    assert_eq!(run(&graph("Neg"), &["x=2"]).success(), "y = f32[] 2.0\n");
    assert_eq!(run(&graph("CustomAugment"), &["x=2"]).success(), "y = f32[] 2.0\n");
    run(&graph("CustomAugment"), &["x=2", "training=true"]).assert_fails(1, "there is no input 'training'");
}

#[test]
fn the_library_leaves_out_optional_inputs_at_any_position() {
    let session = session_of(&scaling());
    let scale = session.program().function("main").unwrap().inputs()[1].omitted().unwrap();
    let one = Tensor::scalar(1.0_f32);
    assert_eq!(session.call("main", [one.clone()]).unwrap(), [Tensor::scalar(3.0_f32)]);
    assert_eq!(session.call("main", [one, scale.clone(), vector(&[5.0_f32])]).unwrap(), [vector(&[7.0_f32])]);
    assert!(session.call("main", []).unwrap_err().to_string().contains("but was given 0"));
    assert!(session.call("main", [scale]).unwrap_err().to_string().contains("the input 'x' of @main must be f32"));
}

#[test]
fn a_signature_has_a_default_unless_that_needs_an_input_pipeline() {
    let pipeline = node("next", "IteratorGetNext", &[], &[]) + &with_default("batch", "next");
    let graph = scaling() + &pipeline + &node("init", "NoOp", &[], &[]);
    let model = saved_model(&graph, &[("scaled", &["scale", "x"], "scaled"), ("piped", &["batch"], "batch")]);
    let run = |flags: &[&str]| chainrt_in(model.path(), &[&["run", ".", "--entry"], flags].concat(), "");
    npy::write_array(model.path().join("x.npy"), &Tensor::scalar(4.0_f32)).unwrap();
    assert_eq!(run(&["scaled", "-i", "x.npy"]).success(), "y = f32[] 8.0\n");
    assert_eq!(run(&["scaled", "-i", "x.npy", "-i", "x.npy"]).success(), "y = f32[] 16.0\n");
    assert_eq!(run(&["piped", "-i", "batch=3"]).success(), "y = f32[] 3.0\n");
    run(&["piped"]).assert_fails(1, "still needs the inputs [\"batch\"]");
}

#[test]
fn a_placeholder_overrules_the_dtype_of_its_signature() {
    let graph = unranked("x", INT) + &node("y", "Neg", &["x"], &[]) + &node("init", "NoOp", &[], &[]);
    let model = saved_model(&graph, &[("stated_as_float", &["x"], "y")]);
    assert_eq!(chainrt_in(model.path(), &["run", ".", "--input", "x=2"], "").success(), "y = i32[] -2\n");
}

#[test]
fn a_key_that_names_no_input_is_reported() {
    let folder = folder_with("graph.pbtxt", &scaling());
    let run = |key: &str| {
        let one = Tensor::scalar(1.0_f32);
        npy::write_archive(folder.path().join("in.npz"), [("x", &one), (key, &one)]).unwrap();
        chainrt_in(folder.path(), &["run", "graph.pbtxt", "--input", "in.npz"], "")
    };
    run("scael").assert_fails(1, "in.npz: the key \"scael\" names no input; did you mean \"scale\"?");
    let finished = run("labels");
    assert!(finished.stderr.starts_with("in.npz: warning: the keys [\"labels\"] fill no input"), "{}", finished.stderr);
    assert_eq!(finished.success(), "y = f32[] 3.0\n");
    assert_eq!(run("scale").stderr, "");
}

#[test]
fn an_empty_shape_is_unknown_in_an_old_graph() {
    let graph = |versions: &str| placeholder("x", FLOAT) + &node("y", "Neg", &["x"], &[]) + versions;
    for versions in ["", "versions { producer: 21 }"] {
        assert_eq!(run(&graph(versions), &["x=[1]"]).success(), "y = f32[1] [-1.0]\n");
    }
    run(&graph("versions { producer: 22 }"), &["x=[1]"]).assert_fails(1, "must be f32[], but is f32[1]");
    let converted = r#"module attributes {tf.versions = {producer = 21 : i32}} { func.func @main() {
      %x = "tf.Placeholder"() {shape = #tf_type.shape<>} : () -> tensor<*xf32> loc("x")
      %y = "tf.Neg"(%x) : (tensor<*xf32>) -> tensor<*xf32> loc("y")
      return
    } }"#;
    assert_eq!(chainrt(&["run", "-", "--input", "x=[1]"], converted).success(), "y = f32[1] [-1.0]\n");
}

#[test]
fn every_result_of_a_sink_is_an_output() {
    let x = unranked("x", FLOAT);
    let top = x.clone() + &integer("k", 1) + &node("top", "TopKV2", &["x", "k"], &[]);
    assert_eq!(run(&top, &["x=[3,9]"]).success(), "top = f32[1] [9.0]\ntop:1 = i32[1] [1]\n");
    let both = library(&[function("both", &[node("n", "Neg", &["a"], &[])], &["a", "n:y:0"])]);
    for call in [node("y", "both", &["x"], &[]), node("y", "PartitionedCall", &["x"], &[("f", &func("both"))])] {
        assert_eq!(run(&(x.clone() + &call + &both), &["x=1"]).success(), "y = f32[] 1.0\ny:1 = f32[] -1.0\n");
    }
}

/// `draw` gives integers below `high`. For scalars below 100 they are 99, 22, 54, 67, 79, 54, 20, 72, 45, 18, ...
fn draws(dims: &str, high: &str) -> String {
    let shape = constant("shape", &format!("dtype: DT_INT32 {dims}"));
    shape + &integer("low", 0) + &node("draw", "RandomUniformInt", &["shape", "low", high], &SEEDS)
}

fn scalar_draws() -> String {
    integer("high", 100) + &draws("tensor_shape { dim { size: 0 } }", "high")
}

#[test]
fn multinomial_moves_on_as_far_as_tensorflow_does() {
    let draw = node("y", "Multinomial", &["logits", "count"], &SEEDS);
    for dtype in ["DT_HALF", "DT_FLOAT", "DT_DOUBLE"] {
        let logits =
            constant("logits", &format!("dtype: {dtype} tensor_shape {{ dim {{ size: 2 }} dim {{ size: 9 }} }}"));
        let session = session_of(&(logits + &integer("count", 3) + &draw));
        for wanted in [[2, 3, 2, 2, 8, 7], [2, 3, 1, 3, 4, 1], [4, 1, 1, 1, 6, 6]] {
            assert_eq!(session.call("main", []).unwrap()[0].as_slice::<i64>().unwrap(), wanted, "{dtype}");
        }
    }
}

#[test]
fn a_refused_draw_does_not_move_the_stream() {
    let session = session_of(&(unranked("high", INT) + &draws("tensor_shape { dim { size: 1 } } int_val: 3", "high")));
    let call = |high: i32| session.call("main", [Tensor::scalar(high)]);
    assert_eq!(call(100).unwrap(), [vector(&[99, 15, 2])]);
    assert!(call(0).unwrap_err().to_string().contains("must be less than maxval"));
    assert_eq!(call(100).unwrap(), [vector(&[67, 59, 34])]);
}

#[test]
fn the_condition_of_a_loop_draws_from_one_stream() {
    let test = [scalar_draws(), integer("limit", 20), node("more", "Greater", &["draw", "limit"], &[])];
    let count = [integer("one", 1), node("next", "AddV2", &["a", "one"], &[])];
    let functions = library(&[function("test", &test, &["more"]), function("count", &count, &["next"])]);
    let repeat = node("y", "While", &["zero"], &[("cond", &func("test")), ("body", &func("count"))]);
    let graph = integer("zero", 0) + &repeat + &functions;
    let session = session_of(&graph);
    for iterations in [6, 2, 9] {
        assert_eq!(session.call("main", []).unwrap(), [Tensor::scalar(iterations)]);
    }
    chainrt(&["check", "-", "--deny-warnings"], on_file("graph.pbtxt", graph, &["import"]).success()).success();
}

#[test]
fn signatures_that_share_a_node_share_its_stream() {
    let graph = scalar_draws() + &node("negated", "Neg", &["draw"], &[]) + &node("init", "NoOp", &[], &[]);
    let model = saved_model(&graph, &[("plain", &[], "draw"), ("negated", &[], "negated")]);
    let session = Session::new(&Program::load(model.path()).unwrap()).unwrap();
    for (entry, wanted) in [("negated", -99), ("plain", 22), ("negated", -54), ("plain", 67)] {
        assert_eq!(session.call(entry, []).unwrap(), [Tensor::scalar(wanted)]);
    }
}

#[test]
fn unseeded_draws_differ_between_calls_and_processes() {
    let shape = constant("shape", "dtype: DT_INT32 tensor_shape { dim { size: 1 } } int_val: 6");
    let graph = shape + &node("y", "RandomUniform", &["shape"], &[("dtype", FLOAT)]);
    let session = session_of(&graph);
    assert_ne!(session.call("main", []).unwrap(), session.call("main", []).unwrap());
    assert_ne!(run(&graph, &[]).success(), run(&graph, &[]).success());
}

#[test]
fn a_signature_that_cannot_run_stops_no_other() {
    let table = [("key_dtype", "type: DT_INT64"), ("value_dtype", "type: DT_INT64")];
    let nodes = [
        unranked("x", FLOAT),
        node("good", "Neg", &["x"], &[]),
        node("custom", "WordpieceTokenize", &["x"], &[]),
        node("variant", "MaxPool", &["x"], &[("data_format", "s: 'NCHW_VECT_C'")]),
        node("recursive", "again", &["x"], &[]),
        node("table", "HashTableV2", &[], &table),
        node("dataset", "RangeDataset", &[], &[]),
        node("init", "InitializeTableFromDataset", &["table", "dataset"], &[]),
        node("unfilled", "LookupTableSizeV2", &["table"], &[]),
        library(&[function("again", &[node("call", "again", &["a"], &[])], &["call:r0:0"])]),
    ];
    let refusals = [
        ("custom", "there is no kernel for 'tf.WordpieceTokenize'"),
        ("variant", "cannot create tf.MaxPool"),
        ("recursive", "the function \"again\" is recursive"),
        ("unfilled", "there is no kernel for 'tf.RangeDataset', which is needed to fill \"table\""),
        ("absent", "the graph has no node \"absent\""),
    ];
    let names = refusals.iter().map(|refusal| refusal.0).chain(["good"]);
    let model = saved_model(&nodes.concat(), &names.map(|name| (name, &["x"][..], name)).collect::<Vec<_>>());
    let run = |flags: &[&str]| chainrt_in(model.path(), flags, "");
    let shown = run(&["show", "."]).success();
    assert!(shown.contains("entry good\n") && shown.contains("entry custom (cannot run)\n"), "{shown}");
    let compiled = run(&["compile", ".", "-o", "model.crt"]);
    assert_eq!(compiled.stderr.matches("warning").count(), refusals.len(), "{}", compiled.stderr);
    compiled.success();
    run(&["import", ".", "-o", "model.mlir"]).success();
    for form in [".", "model.crt", "model.mlir"] {
        assert_eq!(run(&["run", form, "--entry", "good", "--input", "x=1"]).success(), "y = f32[] -1.0\n");
        for (entry, reason) in refusals {
            run(&["run", form, "--entry", entry, "--input", "x=1"]).assert_fails(1, reason);
        }
    }
}

#[test]
fn a_missing_kernel_stops_its_callers_before_anything_runs() {
    let text = r#"
    func.func private @helper(%x: !T) -> !T {
      %y = exec "my.Absent"(%x) : 1
      tfrt.return %y : !T
    }
    func.func @blocked(%c0: !C, %x: !T) -> (!C, !T) {
      %v = exec "tf.VarHandleOp"() {dtype = f32, shared_name = "v"} : 1
      %c1 = exec.seq(%c0) "tf.AssignVariableOp"(%v, %x) {dtype = f32}
      %y = tfrt.call @helper(%x) : (!T) -> !T
      tfrt.return %c1, %y : !C, !T
    }
    func.func @free(%x: !T) -> !T { tfrt.return %x : !T }"#;
    let program = common::program(text);
    let session = Session::new(&program).unwrap();
    let one = [Tensor::scalar(1.0_f32)];
    assert_eq!(["helper", "blocked", "free"].map(|name| program.can_run(name)), [false, false, true]);
    assert_eq!(session.call("free", one.clone()).unwrap(), one);
    assert_eq!(session.call("blocked", one).unwrap_err().code(), Code::Unimplemented);
    assert_eq!(session.variables().unwrap(), []);

    let initializer = r#"
    func.func @start() attributes {chainrt.initializer} {
      %y = exec "my.Absent"() : 1
      tfrt.return
    }"#;
    let refusal = Session::new(&common::program(&(text.to_owned() + initializer))).unwrap_err();
    assert!(refusal.to_string().contains("there is no kernel for 'my.Absent' (used 2 times)"), "{refusal}");
}

#[test]
fn a_function_that_cannot_be_imported_matters_only_if_it_is_called() {
    let text = |body: &str| {
        let odd = r#"func.func private @odd(%x: tensor<f32>) -> tensor<f32> {
          %y = "other.op"(%x) : (tensor<f32>) -> tensor<f32>
          return %y : tensor<f32>
        }"#;
        format!(
            r#"func.func @main(%x: tensor<f32>) -> tensor<f32> {{
              %n = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
              %y = {body} : (tensor<f32>) -> tensor<f32>
              return %y : tensor<f32>
            }} {odd}"#
        )
    };
    let run = |body| chainrt(&["run", "-", "--input", "input_0=2"], text(body));
    assert_eq!(run(r#""tf.Square"(%n)"#).success(), "output_0 = f32[] 4.0\n");
    run("func.call @odd(%n)").assert_fails(1, "'other.op' is not an op of TensorFlow's graphs");
}
