// A forgotten chain: the read takes %opened where it should take %added, so it may or may not see the deposit.
//
//   chainrt check examples/race.mlir
//   chainrt run examples/race.mlir --input amount=25 --shuffle-runs 10

!tensor = !tfrt_fallback.tf_tensor

func.func @deposit(%start: !tfrt.chain, %amount: !tensor {chainrt.type = tensor<i32>}) -> (!tfrt.chain, !tensor) {
  %hundred = tfrt_fallback_async.const_dense_tensor dense<100> : tensor<i32>
  %balance = tfrt_fallback_async.executeop key(0) cost(1) device("CPU:0")
      "tf.VarHandleOp"() {dtype = i32, shared_name = "balance"} : 1
  %opened = tfrt_fallback_async.executeop.seq(%start) key(1) cost(1) device("CPU:0")
      "tf.AssignVariableOp"(%balance, %hundred) {dtype = i32}
  %added = tfrt_fallback_async.executeop.seq(%opened) key(2) cost(1) device("CPU:0")
      "tf.AssignAddVariableOp"(%balance, %amount) {dtype = i32}
  %read, %total = tfrt_fallback_async.executeop.seq(%opened) key(3) cost(1) device("CPU:0")
      "tf.ReadVariableOp"(%balance) {dtype = i32} : 1
  %done = tfrt.merge.chains %added, %read : !tfrt.chain, !tfrt.chain
  tfrt.return %done, %total : !tfrt.chain, !tensor
}
