// A mask is made from integers, and applied before a softmax.
func.func @main(%x: !T {chainrt.type = tensor<?x?xf32>}, %ids: !T {chainrt.type = tensor<?x?xi64>}) -> !T {
  %zero = const dense<0> : tensor<i64>
  %keep = exec "tf.NotEqual"(%ids, %zero) : 1
  %low = const dense<-1.0e9> : tensor<f32>
  %m = exec "tf.SelectV2"(%keep, %x, %low) : 1
  %y = exec "tf.Softmax"(%m) : 1
  tfrt.return %y : !T
}

// -----

// Halves are centred.
func.func @main(%x: !T {chainrt.type = tensor<?x4xbf16>}) -> !T {
  %k = const dense<1> : tensor<i32>
  %m = exec "tf.Mean"(%x, %k) {keep_dims = true} : 1
  %c = exec "tf.Sub"(%x, %m) : 1
  %y = exec "tf.Cast"(%c) {DstT = f32} : 1
  tfrt.return %y : !T
}

// -----

// Indices are divided by a constant.
func.func @main(%x: !T {chainrt.type = tensor<?xi32>}) -> !T {
  %k = const dense<7> : tensor<i32>
  %q = exec "tf.FloorDiv"(%x, %k) : 1
  %r = exec "tf.FloorMod"(%x, %k) : 1
  %y = exec "tf.Mul"(%q, %r) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the divisor may be zero.
func.func @main(%x: !T {chainrt.type = tensor<?xi32>}) -> !T {
  %a = exec "tf.Square"(%x) : 1
  %y = exec "tf.FloorDiv"(%a, %x) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the sum runs down the columns.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %k = const dense<0> : tensor<i32>
  %s = exec "tf.Sum"(%x, %k) : 1
  %y = exec "tf.Sub"(%x, %s) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: a row is too long.
func.func @main(%x: !T {chainrt.type = tensor<?x4097xf32>}) -> !T {
  %a = exec "tf.Neg"(%x) : 1
  %y = exec "tf.Softmax"(%a) : 1
  tfrt.return %y : !T
}
