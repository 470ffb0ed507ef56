// Release 0.1 wrote the other files of this folder from this program, and every later release must read them.
// Each holds the state after one call of @main with amount = [1, 2] and label = "first".
!t = !tfrt_fallback.tf_tensor
!c = !tfrt.chain

func.func @start(%c0: !c) -> !c attributes {chainrt.initializer} {
  %total = tfrt_fallback_async.executeop key(0) cost(1) device("CPU:0") "tf.VarHandleOp"() {container = "books", dtype = f32, shape = #corert.shape<2>, shared_name = "total"} : 1
  %labels = tfrt_fallback_async.executeop key(1) cost(1) device("CPU:0") "tf.VarHandleOp"() {dtype = !corert.string, shared_name = "label"} : 1
  %zeros = tfrt_fallback_async.const_dense_tensor dense<0.0> : tensor<2xf32>
  %none = tfrt_fallback_async.const_string_tensor {shape = [], value = ["none"]}
  %c1 = tfrt_fallback_async.executeop.seq(%c0) key(2) cost(1) device("CPU:0") "tf.AssignVariableOp"(%total, %zeros) {dtype = f32}
  %c2 = tfrt_fallback_async.executeop.seq(%c1) key(3) cost(1) device("CPU:0") "tf.AssignVariableOp"(%labels, %none) {dtype = !corert.string}
  tfrt.return %c2 : !c
}

func.func @main(%c0: !c, %amount: !t, %label: !t) -> (!c, !t, !t) {
  %total = tfrt_fallback_async.executeop key(4) cost(1) device("CPU:0") "tf.VarHandleOp"() {container = "books", dtype = f32, shape = #corert.shape<2>, shared_name = "total"} : 1
  %labels = tfrt_fallback_async.executeop key(5) cost(1) device("CPU:0") "tf.VarHandleOp"() {dtype = !corert.string, shared_name = "label"} : 1
  %seen = tfrt_fallback_async.executeop key(6) cost(1) device("CPU:0") "tf.MutableHashTableV2"() {key_dtype = !corert.string, shared_name = "seen", value_dtype = !corert.string} : 1
  %c1 = tfrt_fallback_async.executeop.seq(%c0) key(7) cost(1) device("CPU:0") "tf.AssignAddVariableOp"(%total, %amount) {dtype = f32}
  %c2, %sum = tfrt_fallback_async.executeop.seq(%c1) key(8) cost(1) device("CPU:0") "tf.ReadVariableOp"(%total) {dtype = f32} : 1
  %c3, %last = tfrt_fallback_async.executeop.seq(%c2) key(9) cost(1) device("CPU:0") "tf.ReadVariableOp"(%labels) {dtype = !corert.string} : 1
  %c4 = tfrt_fallback_async.executeop.seq(%c3) key(10) cost(1) device("CPU:0") "tf.AssignVariableOp"(%labels, %label) {dtype = !corert.string}
  %c5 = tfrt_fallback_async.executeop.seq(%c4) key(11) cost(1) device("CPU:0") "tf.LookupTableInsertV2"(%seen, %label, %label)
  tfrt.return %c5, %sum, %last : !c, !t, !t
}
