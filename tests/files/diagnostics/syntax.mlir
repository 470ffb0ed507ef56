// One run reports every op that is wrong, and not the uses of their results.
func.func @several(%x: !tfrt_fallback.tf_tensor, %ch: !tfrt.chain) {
  %a = tfrt_fallback_async.executeop key(0) device("CPU:0") "tf.Relu"(%x) {T = f32} : 1
  %b = tfrt_fallback_async.executeop key(1) cost(1) device("CPU:0") "tf.Relu"(%a {T = f32} : 1
  %c = tfrt_fallback_async.executeop key(2) cost(1) device("CPU:0") "tf.Relu"(%b) {T = } : 1
  %d = tfrt_fallback_async.executeop key(3) cost(1) device("CPU:0") "tf.Relu"(%c) {T = f32, T = f32} : 1
  %e = tfrt_fallback_async.executop key(4) cost(1) device("CPU:0") "tf.Relu"(%d) : 1
  %f = tfrt_fallback_async.executeop key(5) cost(1) device("CPU:0") "tf.Relu"(%e) : -1
  %g = tfrt_fallback_async.executeop.seq key(6) cost(1) device("CPU:0") "tf.Relu"(%f)
  %h, %i = tfrt_fallback_async.executeop key(7) cost(1) device("CPU:0") "tf.Relu"(%x) : 1
  %j = tfrt_fallback_async.executeop key(8) cost(1) device("CPU:0") "tf.Relu"(%ch) : 1
  %k = tfrt_fallback_async.executeop key(9) cost(1) device("CPU:0") "tf.Relu"(%nowhere) : 1
  %k = tfrt.new.chain
  %l = tfrt_fallback_async.executeop key(10) cost(1) device("CPU:0) : 1
  %m = tfrt_fallback_async.createop(%ch) key(11) device("CPU:0") "tf.Relu"() {T = f32}
  %n = tfrt_fallback_async.print_tensor %x, %ch
  tfrt.return
}

// -----
func.func @constants() {
  %a = tfrt_fallback_async.const_dense_tensor dense<[1, 2, 3]> : tensor<2xi32>
  %b = tfrt_fallback_async.const_dense_tensor dense<[[1], [2, 3]]> : tensor<2x1xi32>
  %c = tfrt_fallback_async.const_dense_tensor dense<300> : tensor<i8>
  %d = tfrt_fallback_async.const_dense_tensor dense<1> : tensor<f32>
  %e = tfrt_fallback_async.const_dense_tensor dense<"0x0102"> : tensor<2xi32>
  %f = tfrt_fallback_async.const_dense_tensor dense<"0x0G"> : tensor<1xi8>
  %g = tfrt_fallback_async.const_dense_tensor dense<1> : tensor<?xi32>
  "tfrt.x"() {a = #corert.shape<2y3>} : () -> ()
  "tfrt.x"() {a = "\q"} : () -> ()
  "tfrt.x"() : () -> !tfrt_fallback.tensor
  "tfrt.x"() : () -> !other.type
  "tfrt.x"() : (i32) -> ()
  tfrt.return
}

// -----
func.func @unclosed() {
  tfrt.return
