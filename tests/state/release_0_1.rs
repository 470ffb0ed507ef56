//! The files that release 0.1 wrote. `python/tests/test_state.py` opens its pickle.

use chainrt::npy::{self, Contents};
use chainrt::{ByteString, Program, Session, Tensor};

use crate::common::{chainrt, vector};
use crate::named;

const FOLDER: &str = "tests/data/release_0_1";

fn text(text: &str) -> Tensor {
    Tensor::scalar(ByteString::from(text))
}

#[test]
fn a_compiled_program_is_the_text_that_it_came_from() {
    let printed = |file: &str| chainrt(&["opt", &format!("{FOLDER}/{file}")], "").success();
    assert_eq!(printed("ledger.crt"), printed("ledger.mlir"));
}

#[test]
fn saved_variables_restore_in_the_library() {
    let Contents::Archive(values) = npy::read(format!("{FOLDER}/ledger.npz")).unwrap() else { panic!("no archive") };
    assert_eq!(values, named([("books:total", vector(&[1.0_f32, 2.0])), ("label", text("first"))]));
    let session = Session::new(&Program::load(format!("{FOLDER}/ledger.crt")).unwrap()).unwrap();
    session.set_variables(values).unwrap();
    let outputs = session.call("main", [vector(&[10.0_f32, 20.0]), text("second")]).unwrap();
    assert_eq!(outputs, [vector(&[11.0_f32, 22.0]), text("first")]);
}

#[test]
fn saved_variables_restore_in_the_command() {
    for program in ["ledger.crt", "ledger.mlir"] {
        let line =
            format!("run {FOLDER}/{program} -i amount=[10,20] -i label=next --restore-variables {FOLDER}/ledger.npz");
        let printed = chainrt(&crate::words(&line), "").success();
        assert_eq!(printed, "arr_0 = f32[2] [11.0, 22.0]\narr_1 = string[] \"first\"\n");
    }
}
