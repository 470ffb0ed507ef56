// The weights were saved as bytes.
func.func @main(%x: !T {chainrt.type = tensor<2x128xf32>}) -> !T {
  %bytes = const dense<-7> : tensor<128x128xi8>
  %scale = const dense<0.3> : tensor<128xf32>
  %integers = exec "tf.Cast"(%bytes) {DstT = f32} : 1
  %w = exec "tf.Mul"(%integers, %scale) : 1
  %y = exec "tf.MatMul"(%x, %w) : 1
  tfrt.return %y : !T
}

// -----

// The op itself is of half precision.
func.func @main(%x: !T {chainrt.type = tensor<2x128xf32>}) -> !T {
  %w = const dense<0.25> : tensor<128x128xbf16>
  %rounded = exec "tf.Cast"(%x) {DstT = bf16} : 1
  %y = exec "tf.MatMul"(%rounded, %w) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: there are many rows.
func.func @main(%x: !T {chainrt.type = tensor<9x128xf32>}) -> !T {
  %w = const dense<0.25> : tensor<128x128xf32>
  %n = exec "tf.Neg"(%x) : 1
  %y = exec "tf.MatMul"(%n, %w) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: no narrower type holds the weights.
func.func @main(%x: !T {chainrt.type = tensor<2x128xf32>}) -> !T {
  %w = const dense<0.3> : tensor<128x128xf32>
  %axis = const dense<0> : tensor<i32>
  %sums = exec "tf.Cumsum"(%w, %axis) : 1
  %roots = exec "tf.Sqrt"(%sums) : 1
  %y = exec "tf.MatMul"(%x, %roots) : 1
  tfrt.return %y : !T
}
