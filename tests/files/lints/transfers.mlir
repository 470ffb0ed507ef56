// flags: --transfer-guard disallow --transfer-guard device_to_host=log
func.func @main(%x: !T {chainrt.type = tensor<8xf32>}) -> (!T, !T) {
  %two = const dense<2.0> : tensor<f32>
  %put = "chainrt.device_put"(%x) {device = "GPU:0"} : (!T) -> !T
  %fine = exec "tf.Mul"(%put, %two) : 1 @ GPU:0
  %there = exec "tf.AddV2"(%x, %fine) : 1 @ GPU:0
  %back = exec "tf.Neg"(%there) : 1
  tfrt.return %fine, %back : !T, !T
}
