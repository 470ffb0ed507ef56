// Proved: the feature has a fixed length.
func.func @main(%x: !T {chainrt.type = tensor<?x!corert.string>}) -> !T {
  %none = tfrt_fallback_async.const_string_tensor {shape = [0], value = []}
  %keys = tfrt_fallback_async.const_string_tensor {shape = [1], value = ["a"]}
  %default = const dense<0.0> : tensor<1xf32>
  %y = exec "tf.ParseExampleV2"(%x, %none, %none, %keys, %none, %default) {Tdense = [f32], dense_shapes = [#corert.shape<1>], num_sparse = 0 : i64} : 1
  tfrt.return %y : !T
}

// -----

// The feature is padded to the longest in the batch.
func.func @main(%x: !T {chainrt.type = tensor<?x!corert.string>}) -> !T {
  %none = tfrt_fallback_async.const_string_tensor {shape = [0], value = []}
  %keys = tfrt_fallback_async.const_string_tensor {shape = [1], value = ["a"]}
  %default = const dense<0.0> : tensor<1xf32>
  %y = exec "tf.ParseExampleV2"(%x, %none, %none, %keys, %none, %default) {Tdense = [f32], dense_shapes = [#corert.shape<?>], num_sparse = 0 : i64} : 1
  tfrt.return %y : !T
}
