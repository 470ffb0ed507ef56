// The joined channels are never stored.
func.func @main(%x: !T {chainrt.type = tensor<?x16x16x8xf32>}) -> !T {
  %k = const dense<3> : tensor<i32>
  %j = exec "tf.ConcatV2"(%x, %x, %k) : 1
  %m = exec "tf.Relu"(%j) : 1
  %w = const dense<0.5> : tensor<1x1x16x4xf32>
  %y = exec "tf.Conv2D"(%m, %w) {strides = [1, 1, 1, 1], padding = "SAME"} : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the layer has a window.
func.func @main(%x: !T {chainrt.type = tensor<?x16x16x8xf32>}) -> !T {
  %k = const dense<3> : tensor<i32>
  %j = exec "tf.ConcatV2"(%x, %x, %k) : 1
  %m = exec "tf.Relu"(%j) : 1
  %w = const dense<0.5> : tensor<3x3x16x4xf32>
  %y = exec "tf.Conv2D"(%m, %w) {strides = [1, 1, 1, 1], padding = "SAME"} : 1
  tfrt.return %y : !T
}
