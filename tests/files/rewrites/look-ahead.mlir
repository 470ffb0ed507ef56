// Each row of an item is multiplied alone.
func.func private @body(%i: !T, %sum: !T, %from: !T) -> (!T, !T, !T, i1) {
  %any = const dense<-1> : tensor<i32>
  %item = exec "tf.TensorListGetItem"(%from, %i, %any) {element_dtype = f32} : 1
  %w = const dense<0.5> : tensor<4x6xf32>
  %p = exec "tf.MatMul"(%item, %w) : 1
  %total = exec "tf.Atan2"(%sum, %p) : 1
  %one = const dense<1> : tensor<i32>
  %end = const dense<3> : tensor<i32>
  %next = exec "tf.AddV2"(%i, %one) : 1
  %less = exec "tf.Less"(%next, %end) : 1
  %again = tfrt_fallback_async.predicate %less
  tfrt.return %next, %total, %from, %again : !T, !T, !T, i1
}
func.func @main(%x: !T {chainrt.type = tensor<3x?x4xf32>}) -> !T {
  %zero = const dense<0> : tensor<i32>
  %start = const dense<0.0> : tensor<f32>
  %any = const dense<-1> : tensor<i32>
  %from = exec "tf.TensorListFromTensor"(%x, %any) {element_dtype = f32} : 1
  %go = tfrt.constant.i1 true
  %end:3 = tfrt.while %go @body(%zero, %start, %from) parallel_iterations(1) : (!T, !T, !T) -> (!T, !T, !T)
  tfrt.return %end#1 : !T
}

// -----

// Near miss: the item is the right operand.
func.func private @body(%i: !T, %sum: !T, %from: !T) -> (!T, !T, !T, i1) {
  %any = const dense<-1> : tensor<i32>
  %item = exec "tf.TensorListGetItem"(%from, %i, %any) {element_dtype = f32} : 1
  %w = const dense<0.5> : tensor<6x4xf32>
  %p = exec "tf.MatMul"(%w, %item) {transpose_b = true} : 1
  %total = exec "tf.Atan2"(%sum, %p) : 1
  %one = const dense<1> : tensor<i32>
  %end = const dense<3> : tensor<i32>
  %next = exec "tf.AddV2"(%i, %one) : 1
  %less = exec "tf.Less"(%next, %end) : 1
  %again = tfrt_fallback_async.predicate %less
  tfrt.return %next, %total, %from, %again : !T, !T, !T, i1
}
func.func @main(%x: !T {chainrt.type = tensor<3x?x4xf32>}) -> !T {
  %zero = const dense<0> : tensor<i32>
  %start = const dense<0.0> : tensor<f32>
  %any = const dense<-1> : tensor<i32>
  %from = exec "tf.TensorListFromTensor"(%x, %any) {element_dtype = f32} : 1
  %go = tfrt.constant.i1 true
  %end:3 = tfrt.while %go @body(%zero, %start, %from) parallel_iterations(1) : (!T, !T, !T) -> (!T, !T, !T)
  tfrt.return %end#1 : !T
}
