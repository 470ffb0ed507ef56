// The moments are constants.
func.func @main(%x: !T {chainrt.type = tensor<?x?x?x3xf32>}) -> !T {
  %s = const dense<2.0> : tensor<3xf32>
  %m = const dense<0.5> : tensor<3xf32>
  %n:6 = exec "tf.FusedBatchNormV3"(%x, %s, %m, %m, %s) {is_training = false} : 6
  %y = exec "tf.Relu"(%n#0) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the moments are those of the whole batch.
func.func @main(%x: !T {chainrt.type = tensor<?x?x?x3xf32>}) -> !T {
  %s = const dense<2.0> : tensor<3xf32>
  %m = const dense<0.5> : tensor<3xf32>
  %n:6 = exec "tf.FusedBatchNormV3"(%x, %s, %m, %m, %s) {is_training = true} : 6
  %y = exec "tf.Relu"(%n#0) : 1
  tfrt.return %y : !T
}
