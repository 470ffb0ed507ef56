func.func @unchained(%ch: !C, %x: !T) -> !C {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  exec "tf.AssignVariableOp"(%v, %x)
  tfrt.return %ch : !C
}
func.func @unawaited(%ch: !C, %x: !T) -> !C {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %lost = exec.seq(%ch) "tf.AssignVariableOp"(%v, %x)
  tfrt.return %ch : !C
}
