// flags: --relax-chains
// The last read follows the increment through %seen, which the write of "copy" takes.
func.func @main(%c: !C) -> (!C, !T) {
  %one = const dense<1> : tensor<i32>
  %a = exec "tf.VarHandleOp"() {dtype = i32, shared_name = "a"} : 1
  %copy = exec "tf.VarHandleOp"() {dtype = i32, shared_name = "copy"} : 1
  %c0 = exec.seq(%c) "tf.AssignVariableOp"(%a, %one) {dtype = i32}
  %c1 = exec.seq(%c0) "tf.AssignAddVariableOp"(%a, %one) {dtype = i32}
  %c2, %seen = exec.seq(%c1) "tf.ReadVariableOp"(%a) {dtype = i32} : 1
  %c3 = exec.seq(%c0) "tf.AssignVariableOp"(%copy, %seen) {dtype = i32}
  %c4, %x = exec.seq(%c3) "tf.ReadVariableOp"(%a) {dtype = i32} : 1
  tfrt.return %c4, %x : !C, !T
}
