// The inner concatenation is read from its parts.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %k = const dense<1> : tensor<i32>
  %a = exec "tf.Sin"(%x) : 1
  %b = exec "tf.ConcatV2"(%x, %a, %k) : 1
  %y = exec "tf.ConcatV2"(%b, %x, %k) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the length of a row is open.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %k = const dense<0> : tensor<i32>
  %a = exec "tf.Sin"(%x) : 1
  %y = exec "tf.ConcatV2"(%x, %a, %k) : 1
  tfrt.return %y : !T
}
