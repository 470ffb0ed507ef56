!T = !tfrt_fallback.tf_tensor
!H = !corert.tensorhandle

func.func @execute(%ch: !tfrt.chain, %al: !tfrt_fallback.tf_allocator, %x: !T {tf_saved_model.index_path = ["x"]}) -> (!tfrt.chain, !T) {
  %made = tfrt_fallback_async.createop(%ch) key(0) device("CPU:0") "tf.AddV2"() {T = i32} num_args(2)
  %a = tfrt_fallback_async.executeop key(0) cost(1) device("CPU:0") "tf.AddV2"(%x, %x) {T = i32} : 1
  %c1, %b:2 = tfrt_fallback_async.executeop.seq(%made) key(1) cost(2) device("CPU:0") "tf.Unpack"(%a) {num = 2, axis = 0} : 2
  %d = tfrt_fallback_async.executeop.allocator(%al) key(2) cost(3) device("CPU:0") "tf.Cast"(%b#1) {Truncate = false, DstT = f32} : 1
  %c2, %e = tfrt_fallback_async.executeop.seq.allocator(%c1, %al) key(-3) cost(4) device("CPU:0") "tf.Relu"(%d) : 1
  %c3 = tfrt_fallback_async.executeop.seq(%c2) key(4) cost(5) device("CPU:0") "tf.NoOp"() : 0
  tfrt.return %c3, %e : !tfrt.chain, !T
}

// Each of these would lose something in upstream's printer.
func.func @faithful(%ch: !tfrt.chain, %x: !T) {
  %a = tfrt_fallback_async.executeop key(0) cost(1) device("") "tf.Map"(%x) {} {f = "fn"} : 1
  %b = tfrt_fallback_async.executeop key(1) cost(1) device("") "tf.Odd"() {"not a name" = [1, 2.5], s = #corert.shape<2x?>, t = !corert.string} : 1
  %c = "tfrt_fallback_async.createop"(%ch) {_tfrt_cost = 1, device = "", num_args = 0, op_attrs = [], op_func_attrs = [], op_key = 2, op_name = "tf.A"} : (!tfrt.chain) -> !tfrt.chain
  "tfrt_fallback_async.executeop"() {_tfrt_cost = 1, device = "", op_attrs = [["a", 1], ["a", 2]], op_func_attrs = [], op_key = 3, op_name = "tf.Twice"} : () -> ()
  %r:2 = tfrt_fallback_async.batch_function device("CPU:0") @faithful (%x) {max_batch_size = 4} : 2
  tfrt.return
}

func.func @others(%ch: !tfrt.chain) {
  %dense = tfrt_fallback_async.const_dense_tensor dense<[1.5, 2.5]> : tensor<2xf32> {_tfrt_cost = 1}
  %words = tfrt_fallback_async.const_string_tensor {value = ["a", "\00\n"], shape = [2]}
  %proto = tfrt_fallback_async.const_tensor_proto "\08\03"
  %is = tfrt_fallback_async.predicate %dense {device = "cpu"}
  %copies:2 = tfrt_fallback_async.copy_if_small %dense : (!T) -> (!T, !T)
  %set = tfrt_fallback_async.set_resource %ch, %words {device = "cpu", index = 0}
  %got, %value = tfrt_fallback_async.get_resource %set {device = "cpu", indices = [0]} : (!tfrt.chain) -> (!tfrt.chain, !T)
  %handle = tfrt_fallback_async.fallback_tensor_to_corert_tensorhandle %value {device = "cpu"} : (!T) -> !H
  %again = tfrt_fallback_async.corert_tensorhandle_to_fallback_tensor %handle {device = "cpu"} : (!H) -> (!T)
  %new = tfrt.new.chain
  %both = tfrt.merge.chains %got, %new, %is : !tfrt.chain, !tfrt.chain, i1
  %al = "chainrt.allocator"() {kind = "arena", capacity = 64} : () -> !tfrt_fallback.tf_allocator
  "tfrt_fallback_async.print_tensor"(%again, %both) : (!T, !tfrt.chain) -> !tfrt.chain
  tfrt.return
}
