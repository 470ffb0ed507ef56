// The cosines are computed once.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %c = const dense<0.0> : tensor<4xf32>
  %a = exec "tf.Cos"(%c) : 1
  %y = exec "tf.Atan2"(%x, %a) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the result is far larger than its operands.
func.func @main(%x: !T {chainrt.type = tensor<1xf32>}) -> !T {
  %s = const dense<[1024, 512]> : tensor<2xi32>
  %c = const dense<2.0> : tensor<f32>
  %a = exec "tf.Fill"(%s, %c) : 1
  %y = exec "tf.Atan2"(%x, %a) : 1
  tfrt.return %y : !T
}
