//! Swapping versions under load.

use std::fs;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use chainrt::serve::{Server, WarmUp};
use prost::Message;

use crate::clients::{Predict, floats, http};
use crate::common::{Captured, expand};
use crate::eventually;
use crate::serving::{ask, gauge, start_at};

pub fn text(version: i64) -> String {
    expand(&format!(
        "func.func @main(%x: !T) -> !T {{\n%y = const dense<{version}> : tensor<i64>\ntfrt.return %y : !T }}"
    ))
}

fn publish(folder: &Path, version: i64, text: &str) {
    fs::create_dir_all(folder.join(version.to_string())).unwrap();
    fs::write(folder.join(format!("{version}/model.mlir")), text).unwrap();
}

#[test]
fn no_request_fails_while_versions_come_break_and_go() {
    let (folder, is_done) = (tempfile::tempdir().unwrap(), AtomicBool::new(false));
    let folder = folder.path();
    publish(folder, 1, &text(1));
    publish(folder, 2, "");
    let (server, log) = start_at(folder, |options| options.poll_interval = Duration::from_millis(5));
    assert!(log.take().contains("version 2 cannot be served") && server.version() == 1);
    let answer = || {
        let (status, body) = http(server.rest_address(), "POST /v1/models/m:predict", r#"{"inputs": 0}"#);
        assert_eq!(status, 200, "{body}");
        body.trim_matches(|it: char| !it.is_ascii_digit()).parse::<i64>().unwrap()
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| eventually(|| answer() > 0 && is_done.load(Relaxed)));
        }
        for version in 2..12 {
            let whole = text(version);
            publish(folder, version, &whole[..whole.len() - 9]);
            eventually(|| log.take().contains(&format!("version {version} cannot be served")));
            assert_eq!(answer(), version - 1);
            publish(folder, version, &whole);
            eventually(|| answer() == version);
        }
        fs::remove_dir_all(folder.join("11")).unwrap();
        eventually(|| answer() == 10);
        is_done.store(true, Relaxed);
    });
}

fn watch(folder: &Path) -> (Server, Captured) {
    start_at(folder, |options| options.poll_interval = Duration::from_millis(5))
}

/// Makes a version appear whole, so that no half-written file is what gets it refused.
pub fn publish_at_once(folder: &Path, version: i64, files: &[(&str, &str)]) {
    let staging = folder.join("staging");
    fs::create_dir(&staging).unwrap();
    files.iter().for_each(|(name, text)| fs::write(staging.join(name), text).unwrap());
    fs::rename(staging, folder.join(version.to_string())).unwrap();
}

/// Waits until `version` is refused, and gives the log.
fn refusal(log: &Captured, version: i64) -> String {
    let mut all = String::new();
    eventually(|| {
        all += &log.take();
        assert!(!all.contains("in place of"), "{all}");
        all.contains(&format!("version {version} cannot be served"))
    });
    all
}

const READ: &str = r#"%v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
    %d, %y = exec.seq(%c) "tf.ReadVariableOp"(%v) {dtype = f32} : 1"#;

fn function(name: &str, body: &str) -> String {
    format!(
        "func.func {name}(%c: !C, %x: !T {{chainrt.type = tensor<2xi64>}}) -> (!C, !T) {{\n{body}\ntfrt.return %d, %y : !C, !T }}\n"
    )
}

