func.func @shapes(%x: !T {chainrt.type = tensor<?x3xf32>}) -> !T {
  %w = const dense<1.0> : tensor<4x2xf32>
  %h = exec "tf.Relu"(%x) : 1
  %y = exec "tf.MatMul"(%h, %w) : 1
  tfrt.return %y : !T
}
func.func @dtypes_arity_and_attributes(%x: !T) -> (!T, !T, !T, !T, !T) {
  %i = const dense<1> : tensor<i32>
  %f = const dense<1.0> : tensor<f32>
  %a = exec "tf.AddV2"(%i, %f) : 1
  %b = exec "tf.AddV2"(%x) : 1
  %c = exec "tf.MaxPool"(%x) {ksize = [1, 2, 2, 1], strides = [1, 1, 1, 1], padding = "FULL"} : 1
  %d:2 = exec "tf.Neg"(%f) : 2
  %e = exec "tf.Rellu"(%x) : 1
  tfrt.return %a, %b, %c, %d#0, %e : !T, !T, !T, !T, !T
}
func.func @keys(%ch: !C, %x: !T) -> !T {
  %made = tfrt_fallback_async.createop(%ch) key(100) device("CPU:0") "tf.Sub"() {T = f32} num_args(2)
  %y = tfrt_fallback_async.executeop key(100) cost(1) device("CPU:0") "tf.AddV2"(%x, %x) {T = f32} : 1
  tfrt.return %y : !T
}
func.func @arena(%x: !T {chainrt.type = tensor<100xf32>}) -> !T {
  %arena = "chainrt.allocator"() {kind = "arena", capacity = 600 : i64} : () -> !A
  %y = exec.allocator(%arena) "tf.Neg"(%x) : 1
  %z = exec.allocator(%arena) "tf.Exp"(%y) : 1
  tfrt.return %z : !T
}
