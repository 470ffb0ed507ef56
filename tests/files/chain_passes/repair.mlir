// flags: --repair-chains
func.func @main(%ch: !C, %x: !T) -> (!C, !T) {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %w = exec "tf.VarHandleOp"() {shared_name = "w"} : 1
  exec "tf.AssignVariableOp"(%v, %x)
  %b = exec.seq(%ch) "tf.AssignVariableOp"(%w, %x)
  %c = exec.seq(%ch) "tf.AssignAddVariableOp"(%v, %x)
  %d, %y = exec.seq(%ch) "tf.ReadVariableOp"(%v) {dtype = f32} : 1
  tfrt.return %d, %y : !C, !T
}
