//! What clients can make a server hold: unread answers, connections, and what small requests grow into.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use prost::Message;
use tonic::Code;

use crate::clients::{Call, Predict, Proto, floats, grpc, http};
use crate::eventually;
use crate::serving::{GRPC_PREDICT, HEALTH, MODEL, ask, gauge, send, start};

/// It answers a number with so many megabytes of text.
const VERBOSE: &str = r#"
func.func @verbose(%count: !T {chainrt.type = tensor<1xf32>}) -> !T {
  %line = exec "tf.AsString"(%count) {width = 1000000} : 1
  %times = exec "tf.Cast"(%count) {DstT = i32} : 1
  %y = exec "tf.Tile"(%line, %times) : 1
  tfrt.return %y : !T
}"#;

/// The status that a server has begun to send.
fn status(stream: &mut TcpStream) -> u16 {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

#[test]
fn unread_answers_count_until_their_clients_go() {
    for by_bytes in [true, false] {
        let (server, _) = start(VERBOSE, |options| match by_bytes {
            true => options.limits.queue_bytes = 100_000_000,
            false => options.limits.queue_length = 2,
        });
        let address = server.rest_address();
        let ask_for_much = || {
            let mut stream = send(address, "verbose", "[30]");
            (status(&mut stream), stream)
        };
        let clients = [(); 3].map(|()| ask_for_much());
        assert_eq!(clients.each_ref().map(|client| client.0), [200, 200, 429]);
        assert!(gauge(address, "chainrt_queue_bytes") > 60_000_000);
        drop(clients);
        eventually(|| gauge(address, "chainrt_queue_bytes") == 0);
        assert_eq!(ask(address, "verbose", "[1]").0, 200);
    }
}

/// Calls `verbose` over gRPC, and opens no window for its answer. It returns when the server closes the connection.
fn leave_grpc_unread(address: SocketAddr, when_answered: impl FnOnce()) {
    let message = Call { method: "verbose".into(), inputs: vec![floats(&[1], &[1.0])] }.encode_to_vec();
    let body = [&[0], &(message.len() as u32).to_be_bytes()[..], &message].concat();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let stream = tokio::net::TcpStream::connect(address).await.unwrap();
        let (mut client, connection) = h2::client::handshake(stream).await.unwrap();
        let connection = tokio::spawn(connection);
        let request = axum::http::Request::post(format!("http://{address}/tensorflow.rpc.RpcService/Call"));
        let (response, mut sending) = client.send_request(request.body(()).unwrap(), false).unwrap();
        sending.send_data(body.into(), true).unwrap();
        let response = response.await.unwrap();
        assert!(!response.headers().contains_key("grpc-status"), "{response:?}");
        when_answered();
        let _ = connection.await.unwrap();
    });
}

#[test]
fn writing_an_answer_times_out() {
    let (server, _) = start(VERBOSE, |options| options.limits.timeout = Some(Duration::from_secs(15)));
    let address = server.rest_address();
    let mut rest = None;
    leave_grpc_unread(server.grpc_address(), || {
        assert!(gauge(address, "chainrt_queue_bytes") >= 1_000_000);
        assert_eq!(status(rest.insert(send(address, "verbose", "[20]"))), 200);
    });
    eventually(|| gauge(address, "chainrt_queue_bytes") == 0);
}

#[test]
fn a_client_that_sends_everything_first_still_reads_its_refusal() {
    let (server, _) = start(MODEL, |options| options.limits.message_bytes = 1000);
    assert_eq!(status(&mut send(server.rest_address(), "untyped", &" ".repeat(30_000_000))), 413);
}

#[test]
fn the_longest_idle_connection_makes_way_for_a_new_one() {
    let (server, _) = start(MODEL, |options| options.limits.connections = 16);
    let address = server.rest_address();
    let mut idle: Vec<_> = (0..64).map(|_| TcpStream::connect(address).unwrap()).collect();
    assert!(gauge(address, "chainrt_connections") <= 16);
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
    assert_eq!((ask(address, "lookup", "[1]").0, grpc(server.grpc_address(), HEALTH, ())), (200, Ok(1_i32)));
}

#[test]
fn busy_connections_leave_room_for_a_health_check() {
    let (server, _) = start(MODEL, |options| (options.limits.connections, options.limits.timeout) = (8, None));
    let address = server.rest_address();
    let mut stalled = Vec::new();
    for _ in 0..7 {
        let mut stream = TcpStream::connect(address).unwrap();
        stream
            .write_all(b"POST /v1/models/m:predict HTTP/1.1\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n")
            .unwrap();
        assert_eq!(status(&mut stream), 100, "the request is admitted");
        stalled.push(stream);
    }
    assert_eq!((ask(address, "lookup", "[1]").0, http(address, "GET /healthz", "").0), (429, 200));
}

