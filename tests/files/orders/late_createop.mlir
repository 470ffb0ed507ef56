// flags: --cse
// The createop finds the kernel that the first draw has built, so the second draw goes on in its stream.
func.func @main(%c: !C) -> (!T, !T) {
  %s = const dense<[1]> : tensor<1xi32>
  %c1, %a = tfrt_fallback_async.executeop.seq(%c) key(0) cost(1) device("") "tf.RandomUniform"(%s) {dtype = f32, seed = 1 : i64, seed2 = 2 : i64} : 1
  %c2 = tfrt_fallback_async.createop(%c1) key(0) device("") "tf.RandomUniform"() {dtype = f32, seed = 1 : i64, seed2 = 2 : i64} num_args(1)
  %c3, %b = tfrt_fallback_async.executeop.seq(%c2) key(0) cost(1) device("") "tf.RandomUniform"(%s) {dtype = f32, seed = 1 : i64, seed2 = 2 : i64} : 1
  tfrt.return %a, %b : !T, !T
}
