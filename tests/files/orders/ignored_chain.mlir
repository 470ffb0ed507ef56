// flags: --inline
// The read follows the second write only because the call waits for both chains.
func.func private @first(%a: !C, %b: !C) -> !C {
  tfrt.return %a : !C
}
func.func @main(%c: !C) -> (!C, !T) {
  %zero = const dense<0> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %v = exec "tf.VarHandleOp"() {dtype = i32, shared_name = "v"} : 1
  %c0 = exec.seq(%c) "tf.AssignVariableOp"(%v, %zero) {dtype = i32}
  %c1 = exec.seq(%c0) "tf.AssignVariableOp"(%v, %one) {dtype = i32}
  %c2 = tfrt.call @first(%c0, %c1) : (!C, !C) -> !C
  %c3, %x = exec.seq(%c2) "tf.ReadVariableOp"(%v) {dtype = i32} : 1
  tfrt.return %c3, %x : !C, !T
}
