// The zeros lie around the images.
func.func @main(%x: !T {chainrt.type = tensor<?x?x?x3xf32>}) -> !T {
  %p = const dense<[[0, 0], [0, 1], [2, 0], [0, 0]]> : tensor<4x2xi32>
  %z = exec "tf.Pad"(%x, %p) : 1
  %w = const dense<0.5> : tensor<3x3x3x4xf32>
  %y = exec "tf.Conv2D"(%z, %w) {strides = [1, 2, 2, 1], padding = "VALID"} : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the zeros are another channel.
func.func @main(%x: !T {chainrt.type = tensor<?x?x?x3xf32>}) -> !T {
  %p = const dense<[[0, 0], [1, 1], [1, 1], [0, 1]]> : tensor<4x2xi32>
  %z = exec "tf.Pad"(%x, %p) : 1
  %w = const dense<0.5> : tensor<3x3x4x4xf32>
  %y = exec "tf.Conv2D"(%z, %w) {strides = [1, 2, 2, 1], padding = "VALID"} : 1
  tfrt.return %y : !T
}
