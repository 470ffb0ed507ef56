// Proved: what holds of all rows holds of each.
func.func @main(%ch: !C, %x: !T {chainrt.type = tensor<?x4xf32>}) -> (!C, !T) {
  %f = exec "tf.IsFinite"(%x) : 1
  %k = const dense<[0, 1]> : tensor<2xi32>
  %c = exec "tf.All"(%f, %k) : 1
  %out = exec.seq(%ch) "tf.Assert"(%c, %x) : 0
  tfrt.return %out, %x : !C, !T
}

// -----

// What holds of some row need not hold of each.
func.func @main(%ch: !C, %x: !T {chainrt.type = tensor<?x4xf32>}) -> (!C, !T) {
  %f = exec "tf.IsFinite"(%x) : 1
  %k = const dense<[0, 1]> : tensor<2xi32>
  %c = exec "tf.Any"(%f, %k) : 1
  %out = exec.seq(%ch) "tf.Assert"(%c, %x) : 0
  tfrt.return %out, %x : !C, !T
}

// -----

// Proved: the assertion is guarded, as TensorFlow writes it.
func.func private @holds(%ch: !C, %c: !T, %x: !T) -> !C {
  tfrt.return %ch : !C
}
func.func private @fails(%ch: !C, %c: !T, %x: !T) -> !C {
  %out = exec.seq(%ch) "tf.Assert"(%c, %x) : 0
  tfrt.return %out : !C
}
func.func @main(%ch: !C, %x: !T {chainrt.type = tensor<?x4xf32>}) -> (!C, !T) {
  %f = exec "tf.IsFinite"(%x) : 1
  %k = const dense<[0, 1]> : tensor<2xi32>
  %c = exec "tf.All"(%f, %k) : 1
  %p = tfrt_fallback_async.predicate %c
  %out = tfrt.cond %p @holds @fails(%ch, %c, %x) : (!C, !T, !T) -> (!C)
  tfrt.return %out, %x : !C, !T
}

// -----

// The guarded assertion is about something else.
func.func private @holds(%ch: !C, %c: !T, %x: !T) -> !C {
  tfrt.return %ch : !C
}
func.func private @fails(%ch: !C, %c: !T, %x: !T) -> !C {
  %d = exec "tf.LogicalNot"(%c) : 1
  %out = exec.seq(%ch) "tf.Assert"(%d, %x) : 0
  tfrt.return %out : !C
}
func.func @main(%ch: !C, %x: !T {chainrt.type = tensor<?x4xf32>}) -> (!C, !T) {
  %f = exec "tf.IsFinite"(%x) : 1
  %k = const dense<[0, 1]> : tensor<2xi32>
  %c = exec "tf.All"(%f, %k) : 1
  %p = tfrt_fallback_async.predicate %c
  %out = tfrt.cond %p @holds @fails(%ch, %c, %x) : (!C, !T, !T) -> (!C)
  tfrt.return %out, %x : !C, !T
}

// -----

// The number of rows is asserted.
func.func @main(%ch: !C, %x: !T {chainrt.type = tensor<?x4xf32>}) -> (!C, !T) {
  %s = exec "tf.Shape"(%x) : 1
  %zero = const dense<0> : tensor<i32>
  %k = const dense<0> : tensor<i32>
  %n = exec "tf.GatherV2"(%s, %k, %zero) : 1
  %few = const dense<3> : tensor<i32>
  %c = exec "tf.Greater"(%n, %few) : 1
  %out = exec.seq(%ch) "tf.Assert"(%c, %x) : 0
  tfrt.return %out, %x : !C, !T
}

// -----

// The noise would be drawn once for the batch.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %s = const dense<4> : tensor<1xi32>
  %n = exec "tf.RandomUniform"(%s) {dtype = f32} : 1
  %y = exec "tf.AddV2"(%x, %n) : 1
  tfrt.return %y : !T
}

// -----

// The result is the same for every request.
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
  %y = const dense<1.0> : tensor<4xf32>
  tfrt.return %y : !T
}

// -----

// One function makes two flags, and the branch asserts the one that has not chosen it.
func.func private @all_finite(%x: !T) -> !T {
  %f = exec "tf.IsFinite"(%x) : 1
  %k = const dense<[0, 1]> : tensor<2xi32>
  %all = exec "tf.All"(%f, %k) : 1
  tfrt.return %all : !T
}
func.func private @then(%ch: !C, %x: !T, %flag: !T) -> (!C, !T) {
  tfrt.return %ch, %x : !C, !T
}
func.func private @else(%ch: !C, %x: !T, %flag: !T) -> (!C, !T) {
  %checked = exec.seq(%ch) "tf.Assert"(%flag, %flag) {T = [i1]}
  %y = exec "tf.Neg"(%x) : 1
  tfrt.return %checked, %y : !C, !T
}
func.func @main(%ch: !C, %x: !T {chainrt.type = tensor<?x4xf32>}) -> (!C, !T) {
  %log = exec "tf.Log"(%x) : 1
  %chooser = tfrt.call @all_finite(%log) : (!T) -> !T
  %other = tfrt.call @all_finite(%x) : (!T) -> !T
  %p = tfrt_fallback_async.predicate %chooser
  %r:2 = tfrt.cond %p @then @else(%ch, %x, %other) : (!C, !T, !T) -> (!C, !T)
  tfrt.return %r#0, %r#1 : !C, !T
}
