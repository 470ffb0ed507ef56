// The transpose moves only an axis of size 1.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %k = const dense<1> : tensor<i32>
  %a = exec "tf.ExpandDims"(%x, %k) : 1
  %o = const dense<[1, 0, 2]> : tensor<3xi32>
  %b = exec "tf.Transpose"(%a, %o) : 1
  %y = exec "tf.Sin"(%b) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the transpose moves elements.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %o = const dense<[1, 0]> : tensor<2xi32>
  %b = exec "tf.Transpose"(%x, %o) : 1
  %y = exec "tf.Sin"(%b) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the slice keeps every element, but reverses them.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %b = const dense<0> : tensor<1xi32>
  %s = const dense<-1> : tensor<1xi32>
  %r = exec "tf.StridedSlice"(%x, %b, %b, %s) {begin_mask = 1 : i64, end_mask = 1 : i64} : 1
  %y = exec "tf.Sin"(%r) : 1
  tfrt.return %y : !T
}
