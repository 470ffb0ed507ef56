//! The ways to see what a program does: shuffled runs, traces, checks on numbers, and pictures.

mod common;

use std::collections::BTreeSet;

use common::{chainrt, expand};

const RACE: [&str; 4] = ["run", "examples/race.mlir", "--input", "amount=25"];

#[test]
fn a_seed_gives_one_order_and_several_show_the_race() {
    let total = |seed: u32| chainrt(&[&RACE[..], &["--shuffle", &seed.to_string()]].concat(), "").success();
    let totals: Vec<String> = (0..8).map(total).collect();
    assert_eq!(totals, (0..8).map(total).collect::<Vec<_>>());
    assert_eq!(totals.iter().collect::<BTreeSet<_>>().len(), 2);
    chainrt(&[&RACE[..], &["--shuffle-runs", "10"]].concat(), "")
        .assert_fails(1, "the result arr_0 differs between orders");
    let repaired = chainrt(&["opt", "--repair-chains", RACE[1]], "").success();
    let finished = chainrt(&["run", "-", "--input", "arg1=25", "--shuffle-runs", "10"], repaired);
    assert_eq!(finished.success(), "arr_0 = i32[] 125\n");
}

#[test]
fn shuffled_runs_compare_the_order_of_printed_lines() {
    let prints = |second_chain: &str| {
        expand(&format!(
            "func.func @main(%ch: !C) {{
               %one = tfrt.constant.i32 1
               %a = tfrt.print.i32 %one, %ch
               %b = \"tfrt_test.print_hello\"({second_chain}) : (!C) -> !C
               tfrt.return
             }}"
        ))
    };
    let run = ["run", "-", "--entry", "main", "--shuffle-runs", "20"];
    chainrt(&run, prints("%a")).success();
    chainrt(&run, prints("%ch")).assert_fails(1, "the printed output differs between orders\n  --shuffle 0: line 1 is");
}

#[test]
fn check_refuses_what_no_session_can_start_from() {
    let refused = [
        ("func.func @f() {\n return\n}", "2:2: error: all functions need to have a tfrt.return"),
        (
            "func.func @f() {\n func.call @f() : () -> ()\n tfrt.return\n}",
            "2:2: error: unknown kernel name 'func.call'",
        ),
        ("func.func @f() {\n \"tfrt.new.chian\"() : () -> ()\n tfrt.return\n}", "2:2: error: unknown kernel name"),
        ("func.func @f() {\n \"tfrt.minus.i32\"() : () -> ()\n tfrt.return\n}", "2:2: error: 'tfrt.minus.i32' op"),
        ("func.func private @f()", "error: external functions are not allowed"),
        ("func.func @_tfrt_resource_init(%x: !T) {\n tfrt.return\n}", "it can take only chains and allocators"),
    ];
    for (text, message) in refused {
        chainrt(&["opt"], expand(text)).success();
        chainrt(&["check", "-"], expand(text)).assert_fails(1, message);
    }
    let foreign = "func.func @f() {\n \"other.op\"() : () -> ()\n return\n}";
    chainrt(&["check", "-", "--allow-unregistered-dialect"], foreign).success();
}

#[test]
fn a_lint_can_be_allowed_or_denied() {
    chainrt(&["check", RACE[1]], "").assert_fails(0, "[race]");
    chainrt(&["check", RACE[1], "--deny-warnings"], "").assert_fails(1, "[race]");
    assert_eq!(chainrt(&["check", RACE[1], "--deny-warnings", "-A", "race"], "").stderr, "");
    chainrt(&["check", RACE[1], "-A", "rase"], "").assert_fails(2, "race");
}

#[test]
fn the_examples_are_free_of_warnings() {
    let files = ["executeop", "executeop_seq", "executeop_allocator", "executeop_seq_allocator", "digits/model"];
    for file in files {
        chainrt(&["check", "--deny-warnings", &format!("examples/{file}.mlir")], "").success();
    }
}

