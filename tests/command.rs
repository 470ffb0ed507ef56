//! The command as people and scripts use it: inputs, outputs and exit statuses.

mod common;

use std::path::Path;

use chainrt::npy::{self, Contents};
use chainrt::{ByteString, Tensor};
use common::{Finished, chainrt, chainrt_in, expand, tensor, vector};
use tempfile::TempDir;

const SUBTRACT: &str = r#"
func.func @main(%ch: !C, %a: !T {tf_saved_model.index_path = ["left"]}, %al: !A, %b: !T) -> (!C, !T {tf_saved_model.index_path = ["out"]}, !T) {
  %r = exec.allocator(%al) "tf.Sub"(%a, %b) {T = f32} : 1
  tfrt.return %ch, %r, %b : !C, !T, !T
}"#;

const ECHO: &str = "func.func @main(%x: !T) -> !T { tfrt.return %x : !T }";

/// A folder with the programs above and some arrays.
fn workspace() -> TempDir {
    let folder = TempDir::new().unwrap();
    let path = |name: &str| folder.path().join(name);
    let (five, two) = (vector(&[5.0_f32]), vector(&[2.0_f32]));
    std::fs::write(path("sub.mlir"), expand(SUBTRACT)).unwrap();
    std::fs::write(path("echo.mlir"), expand(ECHO)).unwrap();
    std::fs::write(path("in.json"), r#"{"b": [2], "left": [5]}"#).unwrap();
    npy::write_array(path("five.npy"), &five).unwrap();
    npy::write_array(path("lr=2.npy"), &two).unwrap();
    npy::write_array(path("double.npy"), &vector(&[2.0_f64])).unwrap();
    npy::write_archive(path("named.npz"), [("b", &two), ("left", &five)]).unwrap();
    npy::write_archive(path("numbered.npz"), [("arr_0", &five), ("arr_1", &two)]).unwrap();
    folder
}

fn run(folder: &TempDir, line: &str) -> Finished {
    chainrt_in(folder.path(), &line.split(' ').collect::<Vec<_>>(), "")
}

/// The commands that a file shows, each after a line's `prefix`.
fn commands_in(file: &str, prefix: &str) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap();
    let words = |line: &str| line.split(' ').map(|word| word.trim_matches('\'').to_owned()).collect();
    text.lines().filter_map(|line| line.strip_prefix(prefix)).map(words).collect()
}

#[test]
fn each_example_runs_as_its_comment_says() {
    for name in ["executeop", "executeop_seq", "executeop_allocator", "executeop_seq_allocator"] {
        let [command] = &commands_in(&format!("examples/{name}.mlir"), "//   chainrt ")[..] else { panic!("{name}") };
        insta::assert_snapshot!(
            name,
            chainrt(&command.iter().map(String::as_str).collect::<Vec<_>>(), "").transcript()
        );
    }
}

#[test]
fn every_way_to_give_inputs_agrees() {
    let folder = workspace();
    for inputs in [
        "--input five.npy --input lr=2.npy",
        "--input five.npy --input b=lr=2.npy",
        "--input lr=2.npy --input left=five.npy",
        "--input named.npz",
        "--input numbered.npz",
        "--input in.json",
        "--input left=[5.] --input b=[2]",
        "--input named.npz --input b=double.npy --cast",
    ] {
        assert_eq!(
            run(&folder, &format!("run sub.mlir {inputs}")).success(),
            "out = f32[1] [3.0]\narr_1 = f32[1] [2.0]\n",
            "{inputs}"
        );
    }
}

