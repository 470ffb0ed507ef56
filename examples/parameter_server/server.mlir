// A parameter server: it holds two weights, gives them to whoever asks, and subtracts the steps that it is sent.
// run.sh starts it with two workers.

!tensor = !tfrt_fallback.tf_tensor

func.func private @pull(%start: !tfrt.chain, %weights: !tensor) -> (!tfrt.chain, !tensor) {
  %read, %value = tfrt_fallback_async.executeop.seq(%start) key(0) cost(1) device("CPU:0")
      "tf.ReadVariableOp"(%weights) {dtype = f32} : 1
  tfrt.return %read, %value : !tfrt.chain, !tensor
}

// The arguments are those of the call, and then those that were captured.
func.func private @push(%start: !tfrt.chain, %step: !tensor, %weights: !tensor) -> !tfrt.chain {
  %done = tfrt_fallback_async.executeop.seq(%start) key(1) cost(1) device("CPU:0")
      "tf.AssignSubVariableOp"(%weights, %step) {dtype = f32}
  tfrt.return %done : !tfrt.chain
}

func.func @main(%start: !tfrt.chain, %address: !tensor) -> !tfrt.chain {
  %zeros = tfrt_fallback_async.const_dense_tensor dense<0.0> : tensor<2x1xf32>
  %pull = tfrt_fallback_async.const_string_tensor {shape = [], value = ["pull"]}
  %push = tfrt_fallback_async.const_string_tensor {shape = [], value = ["push"]}
  %weights = tfrt_fallback_async.executeop key(2) cost(1) device("CPU:0")
      "tf.VarHandleOp"() {dtype = f32, shared_name = "weights"} : 1
  %server = tfrt_fallback_async.executeop key(3) cost(1) device("CPU:0") "tf.RpcServer"(%address) : 1
  %assigned = tfrt_fallback_async.executeop.seq(%start) key(4) cost(1) device("CPU:0")
      "tf.AssignVariableOp"(%weights, %zeros) {dtype = f32}
  %first = tfrt_fallback_async.executeop.seq(%assigned) key(5) cost(1) device("CPU:0")
      "tf.RpcServerRegister"(%server, %pull, %weights) {} {f = "pull"}
  %second = tfrt_fallback_async.executeop.seq(%first) key(6) cost(1) device("CPU:0")
      "tf.RpcServerRegister"(%server, %push, %weights) {} {f = "push"}
  %started = tfrt_fallback_async.executeop.seq(%second) key(7) cost(1) device("CPU:0") "tf.RpcServerStart"(%server)
  tfrt.return %started : !tfrt.chain
}
