// The filter has 3x3 taps.
func.func @main(%x: !T {chainrt.type = tensor<?x16x16x32xf32>}) -> !T {
  %w = const dense<0.5> : tensor<3x3x32x32xf32>
  %y = exec "tf.Conv2D"(%x, %w) {strides = [1, 1, 1, 1], padding = "SAME"} : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the stride is 2.
func.func @main(%x: !T {chainrt.type = tensor<?x16x16x32xf32>}) -> !T {
  %w = const dense<0.5> : tensor<3x3x32x32xf32>
  %y = exec "tf.Conv2D"(%x, %w) {strides = [1, 2, 2, 1], padding = "SAME"} : 1
  tfrt.return %y : !T
}

// -----

// Near miss: there are too few channels.
func.func @main(%x: !T {chainrt.type = tensor<?x16x16x16xf32>}) -> !T {
  %w = const dense<0.5> : tensor<3x3x16x32xf32>
  %y = exec "tf.Conv2D"(%x, %w) {strides = [1, 1, 1, 1], padding = "SAME"} : 1
  tfrt.return %y : !T
}
