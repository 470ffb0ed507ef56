//! Importing: the shape of the program, state, `--fetch`, and the messages for what cannot be imported.
//! `tests/models.rs` holds whole models to TensorFlow's answers.

mod common;
#[path = "common/graph_text.rs"]
mod graph_text;

use std::fs;
use std::path::Path;

use chainrt::{Program, Session, Tensor};
use common::{Finished, chainrt, chainrt_in};
use graph_text::{FLOAT, constant, float, node, on_file, placeholder};
use tempfile::TempDir;

const CONTROL_FLOW: &str = "tests/files/import/control_flow.pbtxt";

/// A SavedModel whose signature takes the scalar `x` and gives `y`, and whose init op is `init`.
fn saved_model(nodes: &[String], x_dtype: &str) -> TempDir {
    let text = format!(
        r#"meta_graphs {{
          meta_info_def {{ tags: "serve" }}
          graph_def {{ {} }}
          collection_def {{ key: "legacy_init_op" value {{ node_list {{ value: "init" }} }} }}
          signature_def {{ key: "serving_default" value {{
            inputs {{ key: "x" value {{ name: "x:0" dtype: {x_dtype} tensor_shape {{}} }} }}
            outputs {{ key: "y" value {{ name: "y:0" }} }}
          }} }}
        }}"#,
        nodes.concat()
    );
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("saved_model.pbtxt"), text).unwrap();
    folder
}

/// Adds a positive `x` to `total`, counts its calls, and gives the total times a variable that is never written.
fn accumulator() -> TempDir {
    let variable = |name: &str, value: f32| {
        let initial = format!("{name}/initial");
        node(name, "VariableV2", &[], &[("dtype", FLOAT)])
            + &float(&initial, value)
            + &node(&format!("{name}/Assign"), "Assign", &[name, &initial], &[("T", FLOAT)])
    };
    let nodes = [
        placeholder("x", FLOAT),
        variable("total", 10.0),
        variable("calls", 0.0),
        variable("scale", 2.0),
        variable("unused", 7.0),
        node("init", "NoOp", &["^total/Assign", "^calls/Assign", "^scale/Assign", "^unused/Assign"], &[]),
        float("zero", 0.0),
        float("one", 1.0),
        node("is_positive", "Greater", &["x", "zero"], &[]),
        node("check", "Assert", &["is_positive", "x"], &[]),
        node("add", "AssignAdd", &["total", "x", "^check"], &[("T", FLOAT)]),
        node("count", "AssignAdd", &["calls", "one"], &[("T", FLOAT)]),
        node("y", "Mul", &["add", "scale", "^count"], &[]),
        node("summary", "ScalarSummary", &["x", "y"], &[]),
    ];
    saved_model(&nodes, "DT_FLOAT")
}

#[test]
fn the_text_has_the_shape_of_upstreams() {
    let text = chainrt(&["import", CONTROL_FLOW], "").success();
    assert_eq!(chainrt(&["opt", "-", "--mlir-print-debuginfo"], &text).success(), text);
    insta::assert_snapshot!("control_flow", text);
    insta::assert_snapshot!("state", chainrt_in(accumulator().path(), &["import", "."], "").success());
}

#[test]
fn variables_last_from_call_to_call_and_a_refused_call_changes_none() {
    let session = Session::new(&Program::load(accumulator().path()).unwrap()).unwrap();
    let call = |x: f32| session.call("serving_default", [Tensor::scalar(x)]);
    let named = |name: &str, value: f32| (name.to_owned(), Tensor::scalar(value));
    assert_eq!(call(1.0).unwrap(), [Tensor::scalar(22.0_f32)]);
    assert!(call(-1.0).unwrap_err().to_string().contains("the op comes from loc(\"check\")"));
    assert_eq!(call(2.0).unwrap(), [Tensor::scalar(26.0_f32)]);
    assert_eq!(session.variables().unwrap(), [named("calls", 2.0), named("total", 13.0)]);

    let refusal = |wrong| session.set_variables([named("calls", 50.0), wrong]).unwrap_err().to_string();
    assert!(refusal(named("totl", 0.0)).ends_with("did you mean 'total'?"));
    assert!(refusal(named("scale", 0.0)).contains("no variable \"scale\" that can be changed"));
    assert!(refusal(("total".to_owned(), Tensor::scalar(1_i32))).ends_with("is f32[], but its new value is i32[]"));
    session.set_variables([named("total", 0.0)]).unwrap();
    assert_eq!(session.variables().unwrap(), [named("calls", 2.0), named("total", 0.0)]);
}

