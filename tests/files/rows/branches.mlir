// Proved: a call.
func.func private @else(%x: !T) -> !T {
  %k = const dense<1> : tensor<i32>
  %y = exec "tf.Cumsum"(%x, %k) : 1
  tfrt.return %y : !T
}
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %y = tfrt.call @else(%x) : (!T) -> !T
  tfrt.return %y : !T
}

// -----

// The callee sums over the rows.
func.func private @else(%x: !T) -> !T {
  %k = const dense<0> : tensor<i32>
  %y = exec "tf.Cumsum"(%x, %k) : 1
  tfrt.return %y : !T
}
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %y = tfrt.call @else(%x) : (!T) -> !T
  tfrt.return %y : !T
}

// -----

// Proved: the length of the rows chooses.
func.func private @then(%x: !T) -> !T {
  %y = exec "tf.Neg"(%x) : 1
  tfrt.return %y : !T
}
func.func private @else(%x: !T) -> !T {
  %k = const dense<1> : tensor<i32>
  %y = exec "tf.Cumsum"(%x, %k) : 1
  tfrt.return %y : !T
}
func.func @main(%x: !T {chainrt.type = tensor<?x?xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %k = const dense<1> : tensor<i32>
  %n = exec "tf.GatherV2"(%s, %k, %zero) : 1
  %few = const dense<3> : tensor<i32>
  %c = exec "tf.Less"(%n, %few) : 1
  %p = tfrt_fallback_async.predicate %c
  %y = tfrt.cond %p @then @else(%x) : (!T) -> (!T)
  tfrt.return %y : !T
}

// -----

// One branch sums over the rows.
func.func private @then(%x: !T) -> !T {
  %y = exec "tf.Neg"(%x) : 1
  tfrt.return %y : !T
}
func.func private @else(%x: !T) -> !T {
  %k = const dense<0> : tensor<i32>
  %y = exec "tf.Cumsum"(%x, %k) : 1
  tfrt.return %y : !T
}
func.func @main(%x: !T {chainrt.type = tensor<?x?xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %k = const dense<1> : tensor<i32>
  %n = exec "tf.GatherV2"(%s, %k, %zero) : 1
  %few = const dense<3> : tensor<i32>
  %c = exec "tf.Less"(%n, %few) : 1
  %p = tfrt_fallback_async.predicate %c
  %y = tfrt.cond %p @then @else(%x) : (!T) -> (!T)
  tfrt.return %y : !T
}

// -----

// The number of rows chooses.
func.func private @then(%x: !T) -> !T {
  %y = exec "tf.Neg"(%x) : 1
  tfrt.return %y : !T
}
func.func private @else(%x: !T) -> !T {
  %k = const dense<1> : tensor<i32>
  %y = exec "tf.Cumsum"(%x, %k) : 1
  tfrt.return %y : !T
}
func.func @main(%x: !T {chainrt.type = tensor<?x?xf32>}) -> !T {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %k = const dense<0> : tensor<i32>
  %n = exec "tf.GatherV2"(%s, %k, %zero) : 1
  %few = const dense<3> : tensor<i32>
  %c = exec "tf.Less"(%n, %few) : 1
  %p = tfrt_fallback_async.predicate %c
  %y = tfrt.cond %p @then @else(%x) : (!T) -> (!T)
  tfrt.return %y : !T
}

// -----

// The data choose.
func.func private @then(%x: !T) -> !T {
  %y = exec "tf.Neg"(%x) : 1
  tfrt.return %y : !T
}
func.func private @else(%x: !T) -> !T {
  %k = const dense<1> : tensor<i32>
  %y = exec "tf.Cumsum"(%x, %k) : 1
  tfrt.return %y : !T
}
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %f = exec "tf.IsFinite"(%x) : 1
  %k = const dense<[0, 1]> : tensor<2xi32>
  %c = exec "tf.All"(%f, %k) : 1
  %p = tfrt_fallback_async.predicate %c
  %y = tfrt.cond %p @then @else(%x) : (!T) -> (!T)
  tfrt.return %y : !T
}

// -----

// The function calls itself.
func.func private @again(%x: !T) -> !T {
  %y = tfrt.call @again(%x) : (!T) -> !T
  tfrt.return %y : !T
}
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %y = tfrt.call @again(%x) : (!T) -> !T
  tfrt.return %y : !T
}
