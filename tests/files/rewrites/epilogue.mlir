// A bias, a residual and a clamp.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}, %skip: !T {chainrt.type = tensor<?x6xf32>}) -> !T {
  %w = const dense<0.5> : tensor<4x6xf32>
  %p = exec "tf.MatMul"(%x, %w) : 1
  %b = const dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]> : tensor<6xf32>
  %a = exec "tf.BiasAdd"(%p, %b) : 1
  %r = exec "tf.AddV2"(%skip, %a) : 1
  %y = exec "tf.Relu6"(%r) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the factors lie along the rows.
func.func @main(%x: !T {chainrt.type = tensor<6x4xf32>}) -> !T {
  %w = const dense<0.5> : tensor<4x6xf32>
  %p = exec "tf.MatMul"(%x, %w) : 1
  %b = const dense<[[1.0], [2.0], [3.0], [4.0], [5.0], [6.0]]> : tensor<6x1xf32>
  %y = exec "tf.Mul"(%p, %b) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the sums are a result too.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> (!T, !T) {
  %w = const dense<0.5> : tensor<4x6xf32>
  %p = exec "tf.MatMul"(%x, %w) : 1
  %y = exec "tf.Relu"(%p) : 1
  tfrt.return %y, %p : !T, !T
}
