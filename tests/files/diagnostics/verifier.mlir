!T = !tfrt_fallback.tf_tensor
func.func @attributes(%ch: !tfrt.chain, %x: !T) {
  %a = tfrt_fallback_async.executeop key(0) cost(0) device("") "tf.Relu"(%x) : 1
  %b = tfrt_fallback_async.executeop key(1) cost(1) device("") "tf.Map"(%x) {} {f = 1} : 1
  "tfrt_fallback_async.executeop"() {device = "", op_attrs = [], op_func_attrs = [], op_key = 2, op_name = "a"} : () -> ()
  "tfrt_fallback_async.executeop"() {_tfrt_cost = 1, device = "", op_attrs = [1], op_func_attrs = [], op_key = 3, op_name = "a"} : () -> ()
  "tfrt_fallback_async.executeop"() {_tfrt_cost = 1, device = "", op_attrs = [], op_func_attrs = [], op_name = "a"} : () -> ()
  "tfrt_fallback_async.executeop"() {_tfrt_cost = 1, device = 0, op_attrs = [], op_func_attrs = [], op_key = 4, op_name = "a"} : () -> ()
  "tfrt_fallback_async.executeop.seq"(%x) {_tfrt_cost = 1, device = "", op_attrs = [], op_func_attrs = [], op_key = 5, op_name = "a"} : (!T) -> !tfrt.chain
  %c = tfrt_fallback_async.const_string_tensor {shape = [3], value = ["a", "b"]}
  %d = tfrt_fallback_async.get_resource %ch {device = "", indices = [0]} : (!tfrt.chain) -> (!tfrt.chain)
  %e = "chainrt.allocator"() {kind = "arena"} : () -> !tfrt_fallback.tf_allocator
  %f = "chainrt.allocator"() {kind = "heap"} : () -> !tfrt_fallback.tf_allocator
  "other.op"() : () -> ()
  tfrt.return %x : !T
}

// -----
func.func @order() -> i32 {
  %a = tfrt.add.i32 %b, %b
  %b = tfrt.constant.i32 1
  %c = tfrt.call @absent() : () -> i32
  %d = tfrt.call @order(%b) : (i32) -> i32
  %e = "tfrt_test.do.async"() ({
    tfrt.return %b : i32
  }) : () -> i32
  tfrt.return %b : i32
  %f = tfrt.new.chain
}
func.func @order() {
  tfrt.return
}
