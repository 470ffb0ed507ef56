// The cube joins the next function.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %e = const dense<3.0> : tensor<f32>
  %a = exec "tf.Pow"(%x, %e) : 1
  %y = exec "tf.Tanh"(%a) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the exponent is 4.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %e = const dense<4.0> : tensor<f32>
  %a = exec "tf.Pow"(%x, %e) : 1
  %y = exec "tf.Tanh"(%a) : 1
  tfrt.return %y : !T
}
