// Each image has a factor for each channel.
func.func @main(%x: !T {chainrt.type = tensor<?x16x16x8xf32>}, %g: !T {chainrt.type = tensor<?x1x1x8xf32>}) -> !T {
  %m = exec "tf.Mul"(%g, %x) : 1
  %w = const dense<0.5> : tensor<1x1x8x4xf32>
  %y = exec "tf.Conv2D"(%m, %w) {strides = [1, 1, 1, 1], padding = "SAME"} : 1
  tfrt.return %y : !T
}

// -----

// Near miss: each pixel has a factor.
func.func @main(%x: !T {chainrt.type = tensor<?x16x16x8xf32>}, %g: !T {chainrt.type = tensor<?x16x16x1xf32>}) -> !T {
  %m = exec "tf.Mul"(%g, %x) : 1
  %w = const dense<0.5> : tensor<1x1x8x4xf32>
  %y = exec "tf.Conv2D"(%m, %w) {strides = [1, 1, 1, 1], padding = "SAME"} : 1
  tfrt.return %y : !T
}
