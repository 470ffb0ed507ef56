//! Filling lookup tables from text, which the cases made with TensorFlow cannot carry. The values are TensorFlow's.

mod common;

use std::fs;
use std::path::Path;

use chainrt::{ByteString, Result, Session, SessionOptions, Tensor};
use common::{chainrt_in, expand, program, vector};
use tempfile::TempDir;

const FROM_TEXT: &str = "chainrt.InitializeTableFromText";
const FROM_FILE: &str = "tf.InitializeTableFromTextFileV2";
const STRING: &str = "!corert.string";
const WORDS_TO_IDS: &str = "key_index = -2, value_index = -1";
const COLUMNS: &str = "key_index = 0, value_index = 1";

/// Fills a table with `op`, and gives its keys and values.
fn exporter(op: &str, key: &str, value: &str, attrs: &str) -> String {
    format!(
        r#"func.func @main(%ch: !C, %source: !T) -> (!C, !T, !T) {{
          %ch1, %table = exec.seq(%ch) "tf.HashTableV2"() {{key_dtype = {key}, value_dtype = {value}}} : 1
          %ch2 = exec.seq(%ch1) "{op}"(%table, %source) {{{attrs}}}
          %ch3, %keys, %values = exec.seq(%ch2) "tf.LookupTableExportV2"(%table) {{Tkeys = {key}, Tvalues = {value}}} : 2
          tfrt.return %ch3, %keys, %values : !C, !T, !T
        }}"#
    )
}

fn string(text: &str) -> Tensor {
    Tensor::scalar(ByteString::from(text))
}

fn strings(texts: &[&str]) -> Tensor {
    vector(&texts.iter().map(|&text| ByteString::from(text)).collect::<Vec<_>>())
}

fn from_text(key: &str, value: &str, attrs: &str, text: &str) -> Result<Vec<Tensor>> {
    Session::new(&program(&exporter(FROM_TEXT, key, value, attrs)))?.call("main", [string(text)])
}

fn from_file(assets: Option<&Path>, name: &str) -> Result<Vec<Tensor>> {
    let mut options = SessionOptions::default();
    options.assets = assets.map(Path::to_owned);
    let program = program(&exporter(FROM_FILE, STRING, "i64", WORDS_TO_IDS));
    Session::with_options(&program, &options)?.call("main", [string(name)])
}

#[track_caller]
fn assert_refused(result: Result<Vec<Tensor>>, reason: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(reason), "{error}");
}

#[test]
fn whole_lines_and_their_numbers() {
    let ids = |attrs: &str, text| from_text(STRING, "i64", &format!("{WORDS_TO_IDS}{attrs}"), text).unwrap();
    assert_eq!(ids("", "a\nb c\r\nd\re"), [strings(&["a", "b c", "d\re"]), vector(&[0_i64, 1, 2])]);
    assert_eq!(ids("", "a\nb\n\r"), [strings(&["a", "b"]), vector(&[0_i64, 1])]);
    assert_eq!(ids(", vocab_size = 2, offset = 10", "a\nb\n\n"), [strings(&["a", "b"]), vector(&[10_i64, 11])]);
    let words = from_text("i64", STRING, "key_index = -1, value_index = -2, offset = -3", "a\nb").unwrap();
    assert_eq!(words, [vector(&[-3_i64, -2]), strings(&["a", "b"])]);
}

