func.func @slips(%ch: !tfrt.chain, %input: !tfrt_fallback.tf_tensor) -> !tfrt_fallback.tf_tensor {
  %a = tfrt_fallback_async.executeop key(0) cost(1) device("CPU:0")
      "tf.VarHandleOp"() {dtype = string} : 1
  %b = tfrt_fallback_async.executeop key(1) cost(1) device("CPU:0") "tf.Neg"(%input)
  %c = tfrt_fallback_async.executeop.seq(%ch) key(2) cost(1) device("CPU:0") "tf.ReadVariableOp"(%a) : 1
  %d = tfrt_fallback_async.executeop key(3) cost(1) device("CPU:0") "tf.Conv2D"(%b, %c) {padding = SAME} : 1
  %e = tfrt_fallback_async.executeop key(4) cost(1) device("CPU:0") "tf.VarHandleOp"() {shape = #corert.shape<[2, 3]>} : 1
  %f = tfrt_fallback_async.const_dense_tensor dense<1.0> : tensor<2xDT_FLOAT>
  %g = tf.Neg %input
  %h = tfrt_fallback_async.executeop key(5) cost(1) device("CPU:0") "tf.Neg"(%inptu) : 1
  tfrt.return %d : !tfrt_fallback.tf_tensor
}

// -----
// An alias that is broken or missing is reported once.
!broken = tensor<2x
func.func private @a(!broken, !missing)
func.func private @b(!missing)
func.func private @c(!missing)

// -----
func.func @other_runtimes() {
  %a = tf_mlrt.executeop() {node_def = "", op_key = 0 : i32} : () -> ()
  %b = gpurt.transfer_to_device %a
  %c = tfrt_dht.create_uninitialized_tensor.i32.2 [3 : i64, 2 : i64]
  tfrt.return
}
func.func private @future(!mlrt.future)

// -----
"mlrt.await_all"() : () -> ()

// -----
module attributes {bits = array<i1: 0, 1>} {}

// -----
func.func @replicas(%a: tensor<f32>) {
  tf_device.replicate([%a] as %r: tensor<f32>) {n = 2 : i32} {}
  tf_device.replicate {devices = {}} {}
  tf_device.launch {}
  return
}

// -----
func.func @timed(%n: i32) {
  tfrt_test.benchmark "nothing"() duration_secs = 1, max_count = 1 {
    tfrt.return
  }
  tfrt.return
}
