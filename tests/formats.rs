//! Files as people have them: compiled programs, text from other editors, NumPy's variants, and damage to each.

mod common;

use chainrt::npy::{self, Contents};
use chainrt::num_complex::Complex;
use chainrt::{ByteString, DType, LoadOptions, Module, ParseOptions, PrintOptions, Program, Session, Source, Tensor};
use common::{chainrt, expand, tensor, vector};

fn parse(bytes: &[u8]) -> chainrt::Result<Module> {
    let mut options = ParseOptions::default();
    options.allow_unregistered_dialects = true;
    Module::parse(Source::from_bytes("test", bytes.to_vec())?, &options)
}

fn with_locations(module: &Module) -> String {
    let (mut options, mut text) = (PrintOptions::default(), Vec::new());
    options.locations = true;
    module.print(&options, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn compile(text: &[u8]) -> Vec<u8> {
    let mut compiled = Vec::new();
    Program::new(parse(text).unwrap(), &LoadOptions::default()).unwrap().write_compiled(&mut compiled).unwrap();
    compiled
}

const BUILTIN: &str = include_str!("files/round_trip/builtin.mlir");
const SEQUENCE: &str = include_str!("../examples/executeop_seq.mlir");

#[test]
fn a_compiled_program_holds_all_of_its_text() {
    // A nested module is kept, but not lowered, so it may hold anything.
    let (ops, resources) = BUILTIN.split_once("{-#").unwrap();
    let everything = format!("module {{ module {{ {ops} }} }} {{-# {resources}");
    for text in [&everything, include_str!("files/run/control_flow.mlir"), include_str!("files/run/tensors.mlir")] {
        let compiled = compile(text.as_bytes());
        assert_eq!(with_locations(&parse(&compiled).unwrap()), with_locations(&parse(text.as_bytes()).unwrap()));
        assert_eq!(compile(&compiled), compiled);
    }
}

/// The file stays as it is for good: every later release must read it.
#[test]
fn a_file_of_format_version_one_opens_whole() {
    insta::assert_snapshot!(chainrt(&["opt", "tests/data/version1.crt", "--mlir-print-debuginfo"], "").success());
    let printed = chainrt(&["run", "tests/data/version1.crt", "--input", "amount=5"], "").success();
    assert_eq!(printed, "before = i32[] 100\nafter = i32[] 105\n");
}

#[test]
fn compile_show_and_run_agree_on_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("any name").to_str().unwrap().to_owned();
    chainrt(&["compile", "examples/digits/model.mlir", "-o", &file], "").success();
    for arguments in [&["show"][..], &["opt"], &["run", "--input", "examples/digits/seven.json"]] {
        let on = |file: &str| chainrt(&[arguments, &[file]].concat(), "").success();
        assert_eq!(on(&file), on("examples/digits/model.mlir"));
    }
    insta::assert_snapshot!(chainrt(&["show", &file], "").success());
    chainrt(&["run", &file, "--input", "image=[1]"], "")
        .assert_fails(1, "examples/digits/model.mlir:15:11: error: runtime error: tf.Reshape");
}

#[test]
fn any_damage_to_a_compiled_program_is_noticed() {
    let compiled = compile(SEQUENCE.as_bytes());
    for position in 4..compiled.len() {
        let mut altered = compiled.clone();
        altered[position] ^= 0x10;
        let message = parse(&altered).unwrap_err().to_string();
        assert!(message.contains("the compiled program "), "{position}: {message}");
        assert!(parse(&compiled[..position]).unwrap_err().to_string().contains("cut short"), "{position}");
    }
    assert!(parse(&[&compiled[..], b"\n"].concat()).unwrap_err().to_string().contains("1 bytes follow its end"));
}

#[test]
fn how_text_was_saved_changes_nothing() {
    let wanted = parse(SEQUENCE.as_bytes()).unwrap().to_string();
    let variants = [
        SEQUENCE.replace('\n', "\r\n").into_bytes(),
        SEQUENCE.replace('\n', "\r").into_bytes(),
        format!("\u{feff}{SEQUENCE}").into_bytes(),
        SEQUENCE.replace("  ", "\t").trim_end().into(),
        SEQUENCE.replace("snapshot", "スナップ").into_bytes(),
        [b"// caf\xe9\n", SEQUENCE.as_bytes()].concat(),
    ];
    for variant in variants {
        assert_eq!(parse(&variant).unwrap().to_string(), wanted);
    }
    for mark in ["", "\u{feff}"] {
        let utf16: Vec<u8> = format!("{mark}{SEQUENCE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert!(parse(&utf16).unwrap_err().to_string().contains("UTF-16"));
    }
}

#[test]
fn elided_weights_print_but_never_run() {
    let elided =
        chainrt(&["opt", "examples/digits/model.mlir", "-mlir-elide-elementsattrs-if-larger=100"], "").success();
    assert_eq!(elided.matches("dense_resource<__elided__>").count(), 2);
    chainrt(&["opt"], &elided).success();
    chainrt(&["check", "-"], &elided).assert_fails(1, "error: the data of this constant was elided");
    chainrt(&["run", "-", "--input", "arg0=[1]"], &elided)
        .assert_fails(1, "error: the data of this constant was elided");

    let in_an_attribute = "func.func @main() -> !T {\n %c = exec \"tf.Const\"() {value = dense_resource<__elided__> : tensor<9xf32>} : 1\n tfrt.return %c : !T }";
    let program = Program::new(parse(expand(in_an_attribute).as_bytes()).unwrap(), &LoadOptions::default()).unwrap();
    assert!(Session::new(&program).unwrap().call("main", []).unwrap_err().to_string().contains("elided"));
}

/// NumPy wrote the file, compressed, from `arange(24).reshape(2, 3, 4)` in the orders that the keys name.
#[test]
fn numpys_orders_and_compression_change_nothing() {
    let counting = tensor(&[2, 3, 4], &(0..24).collect::<Vec<i32>>());
    let complex: Vec<_> = (0..24_u8).map(|real| Complex::new(f32::from(real), 1.0)).collect();
    let wanted: [(&str, Tensor); 5] = [
        ("fortran", counting.cast(DType::I16).unwrap()),
        ("big_endian", counting.cast(DType::F64).unwrap()),
        ("both", tensor(&[2, 3, 4], &complex)),
        ("unicode", vector(&["né", "", "日本"].map(ByteString::from))),
        ("flags", vector(&[true, false])),
    ];
    let found = npy::from_bytes("variants", include_bytes!("data/numpy_variants.npz")).unwrap();
    assert_eq!(found, Contents::Archive(wanted.map(|(key, tensor)| (key.to_owned(), tensor)).into()));
}

#[test]
fn damaged_numpy_files_are_refused_with_the_cause() {
    let npy = |header: &str, data: usize| {
        [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), &vec![0; data]].concat()
    };
    let array = |descriptor: &str, shape: &str, data| {
        npy(&format!("{{'descr': {descriptor}, 'fortran_order': False, 'shape': {shape}}}"), data)
    };
    for (file, cause) in [
        (array("'<f4'", "(3,)", 8), "needs 12 bytes of data, but there are 8"),
        (array("'<f4'", "(1000000000000,)", 8), "needs 4000000000000 bytes"),
        (array("'<f4'", "(9999999999, 9999999999)", 8), "more elements than can be counted"),
        (array("'|S0'", "(99999999999999,)", 0), "out of memory"),
        (array("'<f4'", "(-1,)", 4), "the header is damaged"),
        (array("'|O'", "(1,)", 8), "save strings with"),
        (array("[('a', '<f4')]", "(1,)", 4), "structured"),
        (npy("{}", 0)[..9].to_vec(), "header"),
        (Vec::new(), "not a NumPy"),
    ] {
        let message = npy::from_bytes("x.npy", &file).unwrap_err().to_string();
        assert!(message.starts_with("x.npy: ") && message.contains(cause), "{message}");
    }

    let numbers = vector(&[1, 2, 3]);
    let archive = npy::to_archive_bytes([("x", &numbers)]).unwrap();
    for position in 0..archive.len() {
        let mut altered = archive.clone();
        altered[position] ^= 0x04;
        // Some bytes, such as the date, say nothing about the array.
        if let Ok(Contents::Archive(arrays)) = npy::from_bytes("x.npz", &altered) {
            assert!(arrays.iter().all(|array| array.1 == numbers), "{position}");
        }
        assert!(npy::from_bytes("x.npz", &archive[..position]).is_err(), "{position}");
    }
}
