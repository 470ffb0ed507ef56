// The second layer would quantize the first one's result at once.
func.func @main(%x: !T {chainrt.type = tensor<?x4x4x3xf32>}) -> !T {
  %w = const dense<3> : tensor<3x3x3x3xi8>
  %s = const dense<0.25> : tensor<3xf32>
  %a = exec "chainrt.QuantizedConv2D"(%x, %w, %s) {strides = [1, 1, 1, 1], padding = "SAME"} : 1
  %r = exec "tf.Relu"(%a) : 1
  %y = exec "chainrt.QuantizedConv2D"(%r, %w, %s) {strides = [1, 1, 1, 1], padding = "SAME", scale = 0.125 : f32} : 1
  tfrt.return %y : !T
}

// -----

// A value that the program rounds can be a residual too.
func.func @main(%x: !T {chainrt.type = tensor<?x3xf32>}) -> !T {
  %w = const dense<3> : tensor<3x3xi8>
  %s = const dense<0.25> : tensor<3xf32>
  %a = exec "chainrt.QuantizedMatMul"(%x, %w, %s) : 1
  %r = exec "chainrt.QuantizeAndDequantize"(%a) {scale = 0.125 : f32, zero_point = 100 : i64} : 1
  %b = exec "chainrt.QuantizedMatMul"(%r, %w, %s) {scale = 0.125 : f32, zero_point = 100 : i64} : 1
  %y = exec "tf.AddV2"(%b, %r) : 1
  tfrt.return %y : !T
}

// -----

// The greatest byte stands for the greatest value.
func.func @main(%x: !T {chainrt.type = tensor<?x5x5x3xf32>}) -> !T {
  %w = const dense<3> : tensor<1x1x3x3xi8>
  %s = const dense<0.25> : tensor<3xf32>
  %a = exec "chainrt.QuantizedConv2D"(%x, %w, %s) {strides = [1, 1, 1, 1], padding = "SAME"} : 1
  %r = exec "chainrt.QuantizeAndDequantize"(%a) {scale = 0.125 : f32, zero_point = 100 : i64} : 1
  %m = exec "tf.MaxPool"(%r) {ksize = [1, 2, 2, 1], strides = [1, 2, 2, 1], padding = "SAME"} : 1
  %y = exec "chainrt.QuantizedConv2D"(%m, %w, %s) {strides = [1, 1, 1, 1], padding = "SAME", scale = 0.125 : f32, zero_point = 100 : i64} : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the residual is not rounded.
func.func @main(%x: !T {chainrt.type = tensor<?x3xf32>}) -> !T {
  %w = const dense<3> : tensor<3x3xi8>
  %s = const dense<0.25> : tensor<3xf32>
  %a = exec "chainrt.QuantizedMatMul"(%x, %w, %s) : 1
  %b = exec "chainrt.QuantizedMatMul"(%a, %w, %s) {scale = 0.125 : f32} : 1
  %y = exec "tf.AddV2"(%b, %a) : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the reader has another zero point than the rounding.
func.func @main(%x: !T {chainrt.type = tensor<?x3xf32>}) -> !T {
  %w = const dense<3> : tensor<3x3xi8>
  %s = const dense<0.25> : tensor<3xf32>
  %a = exec "chainrt.QuantizedMatMul"(%x, %w, %s) : 1
  %r = exec "chainrt.QuantizeAndDequantize"(%a) {scale = 0.125 : f32, zero_point = 100 : i64} : 1
  %y = exec "chainrt.QuantizedMatMul"(%r, %w, %s) {scale = 0.125 : f32} : 1
  tfrt.return %y : !T
}

// -----

// Near miss: the reader measures its rows at run time.
func.func @main(%x: !T {chainrt.type = tensor<?x3xf32>}) -> !T {
  %w = const dense<3> : tensor<3x3xi8>
  %s = const dense<0.25> : tensor<3xf32>
  %a = exec "chainrt.QuantizedMatMul"(%x, %w, %s) : 1
  %y = exec "chainrt.QuantizedMatMul"(%a, %w, %s) : 1
  tfrt.return %y : !T
}
