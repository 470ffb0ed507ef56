func.func private @bump(%ch: !C, %v: !T, %x: !T) -> !C {
  %done = exec.seq(%ch) "tf.AssignAddVariableOp"(%v, %x)
  tfrt.return %done : !C
}
func.func private @nothing(%ch: !C, %v: !T, %x: !T) -> !C {
  tfrt.return %ch : !C
}
func.func @through_a_call_and_a_branch(%ch: !C, %x: !T, %flag: i1) -> !C {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %a = tfrt.call @bump(%ch, %v, %x) : (!C, !T, !T) -> !C
  %b = tfrt.cond %flag @nothing @bump(%ch, %v, %x) : (!C, !T, !T) -> (!C)
  %done = tfrt.merge.chains %a, %b : !C, !C
  tfrt.return %done : !C
}
func.func @through_a_loop(%ch: !C, %x: !T, %count: i32) -> (!C, !T) {
  %v = exec "tf.VarHandleOp"() {shared_name = "w", container = "box"} : 1
  %a:3 = tfrt.repeat.i32 %count, %ch, %v, %x : !C, !T, !T {
    %next = exec.seq(%ch) "tf.AssignVariableOp"(%v, %x)
    tfrt.return %next, %v, %x : !C, !T, !T
  }
  %b, %value = exec.seq(%ch) "tf.ReadVariableOp"(%v) {dtype = f32} : 1
  tfrt.return %a#0, %value : !C, !T
}
func.func @a_table(%ch: !C, %keys: !T, %values: !T) -> (!C, !T) {
  %t = exec "tf.MutableHashTableV2"() {shared_name = "words", key_dtype = i64, value_dtype = i64} : 1
  %a = exec.seq(%ch) "tf.LookupTableInsertV2"(%t, %keys, %values)
  %b, %size = exec.seq(%ch) "tf.LookupTableSizeV2"(%t) : 1
  tfrt.return %a, %size : !C, !T
}
func.func @a_slot(%ch: !C, %x: !T) -> (!C, !T) {
  %a = tfrt_fallback_async.set_resource %ch, %x {device = "CPU:0", index = 3 : i64}
  %b, %y = tfrt_fallback_async.get_resource %ch {device = "CPU:0", indices = [3]} : (!C) -> (!C, !T)
  tfrt.return %a, %y : !C, !T
}
func.func @two_prints(%ch: !C, %x: !T, %n: i32) -> !C {
  %a = exec.seq(%ch) "tf.PrintV2"(%x)
  %b = tfrt.print.i32 %n, %ch
  %done = tfrt.merge.chains %a, %b : !C, !C
  tfrt.return %done : !C
}
func.func private @draw(%ch: !C, %shape: !T) -> !T {
  %drawn, %x = exec.seq(%ch) "tf.RandomUniform"(%shape) {dtype = f32, seed2 = 2 : i64} : 1
  tfrt.return %x : !T
}
func.func @a_seeded_stream(%ch: !C, %shape: !T) -> (!T, !T) {
  %a = tfrt.call @draw(%ch, %shape) : (!C, !T) -> !T
  %b = tfrt.call @draw(%ch, %shape) : (!C, !T) -> !T
  tfrt.return %a, %b : !T, !T
}
func.func @one_key_is_one_table(%ch: !C, %x: !T) -> (!C, !T) {
  %t = tfrt_fallback_async.executeop key(900) cost(1) device("") "tf.MutableHashTableV2"() {key_dtype = i64, value_dtype = i64} : 1
  %u = tfrt_fallback_async.executeop key(900) cost(1) device("") "tf.MutableHashTableV2"() {key_dtype = i64, value_dtype = i64} : 1
  %a = exec.seq(%ch) "tf.LookupTableInsertV2"(%t, %x, %x)
  %b, %size = exec.seq(%ch) "tf.LookupTableSizeV2"(%u) : 1
  tfrt.return %a, %size : !C, !T
}
func.func @a_stale_flow(%i: !T, %indices: !T, %x: !T) -> (!T, !T, !T) {
  %array, %flow = exec "tf.TensorArrayV3"(%i) {dtype = f32, dynamic_size = true} : 2
  %written = exec "tf.TensorArrayWriteV3"(%array, %i, %x, %flow) : 1
  %size = exec "tf.TensorArraySizeV3"(%array, %flow) : 1
  %one = exec "tf.TensorArrayReadV3"(%array, %i, %flow) {dtype = f32} : 1
  %all = exec "tf.TensorArrayGatherV3"(%array, %indices, %flow) {dtype = f32} : 1
  tfrt.return %size, %one, %all : !T, !T, !T
}
func.func @closed_too_soon(%i: !T) -> !T {
  %array, %flow = exec "tf.TensorArrayV3"(%i) {dtype = f32} : 2
  %one = exec "tf.TensorArrayReadV3"(%array, %i, %flow) {dtype = f32} : 1
  exec "tf.TensorArrayCloseV3"(%array)
  tfrt.return %one : !T
}
func.func @a_handle_in_a_variable(%ch: !C, %x: !T) -> (!C, !T) {
  %v = exec "tf.VarHandleOp"() {shared_name = "kept"} : 1
  %box = exec "tf.VarHandleOp"() {shared_name = "keeper"} : 1
  %a, %h = exec.seq(%ch) "tf.ReadVariableOp"(%box) {dtype = !corert.resource} : 1
  %b = exec.seq(%a) "tf.AssignAddVariableOp"(%h, %x)
  // This store is for the next call.
  %c = exec.seq(%b) "tf.AssignVariableOp"(%box, %v)
  %d, %y = exec.seq(%ch) "tf.ReadVariableOp"(%v) {dtype = f32} : 1
  tfrt.return %c, %y : !C, !T
}
func.func @a_handle_in_a_list(%ch: !C, %x: !T) -> (!C, !T) {
  %v = exec "tf.VarHandleOp"() {shared_name = "listed"} : 1
  %some = exec "tf.OptionalFromValue"(%v) : 1
  %h = exec "tf.OptionalGetValue"(%some) {output_types = [!corert.resource], output_shapes = [#corert.shape<>]} : 1
  %a = exec.seq(%ch) "tf.AssignVariableOp"(%h, %x)
  %b, %y = exec.seq(%ch) "tf.ReadVariableOp"(%v) {dtype = f32} : 1
  tfrt.return %a, %y : !C, !T
}
