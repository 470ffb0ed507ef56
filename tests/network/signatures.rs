//! Serving entries that have optional inputs, or that cannot run.

use crate::clients::{self, Predict, Predicted, floats, grpc, http};
use crate::serving::start_at;

const MODEL: &str = r#"
func.func @serving_default(%scale: !T {chainrt.optional, chainrt.type = tensor<?xf32>}, %x: !T {chainrt.type = tensor<?xf32>})
    -> (!T {tf_saved_model.index_path = ["y"]}) {
  %two = const dense<2.0> : tensor<1xf32>
  %factor = exec "chainrt.InputOrDefault"(%scale, %two) : 1
  %y = exec "tf.Mul"(%x, %factor) : 1
  tfrt.return %y : !T
}
func.func @custom(%x: !T {chainrt.type = tensor<?xf32>}) -> !T {
  %y = exec "my.Absent"(%x) : 1
  tfrt.return %y : !T
}"#;

const PREDICT: &str = "POST /v1/models/m:predict";

#[test]
fn a_request_may_leave_out_an_optional_input() {
    let server = start_at(clients::model(MODEL).1.as_ref(), |_| ()).0;
    let ask = |body| http(server.rest_address(), PREDICT, body);
    let answers = [
        (r#"{"inputs": [1, 2]}"#, [2.0, 4.0]),
        (r#"{"inputs": {"x": [1, 2], "scale": [3]}}"#, [3.0, 6.0]),
        (r#"{"instances": [{"x": 1}, {"x": 2}]}"#, [2.0, 4.0]),
        (r#"{"instances": [{"x": 1, "scale": 3}, {"x": 2, "scale": 4}]}"#, [3.0, 8.0]),
    ];
    for (body, wanted) in answers {
        let answer: serde_json::Value = ask(body).1.parse().unwrap();
        assert_eq!(answer.as_object().unwrap().values().next(), Some(&serde_json::json!(wanted)), "{body}");
    }
    assert_eq!(ask(r#"{"instances": [{"x": 1, "scale": 3}, {"x": 2}]}"#).0, 400);
    assert_eq!(ask(r#"{"instances": [{"x": 1}, {"x": 2, "scale": 3}]}"#).0, 400);
    assert_eq!(ask(r#"{"inputs": {"scale": [3]}}"#).0, 400);

    let predict = |inputs: &[(&str, f32)]| {
        let inputs = inputs.iter().map(|&(name, value)| (name.into(), floats(&[1], &[value]))).collect();
        let request = Predict { model: Some("m".into()), inputs };
        let path = "/tensorflow.serving.PredictionService/Predict";
        grpc(server.grpc_address(), path, request).map(|response: Predicted| response.outputs).unwrap()
    };
    assert!(predict(&[("x", 3.0)]) == predict(&[("x", 1.0), ("scale", 6.0)]));
}

#[test]
fn an_entry_without_a_kernel_fails_alone() {
    let server = start_at(clients::model(MODEL).1.as_ref(), |_| ()).0;
    let (status, answer) = http(server.rest_address(), PREDICT, r#"{"signature_name": "custom", "inputs": [1]}"#);
    assert!(status == 501 && answer.contains("there is no kernel for 'my.Absent'"), "{status} {answer}");
    assert_eq!(http(server.rest_address(), PREDICT, r#"{"inputs": [1]}"#).0, 200);
}
