func.func private @bump(%ch: !C, %v: !T, %x: !T) -> !C {
  %done = exec.seq(%ch) "tf.AssignAddVariableOp"(%v, %x)
  tfrt.return %done : !C
}
func.func @two_variables_through_one_function(%ch: !C, %x: !T) -> !C {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %w = exec "tf.VarHandleOp"() {shared_name = "w"} : 1
  %a = tfrt.call @bump(%ch, %v, %x) : (!C, !T, !T) -> !C
  %b = tfrt.call @bump(%ch, %w, %x) : (!C, !T, !T) -> !C
  %done = tfrt.merge.chains %a, %b : !C, !C
  tfrt.return %done : !C
}
func.func @two_reads_and_a_write_that_data_orders(%ch: !C) -> !C {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %a, %x = exec.seq(%ch) "tf.ReadVariableOp"(%v) {dtype = f32} : 1
  %b, %y = exec.seq(%ch) "tf.ReadVariableOp"(%v) {dtype = f32} : 1
  %sum = exec "tf.AddV2"(%x, %y) : 1
  %c = exec.seq(%ch) "tf.AssignVariableOp"(%v, %sum)
  tfrt.return %c : !C
}
func.func @a_tensor_array_in_the_order_of_its_flow(%x: !T) -> !T {
  %one = const dense<1> : tensor<i32>
  %zero = const dense<0> : tensor<i32>
  %array, %flow = exec "tf.TensorArrayV3"(%one) {dtype = f32} : 2
  %written = exec "tf.TensorArrayWriteV3"(%array, %zero, %x, %flow) : 1
  %y = exec "tf.TensorArrayReadV3"(%array, %zero, %written) {dtype = f32} : 1
  tfrt.return %y : !T
}
func.func @a_race_that_is_meant(%ch: !C, %x: !T) -> !C attributes {chainrt.allow = ["race"]} {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %a = exec.seq(%ch) "tf.AssignAddVariableOp"(%v, %x)
  %b = exec.seq(%ch) "tf.AssignAddVariableOp"(%v, %x)
  %done = tfrt.merge.chains %a, %b : !C, !C
  tfrt.return %done : !C
}
