//! Requests to the model server, right and wrong.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use chainrt::serve::{Server, ServerOptions, Tls};
use tokio_rustls::rustls;
use tonic::Code;

use crate::clients::{self, ENDLESS, Predict, Predicted, Proto, Served, floats, grpc, http};
use crate::common::Captured;
use crate::eventually;

pub const MODEL: &str = r#"
func.func @serving_default(%x: !T {chainrt.type = tensor<?x2xf32>}) -> (!T {tf_saved_model.index_path = ["y"]}) {
  %y = exec "tf.Neg"(%x) : 1
  tfrt.return %y : !T
}
func.func @pair(%id: !T {chainrt.type = tensor<?xi64>}, %text: !T {chainrt.type = tensor<?x!corert.string>})
    -> (!T {tf_saved_model.index_path = ["id"]}, !T {tf_saved_model.index_path = ["text"]}, !T {tf_saved_model.index_path = ["raw_bytes"]}) {
  tfrt.return %id, %text, %text : !T, !T, !T
}
func.func @untyped(%x: !T) -> !T { tfrt.return %x : !T }
func.func @lookup(%index: !T {chainrt.type = tensor<?xi32>}) -> !T {
  %table = const dense<[10, 11, 12]> : tensor<3xi32>
  %y = exec "tf.Gather"(%table, %index) : 1
  tfrt.return %y : !T
}
func.func @running_sum(%x: !T {chainrt.type = tensor<?xf32>}) -> !T {
  %axis = const dense<0> : tensor<i32>
  %y = exec "tf.Cumsum"(%x, %axis) : 1
  tfrt.return %y : !T
}"#;

pub const PREDICT: &str = "POST /v1/models/m:predict";
pub const GRPC_PREDICT: &str = "/tensorflow.serving.PredictionService/Predict";
pub const HEALTH: &str = "/grpc.health.v1.Health/Check";

/// The options of a server on free ports, with one thread, and its log.
pub fn local_options() -> (ServerOptions, Captured) {
    let (mut options, log) = (ServerOptions::default(), Captured::default());
    (options.name, options.grpc_port, options.rest_port) = (Some("m".into()), 0, 0);
    options.session.log_to(log.clone()).threads = Some(1);
    (options, log)
}

pub fn start_at(path: &std::path::Path, adjust: impl FnOnce(&mut ServerOptions)) -> (Server, Captured) {
    let (mut options, log) = local_options();
    adjust(&mut options);
    (Server::start(path, options).unwrap(), log)
}

pub fn start(text: &str, adjust: impl FnOnce(&mut ServerOptions)) -> (Server, Captured) {
    start_at(clients::model(text).1.as_ref(), adjust)
}

pub fn predict(server: &Server, model: &str, input: &str, tensor: Proto) -> Result<Proto, (Code, String)> {
    let request = Predict { model: Some(model.into()), inputs: [(input.into(), tensor)].into() };
    grpc(server.grpc_address(), GRPC_PREDICT, request)
        .map(|mut response: Predicted| response.outputs.remove("y").unwrap())
}

/// Calls an entry over REST, with its inputs in JSON.
pub fn ask(address: SocketAddr, entry: &str, inputs: &str) -> (u16, String) {
    http(address, PREDICT, &request(entry, inputs))
}

