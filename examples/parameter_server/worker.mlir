// A worker: it fits y = x w to its own rows, by 300 steps of gradient descent on the weights of server.mlir.

!tensor = !tfrt_fallback.tf_tensor

func.func private @pull(%start: !tfrt.chain, %client: !tensor) -> (!tfrt.chain, !tensor) {
  %name = tfrt_fallback_async.const_string_tensor {shape = [], value = ["pull"]}
  %no_timeout = tfrt_fallback_async.const_dense_tensor dense<0> : tensor<i64>
  %sent, %call:2 = tfrt_fallback_async.executeop.seq(%start) key(0) cost(1) device("CPU:0")
      "tf.RpcCall"(%client, %name, %no_timeout) : 2
  %received, %weights = tfrt_fallback_async.executeop.seq(%sent) key(1) cost(1) device("CPU:0")
      "tf.RpcGetValue"(%call#0) {Tout = [f32]} : 1
  tfrt.return %received, %weights : !tfrt.chain, !tensor
}

func.func private @step(%start: !tfrt.chain, %client: !tensor, %x: !tensor, %y: !tensor) -> !tfrt.chain {
  %name = tfrt_fallback_async.const_string_tensor {shape = [], value = ["push"]}
  %no_timeout = tfrt_fallback_async.const_dense_tensor dense<0> : tensor<i64>
  %rate = tfrt_fallback_async.const_dense_tensor dense<0.1> : tensor<f32>
  %pulled, %weights = tfrt.call @pull(%start, %client) : (!tfrt.chain, !tensor) -> (!tfrt.chain, !tensor)
  %guess = tfrt_fallback_async.executeop key(2) cost(1) device("CPU:0") "tf.MatMul"(%x, %weights) {T = f32} : 1
  %error = tfrt_fallback_async.executeop key(3) cost(1) device("CPU:0") "tf.Sub"(%guess, %y) {T = f32} : 1
  %gradient = tfrt_fallback_async.executeop key(4) cost(1) device("CPU:0")
      "tf.MatMul"(%x, %error) {T = f32, transpose_a = true} : 1
  %step = tfrt_fallback_async.executeop key(5) cost(1) device("CPU:0") "tf.Mul"(%gradient, %rate) {T = f32} : 1
  %sent, %call:2 = tfrt_fallback_async.executeop.seq(%pulled) key(6) cost(1) device("CPU:0")
      "tf.RpcCall"(%client, %name, %step, %no_timeout) : 2
  %done = tfrt_fallback_async.executeop.seq(%sent) key(7) cost(1) device("CPU:0") "tf.RpcGetValue"(%call#0) {Tout = []}
  tfrt.return %done : !tfrt.chain
}

func.func @main(%start: !tfrt.chain, %address: !tensor, %x: !tensor {chainrt.type = tensor<?x2xf32>},
    %y: !tensor {chainrt.type = tensor<?x1xf32>})
    -> (!tfrt.chain, !tensor {tf_saved_model.index_path = ["weights"]}) {
  // Calls wait for the server to come up, for at most this many milliseconds.
  %timeout = tfrt_fallback_async.const_dense_tensor dense<30000> : tensor<i64>
  %client, %methods = tfrt_fallback_async.executeop key(8) cost(1) device("CPU:0") "tf.RpcClient"(%address, %timeout) : 2
  %steps = tfrt.constant.i32 300
  %trained:4 = tfrt.repeat.i32 %steps, %start, %client, %x, %y : !tfrt.chain, !tensor, !tensor, !tensor {
    %next = tfrt.call @step(%start, %client, %x, %y) : (!tfrt.chain, !tensor, !tensor, !tensor) -> !tfrt.chain
    tfrt.return %next, %client, %x, %y : !tfrt.chain, !tensor, !tensor, !tensor
  }
  %done, %weights = tfrt.call @pull(%trained#0, %client) : (!tfrt.chain, !tensor) -> (!tfrt.chain, !tensor)
  tfrt.return %done, %weights : !tfrt.chain, !tensor
}
