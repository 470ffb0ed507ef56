!T = !tfrt_fallback.tf_tensor
!C = !tfrt.chain

// A seeded op moves on at each call, by as much as TensorFlow's does.
func.func @later_calls() -> !C {
  %ch = tfrt.new.chain
  %shape = tfrt_fallback_async.const_dense_tensor dense<3> : tensor<1xi32>
  %made = tfrt_fallback_async.createop(%ch) key(0) device("") "tf.RandomUniform"() {dtype = f32, seed = 7, seed2 = 11} num_args(1)
  %once, %first = tfrt_fallback_async.executeop.seq(%made) key(0) cost(1) device("") "tf.RandomUniform"(%shape) : 1
  %twice, %second = tfrt_fallback_async.executeop.seq(%once) key(0) cost(1) device("") "tf.RandomUniform"(%shape) : 1
  %thrice, %third = tfrt_fallback_async.executeop.seq(%twice) key(0) cost(1) device("") "tf.RandomUniform"(%shape) : 1
  %shown = "tfrt_fallback_async.print_tensor"(%first, %thrice) : (!T, !C) -> !C
  %more = "tfrt_fallback_async.print_tensor"(%second, %shown) : (!T, !C) -> !C
  %done = "tfrt_fallback_async.print_tensor"(%third, %more) : (!T, !C) -> !C
  tfrt.return %done : !C
}
