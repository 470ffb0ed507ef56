!C = !tfrt.chain

func.func @halve(%x: i32) -> i32 {
  %two = tfrt.constant.i32 2
  %half, %rest = tfrt.div.i32 %x, %two
  tfrt.return %half : i32
}

func.func @square(%x: i32) -> i32 {
  %y = tfrt.mul.i32 %x, %x
  tfrt.return %y : i32
}

// Prints and counts down; the condition fails at 0, if the loop gets that far.
func.func @countdown(%ch: !C, %n: i32, %stop: i32) -> (!C, i32, i32, i1) {
  %one = tfrt.constant.i32 1
  %printed = tfrt.print.i32 %n, %ch
  %next = "tfrt.minus.i32"(%n, %one, %printed) : (i32, i32, !C) -> i32
  // expected-error @+1 {{runtime error: Divide by zero}}
  %same, %rest = tfrt.div.i32 %next, %next
  %limit = tfrt.mul.i32 %stop, %same
  %again = "tfrt.lessequal.i32"(%limit, %next) : (i32, i32) -> i1
  tfrt.return %printed, %next, %stop, %again : !C, i32, i32, i1
}

func.func @branches() -> (i32, i32, i32, i32, i32) {
  %no = tfrt.constant.i1 0
  %six = tfrt.constant.i32 6
  %minus = tfrt.constant.i32 -1
  %a = tfrt.cond %no @halve @square(%six) : (i32) -> (i32)
  %b = tfrt.case %minus [@square, @halve](%six) : (i32) -> (i32)
  %c = tfrt.once @square(%b) : (i32) -> (i32)
  %d = tfrt.once @square(%c) : (i32) -> (i32)
  %e = tfrt.if %no, %six : (i32) -> (i32) {
    tfrt.return %six : i32
  } else {
    %x, %y, %z = tfrt_test.count3.i32 %six
    tfrt.return %z : i32
  }
  tfrt.return %a, %b, %c, %d, %e : i32, i32, i32, i32, i32
}

func.func @loops() -> (i32, i32) {
  %ch = tfrt.new.chain
  %yes = tfrt.constant.i1 true
  %three = tfrt.constant.i32 3
  %two = tfrt.constant.i32 2
  %zero = tfrt.constant.i32 0
  %a:3 = tfrt.while %yes @countdown(%ch, %three, %two) parallel_iterations(1) : (!C, i32, i32) -> (!C, i32, i32)
  %b:3 = tfrt.while %yes @countdown(%a#0, %two, %zero) parallel_iterations(8) : (!C, i32, i32) -> (!C, i32, i32)
  tfrt.return %a#1, %b#1 : i32, i32
}

// 0..1000 in blocks of 7: the starts add up to 71071.
func.func @parallel() -> i32 {
  %lo = tfrt.constant.i32 0
  %hi = tfrt.constant.i32 1000
  %block = tfrt.constant.i32 7
  %sum = "tfrt_test.atomic.create.i32"() : () -> !test.atomic.i32
  %done = tfrt.parallel_for.i32 %lo to %hi fixed %block, %sum : !test.atomic.i32 {
    %ch = tfrt.new.chain
    %start = "tfrt_test.async_copy.i32"(%lo) : (i32) -> i32
    %added = "tfrt_test.atomic.add.i32"(%sum, %start, %ch) : (!test.atomic.i32, i32, !C) -> !C
    tfrt.return %added : !C
  }
  %total, %read = "tfrt_test.atomic.get.i32"(%sum, %done) : (!test.atomic.i32, !C) -> (i32, !C)
  tfrt.return %total : i32
}

func.func @cancelled() -> (i32, i32) {
  %ch = tfrt.new.chain
  %zero, %after = "tfrt_test.cancel"(%ch) : (!C) -> (i32, !C)
  %never = tfrt.add.i32 %zero, %zero
  tfrt.return %zero, %never : i32, i32
}

func.func @scalars() -> (f32, f64, i64, i1) {
  %0 = tfrt.new.chain
  %half = tfrt.constant.f16 1.0
  %z = tfrt.constant.complex64 1.0, 2.0
  %x = tfrt.constant.f64 -2.75
  %y = tfrt.constant.f32 0.1
  %whole = "tfrt.cast.f64_to_i64"(%x) : (f64) -> i64
  %same = tfrt.equal.i64 %whole, %whole
  %1 = "tfrt.print.f16"(%half, %0) : (f16, !C) -> !C
  %2 = "tfrt.print.complex64"(%z, %1) : (complex<f32>, !C) -> !C
  %3 = tfrt.print.f64 %x, %2
  %4 = tfrt.print.i1 %same, %3
  tfrt.return %y, %x, %whole, %same : f32, f64, i64, i1
}
