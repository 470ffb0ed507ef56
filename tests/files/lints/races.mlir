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
