// The rows are two axes, and the weights are transposed.
func.func @main(%x: !T {chainrt.type = tensor<?x?x4xf32>}) -> !T {
  %w = const dense<0.5> : tensor<6x4xf32>
  %p = exec "tf.Einsum"(%x, %w) {equation = "abc,dc->abd"} : 1
  %y = exec "tf.Sin"(%p) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the result has its columns first.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %w = const dense<0.5> : tensor<4x6xf32>
  %p = exec "tf.Einsum"(%x, %w) {equation = "ab,bc->ca"} : 1
  %y = exec "tf.Sin"(%p) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the dtype is f64.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf64>}) -> !T {
  %w = const dense<0.5> : tensor<4x6xf64>
  %p = exec "tf.MatMul"(%x, %w) : 1
  %y = exec "tf.Sin"(%p) : 1
  tfrt.return %y : !T
}
