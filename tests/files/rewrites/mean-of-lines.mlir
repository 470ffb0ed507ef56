// The mean is that of each image.
func.func @main(%x: !T {chainrt.type = tensor<?x16x16x8xf32>}) -> (!T, !T) {
  %d = const dense<0.5> : tensor<3x3x8x1xf32>
  %c = exec "tf.DepthwiseConv2dNative"(%x, %d) {strides = [1, 1, 1, 1], padding = "SAME"} : 1
  %k = const dense<[1, 2]> : tensor<2xi32>
  %y = exec "tf.Mean"(%c, %k) : 1
  tfrt.return %y, %c : !T, !T
}

// -----

// Near miss: the mean is that of each column.
func.func @main(%x: !T {chainrt.type = tensor<?x16x16x8xf32>}) -> (!T, !T) {
  %d = const dense<0.5> : tensor<3x3x8x1xf32>
  %c = exec "tf.DepthwiseConv2dNative"(%x, %d) {strides = [1, 1, 1, 1], padding = "SAME"} : 1
  %k = const dense<1> : tensor<1xi32>
  %y = exec "tf.Mean"(%c, %k) : 1
  tfrt.return %y, %c : !T, !T
}
