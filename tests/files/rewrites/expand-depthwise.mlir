// The 48 channels are never stored.
func.func @main(%x: !T {chainrt.type = tensor<?x16x16x8xf32>}) -> !T {
  %w = const dense<0.5> : tensor<1x1x8x48xf32>
  %e = exec "tf.Conv2D"(%x, %w) {strides = [1, 1, 1, 1], padding = "SAME"} : 1
  %r = exec "tf.Relu6"(%e) : 1
  %d = const dense<0.5> : tensor<3x3x48x1xf32>
  %y = exec "tf.DepthwiseConv2dNative"(%r, %d) {strides = [1, 1, 1, 1], padding = "SAME"} : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the first layer narrows.
func.func @main(%x: !T {chainrt.type = tensor<?x16x16x8xf32>}) -> !T {
  %w = const dense<0.5> : tensor<1x1x8x4xf32>
  %e = exec "tf.Conv2D"(%x, %w) {strides = [1, 1, 1, 1], padding = "SAME"} : 1
  %r = exec "tf.Relu6"(%e) : 1
  %d = const dense<0.5> : tensor<3x3x4x1xf32>
  %y = exec "tf.DepthwiseConv2dNative"(%r, %d) {strides = [1, 1, 1, 1], padding = "SAME"} : 1
  tfrt.return %y : !T
}
