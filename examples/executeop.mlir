// `executeop` runs a TensorFlow op that has no side effects. Data alone orders such ops: the two squares may run at
// the same time, and the sum waits for both.
//
//   chainrt run examples/executeop.mlir --input 'a=[3,5]' --input 'b=[4,12]'

!tensor = !tfrt_fallback.tf_tensor

func.func @hypotenuse(%a: !tensor, %b: !tensor) -> !tensor {
  // `key` names the kernel, `cost` is a hint for scheduling, and `: 1` counts the results.
  %aa = tfrt_fallback_async.executeop key(0) cost(100) device("CPU:0") "tf.Square"(%a) {T = f32} : 1
  %bb = tfrt_fallback_async.executeop key(1) cost(100) device("CPU:0") "tf.Square"(%b) {T = f32} : 1
  %sum = tfrt_fallback_async.executeop key(2) cost(100) device("CPU:0") "tf.AddV2"(%aa, %bb) {T = f32} : 1
  %c = tfrt_fallback_async.executeop key(3) cost(100) device("CPU:0") "tf.Sqrt"(%sum) {T = f32} : 1
  tfrt.return %c : !tensor
}
