// flags: -pass-pipeline=builtin.module(func.func(cse),symbol-dce)
!T = !tfrt_fallback.tf_tensor

func.func private @dropped() {
  tfrt.call @dropped() : () -> ()
  tfrt.return
}

func.func private @named_in_an_attribute() {
  tfrt.return
}

func.func private @offered() {
  tfrt.return
}

func.func @offers(%ch: !tfrt.chain, %server: !T, %name: !T) {
  %done = tfrt_fallback_async.executeop.seq(%ch) key(9) cost(1) device("") "tf.RpcServerRegister"(%server, %name) {f = "offered"}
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

// These are pure to MLIR, but their kernels draw, check, or are not known.
func.func @kernels_with_effects(%ch: !tfrt.chain, %x: !T) -> (!T, !T) {
  %a = tfrt_fallback_async.executeop key(4) cost(1) device("") "tf.RandomUniform"(%x) {dtype = f32} : 1
  %b = tfrt_fallback_async.executeop key(4) cost(1) device("") "tf.RandomUniform"(%x) {dtype = f32} : 1
  tfrt_fallback_async.executeop key(5) cost(1) device("") "tf.Assert"(%x, %x)
  %c = tfrt_fallback_async.executeop key(6) cost(1) device("") "my.Custom"(%x) : 1
  %made = tfrt_fallback_async.createop(%ch) key(7) device("") "tf.RandomUniform"() {dtype = f32} num_args(1)
  %d = tfrt_fallback_async.executeop key(7) cost(1) device("") "tf.Neg"(%x) : 1
  tfrt.return %a, %b : !T, !T
}