#[test]
fn what_a_request_grows_into_counts_before_it_is_made() {
    let deep = format!(
        r#"func.func @deep(%count: !T {{chainrt.type = tensor<1xi32>}}) -> !T {{
          %ones = const dense<1> : tensor<200xi32>
          %axis = const dense<0> : tensor<i32>
          %shape = exec "tf.ConcatV2"(%count, %ones, %axis) : 1
          %y = exec "tf.Fill"(%shape, %axis) : 1
          tfrt.return %y : !T
        }}{MODEL}"#
    );
    let (server, _) = start(&deep, |options| options.limits.queue_bytes = 2_000_000);
    // Each element takes four bytes, and four hundred brackets.
    assert_eq!([100, 100_000].map(|count| ask(server.rest_address(), "deep", &format!("[{count}]")).0), [200, 429]);

    // Each of these takes two bytes as it is sent.
    let empty_tensors = Call { method: "untyped".into(), inputs: vec![Proto::default(); 100_000] };
    let refusal = grpc::<_, ()>(server.grpc_address(), "/tensorflow.rpc.RpcService/Call", empty_tensors);
    assert_eq!(refusal.unwrap_err().0, Code::ResourceExhausted);
    let empty_strings = Proto { dtype: 7, strings: vec![Vec::new(); 200_000], ..floats(&[], &[]) };
    let request = Predict { model: Some("m".into()), inputs: [("x".into(), empty_strings)].into() };
    assert_eq!(grpc::<_, ()>(server.grpc_address(), GRPC_PREDICT, request).unwrap_err().0, Code::ResourceExhausted);
}

#[cfg(target_os = "linux")]
mod under_resource_limits {
    use base64::Engine;

    use super::*;
    use crate::clients::{Served, model};

    const AMPLIFIERS: &str = r#"
    func.func @split(%x: !T) -> !T {
      %space = tfrt_fallback_async.const_string_tensor {shape = [], value = [""]}
      %words:3 = exec "tf.StringSplitV2"(%x, %space) : 3
      tfrt.return %words#2 : !T
    }
    func.func @replace(%x: !T) -> !T {
      %many = exec "tf.StaticRegexReplace"(%x) {pattern = ".+", rewrite = "REPEATS"} : 1
      %y = exec "tf.StringLength"(%many) : 1
      tfrt.return %y : !T
    }
    func.func @copies(%x: !T) -> !T {
      %times = const dense<2000> : tensor<1xi32>
      %shared = exec "tf.Tile"(%x, %times) : 1
      %one = const dense<1> : tensor<i32>
      %rest = const dense<-1> : tensor<i32>
      %copies = exec "tf.Substr"(%shared, %one, %rest) : 1
      %y = exec "tf.StringLength"(%copies) : 1
      tfrt.return %y : !T
    }
    func.func @csv(%x: !T) -> !T {
      %default = const dense<0.0> : tensor<1xf32>
      %y = exec "tf.DecodeCSV"(%x, %default) {OUT_TYPE = [f32]} : 1
      tfrt.return %y : !T
    }
    func.func @example(%x: !T) -> !T {
      %none = tfrt_fallback_async.const_string_tensor {shape = [0], value = []}
      %key = tfrt_fallback_async.const_string_tensor {shape = [1], value = ["k"]}
      %default = const dense<0.0> : tensor<f32>
      %y = exec "tf.ParseExampleV2"(%x, %none, %none, %key, %none, %default) {Tdense = [f32], dense_shapes = [#corert.shape<>], num_sparse = 0, sparse_types = [], ragged_value_types = [], ragged_split_types = []} : 1
      tfrt.return %y : !T
    }"#;

    #[test]
    fn no_text_aborts_a_server_that_has_a_gigabyte() {
        let (_folder, path) = model(&AMPLIFIERS.replace("REPEATS", &r"\\0".repeat(2000)));
        let served = Served::start_limited("-v 1000000", &[&path, "--threads=2", "--timeout=600"]);
        let status = |entry, piece: &str, count| ask(served.rest, entry, &format!("[{:?}]", piece.repeat(count))).0;
        assert_eq!([15_000_000, 1000].map(|count| status("split", "a ", count)), [429, 200]);
        assert_eq!([1_000_000, 10].map(|count| status("replace", "a", count)), [429, 200]);
        assert_eq!([1_000_000, 10].map(|count| status("copies", "a", count)), [429, 200]);
        assert_eq!([(",", 100_000), ("1", 1)].map(|(piece, count)| status("csv", piece, count)), [400, 200]);
        let example = |features: usize| {
            // Each feature is an empty entry, of two bytes, in the one message of the example.
            let encoded = base64::engine::general_purpose::STANDARD.encode([0x0A, 0].repeat(features).encode_to_vec());
            ask(served.rest, "example", &format!(r#"[{{"b64": "{encoded}"}}]"#)).0
        };
        assert_eq!([9_000_000, 10].map(example), [429, 200]);
        assert_eq!(status("split", "a ", 1_000_000), 200, "the refused requests have left their memory");
    }

    #[test]
    fn idle_connections_do_not_use_up_the_file_descriptors() {
        let (_folder, path) = model(MODEL);
        let served = Served::start_limited("-n 64", &[&path]);
        let _idle: Vec<_> = (0..100).map(|_| TcpStream::connect(served.grpc).unwrap()).collect();
        let stream = TcpStream::connect(served.grpc).unwrap();
        // Without this timeout, the idle connections would time out themselves.
        stream.set_read_timeout(Some(Duration::from_secs(40))).unwrap();
        assert_eq!(crate::clients::exchange(stream, "GET /", "").0, 200);
        assert_eq!(http(served.rest, "GET /healthz", "").0, 200);
    }
}