#[test]
fn an_op_that_updates_a_reference_variable_becomes_its_resource_form() {
    let vector = |name, dtype, size, values: &str| {
        constant(name, &format!("dtype: {dtype} tensor_shape {{ dim {{ size: {size} }} }} {values}"))
    };
    let nodes = [
        placeholder("x", FLOAT),
        node("v", "VariableV2", &[], &[("dtype", FLOAT)]),
        vector("initial", "DT_FLOAT", 3, "float_val: [1, 2, 3]"),
        node("init", "Assign", &["v", "initial"], &[("T", FLOAT)]),
        vector("one", "DT_INT32", 1, "int_val: 1"),
        vector("two", "DT_INT32", 1, "int_val: 2"),
        node("y", "StridedSliceAssign", &["v", "one", "two", "one", "x"], &[("T", FLOAT)]),
    ];
    let model = saved_model(&nodes, "DT_FLOAT");
    assert_eq!(chainrt_in(model.path(), &["run", ".", "--input", "x=9"], "").success(), "y = f32[3] [1.0, 9.0, 3.0]\n");
}

#[test]
fn the_command_saves_and_restores_variables() {
    let model = accumulator();
    let run = |flags: &[&str]| chainrt_in(model.path(), flags, "").success();
    assert_eq!(run(&["variables", "."]), "calls: f32[]\ntotal: f32[]\n");
    assert_eq!(run(&["run", ".", "--input", "x=5", "--save-variables", "state.npz"]), "y = f32[] 30.0\n");
    assert_eq!(
        run(&["run", "saved_model.pbtxt", "--input", "x=5", "--restore-variables", "state.npz"]),
        "y = f32[] 40.0\n"
    );
}

#[test]
fn a_node_is_fetched_by_its_name_even_if_it_leaves_no_op() {
    let run = |name| chainrt(&["run", CONTROL_FLOW, "--input", "x=[[1,0]]", "--input", "n=1", "--fetch", name], "");
    assert_eq!(run("kept_0").success(), "y = f32[1,2] [[1.0, 4.0]]\nkept_0 = f32[1,2] [[1.0, 2.0]]\n");
    assert!(run("loop:3").success().ends_with("loop:3 = f32[1,2] [[1.0, 2.0]]\n"));
    run("loop:9").assert_fails(1, "the node has 7 outputs");
    run("pik").assert_fails(1, "no such node or value");
}

#[test]
fn a_wrong_input_is_answered_with_the_signature() {
    let run = |flags: &[&str]| chainrt(&[&["run", CONTROL_FLOW], flags].concat(), "");
    run(&["--input", "x=[1,2,3]", "--input", "n=1"]).assert_fails(1, "must be f32[?,2], but is f32[3]");
    run(&["--input", "n=1"]).assert_fails(1, "x: f32[?,2]");
    run(&["--input", "z=1"]).assert_fails(1, "x: f32[?,2]");
    run(&[]).assert_fails(2, "main(x: f32[?,2], n: i32[])");
}

#[test]
fn the_inputs_and_outputs_of_a_graph_can_be_chosen() {
    let graph = [
        placeholder("x", FLOAT),
        node("a", "Neg", &["x"], &[]),
        node("b", "Square", &["a"], &[]),
        node("c", "Exp", &["b"], &[]),
    ];
    let run = |flags: &[&str]| on_file("graph.pbtxt", graph.concat(), flags);
    assert_eq!(run(&["run", "--inputs", "a", "--outputs", "b", "--input", "a=3.0"]).success(), "b = f32[] 9.0\n");
    run(&["show", "--inputs", "c", "--outputs", "b"])
        .assert_fails(1, "node \"x\": it is needed, but is none of the inputs");
    run(&["show", "--outputs", "d"]).assert_fails(1, "the graph has no node \"d\"");
}

