// The function reads the sums twice.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %w = const dense<0.5> : tensor<4x6xf32>
  %p = exec "tf.MatMul"(%x, %w) : 1
  %t = exec "tf.Tanh"(%p) : 1
  %y = exec "tf.Mul"(%t, %p) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the function runs along the rows.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %w = const dense<0.5> : tensor<4x6xf32>
  %p = exec "tf.MatMul"(%x, %w) : 1
  %y = exec "tf.Softmax"(%p) : 1
  tfrt.return %y : !T
}
