// Every size but the channels stays open.
func.func @main(%x: !T {chainrt.type = tensor<?x?x?x3xf32>}) -> !T {
  %w = const dense<0.5> : tensor<3x3x3x8xf32>
  %y = exec "tf.Conv2D"(%x, %w) {strides = [1, 2, 2, 1], padding = "SAME"} : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the filter is an input.
func.func @main(%x: !T {chainrt.type = tensor<?x?x?x3xf32>}, %w: !T {chainrt.type = tensor<3x3x3x8xf32>}) -> !T {
  %y = exec "tf.Conv2D"(%x, %w) {strides = [1, 2, 2, 1], padding = "SAME"} : 1
  tfrt.return %y : !T
}

// -----

// Near miss: a depthwise filter that multiplies the channels.
func.func @main(%x: !T {chainrt.type = tensor<?x?x?x3xf32>}) -> !T {
  %w = const dense<0.5> : tensor<3x3x3x2xf32>
  %y = exec "tf.DepthwiseConv2dNative"(%x, %w) {strides = [1, 1, 1, 1], padding = "SAME"} : 1
  tfrt.return %y : !T
}
