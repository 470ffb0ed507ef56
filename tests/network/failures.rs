//! Whose fault a failed call is.

use tonic::Code;

use crate::clients::{Call, Proto, floats, grpc};
use crate::serving::{ask, start};

/// In `later` and `lookup` nothing can be proved, since `set` could fill what they read.
const FAILING: &str = r#"
func.func @product(%x: !T {chainrt.type = tensor<?x?xf32>}) -> !T {
  %y = exec "tf.MatMul"(%x, %x) : 1
  tfrt.return %y : !T
}
func.func @mismatched(%x: !T {chainrt.type = tensor<1x2xf32>}) -> !T {
  %w = const dense<1.0> : tensor<3x3xf32>
  %y = exec "tf.MatMul"(%x, %w) : 1
  tfrt.return %y : !T
}
func.func @set(%c: !C, %x: !T) -> !C {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %d = exec.seq(%c) "tf.AssignVariableOp"(%v, %x) {dtype = f32}
  %table = exec "tf.HashTableV2"() {key_dtype = i64, value_dtype = i64, shared_name = "t"} : 1
  %keys = const dense<1> : tensor<1xi64>
  %e = exec.seq(%d) "tf.LookupTableImportV2"(%table, %keys, %keys)
  tfrt.return %e : !C
}
func.func @later(%c: !C, %x: !T) -> (!C, !T) {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %d, %y = exec.seq(%c) "tf.ReadVariableOp"(%v) {dtype = f32} : 1
  tfrt.return %d, %y : !C, !T
}
func.func @lookup(%c: !C, %x: !T) -> (!C, !T) {
  %table = exec "tf.HashTableV2"() {key_dtype = i64, value_dtype = i64, shared_name = "t"} : 1
  %key = const dense<1> : tensor<i64>
  %d, %y = exec.seq(%c) "tf.LookupTableFindV2"(%table, %key, %key) : 1
  tfrt.return %d, %y : !C, !T
}
func.func @misplaced(%x: !T) -> !T {
  %y = exec "tf.Neg"(%x) : 1 @ CPU:7
  tfrt.return %y : !T
}
func.func @handle(%x: !T) -> !T {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  tfrt.return %v : !T
}"#;

#[test]
fn only_a_bad_request_is_blamed_on_the_client() {
    let (server, log) = start(FAILING, |options| options.session.strict_placement = true);
    let log = log.take();
    assert!(log.contains(r#"every call of "mismatched" will fail"#) && log.matches("will fail").count() == 1, "{log}");
    for (entry, status, code) in [
        ("product", 400, Code::InvalidArgument),
        ("mismatched", 500, Code::Internal),
        ("later", 500, Code::Internal),
        ("lookup", 500, Code::Internal),
        ("misplaced", 500, Code::Internal),
        ("handle", 501, Code::Unimplemented),
    ] {
        let call = Call { method: entry.into(), inputs: vec![floats(&[1, 2], &[1.0, 2.0])] };
        let refusal = grpc::<_, Proto>(server.grpc_address(), "/tensorflow.rpc.RpcService/Call", call).unwrap_err();
        assert_eq!((ask(server.rest_address(), entry, "[[1.5, 2]]").0, refusal.0), (status, code), "{}", refusal.1);
    }
    let statuses = ["mismatched", "set", "later", "lookup"].map(|entry| ask(server.rest_address(), entry, "1.5").0);
    assert_eq!(statuses, [400, 200, 200, 200]);
    let misfit = ask(server.rest_address(), "product", "[1]").1;
    assert!(misfit.contains(r#"the input \"x\" is f32[1], where the signature has f32[?,?]"#), "{misfit}");
}
