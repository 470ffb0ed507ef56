// `executeop.allocator` takes an op's results and temporaries from an allocator. This arena has room for two
// intermediates of four floats; with a longer input, the op that asks for too much fails with "out of memory".
//
//   chainrt run examples/executeop_allocator.mlir --input 'x=[-4,9,-16,25]' --memory-stats

!tensor = !tfrt_fallback.tf_tensor

func.func @root_of_size(%x: !tensor) -> !tensor {
  %arena = "chainrt.allocator"() {kind = "arena", capacity = 32 : i64, name = "scratch"}
      : () -> !tfrt_fallback.tf_allocator
  %size = tfrt_fallback_async.executeop.allocator(%arena) key(0) cost(10) device("CPU:0") "tf.Abs"(%x) {T = f32} : 1
  // The result keeps the arena alive for as long as the caller holds it.
  %root = tfrt_fallback_async.executeop.allocator(%arena) key(1) cost(10) device("CPU:0") "tf.Sqrt"(%size) {T = f32} : 1
  tfrt.return %root : !tensor
}
