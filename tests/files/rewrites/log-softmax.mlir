// The logarithm looks through an identity.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %p = exec "tf.Softmax"(%x) : 1
  %q = exec "tf.Identity"(%p) : 1
  %y = exec "tf.Log"(%q) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: something is added to the probabilities.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %p = exec "tf.Softmax"(%x) : 1
  %e = const dense<1.0e-7> : tensor<f32>
  %q = exec "tf.AddV2"(%p, %e) : 1
  %y = exec "tf.Log"(%q) : 1
  tfrt.return %y : !T
}
