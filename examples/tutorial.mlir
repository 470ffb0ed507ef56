// The program that docs/writing.md builds: it scores words, grows the scores in a loop, and keeps a running total.
//
//   chainrt run examples/tutorial.mlir --cpu-devices 2 --input 'words=["good","bad","so-so"]' --input steps=3

!tensor = !tfrt_fallback.tf_tensor
!chain = !tfrt.chain

func.func @fill(%start: !chain) -> !chain attributes {chainrt.initializer} {
  %total = tfrt_fallback_async.executeop key(0) cost(1) device("CPU:0")
      "tf.VarHandleOp"() {dtype = f32, shape = #corert.shape<>, shared_name = "total"} : 1
  %zero = tfrt_fallback_async.const_dense_tensor dense<0.0> : tensor<f32>
  %zeroed = tfrt_fallback_async.executeop.seq(%start) key(1) cost(1) device("CPU:0")
      "tf.AssignVariableOp"(%total, %zero) {dtype = f32}

  %table = tfrt_fallback_async.executeop key(2) cost(1) device("CPU:0")
      "tf.HashTableV2"() {key_dtype = !corert.string, value_dtype = f32, shared_name = "scores"} : 1
  %keys = tfrt_fallback_async.const_string_tensor {shape = [2], value = ["good", "bad"]}
  %values = tfrt_fallback_async.const_dense_tensor dense<[2.0, -1.0]> : tensor<2xf32>
  %filled = tfrt_fallback_async.executeop.seq(%start) key(3) cost(1) device("CPU:0")
      "tf.LookupTableImportV2"(%table, %keys, %values)

  %done = tfrt.merge.chains %zeroed, %filled : !chain, !chain
  tfrt.return %done : !chain
}

func.func private @double(%left: !tensor, %scores: !tensor) -> (!tensor, !tensor, i1) {
  %one = tfrt_fallback_async.const_dense_tensor dense<1> : tensor<i32>
  %fewer = tfrt_fallback_async.executeop key(4) cost(1) device("CPU:0") "tf.Sub"(%left, %one) : 1
  %doubled = tfrt_fallback_async.executeop key(5) cost(1) device("CPU:1") "tf.AddV2"(%scores, %scores) : 1
  %again = tfrt_fallback_async.predicate %fewer
  tfrt.return %fewer, %doubled, %again : !tensor, !tensor, i1
}

func.func @score(
    %start: !chain,
    %words: !tensor {chainrt.type = tensor<?x!corert.string>},
    %steps: !tensor {chainrt.type = tensor<i32>}
) -> (!chain, !tensor {tf_saved_model.index_path = ["scores"]}, !tensor {tf_saved_model.index_path = ["total"]}) {
  // The table.
  %table = tfrt_fallback_async.executeop key(2) cost(1) device("CPU:0")
      "tf.HashTableV2"() {key_dtype = !corert.string, value_dtype = f32, shared_name = "scores"} : 1
  %default = tfrt_fallback_async.const_dense_tensor dense<0.0> : tensor<f32>
  %looked_up, %found = tfrt_fallback_async.executeop.seq(%start) key(6) cost(1) device("CPU:0")
      "tf.LookupTableFindV2"(%table, %words, %default) : 1

  // The loop, on the second device.
  %sent = "chainrt.device_put"(%found) {device = "CPU:1"} : (!tensor) -> !tensor
  %any = tfrt_fallback_async.predicate %steps
  %left, %grown = tfrt.while %any @double(%steps, %sent) : (!tensor, !tensor) -> (!tensor, !tensor)
  %scores = "chainrt.device_get"(%grown) : (!tensor) -> !tensor

  // The sum, in memory of its own.
  %arena = "chainrt.allocator"() {kind = "arena", capacity = 256, name = "sums"} : () -> !tfrt_fallback.tf_allocator
  %axis = tfrt_fallback_async.const_dense_tensor dense<0> : tensor<i32>
  %sum = tfrt_fallback_async.executeop.allocator(%arena) key(7) cost(1) device("CPU:0") "tf.Sum"(%scores, %axis) : 1

  // The variable.
  %total = tfrt_fallback_async.executeop key(0) cost(1) device("CPU:0")
      "tf.VarHandleOp"() {dtype = f32, shape = #corert.shape<>, shared_name = "total"} : 1
  %added = tfrt_fallback_async.executeop.seq(%looked_up) key(8) cost(1) device("CPU:0")
      "tf.AssignAddVariableOp"(%total, %sum) {dtype = f32}
  %done, %so_far = tfrt_fallback_async.executeop.seq(%added) key(9) cost(1) device("CPU:0")
      "tf.ReadVariableOp"(%total) {dtype = f32} : 1
  tfrt.return %done, %scores, %so_far : !chain, !tensor, !tensor
}
