!T = !tfrt_fallback.tf_tensor
!C = !tfrt.chain

// The product fails. Its result and its chain are poisoned; the sum, which needs neither, is not.
func.func @poison() -> (!C, !T, !C) {
  %ch = tfrt.new.chain
  %x = tfrt_fallback_async.const_dense_tensor dense<1.0> : tensor<2x3xf32>
  %failed, %product = tfrt_fallback_async.executeop.seq(%ch) key(0) cost(5000) device("") "tf.MatMul"(%x, %x) {T = f32} : 1 loc("dense/MatMul")
  %user = tfrt_fallback_async.executeop key(1) cost(5000) device("") "tf.Relu"(%product) : 1
  %skipped = "tfrt_fallback_async.print_tensor"(%x, %failed) : (!T, !C) -> !C
  %sum = tfrt_fallback_async.executeop key(2) cost(5000) device("") "tf.AddV2"(%x, %x) : 1
  %printed = "tfrt_fallback_async.print_tensor"(%sum, %ch) : (!T, !C) -> !C
  tfrt.return %skipped, %user, %printed : !C, !T, !C
}

// An op runs, and reports, whether or not its result is used.
func.func @each_alone() {
  %ch = tfrt.new.chain
  %f = tfrt_fallback_async.const_dense_tensor dense<1.0> : tensor<2xf32>
  %i = tfrt_fallback_async.const_dense_tensor dense<[2, 1000000000, 1000000000]> : tensor<3xi32>
  %one = tfrt_fallback_async.const_dense_tensor dense<1> : tensor<i32>
  %zero = tfrt_fallback_async.const_dense_tensor dense<0> : tensor<i32>
  %0 = tfrt_fallback_async.executeop key(0) cost(1) device("") "tf.AddV2"(%f, %i) : 1
  %1 = tfrt_fallback_async.executeop key(1) cost(1) device("") "tf.Neg"(%i) {T = f32} : 1
  %2 = tfrt_fallback_async.executeop key(2) cost(1) device("") "tf.Neg"(%f, %f) : 1
  %3:2 = tfrt_fallback_async.executeop key(3) cost(1) device("") "tf.Neg"(%f) : 2
  %4 = tfrt_fallback_async.executeop key(4) cost(1) device("") "tf.Matmul"(%f, %f) : 1
  %5 = tfrt_fallback_async.executeop key(5) cost(1) device("") "tf.Conv2D"(%f, %f) {strides = [1, 1, 1, 1], padding = "FULL"} : 1
  %6 = tfrt_fallback_async.executeop key(6) cost(1) device("") "tf.Fill"(%i, %one) : 1
  %7 = tfrt_fallback_async.executeop key(7) cost(1) device("") "tf.GatherV2"(%f, %i, %zero) : 1
  %8 = tfrt_fallback_async.const_tensor_proto "no proto"
  %9:2 = tfrt_fallback_async.get_resource %ch {device = "", indices = [7]} : (!C) -> (!C, !T)
  %v = tfrt_fallback_async.executeop key(8) cost(1) device("") "tf.VarHandleOp"() {shared_name = "v"} : 1
  %10:2 = tfrt_fallback_async.executeop.seq(%ch) key(9) cost(1) device("") "tf.ReadVariableOp"(%v) {dtype = f32} : 1
  %made = tfrt_fallback_async.createop(%ch) key(10) device("") "tf.Neg"() num_args(1)
  %11 = tfrt_fallback_async.createop(%made) key(10) device("") "tf.Abs"() num_args(1)
  %12 = tfrt_fallback_async.createop(%ch) key(11) device("") "tf.Abs"() num_args(2)
  tfrt.return
}
