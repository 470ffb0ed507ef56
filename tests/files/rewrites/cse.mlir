// The sine is taken once.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %a = exec "tf.Sin"(%x) : 1
  %b = exec "tf.Sin"(%x) : 1
  %y = exec "tf.Atan2"(%a, %b) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the attributes differ.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %k = const dense<1> : tensor<i32>
  %a = exec "tf.Cumsum"(%x, %k) : 1
  %b = exec "tf.Cumsum"(%x, %k) {reverse = true} : 1
  %y = exec "tf.Atan2"(%a, %b) : 1
  tfrt.return %y : !T
}
