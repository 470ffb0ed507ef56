// flags: -pass-pipeline=builtin.module(func.func(cse),symbol-dce)
!T = !tfrt_fallback.tf_tensor

func.func private @dropped() {
  tfrt.call @dropped() : () -> ()
  tfrt.return
}

func.func private @named_in_an_attribute() {
  tfrt.return
}

// Different keys are different kernels, and effects are never shared.
func.func @main(%ch: !tfrt.chain, %x: !T) -> (!T, !T, !T) attributes {uses = [{deep = @named_in_an_attribute}]} {
  %a = tfrt_fallback_async.executeop key(0) cost(1) device("") "tf.Neg"(%x) : 1
  %b = tfrt_fallback_async.executeop key(0) cost(1) device("") "tf.Neg"(%x) : 1
  %c = tfrt_fallback_async.executeop key(1) cost(1) device("") "tf.Neg"(%x) : 1
  %d = tfrt_fallback_async.executeop key(2) cost(1) device("") "tf.Abs"(%a) : 1
  %e = tfrt_fallback_async.executeop key(2) cost(1) device("") "tf.Abs"(%b) : 1
  %f = tfrt_fallback_async.executeop.seq(%ch) key(3) cost(1) device("") "tf.NoOp"()
  %g = tfrt_fallback_async.executeop.seq(%ch) key(3) cost(1) device("") "tf.NoOp"()
  tfrt.return %c, %d, %e : !T, !T, !T
}
