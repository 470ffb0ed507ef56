//! Tensor lists in loops.

mod common;

use std::time::Duration;

use chainrt::{Result, RunOptions, Tensor};
use common::{program, session};

/// Runs `body`, which makes `%next` of `%list`, on a list that starts empty, and gives the length that it ends with.
fn length_after(iterations: i32, dtype: &str, body: &str) -> Result<Vec<Tensor>> {
    let program = program(&format!(
        r#"func.func @main() -> !T {{
          %none = const dense<-1> : tensor<i32>
          %empty = exec "tf.EmptyTensorList"(%none, %none) {{element_dtype = {dtype}}} : 1
          %trips = tfrt.constant.i32 {iterations}
          %last = tfrt.repeat.i32 %trips, %empty : !T {{
            %list = exec "tf.Identity"(%empty) : 1
            %any = const dense<-1> : tensor<i32>
            {body}
            tfrt.return %next : !T
          }}
          %length = exec "tf.TensorListLength"(%last) : 1
          tfrt.return %length : !T
        }}"#
    ));
    let mut options = RunOptions::default();
    options.timeout = Some(Duration::from_secs(60));
    session(&program, 2).call_with("main", [], &options)
}

/// If each iteration copied the list, billions of items would be copied, and the call would time out.
#[test]
fn a_list_is_changed_in_place_at_its_last_use() {
    let body = r#"
        %zero = const dense<0> : tensor<i32>
        %one_more = exec "tf.TensorListPushBack"(%list, %any) : 1
        %two_more = exec "tf.TensorListPushBack"(%one_more, %any) : 1
        %shorter, %item = exec "tf.TensorListPopBack"(%two_more, %any) {element_dtype = i32} : 2
        %next = exec "tf.TensorListSetItem"(%shorter, %zero, %item) : 1"#;
    assert_eq!(length_after(50_000, "i32", body).unwrap(), [Tensor::scalar(50_000)]);
}

#[test]
fn a_great_length_costs_no_memory() {
    let body = r#"
        %far = const dense<2147483646> : tensor<i32>
        %next = exec "tf.TensorListSetItem"(%list, %far, %any) {resize_if_index_out_of_bounds = true} : 1"#;
    assert_eq!(length_after(1, "i32", body).unwrap(), [Tensor::scalar(i32::MAX)]);
}

#[test]
fn lists_nest_only_to_a_limit() {
    let body = r#"
        %outer = exec "tf.EmptyTensorList"(%any, %any) {element_dtype = !corert.variant} : 1
        %next = exec "tf.TensorListPushBack"(%outer, %list) : 1"#;
    assert_eq!(length_after(256, "f32", body).unwrap(), [Tensor::scalar(1)]);
    assert!(length_after(257, "f32", body).unwrap_err().to_string().contains("nested more than 256 deep"));
}
