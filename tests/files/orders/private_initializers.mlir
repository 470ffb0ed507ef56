// flags: --symbol-dce
// Nothing calls the initializers, but a session runs them.
func.func private @_tfrt_resource_init(%c: !C) -> !C {
  %k = const dense<5> : tensor<i32>
  %v = exec "tf.VarHandleOp"() {dtype = i32, shared_name = "v"} : 1
  %c1 = exec.seq(%c) "tf.AssignVariableOp"(%v, %k) {dtype = i32}
  tfrt.return %c1 : !C
}
func.func private @mine(%c: !C) -> !C attributes {chainrt.initializer} {
  %k = const dense<6> : tensor<i32>
  %v = exec "tf.VarHandleOp"() {dtype = i32, shared_name = "w"} : 1
  %c1 = exec.seq(%c) "tf.AssignVariableOp"(%v, %k) {dtype = i32}
  tfrt.return %c1 : !C
}
func.func @main(%c: !C) -> (!C, !T, !T) {
  %v = exec "tf.VarHandleOp"() {dtype = i32, shared_name = "v"} : 1
  %w = exec "tf.VarHandleOp"() {dtype = i32, shared_name = "w"} : 1
  %c2, %x = exec.seq(%c) "tf.ReadVariableOp"(%v) {dtype = i32} : 1
  %c3, %y = exec.seq(%c2) "tf.ReadVariableOp"(%w) {dtype = i32} : 1
  tfrt.return %c3, %x, %y : !C, !T, !T
}
