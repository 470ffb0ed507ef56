// flags: --inline
!C = !tfrt.chain

func.func private @double(%x: i32) -> i32 {
  %two = tfrt.constant.i32 2
  %y = tfrt.repeat.i32 %two, %x : i32 {
    tfrt.return %x : i32
  }
  %z = tfrt.mul.i32 %y, %two
  tfrt.return %z : i32
}

func.func private @quadruple(%x: i32) -> i32 {
  %a = tfrt.call @double(%x) : (i32) -> i32
  %b = tfrt.call @double(%a) : (i32) -> i32
  tfrt.return %b : i32
}

func.func private @recursive(%x: i32) -> i32 {
  %y = tfrt.call @recursive(%x) : (i32) -> i32
  tfrt.return %y : i32
}

// Only the call makes this print and this result wait for %ch.
func.func private @ignores_its_chain(%ch: !C, %x: i32) -> i32 {
  %new = tfrt.new.chain
  %printed = tfrt.print.i32 %x, %new
  tfrt.return %x : i32
}

// Nothing but a call can make an op without operands wait.
func.func private @fails(%ch: !C) {
  %error = "tfrt_test.fail"() : () -> i32
  tfrt.return
}

// An op of corert has no key, so a copy of it would have a table of its own.
func.func private @table(%cpu: !corert.ophandler) -> !corert.tensorhandle {
  %table = corert.executeop(%cpu) "tf.MutableHashTableV2"() {key_dtype = i32, value_dtype = i32} : 1
  tfrt.return %table : !corert.tensorhandle
}

func.func @main(%ch: !C, %x: i32, %cpu: !corert.ophandler) -> i32 {
  %a = tfrt.call @quadruple(%x) : (i32) -> i32
  %b = tfrt.call @recursive(%a) : (i32) -> i32
  %first = tfrt.print.i32 %x, %ch
  %c = tfrt.call @ignores_its_chain(%first, %b) : (!C, i32) -> i32
  tfrt.call @fails(%first) : (!C) -> ()
  %table = tfrt.call @table(%cpu) : (!corert.ophandler) -> !corert.tensorhandle
  tfrt.return %c : i32
}
