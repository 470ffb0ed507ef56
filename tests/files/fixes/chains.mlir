!T = !tfrt_fallback.tf_tensor
!C = !tfrt.chain

func.func @no_chain_at_all(%v: !T, %x: !T, %pool: !tfrt_fallback.tf_allocator) -> !T {
  // The write.
  tfrt_fallback_async.executeop key(0) cost(1) device("CPU:0") "tf.AssignVariableOp"(%v, %x)
  %y = tfrt_fallback_async.executeop.allocator(%pool) key(1) cost(1) device("CPU:0") "tf.ReadVariableOp"(%v) {dtype = f32} : 1
  tfrt.return %y : !T
}

func.func @a_merge_grows(%start: !C, %v: !T, %w: !T, %x: !T) -> !C {
  %first = tfrt_fallback_async.executeop.seq(%start) key(2) cost(1) device("CPU:0") "tf.AssignVariableOp"(%v, %x)
  %second = tfrt_fallback_async.executeop.seq(%start) key(3) cost(1) device("CPU:0") "tf.AssignVariableOp"(%w, %x)
  %both = tfrt.merge.chains %first : !C  // This comment stays at the end.
  tfrt.return %both : !C
}

func.func @a_region_shares_the_name(%in: !C, %n: i32) -> !C {
  %before = tfrt.print.i32 %n, %in
  %after, %m = tfrt.repeat.i32 %n, %in, %n : !C, i32 {
    %before = tfrt.print.i32 %n, %in
    tfrt.return %before, %n : !C, i32
  }
  tfrt.return %after : !C
}

func.func @an_op_without_a_chain_operand(%i: !T, %x: !T) -> !T {
  %array, %flow = tfrt_fallback_async.executeop key(4) cost(1) device("CPU:0") "tf.TensorArrayV3"(%i) {dtype = f32} : 2
  %written = tfrt_fallback_async.executeop key(5) cost(1) device("CPU:0") "tf.TensorArrayWriteV3"(%array, %i, %x, %flow) : 1
  %y = tfrt_fallback_async.executeop key(6) cost(1) device("CPU:0") "tf.TensorArrayReadV3"(%array, %i, %flow) {dtype = f32} : 1
  tfrt.return %y : !T
}

func.func @on_handles(%ch: !C, %cpu: !corert.ophandler, %v: !corert.tensorhandle) -> !C {
  corert.executeop(%cpu) "tf.AssignVariableOp"(%v, %v)
  tfrt.return %ch : !C
}

func.func @allowed(%ch: !C, %n: i32) attributes {chainrt.allow = ["race"]} {
  %one = tfrt.print.i32 %n, %ch
  %other = tfrt.print.i32 %n, %ch
  tfrt.return
}
