// flags: --inline
// The write in the callee follows the read only because the call waits for %x.
func.func private @reset(%c: !C, %after: !T) -> !C {
  %k = const dense<5> : tensor<i32>
  %v = exec "tf.VarHandleOp"() {dtype = i32, shared_name = "v"} : 1
  %c1 = exec.seq(%c) "tf.AssignVariableOp"(%v, %k) {dtype = i32}
  tfrt.return %c1 : !C
}
func.func @main(%c: !C) -> (!C, !T) {
  %z = const dense<0> : tensor<i32>
  %v = exec "tf.VarHandleOp"() {dtype = i32, shared_name = "v"} : 1
  %c0 = exec.seq(%c) "tf.AssignVariableOp"(%v, %z) {dtype = i32}
  %c1, %x = exec.seq(%c0) "tf.ReadVariableOp"(%v) {dtype = i32} : 1
  %c2 = tfrt.call @reset(%c0, %x) : (!C, !T) -> !C
  %d = tfrt.merge.chains %c1, %c2 : !C, !C
  tfrt.return %d, %x : !C, !T
}
