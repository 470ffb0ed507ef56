//! What commands write, under which names, and when.

use std::fs;

use chainrt::npy::{self, Archive, Contents};
use chainrt::{ByteString, Tensor};

use crate::common::{command, tensor, vector};
use crate::{files_in, folder_with, run, words};

const ECHO: &str = "func.func @main(%x: !T) -> !T { tfrt.return %x : !T }";

const STORE: &str = r#"
func.func @main(%c: !C, %x: !T) -> (!C, !T) {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %d = exec.seq(%c) "tf.AssignVariableOp"(%v, %x)
  tfrt.return %d, %x : !C, !T
}"#;

fn strings_with_zeros() -> Tensor {
    tensor(&[2, 2], &["a\0", "\0\0\0", "", "b\0c"].map(ByteString::from))
}

#[test]
fn no_command_writes_one_format_under_the_extension_of_another() {
    let folder = folder_with(STORE);
    for line in [
        "run m.mlir -i x=1 --output out.csv",
        "run m.mlir -i x=1 --output out.YAML",
        "run m.mlir -i x=1 --output m.mlir",
        "run m.mlir -i x=1 --save-variables out.npy",
        "run m.mlir -i x=1 --trace out.npz",
        "variables m.mlir -o out.h5",
        "compile m.mlir -o out.mlir",
        "import m.mlir -o out.onnx",
        "opt m.mlir -o out.crt",
        "opt m.mlir -o out.mlirbc",
        "opt m.mlir --emit-bytecode -o out.mlir",
        "opt m.mlir --print-lowered -o out.mlir",
    ] {
        run(&folder, line).assert_fails(2, "but what is written is");
    }
    run(&folder, "run m.mlir -i x=1 --output a.npz --save-variables ./a.npz").assert_fails(2, "two different outputs");
    assert_eq!(files_in(&folder), ["m.mlir"]);

    for (line, start) in [
        ("run m.mlir -i x=1 --output out.NPY", &b"\x93NUMPY"[..]),
        ("run m.mlir -i x=1 --output out.JSON", b"{"),
        ("run m.mlir -i x=1 --output out.npz.tmp", b"PK"),
        ("run m.mlir -i x=1 --save-variables state.ckpt", b"PK"),
        ("import m.mlir -o out.CRT", b"\x89CRT"),
    ] {
        run(&folder, line).success();
        assert!(fs::read(folder.path().join(words(line).pop().unwrap())).unwrap().starts_with(start), "{line}");
    }
}

#[test]
fn state_is_saved_only_if_all_else_has_succeeded() {
    let folder = folder_with(STORE);
    run(&folder, "run m.mlir -i x=1 --output one.npz --save-variables state.npz").success();
    let state = || fs::read(folder.path().join("state.npz")).unwrap();
    let before = state();
    for (flags, message) in [
        ("--output absent/out.npz", "cannot write absent/out.npz"),
        ("--trace absent/trace.json", "cannot write absent/trace.json"),
        ("--expect absent.npz", "cannot read absent.npz"),
        ("--expect one.npz --output one.npz", "does not match"),
    ] {
        run(&folder, &format!("run m.mlir -i x=2 --save-variables state.npz {flags}")).assert_fails(1, message);
        assert!(state() == before, "{flags}");
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_loses_no_state() {
    let folder = folder_with(STORE);
    let large = vector(&vec![7_i32; 1 << 18]);
    npy::write_array(folder.path().join("x.npy"), &large).unwrap();
    let mut process = command(&words("run m.mlir -i x.npy --output - --save-variables state.npz"));
    let mut child = process.current_dir(folder.path()).spawn().unwrap();
    drop(child.stdout.take());
    let finished = child.wait_with_output().unwrap();
    assert_eq!((finished.status.code(), &*String::from_utf8_lossy(&finished.stderr)), (Some(0), ""));
    assert!(npy::read(folder.path().join("state.npz")).unwrap() == Contents::Archive(vec![("v".to_owned(), large)]));
}

#[test]
fn strings_keep_their_trailing_zeros_in_every_output() {
    let folder = folder_with(STORE);
    let read = |name: &str| npy::read(folder.path().join(name)).unwrap();
    let archive = |key: &str| Contents::Archive(vec![(key.to_owned(), strings_with_zeros())]);
    npy::write_array(folder.path().join("x.npy"), &strings_with_zeros()).unwrap();

    run(&folder, "run m.mlir -i x.npy --output out.npy --save-variables state.npz").success();
    run(&folder, "run m.mlir -i x.npy --output out.npz").success();
    assert_eq!(read("out.npy"), Contents::Array(strings_with_zeros()));
    assert_eq!(read("out.npz"), archive("arr_0"));
    assert_eq!(read("state.npz"), archive("v"));

    let piped = command(&words("run m.mlir -i x.npy --output -")).current_dir(folder.path()).output().unwrap();
    assert_eq!(npy::from_bytes("stdout", &piped.stdout).unwrap(), archive("arr_0"));
}

#[test]
fn damaged_lengths_of_strings_are_refused() {
    let folder = folder_with(ECHO);
    let path = folder.path().join("x.npy");
    npy::write_array(&path, &strings_with_zeros()).unwrap();
    let whole = fs::read(path).unwrap();
    let with_last_length = |len: u64| [&whole[..whole.len() - 8], &len.to_le_bytes()].concat();
    for damaged in [with_last_length(2), with_last_length(4), [&whole[..], b"x"].concat(), whole[..150].to_vec()] {
        assert!(npy::from_bytes("x.npy", &damaged).unwrap_err().to_string().contains("needs 12 bytes of data"));
    }
}

#[test]
fn a_writer_that_fails_at_any_byte_gives_its_error() {
    let (numbers, strings) = (vector(&[1, 2, 3]), strings_with_zeros());
    let archive = Archive::new([("x", &numbers), ("y", &strings)]).unwrap();
    let mut whole = Vec::new();
    archive.write(&mut whole).unwrap();
    for room in 0..whole.len() {
        assert_eq!(archive.write(&mut whole[..room]).unwrap_err().kind(), std::io::ErrorKind::WriteZero, "{room}");
    }
    assert!(Archive::new([("x", &numbers), ("x", &numbers)]).is_err_and(|error| error.to_string().contains("'x'")));
}
