// Proved: a slice keeps as many rows as there are.
func.func @main(%x: !T {chainrt.type = tensor<?x?xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %n = exec "tf.GatherV2"(%s, %zero, %zero) : 1
  %begin = const dense<[0, 1]> : tensor<2xi32>
  %size = exec "tf.Pack"(%n, %one) : 1
  %y = exec "tf.Slice"(%x, %begin, %size) : 1
  tfrt.return %y : !T
}

// -----

// The number of rows is the width of a part.
func.func @main(%x: !T {chainrt.type = tensor<?x?xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %n = exec "tf.GatherV2"(%s, %zero, %zero) : 1
  %rest = const dense<-1> : tensor<i32>
  %sizes = exec "tf.Pack"(%n, %rest) : 1
  %parts:2 = exec "tf.SplitV"(%x, %sizes, %one) {num_split = 2 : i64} : 2
  %y = exec "tf.Sum"(%parts#0, %one) : 1
  tfrt.return %y : !T
}

// -----

// The number of rows is where a part starts.
func.func @main(%x: !T {chainrt.type = tensor<?x?xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %n = exec "tf.GatherV2"(%s, %zero, %zero) : 1
  %sizes = exec "tf.Pack"(%n, %one) : 1
  %parts:2 = exec "tf.SplitV"(%x, %sizes, %one) {num_split = 2 : i64} : 2
  %y = exec "tf.Identity"(%parts#1) : 1
  tfrt.return %y : !T
}

// -----

// The number of rows bounds another axis, whose place among the bounds is that of the rows in the result.
func.func @main(%x: !T {chainrt.type = tensor<?x?xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %n = exec "tf.GatherV2"(%s, %zero, %zero) : 1
  %order = const dense<[1, 0]> : tensor<2xi32>
  %t = exec "tf.Transpose"(%x, %order) : 1
  %inner = exec "tf.ExpandDims"(%t, %zero) : 1
  %begin = const dense<[0, 0]> : tensor<2xi32>
  %end = exec "tf.Pack"(%one, %n) : 1
  %steps = const dense<[1, 1]> : tensor<2xi32>
  %cut = exec "tf.StridedSlice"(%inner, %begin, %end, %steps) {shrink_axis_mask = 1 : i64} : 1
  %y = exec "tf.Sum"(%cut, %zero) : 1
  tfrt.return %y : !T
}

// -----

// An item that was never set has as many zeros as there are rows.
func.func @main(%x: !T {chainrt.type = tensor<?x?xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %two = const dense<2> : tensor<i32>
  %any = const dense<[-1, -1]> : tensor<2xi32>
  %list = exec "tf.TensorListReserve"(%s, %two) {element_dtype = f32} : 1
  %item = exec "tf.TensorListGetItem"(%list, %zero, %any) {element_dtype = f32} : 1
  %ones = exec "tf.Exp"(%item) : 1
  %axes = const dense<[0, 1]> : tensor<2xi32>
  %count = exec "tf.Sum"(%ones, %axes) : 1
  %y = exec "tf.Mul"(%x, %count) : 1
  tfrt.return %y : !T
}

// -----

// A list tells the shape that was stated for its items.
func.func @main(%x: !T {chainrt.type = tensor<?x?xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %two = const dense<2> : tensor<i32>
  %list = exec "tf.TensorListReserve"(%s, %two) {element_dtype = f32} : 1
  %stated = exec "tf.TensorListElementShape"(%list) {shape_type = i32} : 1
  %n = exec "tf.GatherV2"(%stated, %zero, %zero) : 1
  %count = exec "tf.Cast"(%n) {DstT = f32} : 1
  %y = exec "tf.Mul"(%x, %count) : 1
  tfrt.return %y : !T
}
