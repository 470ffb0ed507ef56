// flags: --inline
// Both calls draw from one stream.
func.func private @draw(%c: !C) -> (!C, !T) {
  %s = const dense<[1]> : tensor<1xi32>
  %d, %x = exec.seq(%c) "tf.RandomUniform"(%s) {dtype = f32, seed = 1 : i64, seed2 = 2 : i64} : 1
  tfrt.return %d, %x : !C, !T
}
func.func @main(%c: !C) -> (!C, !T, !T) {
  %c1, %a = tfrt.call @draw(%c) : (!C) -> (!C, !T)
  %c2, %b = tfrt.call @draw(%c1) : (!C) -> (!C, !T)
  tfrt.return %c2, %a, %b : !C, !T, !T
}
