// flags: --inline
// The first iteration prints and fails. In the second, the error in %n keeps the call from printing.
func.func private @greet(%c: !C, %n: i32) {
  %done = "tfrt_test.print_hello"(%c) : (!C) -> !C
  tfrt.return
}
func.func @main(%c: !C) {
  %two = tfrt.constant.i32 2
  %last:2 = tfrt.repeat.i32 %two, %c, %two : !C, i32 {
    tfrt.call @greet(%c, %two) : (!C, i32) -> ()
    %error = "tfrt_test.fail"() : () -> i32
    tfrt.return %c, %error : !C, i32
  }
  tfrt.return
}
