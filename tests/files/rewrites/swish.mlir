// The sigmoid may be either factor.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %s = exec "tf.Sigmoid"(%x) : 1
  %y = exec "tf.Mul"(%s, %x) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the sigmoid is a result too.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> (!T, !T) {
  %s = exec "tf.Sigmoid"(%x) : 1
  %y = exec "tf.Mul"(%s, %x) : 1
  tfrt.return %y, %s : !T, !T
}

// -----

// Near miss: the sigmoid is that of another value.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %a = exec "tf.Neg"(%x) : 1
  %s = exec "tf.Sigmoid"(%a) : 1
  %y = exec "tf.Mul"(%s, %x) : 1
  tfrt.return %y : !T
}