#[test]
fn literals_take_tensorflows_default_dtypes() {
    let folder = workspace();
    for (literal, printed) in [
        ("3", "i32[] 3"),
        ("[[1,2],[3,4]]", "i32[2,2] [[1, 2], [3, 4]]"),
        ("[1,5000000000]", "i64[2] [1, 5000000000]"),
        ("[1,.5,nan,-inf]", "f32[4] [1.0, 0.5, NaN, -inf]"),
        ("[true,False]", "bool[2] [true, false]"),
        ("hi", "string[] \"hi\""),
        ("[\"nan\",\"a\\\"1.\"]", "string[2] [\"nan\", \"a\\\"1.\"]"),
        ("@in.json", r#"string[] "{\"b\": [2], \"left\": [5]}""#),
        ("[[],[]]", "f32[2,0] []"),
    ] {
        assert_eq!(
            run(&folder, &format!("run echo.mlir --input x={literal}")).success(),
            format!("arr_0 = {printed}\n")
        );
    }
}

#[test]
fn wrong_inputs_are_named() {
    let folder = workspace();
    for (inputs, message) in [
        ("--entry main", r#"@main(left: f32[...], b: f32[...]) still needs the inputs ["left", "b"]"#),
        ("--entry mian", "did you mean 'main'?"),
        ("--input right=1", "there is no input 'right'"),
        ("--input b=1 --input b=2", "'b' is given twice"),
        ("--input left=1 --input b=double.npy", "must be f32, but is f64; --cast converts it"),
        ("--input left=1 --input b=[[1],[2,3]]", "differ in length"),
        ("--input left=1 --input b=true", "true is not of the dtype f32"),
        ("--input named.npz --input five.npy", "no input is left for five.npy"),
        ("--input absent.npy", "cannot read absent.npy"),
        ("--input sub.mlir", "not a NumPy"),
        (
            "--input left=[1,2] --input b=[1,2,3]",
            "sub.mlir:3:8: error: runtime error: tf.Sub: incompatible shapes: x (f32[2]) and y (f32[3])",
        ),
    ] {
        run(&folder, &format!("run sub.mlir {inputs}")).assert_fails(1, message);
    }
}

#[test]
fn wrong_usage_is_status_two() {
    let folder = workspace();
    run(&folder, "run sub.mlir").assert_fails(2, "main(left: f32[...], b: f32[...])");
    run(&folder, "run sub.mlir --threads 0").assert_fails(2, "--threads");
    run(&folder, "run sub.mlir --timeout soon").assert_fails(2, "--timeout");
    run(&folder, "run sub.mlir --input named.npz --output both.npy").assert_fails(2, "holds one array");
    run(&folder, "frobnicate").assert_fails(2, "unrecognized subcommand");
}

#[test]
fn results_are_written_and_compared() {
    let folder = workspace();
    run(&folder, "run sub.mlir --input named.npz --output out.npz").success();
    let wanted = vec![("out".to_owned(), vector(&[3.0_f32])), ("arr_1".to_owned(), vector(&[2.0_f32]))];
    assert_eq!(npy::read(folder.path().join("out.npz")).unwrap(), Contents::Archive(wanted));
    run(&folder, "run sub.mlir --input named.npz --expect out.npz").success();
    let nearly = "run sub.mlir --input left=[5.01] --input b=[2] --expect out.npz";
    run(&folder, nearly).assert_fails(1, "'out' does not match out.npz: 1 of 1 elements differ");
    run(&folder, &format!("{nearly} --rtol 0.01")).success();
    run(&folder, "run sub.mlir --input left=[nan] --input b=[2] --expect out.npz --atol 1e9").assert_fails(1, "NaN");
    run(&folder, "run sub.mlir --input left=5 --input b=2 --expect out.npz").assert_fails(1, "is expected");
}

#[test]
fn strings_keep_their_inner_zeros_through_a_file() {
    let folder = workspace();
    let strings: Tensor = tensor(&[2, 1], &[ByteString::from("a\0b"), ByteString::from("")]);
    npy::write_array(folder.path().join("strings.npy"), &strings).unwrap();
    run(&folder, "run echo.mlir --input strings.npy --output out.npy").success();
    assert_eq!(npy::read(folder.path().join("out.npy")).unwrap(), Contents::Array(strings));
}

#[test]
fn a_failure_leaves_an_earlier_output_as_it_was() {
    let folder = workspace();
    std::fs::write(folder.path().join("kept"), "earlier").unwrap();
    run(&folder, "run sub.mlir --input left=[1,2] --input b=[1,2,3] --output kept").assert_fails(1, "error:");
    run(&folder, "opt in.json -o kept").assert_fails(1, "in.json:1:1: error:");
    assert_eq!(std::fs::read_to_string(folder.path().join("kept")).unwrap(), "earlier");
}

#[test]
fn check_reports_on_every_file() {
    let folder = workspace();
    assert_eq!(run(&folder, "check sub.mlir echo.mlir").success(), "");
    let finished = run(&folder, "check absent.mlir sub.mlir five.npy");
    finished.assert_fails(1, "cannot read absent.mlir");
    finished.assert_fails(1, "five.npy:1:1: error: the file is a NumPy array");
}

#[test]
fn a_timeout_stops_the_ops_that_have_not_started() {
    run(&workspace(), "run sub.mlir --input named.npz --timeout 0ms").assert_fails(1, "timed out");
}

#[test]
fn bench_and_ops_print_json() {
    let folder = workspace();
    let json = |line| serde_json::from_str::<serde_json::Value>(&run(&folder, line).success()).unwrap();
    let report = json("bench sub.mlir --shape left=2x3 --input b=1 --iterations 7 --threads 3 --json");
    assert_eq!((&report["iterations"], &report["threads"]), (&7.into(), &3.into()));
    let [min, median, p99, load] =
        ["min_ms", "median_ms", "p99_ms", "load_ms"].map(|key| report[key].as_f64().unwrap());
    assert!(min <= median && median <= p99 && load > 0.0);

    let ops = json("ops --json");
    let add = ops.as_array().unwrap().iter().find(|op| op["name"] == "tf.AddV2").unwrap();
    assert_eq!((&add["devices"][0], &add["dtypes"][0]), (&"CPU".into(), &"f32".into()));
}

#[test]
fn a_value_is_fetched_through_calls() {
    let text = common::expand(
        r#"func.func private @square(%x: !T) -> !T {
          %negated = exec "tf.Neg"(%x) : 1
          %squared = exec "tf.Square"(%negated) : 1
          tfrt.return %squared : !T
        }
        func.func private @outer(%x: !T) -> !T {
          %doubled = exec "tf.AddV2"(%x, %x) : 1
          %y = tfrt.call @square(%doubled) : (!T) -> !T
          tfrt.return %y : !T
        }
        func.func @main(%x: !T, %flag: i1) -> !T {
          %first = tfrt.call @square(%x) : (!T) -> !T
          %second = tfrt.call @outer(%first) : (!T) -> !T
          %third = tfrt.cond %flag @square @outer(%second) : (!T) -> (!T)
          tfrt.return %third : !T
        }"#,
    );
    let run = |names: &[&str]| {
        let fetches = names.iter().flat_map(|name| ["--fetch", name]);
        chainrt(
            &["run", "-", "--input", "x=2", "--input", "flag=true"].into_iter().chain(fetches).collect::<Vec<_>>(),
            &text,
        )
    };
    let wanted = "arr_0 = i32[] 4096\ndoubled = i32[] 8\nfirst/negated = i32[] -2\nouter/negated = i32[] -8\n";
    assert_eq!(run(&["doubled", "first/negated", "outer/negated"]).success(), wanted);
    run(&["negated"]).assert_fails(1, "2 calls lead to it, on lines 12, 13");
}

#[test]
fn a_benchmark_op_warms_up_and_then_counts_its_runs() {
    let text = r#"func.func @main() {
      %ch = tfrt.new.chain
      tfrt_test.benchmark "hello"(%ch : !tfrt.chain) duration_secs = 100, max_count = 3, num_warmup_runs = 2 {
        %said = "tfrt_test.print_hello"(%ch) : (!tfrt.chain) -> !tfrt.chain
        tfrt.return %said : !tfrt.chain
      }
      tfrt.return
    }"#;
    let printed = chainrt(&["run", "-"], text).success();
    assert_eq!((printed.matches("hello host").count(), printed.matches("\nBM:hello:").count()), (5, 11));
    assert!(printed.contains("BM:hello:Count: 3\nBM:hello:Time Min(ns): "), "{printed}");
}

#[test]
fn the_files_and_ops_of_other_runtimes_are_named() {
    chainrt(&["run", "-"], b"\x0B\xEF\x00\x00").assert_fails(1, "the file is BEF");
    let text = "func.func @f() {\n\"tfrt_dht.print_tensor\"() : () -> ()\ntfrt.return }";
    chainrt(&["run", "-"], text).assert_fails(1, "it belongs to TFRT's dense host tensors");
}