fn vocabulary_model(file: &str) -> TempDir {
    let nodes = [
        placeholder("x", "type: DT_STRING"),
        node("table", "HashTableV2", &[], &[("key_dtype", "type: DT_STRING"), ("value_dtype", "type: DT_INT64")]),
        constant("file", &format!("dtype: DT_STRING string_val: {file:?}")),
        node(
            "init",
            "InitializeTableFromTextFileV2",
            &["table", "file"],
            &[("key_index", "i: -2"), ("value_index", "i: -1")],
        ),
        constant("absent", "dtype: DT_INT64 int64_val: -1"),
        node("y", "LookupTableFindV2", &["table", "x", "absent"], &[]),
    ];
    let model = saved_model(&nodes, "DT_STRING");
    fs::create_dir(model.path().join("assets")).unwrap();
    model
}

fn look_up(model: &Path) -> Finished {
    chainrt_in(model, &["run", ".", "--input", "x=pear"], "")
}

#[test]
fn an_asset_is_carried_in_the_program() {
    let model = vocabulary_model("words.txt");
    look_up(model.path()).assert_fails(1, "cannot read the asset \"./assets/words.txt\"");
    fs::write(model.path().join("assets/words.txt"), "apple\npear\n").unwrap();
    let text = chainrt_in(model.path(), &["import", "."], "").success();
    drop(model);
    assert_eq!(chainrt(&["run", "-", "--input", "x=pear"], text).success(), "y = i64[] 1\n");
}

#[test]
fn an_asset_cannot_be_named_outside_its_folder() {
    let outside = tempfile::NamedTempFile::new().unwrap();
    for name in ["../saved_model.pbtxt", outside.path().to_str().unwrap()] {
        look_up(vocabulary_model(name).path()).assert_fails(1, "a path relative to the asset folder, without '..'");
    }
}

#[cfg(unix)]
#[test]
fn the_files_of_a_model_may_be_links_as_in_a_download_cache() {
    let (model, blobs) = (vocabulary_model("words.txt"), tempfile::tempdir().unwrap());
    fs::write(blobs.path().join("1"), "pear\n").unwrap();
    fs::rename(model.path().join("saved_model.pbtxt"), blobs.path().join("2")).unwrap();
    for (blob, name) in [("1", "assets/words.txt"), ("2", "saved_model.pbtxt")] {
        std::os::unix::fs::symlink(blobs.path().join(blob), model.path().join(name)).unwrap();
    }
    assert_eq!(look_up(model.path()).success(), "y = i64[] 0\n");
}

