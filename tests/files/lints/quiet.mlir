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
func.func @other_cells_of_a_tensor_array(%i: !T, %j: !T, %k: !T, %x: !T) -> (!T, !T, !T) {
  %array, %flow = exec "tf.TensorArrayV3"(%i) {dtype = f32} : 2
  %first = exec "tf.TensorArrayWriteV3"(%array, %i, %x, %flow) : 1
  %second = exec "tf.TensorArrayWriteV3"(%array, %j, %x, %first) : 1
  %third = exec "tf.TensorArrayWriteV3"(%array, %k, %x, %first) : 1
  %y = exec "tf.TensorArrayReadV3"(%array, %i, %first) {dtype = f32} : 1
  %fixed_size = exec "tf.TensorArraySizeV3"(%array, %flow) : 1
  tfrt.return %y, %fixed_size, %second : !T, !T, !T
}
func.func private @draw(%ch: !C, %shape: !T) -> !T {
  %drawn, %x = exec.seq(%ch) "tf.RandomUniform"(%shape) {dtype = f32} : 1
  tfrt.return %x : !T
}
func.func @draws_without_a_seed_or_from_two_streams(%ch: !C, %shape: !T) -> (!T, !T, !T, !T) {
  %a = tfrt.call @draw(%ch, %shape) : (!C, !T) -> !T
  %b = tfrt.call @draw(%ch, %shape) : (!C, !T) -> !T
  %c:2 = exec.seq(%ch) "tf.RandomUniform"(%shape) {dtype = f32, seed = 1 : i64} : 1
  %d:2 = exec.seq(%ch) "tf.RandomUniform"(%shape) {dtype = f32, seed = 1 : i64} : 1
  tfrt.return %a, %b, %c#1, %d#1 : !T, !T, !T, !T
}
func.func @storing_a_handle_does_not_touch_its_variable(%ch: !C) -> (!C, !T) {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %box = exec "tf.VarHandleOp"() {shared_name = "box"} : 1
  %a = exec.seq(%ch) "tf.AssignVariableOp"(%box, %v)
  %b, %y = exec.seq(%ch) "tf.ReadVariableOp"(%v) {dtype = f32} : 1
  tfrt.return %a, %y : !C, !T
}
