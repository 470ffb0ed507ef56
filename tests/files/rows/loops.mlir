// Proved: a loop takes the rows one by one, and may do anything to each.
func.func private @body(%i: !T, %n: !T, %in: !T, %out: !T, %state: !T) -> (!T, !T, !T, !T, !T, i1) {
  %any = const dense<-1> : tensor<i32>
  %row = exec "tf.TensorListGetItem"(%in, %i, %any) {element_dtype = f32} : 1
  %k = const dense<0> : tensor<i32>
  %new = exec "tf.Cumsum"(%row, %k) : 1
  %filled = exec "tf.TensorListSetItem"(%out, %i, %new) : 1
  %step = const dense<1> : tensor<i32>
  %next = exec "tf.AddV2"(%i, %step) : 1
  %less = exec "tf.Less"(%next, %n) : 1
  %p = tfrt_fallback_async.predicate %less
  tfrt.return %next, %n, %in, %filled, %state, %p : !T, !T, !T, !T, !T, i1
}
func.func @main(%x: !T {chainrt.type = tensor<?x3x4xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %k = const dense<0> : tensor<i32>
  %n = exec "tf.GatherV2"(%s, %k, %zero) : 1
  %t = exec "tf.Identity"(%x) : 1
  %any = const dense<-1> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %in = exec "tf.TensorListFromTensor"(%t, %any) {element_dtype = f32} : 1
  %out = exec "tf.TensorListReserve"(%any, %n) {element_dtype = f32} : 1
  %state = const dense<0.0> : tensor<3x4xf32>
  %less = exec "tf.Less"(%zero, %n) : 1
  %p = tfrt_fallback_async.predicate %less
  %end:5 = tfrt.while %p @body(%zero, %n, %in, %out, %state) parallel_iterations(1)
      : (!T, !T, !T, !T, !T) -> (!T, !T, !T, !T, !T)
  %all = exec "tf.TensorListStack"(%end#3, %any) {element_dtype = f32} : 1
  %y = exec "tf.Identity"(%all) : 1
  tfrt.return %y : !T
}

// -----

// Proved: the row chooses a branch.
func.func private @then(%x: !T) -> !T {
  %y = exec "tf.Neg"(%x) : 1
  tfrt.return %y : !T
}
func.func private @else(%x: !T) -> !T {
  %k = const dense<0> : tensor<i32>
  %y = exec "tf.Cumsum"(%x, %k) : 1
  tfrt.return %y : !T
}
func.func private @body(%i: !T, %n: !T, %in: !T, %out: !T, %state: !T) -> (!T, !T, !T, !T, !T, i1) {
  %any = const dense<-1> : tensor<i32>
  %row = exec "tf.TensorListGetItem"(%in, %i, %any) {element_dtype = f32} : 1
  %f = exec "tf.IsFinite"(%row) : 1
  %k = const dense<[0, 1]> : tensor<2xi32>
  %c = exec "tf.Any"(%f, %k) : 1
  %q = tfrt_fallback_async.predicate %c
  %new = tfrt.cond %q @then @else(%row) : (!T) -> (!T)
  %filled = exec "tf.TensorListSetItem"(%out, %i, %new) : 1
  %step = const dense<1> : tensor<i32>
  %next = exec "tf.AddV2"(%i, %step) : 1
  %less = exec "tf.Less"(%next, %n) : 1
  %p = tfrt_fallback_async.predicate %less
  tfrt.return %next, %n, %in, %filled, %state, %p : !T, !T, !T, !T, !T, i1
}
func.func @main(%x: !T {chainrt.type = tensor<?x3x4xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %k = const dense<0> : tensor<i32>
  %n = exec "tf.GatherV2"(%s, %k, %zero) : 1
  %t = exec "tf.Identity"(%x) : 1
  %any = const dense<-1> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %in = exec "tf.TensorListFromTensor"(%t, %any) {element_dtype = f32} : 1
  %out = exec "tf.TensorListReserve"(%any, %n) {element_dtype = f32} : 1
  %state = const dense<0.0> : tensor<3x4xf32>
  %less = exec "tf.Less"(%zero, %n) : 1
  %p = tfrt_fallback_async.predicate %less
  %end:5 = tfrt.while %p @body(%zero, %n, %in, %out, %state) parallel_iterations(1)
      : (!T, !T, !T, !T, !T) -> (!T, !T, !T, !T, !T)
  %all = exec "tf.TensorListStack"(%end#3, %any) {element_dtype = f32} : 1
  %y = exec "tf.Identity"(%all) : 1
  tfrt.return %y : !T
}

// -----

// Each row is added to the last.
func.func private @body(%i: !T, %n: !T, %in: !T, %out: !T, %state: !T) -> (!T, !T, !T, !T, !T, i1) {
  %any = const dense<-1> : tensor<i32>
  %row = exec "tf.TensorListGetItem"(%in, %i, %any) {element_dtype = f32} : 1
  %new = exec "tf.AddV2"(%row, %state) : 1
  %filled = exec "tf.TensorListSetItem"(%out, %i, %new) : 1
  %step = const dense<1> : tensor<i32>
  %next = exec "tf.AddV2"(%i, %step) : 1
  %less = exec "tf.Less"(%next, %n) : 1
  %p = tfrt_fallback_async.predicate %less
  tfrt.return %next, %n, %in, %filled, %new, %p : !T, !T, !T, !T, !T, i1
}
func.func @main(%x: !T {chainrt.type = tensor<?x3x4xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %k = const dense<0> : tensor<i32>
  %n = exec "tf.GatherV2"(%s, %k, %zero) : 1
  %t = exec "tf.Identity"(%x) : 1
  %any = const dense<-1> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %in = exec "tf.TensorListFromTensor"(%t, %any) {element_dtype = f32} : 1
  %out = exec "tf.TensorListReserve"(%any, %n) {element_dtype = f32} : 1
  %state = const dense<0.0> : tensor<3x4xf32>
  %less = exec "tf.Less"(%zero, %n) : 1
  %p = tfrt_fallback_async.predicate %less
  %end:5 = tfrt.while %p @body(%zero, %n, %in, %out, %state) parallel_iterations(1)
      : (!T, !T, !T, !T, !T) -> (!T, !T, !T, !T, !T)
  %all = exec "tf.TensorListStack"(%end#3, %any) {element_dtype = f32} : 1
  %y = exec "tf.Identity"(%all) : 1
  tfrt.return %y : !T
}

// -----

// Each row is scaled by its index.
func.func private @body(%i: !T, %n: !T, %in: !T, %out: !T, %state: !T) -> (!T, !T, !T, !T, !T, i1) {
  %any = const dense<-1> : tensor<i32>
  %row = exec "tf.TensorListGetItem"(%in, %i, %any) {element_dtype = f32} : 1
  %f = exec "tf.Cast"(%i) {DstT = f32} : 1
  %new = exec "tf.Mul"(%row, %f) : 1
  %filled = exec "tf.TensorListSetItem"(%out, %i, %new) : 1
  %step = const dense<1> : tensor<i32>
  %next = exec "tf.AddV2"(%i, %step) : 1
  %less = exec "tf.Less"(%next, %n) : 1
  %p = tfrt_fallback_async.predicate %less
  tfrt.return %next, %n, %in, %filled, %state, %p : !T, !T, !T, !T, !T, i1
}
func.func @main(%x: !T {chainrt.type = tensor<?x3x4xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %k = const dense<0> : tensor<i32>
  %n = exec "tf.GatherV2"(%s, %k, %zero) : 1
  %t = exec "tf.Identity"(%x) : 1
  %any = const dense<-1> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %in = exec "tf.TensorListFromTensor"(%t, %any) {element_dtype = f32} : 1
  %out = exec "tf.TensorListReserve"(%any, %n) {element_dtype = f32} : 1
  %state = const dense<0.0> : tensor<3x4xf32>
  %less = exec "tf.Less"(%zero, %n) : 1
  %p = tfrt_fallback_async.predicate %less
  %end:5 = tfrt.while %p @body(%zero, %n, %in, %out, %state) parallel_iterations(1)
      : (!T, !T, !T, !T, !T) -> (!T, !T, !T, !T, !T)
  %all = exec "tf.TensorListStack"(%end#3, %any) {element_dtype = f32} : 1
  %y = exec "tf.Identity"(%all) : 1
  tfrt.return %y : !T
}

// -----

// Every other row is left out.
func.func private @body(%i: !T, %n: !T, %in: !T, %out: !T, %state: !T) -> (!T, !T, !T, !T, !T, i1) {
  %any = const dense<-1> : tensor<i32>
  %row = exec "tf.TensorListGetItem"(%in, %i, %any) {element_dtype = f32} : 1
  %k = const dense<0> : tensor<i32>
  %new = exec "tf.Cumsum"(%row, %k) : 1
  %filled = exec "tf.TensorListSetItem"(%out, %i, %new) : 1
  %step = const dense<2> : tensor<i32>
  %next = exec "tf.AddV2"(%i, %step) : 1
  %less = exec "tf.Less"(%next, %n) : 1
  %p = tfrt_fallback_async.predicate %less
  tfrt.return %next, %n, %in, %filled, %state, %p : !T, !T, !T, !T, !T, i1
}
func.func @main(%x: !T {chainrt.type = tensor<?x3x4xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %k = const dense<0> : tensor<i32>
  %n = exec "tf.GatherV2"(%s, %k, %zero) : 1
  %t = exec "tf.Identity"(%x) : 1
  %any = const dense<-1> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %in = exec "tf.TensorListFromTensor"(%t, %any) {element_dtype = f32} : 1
  %out = exec "tf.TensorListReserve"(%any, %n) {element_dtype = f32} : 1
  %state = const dense<0.0> : tensor<3x4xf32>
  %less = exec "tf.Less"(%zero, %n) : 1
  %p = tfrt_fallback_async.predicate %less
  %end:5 = tfrt.while %p @body(%zero, %n, %in, %out, %state) parallel_iterations(1)
      : (!T, !T, !T, !T, !T) -> (!T, !T, !T, !T, !T)
  %all = exec "tf.TensorListStack"(%end#3, %any) {element_dtype = f32} : 1
  %y = exec "tf.Identity"(%all) : 1
  tfrt.return %y : !T
}

// -----

// The first row is left out.
func.func private @body(%i: !T, %n: !T, %in: !T, %out: !T, %state: !T) -> (!T, !T, !T, !T, !T, i1) {
  %any = const dense<-1> : tensor<i32>
  %row = exec "tf.TensorListGetItem"(%in, %i, %any) {element_dtype = f32} : 1
  %k = const dense<0> : tensor<i32>
  %new = exec "tf.Cumsum"(%row, %k) : 1
  %filled = exec "tf.TensorListSetItem"(%out, %i, %new) : 1
  %step = const dense<1> : tensor<i32>
  %next = exec "tf.AddV2"(%i, %step) : 1
  %less = exec "tf.Less"(%next, %n) : 1
  %p = tfrt_fallback_async.predicate %less
  tfrt.return %next, %n, %in, %filled, %state, %p : !T, !T, !T, !T, !T, i1
}
func.func @main(%x: !T {chainrt.type = tensor<?x3x4xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %k = const dense<0> : tensor<i32>
  %n = exec "tf.GatherV2"(%s, %k, %zero) : 1
  %t = exec "tf.Identity"(%x) : 1
  %any = const dense<-1> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %in = exec "tf.TensorListFromTensor"(%t, %any) {element_dtype = f32} : 1
  %out = exec "tf.TensorListReserve"(%any, %n) {element_dtype = f32} : 1
  %state = const dense<0.0> : tensor<3x4xf32>
  %less = exec "tf.Less"(%zero, %n) : 1
  %p = tfrt_fallback_async.predicate %less
  %end:5 = tfrt.while %p @body(%one, %n, %in, %out, %state) parallel_iterations(1)
      : (!T, !T, !T, !T, !T) -> (!T, !T, !T, !T, !T)
  %all = exec "tf.TensorListStack"(%end#3, %any) {element_dtype = f32} : 1
  %y = exec "tf.Identity"(%all) : 1
  tfrt.return %y : !T
}

// -----

// Proved: a recurrent loop goes along the rows, which each have a state.
func.func private @body(%i: !T, %n: !T, %in: !T, %out: !T, %state: !T) -> (!T, !T, !T, !T, !T, i1) {
  %any = const dense<-1> : tensor<i32>
  %row = exec "tf.TensorListGetItem"(%in, %i, %any) {element_dtype = f32} : 1
  %new = exec "tf.AddV2"(%row, %state) : 1
  %filled = exec "tf.TensorListSetItem"(%out, %i, %new) : 1
  %step = const dense<1> : tensor<i32>
  %next = exec "tf.AddV2"(%i, %step) : 1
  %less = exec "tf.Less"(%next, %n) : 1
  %p = tfrt_fallback_async.predicate %less
  tfrt.return %next, %n, %in, %filled, %new, %p : !T, !T, !T, !T, !T, i1
}
func.func @main(%x: !T {chainrt.type = tensor<?x3x4xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %k = const dense<1> : tensor<i32>
  %n = exec "tf.GatherV2"(%s, %k, %zero) : 1
  %o = const dense<[1, 0, 2]> : tensor<3xi32>
  %t = exec "tf.Transpose"(%x, %o) : 1
  %any = const dense<-1> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %in = exec "tf.TensorListFromTensor"(%t, %any) {element_dtype = f32} : 1
  %out = exec "tf.TensorListReserve"(%any, %n) {element_dtype = f32} : 1
  %state = exec "tf.Sum"(%x, %one) : 1
  %less = exec "tf.Less"(%zero, %n) : 1
  %p = tfrt_fallback_async.predicate %less
  %end:5 = tfrt.while %p @body(%zero, %n, %in, %out, %state) parallel_iterations(1)
      : (!T, !T, !T, !T, !T) -> (!T, !T, !T, !T, !T)
  %all = exec "tf.TensorListStack"(%end#3, %any) {element_dtype = f32} : 1
  %y = exec "tf.Transpose"(%all, %o) : 1
  tfrt.return %y : !T
}

// -----

// A step of the recurrent loop sums over the rows.
func.func private @body(%i: !T, %n: !T, %in: !T, %out: !T, %state: !T) -> (!T, !T, !T, !T, !T, i1) {
  %any = const dense<-1> : tensor<i32>
  %row = exec "tf.TensorListGetItem"(%in, %i, %any) {element_dtype = f32} : 1
  %k = const dense<0> : tensor<i32>
  %new = exec "tf.Cumsum"(%row, %k) : 1
  %filled = exec "tf.TensorListSetItem"(%out, %i, %new) : 1
  %step = const dense<1> : tensor<i32>
  %next = exec "tf.AddV2"(%i, %step) : 1
  %less = exec "tf.Less"(%next, %n) : 1
  %p = tfrt_fallback_async.predicate %less
  tfrt.return %next, %n, %in, %filled, %state, %p : !T, !T, !T, !T, !T, i1
}
func.func @main(%x: !T {chainrt.type = tensor<?x3x4xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %k = const dense<1> : tensor<i32>
  %n = exec "tf.GatherV2"(%s, %k, %zero) : 1
  %o = const dense<[1, 0, 2]> : tensor<3xi32>
  %t = exec "tf.Transpose"(%x, %o) : 1
  %any = const dense<-1> : tensor<i32>
  %one = const dense<1> : tensor<i32>
  %in = exec "tf.TensorListFromTensor"(%t, %any) {element_dtype = f32} : 1
  %out = exec "tf.TensorListReserve"(%any, %n) {element_dtype = f32} : 1
  %state = exec "tf.Sum"(%x, %one) : 1
  %less = exec "tf.Less"(%zero, %n) : 1
  %p = tfrt_fallback_async.predicate %less
  %end:5 = tfrt.while %p @body(%zero, %n, %in, %out, %state) parallel_iterations(1)
      : (!T, !T, !T, !T, !T) -> (!T, !T, !T, !T, !T)
  %all = exec "tf.TensorListStack"(%end#3, %any) {element_dtype = f32} : 1
  %y = exec "tf.Transpose"(%all, %o) : 1
  tfrt.return %y : !T
}