#[test]
fn a_version_that_cannot_answer_replaces_none() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    publish(folder, 1, &text(1));
    let (server, log) = watch(folder);
    let lookup = r#"%table = exec "tf.HashTableV2"() {key_dtype = i64, value_dtype = i64, shared_name = "t"} : 1
        %none = const dense<0> : tensor<i64>
        %d, %y = exec.seq(%c) "tf.LookupTableFindV2"(%table, %x, %none) : 1"#;
    let call = "%d, %y = tfrt.call @read(%c, %x) : (!C, !T) -> (!C, !T)";
    let mismatch = r#"%d = tfrt.new.chain
        %w = const dense<1> : tensor<3xi64>
        %y = exec "tf.AddV2"(%x, %w) : 1"#;
    let healthy = r#"%d = tfrt.new.chain
        %y = exec "tf.Neg"(%x) : 1"#;
    let assign = r#"%v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
        %y = const dense<7.0> : tensor<f32>
        %d = exec.seq(%c) "tf.AssignVariableOp"(%v, %y) {dtype = f32}"#;
    let broken = [
        (function("@main", READ), r#"the variable "v""#),
        (function("@main", lookup), r#"the table "t""#),
        (function("@main", call) + &function("private @read", READ), r#"the variable "v""#),
        (function("@main", READ) + &function("private @never_called", assign), r#"the variable "v""#),
        (function("@main", mismatch), "tf.AddV2"),
        (function("@main", READ) + &function("@other", healthy), r#"the variable "v""#),
        (function("@main", &healthy.replace("Neg", "Absent")) + &function("@other", healthy), "tf.Absent"),
    ];
    for (version, (text, reason)) in (2..).zip(broken) {
        publish_at_once(folder, version, &[("model.mlir", &expand(&text))]);
        let log = refusal(&log, version);
        assert!(log.contains(reason) && log.contains("model.mlir:"), "{log}");
        assert_eq!(ask(server.rest_address(), "main", "[1, 2]").1, r#"{"outputs":1}"#);
    }
    // The last two have an entry that works, which is enough for a server that has nothing to lose.
    ["7", "8"].iter().for_each(|version| fs::remove_dir_all(folder.join(version)).unwrap());
    assert_eq!(watch(folder).0.version(), 1, "a server that starts passes them over too");

    // Here a client can give the variable its value.
    publish_at_once(folder, 9, &[("model.mlir", &expand(&(function("@main", READ) + &function("@set", assign))))]);
    eventually(|| server.version() == 9);
}

/// It looks a word up in `vocabulary.txt`, and counts its calls.
const COUNTING: &str = r#"func.func @init(%c: !C) -> !C attributes {chainrt.initializer} {
  %table = exec "tf.HashTableV2"() {key_dtype = !corert.string, value_dtype = i64, shared_name = "t"} : 1
  %file = tfrt_fallback_async.const_string_tensor {shape = [], value = ["vocabulary.txt"]}
  %d = exec.seq(%c) "tf.InitializeTableFromTextFileV2"(%table, %file) {key_index = -2, value_index = -1}
  %calls = exec "tf.VarHandleOp"() {shared_name = "calls"} : 1
  %zero = const dense<0> : tensor<i64>
  %e = exec.seq(%d) "tf.AssignVariableOp"(%calls, %zero) {dtype = i64}
  tfrt.return %e : !C
}
func.func @find(%c: !C, %x: !T) -> (!C, !T) {
  %table = exec "tf.HashTableV2"() {key_dtype = !corert.string, value_dtype = i64, shared_name = "t"} : 1
  %none = const dense<-1> : tensor<i64>
  %d, %y = exec.seq(%c) "tf.LookupTableFindV2"(%table, %x, %none) : 1
  tfrt.return %d, %y : !C, !T
}
func.func @count(%c: !C, %x: !T) -> (!C, !T) {
  %calls = exec "tf.VarHandleOp"() {shared_name = "calls"} : 1
  %one = const dense<1> : tensor<i64>
  %d = exec.seq(%c) "tf.AssignAddVariableOp"(%calls, %one) {dtype = i64}
  %e, %y = exec.seq(%d) "tf.ReadVariableOp"(%calls) {dtype = i64} : 1
  tfrt.return %e, %y : !C, !T
}"#;

#[test]
fn a_half_copied_vocabulary_replaces_none() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, model) = (folder.path(), expand(COUNTING));
    publish_at_once(folder, 1, &[("model.mlir", &model), ("vocabulary.txt", "cat\ndog\nemu\n")]);
    let (server, log) = watch(folder);
    let emu = || ask(server.rest_address(), "find", r#""emu""#).1;
    publish_at_once(folder, 2, &[("model.mlir", &model)]);
    refusal(&log, 2);
    for (version, vocabulary) in [(3, ""), (4, "cat\ndo")] {
        publish_at_once(folder, version, &[("model.mlir", &model), ("vocabulary.txt", vocabulary)]);
        assert!(refusal(&log, version).contains("vocabulary.txt"));
        assert_eq!(emu(), r#"{"outputs":2}"#);
    }
    fs::write(folder.join("4/vocabulary.txt"), "cat\ndog\nant\nemu").unwrap();
    eventually(|| emu() == r#"{"outputs":3}"#);
}

#[test]
fn only_a_change_to_the_model_reloads_it() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    publish_at_once(folder, 1, &[("model.mlir", &expand(COUNTING)), ("vocabulary.txt", "cat"), ("NOTES", "old")]);
    let (server, log) = watch(folder);
    let count = || ask(server.rest_address(), "count", "0").1;
    assert_eq!(count(), r#"{"outputs":1}"#);
    for stray in ["README", "NOTES", "backup.mlir"] {
        fs::write(folder.join("1").join(stray), "some words").unwrap();
    }
    let touched = fs::File::options().append(true).open(folder.join("1/model.mlir")).unwrap();
    touched.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    // Each refusal takes two looks at the whole folder.
    for version in 2..4 {
        publish_at_once(folder, version, &[("model.mlir", "")]);
        refusal(&log, version);
    }
    assert_eq!(count(), r#"{"outputs":2}"#);
    assert_eq!(gauge(server.rest_address(), r#"chainrt_model_loads_total{outcome="success"}"#), 1);

    fs::remove_file(folder.join("1/backup.mlir")).unwrap();
    fs::write(folder.join("1/vocabulary.txt"), "dog\ncat").unwrap();
    eventually(|| ask(server.rest_address(), "find", r#""cat""#).1 == r#"{"outputs":1}"#);
}

/// A TFRecord file of these records.
fn records(all: &[Vec<u8>]) -> Vec<u8> {
    let checked = |bytes: &[u8]| {
        [bytes, &crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xA282_EAD8).to_le_bytes()].concat()
    };
    all.iter().flat_map(|record| [checked(&(record.len() as u64).to_le_bytes()), checked(record)].concat()).collect()
}

#[test]
fn warm_up_records_are_the_gate_of_a_version() {
    let counting = r#"func.func @init(%c: !C) -> !C attributes {chainrt.initializer} {
      %calls = exec "tf.VarHandleOp"() {shared_name = "calls"} : 1
      %zero = const dense<0.0> : tensor<f32>
      %d = exec.seq(%c) "tf.AssignVariableOp"(%calls, %zero) {dtype = f32}
      tfrt.return %d : !C
    }
    func.func @add(%c: !C, %x: !T {chainrt.type = tensor<f32>}) -> (!C, !T) {
      %calls = exec "tf.VarHandleOp"() {shared_name = "calls"} : 1
      %d = exec.seq(%c) "tf.AssignAddVariableOp"(%calls, %x) {dtype = f32}
      %e, %y = exec.seq(%d) "tf.ReadVariableOp"(%calls) {dtype = f32} : 1
      tfrt.return %e, %y : !C, !T
    }"#;
    let log_of = |tag, input: &str| {
        let request = Predict { model: Some("any".into()), inputs: [(input.into(), floats(&[], &[1.0]))].into() };
        let mut log = Vec::new();
        prost::encoding::message::encode(tag, &request.encode_to_vec(), &mut log);
        log
    };
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let publish = |version: i64, records: &[u8]| {
        fs::create_dir_all(folder.join("staging/assets.extra")).unwrap();
        fs::write(folder.join("staging/model.mlir"), expand(counting)).unwrap();
        fs::write(folder.join("staging/assets.extra/tf_serving_warmup_requests"), records).unwrap();
        fs::rename(folder.join("staging"), folder.join(version.to_string())).unwrap();
    };
    let good = log_of(6, "x");
    let whole = records(&[good.clone(), good.clone()]);
    publish(1, &whole);
    let (server, log) = start_at(folder, |options| {
        options.poll_interval = Duration::from_millis(5);
        options.warm_up = WarmUp::Records { repeats: 3 };
    });
    let mut flipped = whole.clone();
    flipped[20] ^= 1;
    for (version, (records, reason)) in (2..).zip([
        (records(&[good.clone(), log_of(6, "z")]), r#"in record 2: there is no input "z""#),
        (records(&[log_of(5, "x")]), "in record 1: a session's run"),
        (records(&vec![Vec::new(); 1001]), "at most 1000 records"),
        (whole[..whole.len() - 1].to_vec(), "in record 2: the file ends within it"),
        (flipped, "in record 1: its checksum is wrong"),
    ]) {
        publish(version, &records);
        let log = refusal(&log, version);
        assert!(log.contains(reason), "{log}");
    }
    assert_eq!(ask(server.rest_address(), "add", "0").1, r#"{"outputs":6.0}"#);
}
