// flags: --canonicalize
!T = !tfrt_fallback.tf_tensor
!H = !corert.tensorhandle
!C = !tfrt.chain

func.func @conversions(%cpu: !corert.ophandler, %h: !H, %t: !T) -> (!T, !T, !T, !T, !T) {
  %seven = corert.executeop(%cpu) "tf.Const"() {dtype = i32, value = dense<7> : tensor<i32>} : 1
  %again = corert.const_dense_tensor dense<7> : tensor<i32>
  %word = corert.const_string_tensor {shape = [], value = ["w"]}
  %r:4 = tfrt_fallback_async.corert_tensorhandle_to_fallback_tensor %h, %seven, %word, %again {device = "cpu"} : (!H, !H, !H, !H) -> (!T, !T, !T, !T)
  %there = tfrt_fallback_async.fallback_tensor_to_corert_tensorhandle %t {device = "cpu"} : (!T) -> (!H)
  %back = tfrt_fallback_async.corert_tensorhandle_to_fallback_tensor %there {device = "cpu"} : (!H) -> (!T)
  tfrt.return %r#0, %r#1, %r#2, %r#3, %back : !T, !T, !T, !T, !T
}

// Only the first merge goes. Upstream would also drop operands of the second, and with them an ordering.
func.func @merges(%a: !C, %b: !C, %x: i32) -> (!C, !C, !C, !C, i32) {
  %single = tfrt.merge.chains %a : !C
  %both = tfrt.merge.chains %a, %b : !C, !C
  %of_value = tfrt.merge.chains %x : i32
  %unused = tfrt.add.i32 %x, %x
  %effect = tfrt.print.i32 %x, %b
  tfrt.return %single, %both, %of_value, %b, %x : !C, !C, !C, !C, i32
}

// Each result waits for the print, through the handler or through the other operand, so nothing is folded.
func.func @orders(%ch: !C, %x: i32) -> (!T, !T) {
  %printed = tfrt.print.i32 %x, %ch
  %cpu = corert.get_op_handler %printed "cpu"
  %late = corert.executeop(%cpu) "tf.Const"() {dtype = i32, value = dense<7> : tensor<i32>} : 1
  %early = corert.const_dense_tensor dense<8> : tensor<i32>
  %r:2 = tfrt_fallback_async.corert_tensorhandle_to_fallback_tensor %late, %early {device = "cpu"} : (!H, !H) -> (!T, !T)
  tfrt.return %r#0, %r#1 : !T, !T
}
