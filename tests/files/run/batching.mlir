!T = !tfrt_fallback.tf_tensor
!C = !tfrt.chain

// Shows the batch that it is given, and scales it.
func.func @scale(%ch: !C, %x: !T, %factor: !T) -> (!C, !T) {
  %shown = "tfrt_fallback_async.print_tensor"(%x, %ch) : (!T, !C) -> !C
  %y = tfrt_fallback_async.executeop key(0) cost(1) device("") "tf.Mul"(%x, %factor) : 1
  tfrt.return %shown, %y : !C, !T
}

// The batch fills at once. Were the first call to block its thread, this would wait for an hour.
func.func @joined() {
  %0 = tfrt.new.chain
  %a = tfrt_fallback_async.const_dense_tensor dense<[1]> : tensor<1xi32>
  %b = tfrt_fallback_async.const_dense_tensor dense<[2, 3]> : tensor<2xi32>
  %ten = tfrt_fallback_async.const_dense_tensor dense<10> : tensor<i32>
  %x = tfrt_fallback_async.batch_function device("") @scale (%a, %ten) {max_batch_size = 3, batch_timeout_micros = 3600000000, Tin = [i32]} : 1
  %y = tfrt_fallback_async.batch_function device("") @scale (%b, %ten) {max_batch_size = 3, batch_timeout_micros = 3600000000, Tin = [i32]} : 1
  %1 = "tfrt_fallback_async.print_tensor"(%x, %0) : (!T, !C) -> !C
  %2 = "tfrt_fallback_async.print_tensor"(%y, %1) : (!T, !C) -> !C
  tfrt.return
}

// Five rows go as three and two, and the two are padded with their first.
func.func @split_and_padded() {
  %0 = tfrt.new.chain
  %a = tfrt_fallback_async.const_dense_tensor dense<[1, 2, 3, 4, 5]> : tensor<5xi32>
  %ten = tfrt_fallback_async.const_dense_tensor dense<10> : tensor<i32>
  %x = tfrt_fallback_async.batch_function device("") @scale (%a, %ten)
      {max_batch_size = 8, allowed_batch_sizes = [1, 3], enable_large_batch_splitting = true, batch_timeout_micros = 0, Tin = [i32]} : 1
  %1 = "tfrt_fallback_async.print_tensor"(%x, %0) : (!T, !C) -> !C
  tfrt.return
}

func.func @timed_out_and_refused() {
  %a = tfrt_fallback_async.const_dense_tensor dense<[7]> : tensor<1xi32>
  %ten = tfrt_fallback_async.const_dense_tensor dense<10> : tensor<i32>
  %x = tfrt_fallback_async.batch_function device("") @scale (%a, %ten) {max_batch_size = 2, allowed_batch_sizes = [2], batch_timeout_micros = 100, Tin = [i32]} : 1
  // expected-error @+1 {{Batching input tensors must have at least one dimension.}}
  %y = tfrt_fallback_async.batch_function device("") @scale (%ten, %ten) {max_batch_size = 2, batch_timeout_micros = 0, Tin = [i32]} : 1
  // expected-error @+1 {{allowed_batch_sizes entries must be monotonically increasing}}
  %z = tfrt_fallback_async.batch_function device("") @scale (%a, %ten) {max_batch_size = 2, allowed_batch_sizes = [3, 2], batch_timeout_micros = 0, Tin = [i32]} : 1
  tfrt.return
}
