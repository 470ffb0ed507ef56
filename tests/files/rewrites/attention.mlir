// The transposes become strides.
func.func @main(%q: !T {chainrt.type = tensor<?x?x2x8xf32>}, %k: !T {chainrt.type = tensor<?x?x2x8xf32>}, %v: !T {chainrt.type = tensor<?x?x2x8xf32>}) -> !T {
  %o = const dense<[0, 2, 1, 3]> : tensor<4xi32>
  %qt = exec "tf.Transpose"(%q, %o) : 1
  %kt = exec "tf.Transpose"(%k, %o) : 1
  %vt = exec "tf.Transpose"(%v, %o) : 1
  %s = exec "tf.BatchMatMulV2"(%qt, %kt) {adj_y = true} : 1
  %d = const dense<3.0> : tensor<f32>
  %t = exec "tf.RealDiv"(%s, %d) : 1
  %p = exec "tf.Softmax"(%t) : 1
  %m = exec "tf.BatchMatMulV2"(%p, %vt) : 1
  %y = exec "tf.Transpose"(%m, %o) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the weights are a result too.
func.func @main(%q: !T {chainrt.type = tensor<?x?x2x8xf32>}, %k: !T {chainrt.type = tensor<?x?x2x8xf32>}, %v: !T {chainrt.type = tensor<?x?x2x8xf32>}) -> (!T, !T) {
  %o = const dense<[0, 2, 1, 3]> : tensor<4xi32>
  %qt = exec "tf.Transpose"(%q, %o) : 1
  %kt = exec "tf.Transpose"(%k, %o) : 1
  %vt = exec "tf.Transpose"(%v, %o) : 1
  %s = exec "tf.BatchMatMulV2"(%qt, %kt) {adj_y = true} : 1
  %d = const dense<3.0> : tensor<f32>
  %t = exec "tf.RealDiv"(%s, %d) : 1
  %p = exec "tf.Softmax"(%t) : 1
  %m = exec "tf.BatchMatMulV2"(%p, %vt) : 1
  %y = exec "tf.Transpose"(%m, %o) : 1
  tfrt.return %y, %p : !T, !T
}
