//! `chainrt fmt`.

use std::fs;

use chainrt::{Module, ParseOptions, Source};

use crate::common::{chainrt, chainrt_in};
use crate::{document, examples};

#[test]
fn a_messy_file_is_laid_out() {
    let text = r#"

!T=!tfrt_fallback.tf_tensor   #place = loc("a.py":3:4)
module   attributes{a=1:i32}{
// About f.
func.func @f( %x :!T,
%n:i32 )->( !T,i32 ){


%a : 2=tfrt_fallback_async.executeop key( 0 )cost(1) device ("CPU:0")    // Why.
  "tf.Unique" ( %x ){T=f32,
 s = dense< [1,  2] > : tensor<2xi32>}:2 loc(#place)



      %b=tfrt.repeat.i32 %n,%a#0:!T{ tfrt.return %a#0:!T
   // Last.
   }
"x.y"()<{p=[1,2]}>({^bb0(%i:i1):"x.z"():()->()},{}):()->()
tfrt.return %b,%n:!T,i32}}"#;
    insta::assert_snapshot!(document(text).formatted().unwrap());
}

#[test]
fn the_examples_are_formatted() {
    for (path, text) in examples() {
        assert!(document(&text).formatted().unwrap() == text, "{path}");
    }
}

#[test]
fn every_form_keeps_its_meaning() {
    let mut options = ParseOptions::default();
    options.allow_unregistered_dialects = true;
    let parsed = |text: &str| Module::parse(Source::new("t", text), &options).unwrap().to_string();
    for folder in ["tests/files/round_trip", "tests/data/tf_dialect"] {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "mlir")) {
            let text = fs::read_to_string(&path).unwrap();
            let formatted = document(&text).formatted().unwrap();
            assert_eq!(parsed(&formatted), parsed(&text), "{path:?}");
            assert_eq!(document(&formatted).formatted().unwrap(), formatted, "{path:?}");
        }
    }
}

#[test]
fn a_test_file_keeps_its_lines_and_its_broken_parts() {
    let text = "func.func @f(){\n\n\n// expected-error @+1 {{x}}\n   broken  ( }\n\n// -----\n\n\nfunc.func @f(){ tfrt.return }\n";
    assert_eq!(document(text).formatted().unwrap(), text.replace("@f(){ tfrt", "@f() { tfrt"));
}

#[test]
fn line_ends_and_the_byte_order_mark_stay() {
    for end in ["\n", "\r\n", "\r"] {
        let text = format!("\u{feff}// A.{end}func.func @f(){{tfrt.return}}");
        let wanted = format!("\u{feff}// A.{end}func.func @f() {{{end}  tfrt.return{end}}}{end}");
        assert_eq!(document(text).formatted().unwrap(), wanted);
    }
    assert_eq!(document("").formatted().unwrap(), "");
}

#[test]
fn the_command_changes_only_files_that_parse() {
    let folder = tempfile::tempdir().unwrap();
    let files: [(&str, &[u8]); 4] = [
        ("messy.mlir", b"func.func @f(){tfrt.return}"),
        ("broken.mlir", b"func.func   @f( {"),
        ("latin.mlir", b"\n// caf\xE9\nmodule{}"),
        ("wide.mlir", b"\xFF\xFEm\0o\0"),
    ];
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    let fmt = |arguments: &[&str]| chainrt_in(folder.path(), &[&["fmt"], arguments].concat(), "");
    let unchanged = || files.map(|(name, bytes)| fs::read(folder.path().join(name)).unwrap() == bytes);

    fmt(&["--check", "messy.mlir"]).assert_fails(1, "messy.mlir:1:1: error: the file is not formatted");
    assert_eq!(unchanged(), [true; 4]);
    let finished = fmt(&["broken.mlir", "latin.mlir", "wide.mlir", "messy.mlir"]);
    for message in ["broken.mlir:1:17: error: expected", "latin.mlir is not UTF-8 on line 2", "is UTF-16 text"] {
        finished.assert_fails(1, message);
    }
    assert_eq!(unchanged(), [false, true, true, true]);
    fmt(&["--check", "messy.mlir"]).success();
    assert_eq!(chainrt(&["fmt", "-"], "module{}").success(), "module {}\n");
}
