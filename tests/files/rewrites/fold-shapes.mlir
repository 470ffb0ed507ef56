// The shape reaches the reshape, and the positions are made once for each length.
func.func @main(%x: !T {chainrt.type = tensor<?x?x4xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %len = exec "tf.GatherV2"(%s, %one, %zero) : 1
  %r = exec "tf.Range"(%zero, %len, %one) : 1
  %f = exec "tf.Cast"(%r) {DstT = f32} : 1
  %rest = const dense<-1> : tensor<i32>
  %to = exec "tf.Pack"(%rest, %len) : 1
  %m = exec "tf.Reshape"(%x, %to) : 1
  %y = exec "tf.AddV2"(%m, %f) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the shape depends on the data.
func.func @main(%x: !T {chainrt.type = tensor<?xi1>}) -> !T {
  %at = exec "tf.Where"(%x) : 1
  %y = exec "tf.Size"(%at) {out_type = i64} : 1
  tfrt.return %y : !T
}
