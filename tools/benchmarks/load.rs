//! A bounded load for `tools/serving.py`: calls of `RpcService` from callers who each wait for their answer.
//!
//! `load PORT METHOD COLUMNS CONNECTIONS CALLERS REQUESTS` sends a row of ones to 127.0.0.1. At the end it
//! writes one JSON object to stdout.
//!
//! It speaks gRPC straight over HTTP/2, with one request that is encoded once: a whole gRPC stack would take as long as
//! the server, on the same cores.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use axum::http::Request;
use h2::client::SendRequest;
use prost::Message;
use prost::bytes::Bytes;
use tokio::net::TcpStream;
use tokio::time::timeout;

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Message)]
struct Call {
    #[prost(string, tag = "1")]
    method: String,
    #[prost(message, repeated, tag = "2")]
    inputs: Vec<Floats>,
}

#[derive(Clone, PartialEq, Message)]
struct Answer {
    #[prost(message, repeated, tag = "1")]
    outputs: Vec<Floats>,
}

#[derive(Clone, PartialEq, Message)]
struct Floats {
    #[prost(int32, tag = "1")]
    dtype: i32,
    #[prost(message, optional, tag = "2")]
    shape: Option<Shape>,
    #[prost(float, repeated, tag = "5")]
    values: Vec<f32>,
}

#[derive(Clone, PartialEq, Message)]
struct Shape {
    #[prost(message, repeated, tag = "2")]
    sizes: Vec<i64>,
}

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

async fn connect(port: u16) -> Fallible<SendRequest<Bytes>> {
    let stream = TcpStream::connect(("127.0.0.1", port)).await?;
    stream.set_nodelay(true)?;
    let (client, connection) = h2::client::handshake(stream).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// A message with gRPC's prefix.
fn framed(message: &impl Message) -> Bytes {
    [&[0][..], &(message.encoded_len() as u32).to_be_bytes(), &message.encode_to_vec()].concat().into()
}

/// Gives the framed answer, if its status is OK.
async fn ask(client: SendRequest<Bytes>, (head, body): (Request<()>, Bytes)) -> Fallible<Vec<u8>> {
    let (response, mut stream) = client.ready().await?.send_request(head, false)?;
    stream.send_data(body, true)?;
    let (mut body, mut answer) = (response.await?.into_body(), Vec::new());
    while let Some(data) = body.data().await.transpose()? {
        body.flow_control().release_capacity(data.len())?;
        answer.extend_from_slice(&data);
    }
    let is_ok =
        body.trailers().await?.is_some_and(|trailers| trailers.get("grpc-status").is_some_and(|code| code == "0"));
    if is_ok { Ok(answer) } else { Err("the call failed".into()) }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Fallible<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [port, method, columns, connections, callers, requests] = &arguments[..] else {
        return Err("usage: load PORT METHOD COLUMNS CONNECTIONS CALLERS REQUESTS".into());
    };
    let (port, columns, requests): (u16, u32, usize) = (port.parse()?, columns.parse()?, requests.parse()?);
    let row =
        Floats { dtype: 1, shape: Some(Shape { sizes: vec![1, columns.into()] }), values: vec![1.0; columns as usize] };
    let head = Request::post(format!("http://127.0.0.1:{port}/tensorflow.rpc.RpcService/Call"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .header("grpc-timeout", format!("{}S", TIMEOUT.as_secs()));
    let (call, mut channels) =
        ((head.body(())?, framed(&Call { method: method.clone(), inputs: vec![row] })), Vec::new());
    for _ in 0..connections.parse()? {
        channels.push(connect(port).await?);
    }
    let expected =
        timeout(TIMEOUT, ask(channels.first().ok_or("there must be a connection")?.clone(), call.clone())).await??;
    if Answer::decode(expected.get(5..).unwrap_or_default())?.outputs.iter().all(|output| output.values.is_empty()) {
        return Err("the answer has no values".into());
    }
    let (sent, start) = (Arc::new(AtomicUsize::new(0)), Instant::now());
    let keep_asking = |channel: SendRequest<Bytes>| {
        let (sent, call, expected) = (Arc::clone(&sent), call.clone(), expected.clone());
        tokio::spawn(async move {
            let mut times = Vec::new();
            while sent.fetch_add(1, Relaxed) < requests {
                let (start, answer) = (Instant::now(), timeout(TIMEOUT, ask(channel.clone(), call.clone())).await);
                times.extend(matches!(answer, Ok(Ok(answer)) if answer == expected).then(|| start.elapsed()));
            }
            times
        })
    };
    let callers = channels.iter().cycle().take(callers.parse()?).cloned().map(keep_asking);
    let mut times = futures_util::future::try_join_all(callers).await?.concat();
    let rate = times.len() as f64 / start.elapsed().as_secs_f64();
    times.sort();
    let millis = |percent: usize| times.get(times.len() * percent / 100).map(|time| time.as_secs_f64() * 1e3);
    let lost = requests - times.len();
    println!("{}", serde_json::json!({ "per_second": rate, "p50_ms": millis(50), "p99_ms": millis(99), "lost": lost }));
    Ok(())
}
