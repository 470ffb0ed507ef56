// Neither op changes an element.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %one = const dense<1.0> : tensor<f32>
  %a = exec "tf.Mul"(%one, %x) : 1
  %b = exec "tf.RealDiv"(%a, %one) : 1
  %y = exec "tf.Sin"(%b) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the one is the dividend.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %one = const dense<1.0> : tensor<f32>
  %b = exec "tf.RealDiv"(%one, %x) : 1
  %y = exec "tf.Sin"(%b) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: adding zero turns -0 into 0.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %zero = const dense<0.0> : tensor<f32>
  %b = exec "tf.AddV2"(%x, %zero) : 1
  %y = exec "tf.Sin"(%b) : 1
  tfrt.return %y : !T
}
