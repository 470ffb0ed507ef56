// flags: --relax-chains
func.func @main(%ch: !C, %x: !T) -> !C {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %w = exec "tf.VarHandleOp"() {shared_name = "w"} : 1
  %a = exec.seq(%ch) "tf.AssignVariableOp"(%v, %x)
  %b = exec.seq(%a) "tf.AssignVariableOp"(%w, %x)
  %c = "tfrt_fallback_async.print_tensor"(%x, %b) : (!T, !C) -> !C
  %d = exec.seq(%c) "tf.AssignAddVariableOp"(%v, %x)
  %e = "tfrt_fallback_async.print_tensor"(%x, %d) : (!T, !C) -> !C
  %f = exec.seq(%e) "tf.AssignAddVariableOp"(%w, %x)
  tfrt.return %f : !C
}