#[test]
fn columns_are_parsed_and_only_an_i32_is_offset() {
    let values = |dtype, attrs: &str, text| from_text(STRING, dtype, &format!("{COLUMNS}, {attrs}"), text).unwrap();
    assert_eq!(values("i64", "offset = 10", "a\t 5 \nb\t+6\tz")[1], vector(&[5_i64, 6]));
    assert_eq!(values("i32", "offset = 10", "a\t5")[1], vector(&[15]));
    let floats = values("f32", r#"delimiter = ",""#, "a,1e3\nb,-inf\nc, .5 \ne,1e99");
    assert_eq!(floats[1], vector(&[1000.0, f32::NEG_INFINITY, 0.5, f32::INFINITY]));
    let third = from_text(STRING, STRING, "key_index = 0, value_index = 2", "\t\tb").unwrap();
    assert_eq!(third, [strings(&[""]), strings(&["b"])]);
}

#[test]
fn faulty_texts_are_refused() {
    for (value, attrs, text, reason) in [
        ("i64", WORDS_TO_IDS, "", "no keys"),
        ("i64", WORDS_TO_IDS, "a\n\nb", "line 2 is empty"),
        ("i64", WORDS_TO_IDS, "a\nb\n\n", "line 3 is empty"),
        ("i64", WORDS_TO_IDS, "a\na", "the key \"a\" is given two different values"),
        ("i64", &format!("{WORDS_TO_IDS}, vocab_size = 3"), "a\nb", "only 2 lines"),
        ("i64", &format!(r#"{COLUMNS}, delimiter = "ab""#), "a", "must be one byte"),
        ("i32", WORDS_TO_IDS, "a", "a line number cannot be read as i32"),
        ("i1", COLUMNS, "a\t1", "a column cannot be read as bool"),
        ("i64", COLUMNS, "a", "fewer than 2 columns"),
        ("i32", COLUMNS, "a\t2147483648", "is not a valid i32"),
    ] {
        assert_refused(from_text(STRING, value, attrs, text), reason);
    }
}

#[test]
fn a_second_text_changes_nothing() {
    let session = Session::new(&program(&exporter(FROM_TEXT, STRING, "i64", WORDS_TO_IDS))).unwrap();
    let first = session.call("main", [string("a\nb")]).unwrap();
    assert_eq!(session.call("main", [string("x\ny\nz")]).unwrap(), first);
}

/// A model's folder, with a file beside it that is none of its assets.
fn workspace() -> TempDir {
    let root = TempDir::new().unwrap();
    fs::create_dir_all(root.path().join("model/assets")).unwrap();
    fs::write(root.path().join("model/assets/words.txt"), "cat\ndog\n").unwrap();
    fs::write(root.path().join("outside.txt"), "private\n").unwrap();
    root
}

#[test]
fn only_files_in_the_asset_folder_are_read() {
    let root = workspace();
    let model = root.path().join("model");
    assert_eq!(from_file(Some(&model), "./assets/words.txt").unwrap()[0], strings(&["cat", "dog"]));
    assert_refused(from_file(None, "assets/words.txt"), "no asset folder");
    for name in ["../outside.txt", "assets/../../outside.txt", root.path().join("outside.txt").to_str().unwrap()] {
        assert_refused(from_file(Some(&model), name), "relative to the asset folder");
    }
    assert_refused(from_file(Some(&model), "assets"), "not a regular file");
    assert_refused(from_file(Some(&model), "absent.txt"), "cannot read the asset");
}

#[cfg(unix)]
#[test]
fn a_link_in_the_asset_folder_is_followed() {
    let root = workspace();
    std::os::unix::fs::symlink("../outside.txt", root.path().join("model/link.txt")).unwrap();
    assert_eq!(from_file(Some(&root.path().join("model")), "link.txt").unwrap()[0], strings(&["private"]));
}

#[test]
fn the_command_finds_assets_beside_the_program() {
    let (root, text) = (workspace(), expand(&exporter(FROM_FILE, STRING, "i64", WORDS_TO_IDS)));
    let model = root.path().join("model");
    fs::write(model.join("model.mlir"), &text).unwrap();
    chainrt::npy::write_archive(model.join("in.npz"), [("arr_0", &string("assets/words.txt"))]).unwrap();
    for (folder, file, input) in [(root.path(), "model/model.mlir", "model/in.npz"), (&model, "model.mlir", "in.npz")] {
        assert!(chainrt_in(folder, &["run", file, "--input", input], "").success().contains("dog"));
    }
    chainrt_in(&model, &["run", "-", "--input", "in.npz"], text).assert_fails(1, "no asset folder");
}
