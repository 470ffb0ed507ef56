!T = !tfrt_fallback.tf_tensor
!C = !tfrt.chain

func.func @show(%ch: !C, %x: !T) -> !C {
  %done = "tfrt_fallback_async.print_tensor"(%x, %ch) : (!T, !C) -> !C
  tfrt.return %done : !C
}

// What was created under a key counts, not what the executeop calls itself.
func.func @keys() -> !C {
  %ch = tfrt.new.chain
  %x = tfrt_fallback_async.const_dense_tensor dense<[-1, 2]> : tensor<2xi32>
  %made = tfrt_fallback_async.createop(%ch) key(0) device("") "tf.Neg"() num_args(1)
  %ran, %y = tfrt_fallback_async.executeop.seq(%made) key(0) cost(1) device("") "tf.Abs"(%x) : 1
  %done = tfrt.call @show(%ran, %y) : (!C, !T) -> !C
  tfrt.return %done : !C
}

// The same key, in a new table.
func.func @allocators() {
  %ch = tfrt.new.chain
  %x = tfrt_fallback_async.const_dense_tensor dense<3> : tensor<i32>
  %al = "tfrt_fallback_async.get_test_allocator"() : () -> !tfrt_fallback.tf_allocator
  %y = tfrt_fallback_async.executeop.allocator(%al) key(0) cost(1) device("") "tf.Cast"(%x) {DstT = f32} : 1
  %alias = tfrt_fallback_async.executeop.allocator(%al) key(1) cost(1) device("") "tf.Identity"(%y) : 1
  %done = tfrt.call @show(%ch, %alias) : (!C, !T) -> !C
  tfrt.return
}

func.func @constants() -> (i1, i1, i1) {
  %0 = tfrt.new.chain
  %words = tfrt_fallback_async.const_string_tensor {shape = [2, 2], value = ["a\0Ab"]}
  %proto = tfrt_fallback_async.const_tensor_proto "\08\03\12\04\12\02\08\03\3A\02\07\09"
  %sparse = tfrt_fallback_async.const_dense_tensor sparse<[[1]], [0.1]> : tensor<3xf64>
  %blob = tfrt_fallback_async.const_dense_tensor dense_resource<bytes> : tensor<2xui8>
  %half = tfrt_fallback_async.executeop key(0) cost(1) device("") "tf.Const"() {dtype = f16, value = dense<0.5> : tensor<f16>} : 1
  %1 = tfrt_fallback_async.set_resource %0, %words {device = "", index = 3}
  %2, %again = tfrt_fallback_async.get_resource %1 {device = "", indices = [3]} : (!C) -> (!C, !T)
  %3 = tfrt.call @show(%2, %again) : (!C, !T) -> !C
  %4 = tfrt.call @show(%3, %proto) : (!C, !T) -> !C
  %5 = tfrt.call @show(%4, %sparse) : (!C, !T) -> !C
  %6 = tfrt.call @show(%5, %blob) : (!C, !T) -> !C
  %7 = tfrt.call @show(%6, %half) : (!C, !T) -> !C
  %zero = tfrt_fallback_async.const_dense_tensor dense<0> : tensor<i32>
  %zeros = tfrt_fallback_async.const_dense_tensor dense<0> : tensor<1xi32>
  %none = tfrt_fallback_async.const_dense_tensor dense<> : tensor<0xi32>
  %a = tfrt_fallback_async.predicate %zero
  %b = tfrt_fallback_async.predicate %zeros
  %c = tfrt_fallback_async.predicate %none
  tfrt.return %a, %b, %c : i1, i1, i1
}

{-# dialect_resources: { builtin: { bytes: "0x0100000007FF" } } #-}
