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

// Only the call makes this print wait for %ch, so it stays a call.
func.func private @ignores_its_chain(%ch: !C, %x: i32) {
  %new = tfrt.new.chain
  %printed = tfrt.print.i32 %x, %new
  tfrt.return
}

func.func @main(%ch: !C, %x: i32) -> i32 {
  %a = tfrt.call @quadruple(%x) : (i32) -> i32
  %b = tfrt.call @recursive(%a) : (i32) -> i32
  tfrt.call @ignores_its_chain(%ch, %b) : (!C, i32) -> ()
  tfrt.return %b : i32
}
