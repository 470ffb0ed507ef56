// flags: --inline
// The read follows the second write through the handle that the call gives.
func.func private @after(%c: !C, %x: !T) -> !T {
  tfrt.return %x : !T
}
func.func @main(%c: !C) -> (!C, !T) {
  %z = const dense<0> : tensor<i32>
  %k = const dense<1> : tensor<i32>
  %v = exec "tf.VarHandleOp"() {dtype = i32, shared_name = "v"} : 1
  %c0 = exec.seq(%c) "tf.AssignVariableOp"(%v, %z) {dtype = i32}
  %c1 = exec.seq(%c0) "tf.AssignVariableOp"(%v, %k) {dtype = i32}
  %h = tfrt.call @after(%c1, %v) : (!C, !T) -> !T
  %c2, %x = exec.seq(%c0) "tf.ReadVariableOp"(%h) {dtype = i32} : 1
  %d = tfrt.merge.chains %c1, %c2 : !C, !C
  tfrt.return %d, %x : !C, !T
}