fn request(entry: &str, inputs: &str) -> String {
    format!(r#"{{"signature_name": "{entry}", "inputs": {inputs}}}"#)
}

/// As [`ask`], but leaves the answer unread. Dropping the result hangs up.
pub fn send(address: SocketAddr, entry: &str, inputs: &str) -> TcpStream {
    let body = request(entry, inputs);
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(format!("{PREDICT} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes()).unwrap();
    stream
}

pub fn gauge(address: SocketAddr, name: &str) -> usize {
    let metrics = http(address, "GET /metrics", "").1;
    metrics.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap()
}

#[test]
fn rest_answers_as_tensorflow_serving_does() {
    let (server, deep) = (start(MODEL, |_| ()).0, format!(r#"{{"inputs": {}1{}}}"#, "[".repeat(65), "]".repeat(65)));
    let bodies = [
        r#"{"instances": [[1, 2.5], [NaN, -Infinity]]}"#,
        r#"{"instances": [{"x": [7.038531e-26, 16777217]}], "other": {}}"#,
        r#"{"inputs": {"x": [[0.1, 3.4028235e38]]}}"#,
        "\u{feff}{\"inputs\":\r\n[]}",
        r#"{"instances": [{"id": 9007199254740993, "text": "é\n"}, {"text": {"b64": "/wA="}, "id": 2.0}], "signature_name": "pair"}"#,
        r#"{"signature_name": "pair", "inputs": {"id": [1], "text": ["a"]}}"#,
        r#"{"signature_name": "untyped", "inputs": [[1, 2]]}"#,
        r#"{"signature_name": "untyped", "instances": [1, 2.5]}"#,
        r#"{"signature_name": "untyped", "inputs": {"b64": "aGk"}}"#,
        r#"{"signature_name": "untyped", "inputs": true}"#,
        r#"{"signature_name": "lookup", "instances": [7]}"#,
        r#"{"signature_name": "lookup", "instances": [1.5]}"#,
        r#"{"signature_name": "lookup", "instances": [2147483648]}"#,
        r#"{"signature_name": "pair", "instances": [{"id": 1, "text": "a"}, {"id": 2}]}"#,
        r#"{"signature_name": "pair", "instances": [{"id": 1, "id": 2}]}"#,
        r#"{"signature_name": "pair", "instances": [1]}"#,
        r#"{"signature_name": "none", "instances": [1]}"#,
        r#"{"instances": [[1, 2], [3]]}"#,
        r#"{"instances": [[1, 2], 3]}"#,
        r#"{"instances": [[], [[]]]}"#,
        r#"{"instances": [[1, 2, 3]]}"#,
        r#"{"inputs": [Inf, -Inf], "other": "Inf "} and more"#,
        r#"{"instances": [["a", null]]}"#,
        r#"{"instances": []}"#,
        r#"{"inputs": {"z": 1}}"#,
        r#"{"inputs": [[1, 2]], "instances": [[1, 2]]}"#,
        r#"{"instances": [[1, 2]]"#,
        "",
        &deep,
    ];
    let others = [
        "GET /v1/models/m",
        "GET /v1/models/m/versions/2",
        "GET /v1/models/n",
        "GET /v1/models/m:predict",
        "GET /",
        "GET /readyz",
    ];
    let requests = bodies.iter().map(|&body| (PREDICT, body)).chain(others.map(|head| (head, "")));
    let transcript = requests.map(|(head, body)| {
        let (status, answer) = http(server.rest_address(), head, body);
        format!(
            "{} {}\n  {status} {answer}\n",
            if head == PREDICT { "POST" } else { head },
            body.escape_debug().to_string().replace("\\\"", "\"")
        )
    });
    insta::assert_snapshot!(transcript.collect::<String>());
    let metadata: serde_json::Value =
        http(server.rest_address(), "GET /v1/models/m/versions/1/metadata", "").1.parse().unwrap();
    let x = &metadata["metadata"]["signature_def"]["signature_def"]["serving_default"]["inputs"]["x"];
    assert_eq!((&x["dtype"], &x["tensor_shape"]["dim"][0]["size"]), (&"DT_FLOAT".into(), &"-1".into()));
    let metrics = http(server.rest_address(), "GET /metrics", "").1;
    assert!(metrics.contains(r#"chainrt_requests_total{api="rest_predict",code="OK"} 12"#), "{metrics}");
}

#[test]
fn no_damage_to_a_request_goes_unanswered() {
    let (server, mut random) = (start(MODEL, |_| ()).0, fastrand::Rng::with_seed(1));
    let whole = r#"{"signature_name":"pair","instances":[{"id":1,"text":{"b64":"aGk="}},{"id":[[2]],"text":["x"]}]}"#;
    for _ in 0..1500 {
        let mut body = whole.replace("pair", ["pair", "untyped"][random.usize(..2)]);
        for _ in 0..random.usize(1..4) {
            let (start, piece) = (random.usize(..body.len()), random.usize(..whole.len() - 6));
            body.replace_range(
                start..body.len().min(start + random.usize(..6)),
                &whole[piece..piece + random.usize(..6)],
            );
        }
        assert!([200, 400].contains(&http(server.rest_address(), PREDICT, &body).0), "{body}");
    }
}

#[test]
fn grpc_predicts_and_gives_each_mistake_its_status() {
    let server = start(MODEL, |options| options.limits.message_bytes = 1000).0;
    assert_eq!(
        predict(&server, "m", "x", floats(&[2, 2], &[1.0, 2.0])),
        Ok(floats(&[2, 2], &[-1.0, -2.0, -2.0, -2.0]))
    );
    let code = |model, input, tensor| predict(&server, model, input, tensor).unwrap_err().0;
    assert_eq!(code("other", "x", floats(&[1, 2], &[])), Code::NotFound);
    assert_eq!(code("m", "z", floats(&[1, 2], &[])), Code::InvalidArgument);
    for malformed in [floats(&[-1, 2], &[]), Proto { dtype: 20, ..floats(&[1, 2], &[]) }] {
        assert_eq!(code("m", "x", malformed), Code::InvalidArgument);
    }
    for huge in [floats(&[1 << 40, 2], &[1.0]), floats(&[i64::MAX, i64::MAX], &[]), floats(&[500, 2], &[1.0; 1000])] {
        assert_eq!(code("m", "x", huge), Code::ResourceExhausted);
    }
    assert_eq!(grpc::<_, ()>(server.grpc_address(), "/no.Such/Method", ()).unwrap_err().0, Code::Unimplemented);
    assert_eq!(grpc::<_, ()>(server.grpc_address(), GRPC_PREDICT, 7_u32).unwrap_err().0, Code::InvalidArgument);
    assert_eq!(grpc(server.grpc_address(), HEALTH, ()), Ok(1_i32));
}

#[test]
fn limits_refuse_at_once() {
    let server = start(&format!("{MODEL}{ENDLESS}").replace("tensor<f32>", "tensor<*xf32>"), |options| {
        (options.limits.queue_length, options.limits.tensor_bytes) = (1, 1000);
        options.limits.timeout = Some(Duration::from_secs(600));
    });
    let address = server.0.rest_address();
    assert_eq!(http(address, &format!("{PREDICT}\nContent-Length: 99999999999"), "{").0, 413);
    assert_eq!(http(address, PREDICT, &format!(r#"{{"inputs": {:?}}}"#, [[0; 2]; 200])).0, 413);
    assert_eq!(http(address, PREDICT, &format!(r#"{{"inputs": {:?}}}"#, [[0; 2]; 80])).0, 413, "the answer counts too");
    let endless = r#"{"signature_name": "wait", "inputs": 1}"#;
    assert_eq!(http(address, &format!("{PREDICT}\ngrpc-timeout: 50m"), endless).0, 504);
    let stream = send(address, "wait", "1");
    eventually(|| gauge(address, "chainrt_requests_in_progress") == 1);
    assert_eq!(http(address, PREDICT, r#"{"inputs": [[1, 2]]}"#).0, 429);
    // The one place in the queue is free again only if hanging up has ended the request.
    drop(stream);
    eventually(|| http(address, PREDICT, r#"{"inputs": [[1, 2]]}"#).0 == 200);
}

#[test]
fn a_token_guards_the_model_and_not_its_health() {
    let server = start(MODEL, |options| options.token = Some("secret".into())).0;
    let status = |head: &str| http(server.rest_address(), head, "").0;
    let tokens = ["", "\nAuthorization: Bearer secre", "\nAuthorization: Bearer secret"];
    assert_eq!(tokens.map(|header| status(&format!("GET /v1/models/m{header}"))), [401, 401, 200]);
    assert_eq!(predict(&server, "m", "x", floats(&[1, 2], &[])).unwrap_err().0, Code::Unauthenticated);
    assert_eq!(
        grpc::<_, ()>(server.grpc_address(), "/tensorflow.rpc.RpcService/List", ()).unwrap_err().0,
        Code::Unauthenticated
    );
    assert_eq!((status("GET /readyz"), grpc(server.grpc_address(), HEALTH, ())), (200, Ok(1_i32)));
}

#[test]
fn tls_serves_whoever_trusts_its_certificate() {
    let (folder, made) =
        (tempfile::tempdir().unwrap(), rcgen::generate_simple_self_signed(["localhost".into()]).unwrap());
    let [certificate, key] =
        [("cert.pem", made.cert.pem()), ("key.pem", made.signing_key.serialize_pem())].map(|(name, text)| {
            std::fs::write(folder.path().join(name), text).unwrap();
            folder.path().join(name)
        });
    let (server, mut roots) = (
        start(MODEL, |options| options.tls = Some(Tls::from_files(certificate, key))).0,
        rustls::RootCertStore::empty(),
    );
    roots.add(made.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "the server has the same provider")]
    let config = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let connection = rustls::ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    let stream = rustls::StreamOwned::new(connection, TcpStream::connect(server.rest_address()).unwrap());
    assert_eq!(
        clients::exchange(stream, PREDICT, r#"{"inputs": [[1, 2]]}"#),
        (200, r#"{"outputs":[[-1.0,-2.0]]}"#.into())
    );
}

#[test]
fn draining_finishes_what_has_begun() {
    let text = r#"func.func @main(%c: !C, %x: !T) -> (!C, !T) {
        %d = exec.seq(%c) "tf.PyFunc"() {token = "hold"}
        tfrt.return %d, %x : !C, !T
    }"#;
    let barrier = Arc::new(Barrier::new(2));
    let held = Arc::clone(&barrier);
    let hold = move |_| Ok([held.wait(), held.wait()].into_iter().flat_map(|_| None).collect());
    let server = start(text, |options| _ = options.session.callbacks.register("hold", hold)).0;
    let address = server.rest_address();
    let request = std::thread::spawn(move || http(address, PREDICT, r#"{"inputs": 1}"#));
    barrier.wait();
    let draining = std::thread::spawn(|| server.drain());
    eventually(|| TcpStream::connect(address).is_err());
    assert!(!draining.is_finished());
    barrier.wait();
    assert_eq!((request.join().unwrap(), draining.join().unwrap()), ((200, r#"{"outputs":1}"#.into()), ()));
}

#[cfg(unix)]
#[test]
fn sigterm_first_turns_readiness_off_and_then_exits_with_0() {
    let (_folder, path) = clients::model(MODEL);
    let [lingering, mut prompt] =
        ["600", "0"].map(|delay| Served::start(&["--model_base_path", &path, "--drain-delay", delay]));
    let ids = [&lingering, &prompt].map(|served| served.child.id().to_string());
    assert!(std::process::Command::new("sh").args(["-c", "kill $0 $1"]).args(ids).status().unwrap().success());
    eventually(|| http(lingering.rest, "GET /readyz", "").0 == 503 && grpc(lingering.grpc, HEALTH, ()) == Ok(2_i32));
    assert_eq!(http(lingering.rest, PREDICT, r#"{"inputs": [[1, 2]]}"#).0, 200);
    assert!(prompt.child.wait().unwrap().success());
}
