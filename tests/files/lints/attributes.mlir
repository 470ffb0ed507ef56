func.func @misspelt(%x: !T) -> (!T, !T, !T) {
  %a = exec "tf.MatMul"(%x, %x) {transposeB = true} : 1
  %b = exec "tf.MatMul"(%a, %x) {transposeB = true} : 1
  %c = exec "tf.Relu"(%x) {alpha = 0.5 : f32} : 1
  tfrt.return %a, %b, %c : !T, !T, !T
}
func.func @declared_internal_or_allowed(%x: !T) -> (!T, !T) {
  %a = exec "tf.MatMul"(%x, %x) {grad_a = false, _output_shapes = [], T = f32} : 1
  %b = exec "tf.Neg"(%x) {note = "mine", chainrt.allow = ["unknown-attribute"]} : 1
  tfrt.return %a, %b : !T, !T
}
