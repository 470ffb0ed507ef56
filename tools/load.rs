//! A bounded load for `tools/serving.py`: calls of `RpcService` from callers who each wait for their answer.
//!
//! `load PORT METHOD COLUMNS CONNECTIONS CALLERS REQUESTS` sends a row of ones to 127.0.0.1. It writes the count so
//! far to stderr after each thousand, and at the end one JSON object to stdout.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use prost::Message;
use tonic::transport::Channel;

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

async fn ask(channel: Channel, call: Call) -> Result<Answer, tonic::Status> {
    let (mut client, mut request) = (tonic::client::Grpc::new(channel), tonic::Request::new(call));
    let path = tonic::codegen::http::uri::PathAndQuery::from_static("/tensorflow.rpc.RpcService/Call");
    request.set_timeout(Duration::from_secs(30));
    client.ready().await.map_err(|error| tonic::Status::from_error(error.into()))?;
    Ok(client.unary(request, path, tonic_prost::ProstCodec::default()).await?.into_inner())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [port, method, columns, connections, callers, requests] = &arguments[..] else {
        return Err("usage: load PORT METHOD COLUMNS CONNECTIONS CALLERS REQUESTS".into());
    };
    let (port, columns, requests): (u16, u32, usize) = (port.parse()?, columns.parse()?, requests.parse()?);
    let row =
        Floats { dtype: 1, shape: Some(Shape { sizes: vec![1, columns.into()] }), values: vec![1.0; columns as usize] };
    let (call, mut channels) = (Call { method: method.clone(), inputs: vec![row] }, Vec::new());
    for _ in 0..connections.parse()? {
        channels.push(Channel::from_shared(format!("http://127.0.0.1:{port}"))?.connect().await?);
    }
    let expected = ask(channels.first().ok_or("there must be a connection")?.clone(), call.clone()).await?;
    let (sent, start) = (Arc::new(AtomicUsize::new(0)), Instant::now());
    let keep_asking = |channel: Channel| {
        let (sent, call, expected) = (Arc::clone(&sent), call.clone(), expected.clone());
        tokio::spawn(async move {
            let mut times = Vec::new();
            while let Some(number) = Some(sent.fetch_add(1, Relaxed)).filter(|&number| number < requests) {
                if number % 1000 == 0 {
                    eprintln!("{number}");
                }
                let (start, answer) = (Instant::now(), ask(channel.clone(), call.clone()).await);
                times.extend(answer.is_ok_and(|answer| answer == expected).then(|| start.elapsed()));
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