#[test]
fn what_is_no_model_is_named() {
    let files: [(&str, &[u8], &str); 7] = [
        ("a.h5", b"\x89HDF\r\n\x1a\n", "Keras HDF5"),
        ("a.keras", b"PK\x03\x04", "model.export"),
        ("a.tflite", b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        ("a.bin", b"\x08\x08\x12\x07pytorch", "ONNX"),
        ("a.pb", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.pb", b"\x0a\x7f\x0a\x01x\x12", "truncated or damaged"),
        ("saved_model.pb", b"\x08\x01\x12\x7f", "saved_model.pb is truncated or damaged"),
    ];
    for (name, content, message) in files {
        on_file(name, content, &["run"]).assert_fails(1, message);
    }
    let parent = tempfile::tempdir().unwrap();
    fs::rename(accumulator().keep(), parent.path().join("7")).unwrap();
    chainrt_in(parent.path(), &["show", "."], "").assert_fails(1, "there is one in ./7");
    chainrt_in(parent.path(), &["show", "7", "--tags", "train"], "").assert_fails(1, "choose one of [{\"serve\"}]");
}

#[test]
fn every_op_without_a_kernel_is_explained() {
    let graph = [
        placeholder("x", FLOAT),
        node("a", "CollectiveReduce", &["x"], &[]),
        node("b", "WordpieceTokenize", &["a"], &[]),
    ];
    let shown = on_file("graph.pbtxt", graph.concat(), &["show"]).success();
    assert!(
        shown.contains("does not implement this op") && shown.contains("'tf.WordpieceTokenize'; if it is a custom op"),
        "{shown}"
    );
}

#[test]
fn the_results_of_a_function_that_is_an_op_are_found_by_their_names() {
    let graph = |result: &str| {
        let library = format!(
            r#"library {{
              function {{
                signature {{ name: "both" input_arg {{ name: "a" }} output_arg {{ name: "same" }} output_arg {{ name: "negated" }} }}
                node_def {{ name: "neg" op: "Neg" input: "a" }}
                ret {{ key: "same" value: "a" }} ret {{ key: "negated" value: "neg:y:0" }}
              }}
              function {{
                signature {{ name: "one" input_arg {{ name: "a" }} output_arg {{ name: "b" }} }}
                node_def {{ name: "call" op: "both" input: "a" }}
                ret {{ key: "b" value: "call:{result}:0" }}
              }}
            }}"#
        );
        on_file("graph.pbtxt", float("x", 2.0) + &node("y", "one", &["x"], &[]) + &library, &["run", "--entry", "main"])
    };
    assert_eq!(graph("same").success(), "y = f32[] 2.0\n");
    assert_eq!(graph("negated").success(), "y = f32[] -2.0\n");
    assert!(graph("other").stderr.contains("the function has no result \"other\""));
}

#[test]
fn a_graph_that_cannot_be_run_is_refused() {
    let call = |name: &str| node("y", "PartitionedCall", &["x"], &[("f", &format!("func {{ name: {name:?} }}"))]);
    let recursive = r#"library { function {
        signature { name: "f" input_arg { name: "a" } output_arg { name: "b" } }
        node_def { name: "again" op: "f" input: "a" }
        ret { key: "b" value: "again:b:0" }
    } }"#;
    let graphs = [
        (call("f") + recursive, "\"f\" is recursive"),
        (call("g"), "the model's library lacks it"),
        (
            node("a", "Neg", &["b"], &[]) + &node("b", "Neg", &["a"], &[]) + &node("y", "Neg", &["b"], &[]),
            "has a cycle",
        ),
        (node("a", "Neg", &["x"], &[]) + &node("y", "Neg", &["a:1"], &[]), "it has no output 1"),
        (node("v", "VariableV2", &[], &[]) + &node("y", "Neg", &["v"], &[]), "the graph is not frozen"),
        (node("y", "ReadFile", &["x"], &[]), "may read only its own variables and assets"),
    ];
    for (graph, message) in graphs {
        on_file("graph.pbtxt", placeholder("x", FLOAT) + &graph, &["import"]).assert_fails(1, message);
    }
}

#[test]
fn show_names_a_dtype_that_is_missing_and_can_fail_for_it() {
    let cast = node("y", "Cast", &["x"], &[("SrcT", FLOAT), ("DstT", "type: DT_FLOAT8_E5M2")]);
    let graph = placeholder("x", FLOAT) + &cast;
    let shown = on_file("graph.pbtxt", &graph, &["show"]).success();
    assert!(shown.contains("in the attribute 'DstT': the dtype DT_FLOAT8_E5M2 is not supported"), "{shown}");
    on_file("graph.pbtxt", &graph, &["show", "--deny-missing"]).assert_fails(1, "ops without a kernel: 1");
    on_file("graph.pbtxt", placeholder("x", FLOAT) + &node("y", "Neg", &["x"], &[]), &["show", "--deny-missing"])
        .success();
}

#[test]
fn the_graph_of_a_checkpoint_is_recognised() {
    on_file("model.ckpt.meta", b"\x0A\x02\x2A\x00", &["show"]).assert_fails(1, "the MetaGraphDef of a checkpoint");
}
