//! Results that TensorFlow rounds too often to be the reference for.

mod common;

use common::{program, session, tensor};

/// The sum passes 256, from where bf16 no longer counts in ones, and comes back to 3.
#[test]
fn a_filter_gradient_in_bf16_is_rounded_once() {
    let program = program(
        r#"func.func @main(%terms: !T) -> !T {
          %ones = const dense<1.0> : tensor<3x1x301x1xbf16>
          %sizes = const dense<1> : tensor<4xi32>
          %narrow = exec "tf.Cast"(%terms) {DstT = bf16} : 1
          %sum = exec "tf.Conv2DBackpropFilter"(%ones, %sizes, %narrow) {padding = "VALID", strides = [1, 1, 1, 1]} : 1
          %wide = exec "tf.Cast"(%sum) {DstT = f32} : 1
          tfrt.return %wide : !T
        }"#,
    );
    let mut terms = vec![1.0_f32; 3 * 301];
    terms[453..].fill(-1.0);
    let results = session(&program, 2).call("main", [tensor(&[3, 1, 301, 1], &terms)]);
    assert_eq!(results.unwrap(), [tensor(&[1, 1, 1, 1], &[3.0_f32])]);
}
