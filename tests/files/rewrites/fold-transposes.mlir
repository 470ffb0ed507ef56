// The transposes before and after a product become strides.
func.func @main(%p: !T {chainrt.type = tensor<?x2x?x?xf32>}, %v: !T {chainrt.type = tensor<?x?x2x8xf32>}) -> !T {
  %o = const dense<[0, 2, 1, 3]> : tensor<4xi32>
  %vt = exec "tf.Transpose"(%v, %o) : 1
  %m = exec "tf.BatchMatMulV2"(%p, %vt) : 1
  %y = exec "tf.Transpose"(%m, %o) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the transposed keys are a result too.
func.func @main(%q: !T {chainrt.type = tensor<?x2x?x8xf32>}, %k: !T {chainrt.type = tensor<?x?x2x8xf32>}) -> (!T, !T) {
  %o = const dense<[0, 2, 1, 3]> : tensor<4xi32>
  %kt = exec "tf.Transpose"(%k, %o) : 1
  %s = exec "tf.BatchMatMulV2"(%q, %kt) {adj_y = true} : 1
  tfrt.return %s, %kt : !T, !T
}
