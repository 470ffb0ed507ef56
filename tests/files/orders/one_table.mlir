// flags: --inline
// Both calls fill one table.
func.func private @remember(%c: !C, %k: !T) -> (!C, !T) {
  %seen = exec "tf.MutableHashTableV2"() {key_dtype = i32, value_dtype = i32} : 1
  %c1 = exec.seq(%c) "tf.LookupTableInsertV2"(%seen, %k, %k)
  %c2, %n = exec.seq(%c1) "tf.LookupTableSizeV2"(%seen) : 1
  tfrt.return %c2, %n : !C, !T
}
func.func @main(%c: !C) -> (!C, !T) {
  %a = const dense<7> : tensor<i32>
  %b = const dense<8> : tensor<i32>
  %c1, %m = tfrt.call @remember(%c, %a) : (!C, !T) -> (!C, !T)
  %c2, %n = tfrt.call @remember(%c1, %b) : (!C, !T) -> (!C, !T)
  tfrt.return %c2, %n : !C, !T
}
