!T = !tfrt_fallback.tf_tensor

// Cheap ops stay in one stream, whatever their dependencies. A last use moves its register.
func.func @cheap(%x: !T) -> (!T, !T) {
  %one = tfrt_fallback_async.const_dense_tensor dense<1.0> : tensor<f32>
  %a = tfrt_fallback_async.executeop key(0) cost(1) device("") "tf.AddV2"(%x, %one) : 1
  %b = tfrt_fallback_async.executeop key(1) cost(1) device("") "tf.Mul"(%x, %x) : 1
  %c = tfrt_fallback_async.executeop key(2) cost(1) device("") "tf.Sub"(%a, %b) : 1
  tfrt.return %c, %one : !T, !T
}

// Dear branches get a stream each, and the op that joins them a third.
func.func @diamond(%x: !T) -> !T {
  %a = tfrt_fallback_async.executeop key(0) cost(5000) device("") "tf.Sqrt"(%x) : 1
  %b = tfrt_fallback_async.executeop key(1) cost(5000) device("") "tf.Erf"(%x) : 1
  %c = tfrt_fallback_async.executeop key(2) cost(5000) device("") "tf.Neg"(%a) : 1
  %d = tfrt_fallback_async.executeop key(3) cost(5000) device("") "tf.Abs"(%b) : 1
  %e = tfrt_fallback_async.executeop key(4) cost(5000) device("") "tf.AddV2"(%c, %d) : 1
  tfrt.return %e : !T
}

// Each result of a call arrives by itself, so its users cannot share a stream with those of another.
func.func @pending(%x: !T) -> (!T, !T, !T) {
  %r:2 = tfrt.call @own_threshold(%x) : (!T) -> (!T, !T)
  %a = tfrt_fallback_async.executeop key(0) cost(1) device("") "tf.Neg"(%r#0) : 1
  %b = tfrt_fallback_async.executeop key(1) cost(1) device("") "tf.Neg"(%r#1) : 1
  %c = tfrt_fallback_async.executeop key(2) cost(1) device("") "tf.Neg"(%x) : 1
  %d = tfrt_fallback_async.executeop key(3) cost(1) device("") "tf.Mul"(%a, %r#0) : 1
  tfrt.return %d, %b, %c : !T, !T, !T
}

func.func @own_threshold(%x: !T) -> (!T, !T) attributes {tfrt.cost_threshold = 1} {
  %a = tfrt_fallback_async.executeop key(0) cost(1) device("") "tf.Neg"(%x) : 1
  %b = tfrt_fallback_async.executeop key(1) cost(1) device("") "tf.Abs"(%x) : 1
  tfrt.return %a, %b : !T, !T
}

// A callee of one stream that never waits runs in place, so its results are there at once.
func.func @direct(%x: !T) -> !T {
  %r:2 = tfrt.call @cheap(%x) : (!T) -> (!T, !T)
  %a = tfrt_fallback_async.executeop key(0) cost(1) device("") "tf.Mul"(%r#0, %r#1) : 1
  tfrt.return %a : !T
}
