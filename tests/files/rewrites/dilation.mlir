// This is how TensorFlow writes a rate of 2.
func.func @main(%x: !T {chainrt.type = tensor<?x8x8x3xf32>}) -> !T {
  %k = const dense<2> : tensor<2xi32>
  %pad = const dense<2> : tensor<2x2xi32>
  %crop = const dense<0> : tensor<2x2xi32>
  %w = const dense<0.5> : tensor<3x3x3x4xf32>
  %t = exec "tf.SpaceToBatchND"(%x, %k, %pad) : 1
  %c = exec "tf.Conv2D"(%t, %w) {strides = [1, 1, 1, 1], padding = "VALID"} : 1
  %y = exec "tf.BatchToSpaceND"(%c, %k, %crop) : 1
  tfrt.return %y : !T
}

// -----

// The images have open sizes, from which the padding after them is computed.
func.func @main(%x: !T {chainrt.type = tensor<?x?x?x3xf32>}) -> !T {
  %k = const dense<2> : tensor<2xi32>
  %one = const dense<1> : tensor<1xi32>
  %two = const dense<2> : tensor<1xi32>
  %none = const dense<0> : tensor<2xi32>
  %shape = exec "tf.Shape"(%x) : 1
  %sizes = exec "tf.Slice"(%shape, %one, %two) : 1
  %odd = exec "tf.FloorMod"(%sizes, %k) : 1
  %after = exec "tf.AddV2"(%odd, %k) : 1
  %pad = exec "tf.Pack"(%k, %after) {axis = 1 : i64} : 1
  %crop = exec "tf.Pack"(%none, %odd) {axis = 1 : i64} : 1
  %w = const dense<0.5> : tensor<3x3x3x4xf32>
  %t = exec "tf.SpaceToBatchND"(%x, %k, %pad) : 1
  %c = exec "tf.Conv2D"(%t, %w) {strides = [1, 1, 1, 1], padding = "VALID"} : 1
  %y = exec "tf.BatchToSpaceND"(%c, %k, %crop) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the first row is cropped.
func.func @main(%x: !T {chainrt.type = tensor<?x8x8x3xf32>}) -> !T {
  %k = const dense<2> : tensor<2xi32>
  %pad = const dense<2> : tensor<2x2xi32>
  %crop = const dense<[[1, 0], [0, 0]]> : tensor<2x2xi32>
  %w = const dense<0.5> : tensor<3x3x3x4xf32>
  %t = exec "tf.SpaceToBatchND"(%x, %k, %pad) : 1
  %c = exec "tf.Conv2D"(%t, %w) {strides = [1, 1, 1, 1], padding = "VALID"} : 1
  %y = exec "tf.BatchToSpaceND"(%c, %k, %crop) : 1
  tfrt.return %y : !T
}
