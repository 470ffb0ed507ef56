// The sine is the same on every iteration.
func.func private @body(%i: !T, %sum: !T, %from: !T) -> (!T, !T, !T, i1) {
  %sine = exec "tf.Sin"(%from) : 1
  %total = exec "tf.Atan2"(%sum, %sine) : 1
  %one = const dense<1> : tensor<i32>
  %end = const dense<3> : tensor<i32>
  %next = exec "tf.AddV2"(%i, %one) : 1
  %less = exec "tf.Less"(%next, %end) : 1
  %again = tfrt_fallback_async.predicate %less
  tfrt.return %next, %total, %from, %again : !T, !T, !T, i1
}
func.func @main(%x: !T {chainrt.type = tensor<3x?x4xf32>}) -> !T {
  %zero = const dense<0> : tensor<i32>
  %start = const dense<0.0> : tensor<f32>
  %from = exec "tf.Cos"(%x) : 1
  %go = tfrt.constant.i1 true
  %end:3 = tfrt.while %go @body(%zero, %start, %from) parallel_iterations(1) : (!T, !T, !T) -> (!T, !T, !T)
  tfrt.return %end#1 : !T
}

// -----

// Near miss: each iteration changes its operand.
func.func private @body(%i: !T, %sum: !T, %from: !T) -> (!T, !T, !T, i1) {
  %sine = exec "tf.Sin"(%from) : 1
  %total = exec "tf.Atan2"(%sum, %sine) : 1
  %one = const dense<1> : tensor<i32>
  %end = const dense<3> : tensor<i32>
  %next = exec "tf.AddV2"(%i, %one) : 1
  %less = exec "tf.Less"(%next, %end) : 1
  %again = tfrt_fallback_async.predicate %less
  tfrt.return %next, %total, %sine, %again : !T, !T, !T, i1
}
func.func @main(%x: !T {chainrt.type = tensor<3x?x4xf32>}) -> !T {
  %zero = const dense<0> : tensor<i32>
  %start = const dense<0.0> : tensor<f32>
  %from = exec "tf.Cos"(%x) : 1
  %go = tfrt.constant.i1 true
  %end:3 = tfrt.while %go @body(%zero, %start, %from) parallel_iterations(1) : (!T, !T, !T) -> (!T, !T, !T)
  tfrt.return %end#1 : !T
}
