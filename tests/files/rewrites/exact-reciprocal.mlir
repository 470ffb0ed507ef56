// A quarter is exact.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %d = const dense<4.0> : tensor<f32>
  %a = exec "tf.RealDiv"(%x, %d) : 1
  %y = exec "tf.Tanh"(%a) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: a third is not.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %d = const dense<3.0> : tensor<f32>
  %a = exec "tf.RealDiv"(%x, %d) : 1
  %y = exec "tf.Tanh"(%a) : 1
  tfrt.return %y : !T
}
