!C = !tfrt.chain
!H = !corert.tensorhandle

func.func private @same(%x: i32) -> i32 {
  tfrt.return %x : i32
}
func.func private @"loop/body"(i32) -> (i32, i1) attributes {tfrt.native}
func.func private @block(i32, i32, i32) -> !C
func.func private @on_handles(!C, !H) -> (!C, !H)

func.func @calls(%ch: !C, %p: i1, %x: i32, %h: !H) {
  %a = tfrt.call @same(%x) {note} : (i32) -> i32
  %b = tfrt.once @same(%a) : (i32) -> (i32)
  %c = tfrt.cond %p @same @same(%b) : (i32) -> (i32)
  %d = tfrt.case %c [@same, @same](%c) : (i32) -> (i32)
  %e = tfrt.while %p @"loop/body"(%d) parallel_iterations(4) : (i32) -> (i32)
  %f = tfrt.parallel_call.i32 %a to %b fixed %c @block(%e) : i32
  %g:2 = corert.cond %h @on_handles @on_handles (%ch, %h) : (!H) -> (!H)
  %i:2 = corert.while @on_handles @on_handles (%g#0, %g#1) : (!H) -> (!H)
  %cpu = corert.get_op_handler %ch "cpu"
  %j:2 = corert.executeop.seq(%cpu, %ch) "tf.Relu"(%i#1) {T = f32} : 1
  tfrt.return
}

func.func @regions(%p: i1, %x: i32) {
  %pair:2 = tfrt.div.i32 %x, %x
  %a = tfrt.if %p, %pair#1 attributes {note} : (i32) -> i32 {
    tfrt.return %pair#1 : i32
  } else {
    %x = tfrt.constant.i32 -7
    tfrt.return %x : i32
  }
  tfrt.if %p : () -> () {
    %z = tfrt.constant.complex64 1.0, -2.0
    tfrt.return
  }
  %b = tfrt.repeat.i32 %x, %x : i32 {
    %y = tfrt_test.do.async %x : (i32) -> (i32) {
      tfrt.return %x : i32
    }
    tfrt.return %y : i32
  }
  %c = tfrt.parallel_for.i32 %a to %b fixed %x, %p : i1 {
    %sum = tfrt.add.i32 %a, %b
    tfrt.return
  }
  // One operand twice cannot be two arguments of one name, so this stays generic.
  "tfrt_test.do.async"(%x, %x) ({
  ^bb0(%u: i32, %v: i32):
    tfrt.return
  }) : (i32, i32) -> ()
  tfrt.return
}
