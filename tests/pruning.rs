//! Sessions that compute only some outputs of an entry.

mod common;

use chainrt::{Session, Tensor};
use common::{program, session, vector};

fn kernels(session: &Session) -> Vec<String> {
    session.program().op_counts().into_iter().map(|(name, _)| name).collect()
}

const LOOKING_UP: &str = r#"
func.func @init(%c: !C) -> !C attributes {chainrt.initializer} {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %values = const dense<[10, 20]> : tensor<2xi32>
  %d = exec.seq(%c) "tf.AssignVariableOp"(%v, %values) {dtype = i32}
  tfrt.return %d : !C
}
func.func @main(%c: !C, %x: !T) -> (!C, !T {tf_saved_model.index_path = ["found"]}, !T {tf_saved_model.index_path = ["negated"]}) {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %zero = const dense<0> : tensor<i32>
  %is_positive = exec "tf.Greater"(%x, %zero) : 1
  %checked = exec.seq(%c) "tf.Assert"(%is_positive, %x)
  %read, %found = exec.seq(%checked) "tf.ResourceGather"(%v, %x) {dtype = i32} : 1
  %done, %same = tfrt.call @magnitude(%read, %found) : (!C, !T) -> (!C, !T)
  %negated = exec "tf.Neg"(%x) : 1
  tfrt.return %done, %same, %negated : !C, !T, !T
}
func.func private @magnitude(%c: !C, %x: !T) -> (!C, !T) {
  %y = exec "tf.Abs"(%x) : 1
  tfrt.return %c, %y : !C, !T
}"#;

#[test]
fn what_only_another_output_needs_is_not_run_but_an_assertion_is() {
    let whole = session(&program(LOOKING_UP), 1);
    let [found, negated] = ["found", "negated"].map(|output| whole.pruned("main", &[output]).unwrap());
    let call = |session: &Session, x: i32| session.call("main", [Tensor::scalar(x)]).map_err(|error| error.to_string());
    assert_eq!(call(&found, 1), Ok(vec![Tensor::scalar(20)]));
    assert!(call(&whole, 5).is_err() && call(&found, 5).is_err());
    assert_eq!(call(&negated, 5), Ok(vec![Tensor::scalar(-5)]));
    assert!(call(&negated, -1).unwrap_err().contains("assertion failed"));
    assert!(!kernels(&found).contains(&"tf.Neg".to_owned()));
    assert_eq!(negated.program().function("main").unwrap().outputs()[0].name(), "negated");
    assert!(whole.pruned("main", &["fuond"]).unwrap_err().to_string().contains("did you mean 'found'"));
    assert!(whole.pruned("magnitude", &[]).unwrap_err().to_string().contains("is no entry"));
}

#[test]
fn a_pruned_session_shares_variables_and_random_streams_and_keeps_effects() {
    let text = r#"
    func.func @init(%c: !C) -> !C attributes {chainrt.initializer} {
      %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
      %zero = const dense<0> : tensor<1xi32>
      %d = exec.seq(%c) "tf.AssignVariableOp"(%v, %zero) {dtype = i32}
      tfrt.return %d : !C
    }
    func.func @main(%c: !C, %x: !T) -> (!C, !T, !T, !T) {
      %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
      %added = exec.seq(%c) "tf.AssignAddVariableOp"(%v, %x) {dtype = i32}
      %read, %total = exec.seq(%added) "tf.ReadVariableOp"(%v) {dtype = i32} : 1
      %drawn, %noise = exec.seq(%read) "tf.RandomUniform"(%x) {dtype = f32, seed = 1, seed2 = 2} : 1
      %squared = exec "tf.Square"(%x) : 1
      tfrt.return %drawn, %total, %noise, %squared : !C, !T, !T, !T
    }"#;
    let program = program(text);
    let [reference, whole] = [(); 2].map(|()| session(&program, 1));
    let pruned = whole.pruned("main", &["arr_0", "arr_1"]).unwrap();
    let only_square = whole.pruned("main", &["arr_2"]).unwrap();
    let call = |session: &Session| session.call("main", [vector(&[2])]).unwrap();
    assert_eq!(call(&pruned), call(&reference)[..2]);
    assert_eq!(call(&only_square), call(&reference)[2..]);
    assert_eq!(call(&whole), call(&reference));
    assert!(!kernels(&pruned).contains(&"tf.Square".to_owned()));
}
