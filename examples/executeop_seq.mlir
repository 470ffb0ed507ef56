// `executeop.seq` runs an op that has side effects. It waits for a chain and gives a new one, and nothing else says
// which of two such ops comes first. Here the chain puts one read before the deposit and one after it.
//
//   chainrt run examples/executeop_seq.mlir --input amount=25

!tensor = !tfrt_fallback.tf_tensor

func.func @deposit(%start: !tfrt.chain, %amount: !tensor)
    -> (!tfrt.chain, !tensor {tf_saved_model.index_path = ["before"]}, !tensor {tf_saved_model.index_path = ["after"]}) {
  %hundred = tfrt_fallback_async.const_dense_tensor dense<100> : tensor<i32>
  %balance = tfrt_fallback_async.executeop key(0) cost(1) device("CPU:0") "tf.VarHandleOp"()
      {dtype = i32, shape = #corert.shape<>, shared_name = "balance"} : 1

  %opened = tfrt_fallback_async.executeop.seq(%start) key(1) cost(1) device("CPU:0")
      "tf.AssignVariableOp"(%balance, %hundred) {dtype = i32}
  // A read is a snapshot: %before stays 100 when the variable changes.
  %read, %before = tfrt_fallback_async.executeop.seq(%opened) key(2) cost(1) device("CPU:0")
      "tf.ReadVariableOp"(%balance) {dtype = i32} : 1
  %added = tfrt_fallback_async.executeop.seq(%read) key(3) cost(1) device("CPU:0")
      "tf.AssignAddVariableOp"(%balance, %amount) {dtype = i32}
  %done, %after = tfrt_fallback_async.executeop.seq(%added) key(4) cost(1) device("CPU:0")
      "tf.ReadVariableOp"(%balance) {dtype = i32} : 1
  tfrt.return %done, %before, %after : !tfrt.chain, !tensor, !tensor
}
