// Calls the function that the host has registered as "pyfunc_0", and adds 1 to what it returns.
// See docs/python.md.

!tensor = !tfrt_fallback.tf_tensor

func.func @main(%start: !tfrt.chain, %x: !tensor {chainrt.type = tensor<*xf32>}) -> (!tfrt.chain, !tensor) {
  %one = tfrt_fallback_async.const_dense_tensor dense<1.0> : tensor<f32>
  %called, %y = tfrt_fallback_async.executeop.seq(%start) key(0) cost(1) device("CPU:0")
      "tf.PyFunc"(%x) {token = "pyfunc_0", Tin = [f32], Tout = [f32]} : 1
  %sum = tfrt_fallback_async.executeop key(1) cost(1) device("CPU:0") "tf.AddV2"(%y, %one) {T = f32} : 1
  tfrt.return %called, %sum : !tfrt.chain, !tensor
}