const ON_TWO_DEVICES: &str = r#"func.func @main(%x: !T {chainrt.type = tensor<2xf32>}) -> !T {
    %log = exec "tf.Log"(%x) : 1
    %sum = exec "tf.AddV2"(%log, %x) : 1 loc("<b>&\"\\\0A") @ CPU:1
    tfrt.return %sum : !T
}"#;

#[test]
fn a_trace_has_a_lane_for_each_device() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    let arguments = ["run", "-", "--input", "x=[1,2]", "--cpu-devices", "2", "--trace", path.to_str().unwrap()];
    chainrt(&arguments, expand(ON_TWO_DEVICES)).success();
    let trace: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let device_of = |name: &str| {
        let slice = events.iter().find(|event| event["name"] == name && event["ph"] == "X").unwrap();
        events.iter().find(|it| it["name"] == "process_name" && it["pid"] == slice["pid"]).unwrap()["args"]["name"]
            .clone()
    };
    assert_eq!([device_of("tf.Log"), device_of("tf.AddV2")], ["CPU:0", "CPU:1"]);
}

#[test]
fn checking_numerics_stops_at_the_first_op_at_fault() {
    let run =
        |input| chainrt(&["run", "-", "--input", input, "--cpu-devices=2", "--check-numerics"], expand(ON_TWO_DEVICES));
    run("x=[1,2]").success();
    run("x=[1,0]").assert_fails(1, "tf.Log gave an infinity, in element 1");
    let failed = run("x=[-1,2]");
    failed.assert_fails(1, "tf.Log gave a NaN, in element 0");
    assert!(!failed.stderr.contains("tf.AddV2"));
}

#[test]
fn pictures_mark_transfers_and_races_and_escape_names() {
    insta::assert_snapshot!("race_dot", chainrt(&["graph", RACE[1]], "").success());
    insta::assert_snapshot!("devices_dot", chainrt(&["graph", "-"], expand(ON_TWO_DEVICES)).success());
    let folder = tempfile::tempdir().unwrap();
    let svg = |file: &str, text: String| {
        let path = folder.path().join("picture.svg");
        chainrt(&["graph", file, "-o", path.to_str().unwrap()], text).success();
        std::fs::read_to_string(path).unwrap()
    };
    common::assert_current("docs/deposit.svg", &svg(RACE[1], String::new()));
    let picture = svg("-", expand(ON_TWO_DEVICES));
    assert!(picture.contains(">&lt;b&gt;&amp;\"\\\u{fffd}<") && picture.contains("f32[2], CPU:0 → CPU:1"), "{picture}");
    chainrt(&["graph", RACE[1], "-o", "picture.png"], "").assert_fails(2, ".svg or .dot");
    chainrt(&["graph", RACE[1], "--entry", "deposi"], "").assert_fails(1, "deposit");
}

#[test]
fn a_large_function_is_folded_by_its_scopes() {
    let op = |i: usize| format!("%x{} = exec \"tf.Neg\"(%x{i}) : 1 loc(\"net/block{}/neg{i}\")\n", i + 1, i / 500);
    let text = format!(
        "func.func @main(%x0: !T) -> !T {{\n{}tfrt.return %x4000 : !T }}",
        (0..4000).map(op).collect::<String>()
    );
    let dot = chainrt(&["graph", "-"], expand(&text)).success();
    assert_eq!(dot.matches("500 ops: Neg").count(), 8);
    assert!(dot.contains("net/block7/…"), "{dot}");
    let dot = chainrt(&["graph", "-", "--unfold", "block3/"], expand(&text)).success();
    assert_eq!(dot.matches("shape=box,").count(), 500);
}

#[test]
fn the_body_of_a_loop_is_drawn_beside_its_function() {
    let module = chainrt::Module::read("examples/tutorial.mlir", &Default::default()).unwrap();
    let drawing = module.draw("score", &Default::default()).unwrap();
    for picture in [drawing.to_dot(), drawing.to_svg().unwrap()] {
        assert!(picture.contains("@double, run by tfrt.while (line 49)") && picture.contains("%doubled"), "{picture}");
    }
}
