// `executeop.seq.allocator` has both a chain and an allocator. The lookup must follow the assignment, and its result
// comes from a pool. With `createop`, a kernel is built once, when the session starts, and found by its key.
//
//   chainrt run examples/executeop_seq_allocator.mlir --input 'ids=[2,0]' --memory-stats

!tensor = !tfrt_fallback.tf_tensor

func.func @_tfrt_fallback_init(%start: !tfrt.chain) -> !tfrt.chain {
  %done = tfrt_fallback_async.createop(%start) key(2) device("CPU:0") "tf.ResourceGather"() {dtype = f32} num_args(2)
  tfrt.return %done : !tfrt.chain
}

func.func @embed(%start: !tfrt.chain, %ids: !tensor) -> (!tfrt.chain, !tensor) {
  %pool = "chainrt.allocator"() {kind = "pool", name = "rows"} : () -> !tfrt_fallback.tf_allocator
  %values = tfrt_fallback_async.const_dense_tensor dense<[[0.0, 0.5], [1.0, 1.5], [2.0, 2.5]]> : tensor<3x2xf32>
  %table = tfrt_fallback_async.executeop key(0) cost(1) device("CPU:0") "tf.VarHandleOp"()
      {dtype = f32, shape = #corert.shape<3x2>, shared_name = "table"} : 1

  %filled = tfrt_fallback_async.executeop.seq(%start) key(1) cost(1) device("CPU:0")
      "tf.AssignVariableOp"(%table, %values) {dtype = f32}
  %done, %rows = tfrt_fallback_async.executeop.seq.allocator(%filled, %pool) key(2) cost(10) device("CPU:0")
      "tf.ResourceGather"(%table, %ids) {dtype = f32} : 1
  tfrt.return %done, %rows : !tfrt.chain, !tensor
}
