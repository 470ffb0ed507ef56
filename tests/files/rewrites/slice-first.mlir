// Only the last token is multiplied.
func.func @main(%x: !T {chainrt.type = tensor<?x?x4xf32>}) -> !T {
  %w = const dense<0.5> : tensor<4x6xf32>
  %p = exec "tf.BatchMatMulV2"(%x, %w) : 1
  %t = exec "tf.Softmax"(%p) : 1
  %b = const dense<[0, -1]> : tensor<2xi32>
  %s = const dense<1> : tensor<2xi32>
  %y = exec "tf.StridedSlice"(%t, %b, %b, %s) {begin_mask = 1 : i64, end_mask = 1 : i64, shrink_axis_mask = 2 : i64} : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the tokens are mixed before the slice.
func.func @main(%x: !T {chainrt.type = tensor<?x?x4xf32>}) -> !T {
  %w = const dense<0.5> : tensor<4x6xf32>
  %p = exec "tf.BatchMatMulV2"(%x, %w) : 1
  %k = const dense<1> : tensor<i32>
  %t = exec "tf.Cumsum"(%p, %k) : 1
  %b = const dense<[0, -1]> : tensor<2xi32>
  %s = const dense<1> : tensor<2xi32>
  %y = exec "tf.StridedSlice"(%t, %b, %b, %s) {begin_mask = 1 : i64, end_mask = 1 : i64, shrink_axis_mask = 2 : i64} : 1
  tfrt.return %y : !T
}
