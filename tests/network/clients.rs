//! Clients that share no code with the server, and a server in a process of its own.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command};

use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::transport::Channel;

/// The status and the body.
pub fn exchange(stream: impl Read + Write, head: &str, body: &str) -> (u16, String) {
    let (head, body) = exchange_bytes(stream, head, body.as_bytes());
    (head[9..12].parse().unwrap(), body.trim_end().to_owned())
}

/// The head and the body. A server that refuses early may close before it has read everything.
pub fn exchange_bytes(mut stream: impl Read + Write, head: &str, body: &[u8]) -> (String, String) {
    let length =
        if head.contains("Content-Length") { String::new() } else { format!("Content-Length: {}\r\n", body.len()) };
    let (line, headers) =
        head.split_once('\n').map_or((head, String::new()), |(line, rest)| (line, format!("{rest}\r\n")));
    let head = format!("{line} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n{headers}{length}\r\n");
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
    let mut response = Vec::new();
    let _ = stream.read_to_end(&mut response);
    let response = String::from_utf8(response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no response: {response:?}"));
    (head.to_owned(), body.to_owned())
}

/// `head` is a method and a path, and after a newline perhaps a header.
pub fn http(address: SocketAddr, head: &str, body: &str) -> (u16, String) {
    exchange(TcpStream::connect(address).unwrap(), head, body)
}

pub fn grpc<Q: Message + 'static, A: Message + Default + 'static>(
    address: SocketAddr,
    path: &'static str,
    request: Q,
) -> Result<A, (tonic::Code, String)> {
    let call = async {
        let mut client = tonic::client::Grpc::new(
            Channel::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap(),
        );
        client.ready().await.unwrap();
        client.unary(tonic::Request::new(request), path.try_into().unwrap(), tonic_prost::ProstCodec::default()).await
    };
    block_on(call).map(tonic::Response::into_inner).map_err(|status| (status.code(), status.message().to_owned()))
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// Calls a gRPC method with a message that is encoded already, and compressed if there is an `encoding`.
/// It gives the status and the answer, or `None` if the connection fails.
pub async fn grpc_bytes(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    path: &str,
    encoding: Option<&str>,
    message: &[u8],
) -> Option<(i32, Vec<u8>)> {
    let (mut client, connection) = h2::client::handshake(stream).await.ok()?;
    tokio::spawn(connection);
    let head = axum::http::Request::post(format!("http://localhost{path}")).header("content-type", "application/grpc");
    let head = head.header("grpc-encoding", encoding.unwrap_or("identity")).body(()).unwrap();
    let (response, mut body) = client.send_request(head, false).ok()?;
    let framed = [&[u8::from(encoding.is_some())][..], &(message.len() as u32).to_be_bytes(), message].concat();
    body.send_data(framed.into(), true).ok()?;
    let (head, mut body) = response.await.ok()?.into_parts();
    let mut answer = Vec::new();
    while let Some(data) = body.data().await.transpose().ok()? {
        body.flow_control().release_capacity(data.len()).ok()?;
        answer.extend(data);
    }
    let headers = body.trailers().await.ok()?.unwrap_or(head.headers);
    Some((headers["grpc-status"].to_str().unwrap().parse().unwrap(), answer.get(5..).unwrap_or_default().to_vec()))
}

/// [`grpc_bytes`], over TCP.
pub fn grpc_bytes_at(address: SocketAddr, path: &str, encoding: Option<&str>, message: &[u8]) -> (i32, Vec<u8>) {
    block_on(async {
        grpc_bytes(tokio::net::TcpStream::connect(address).await.unwrap(), path, encoding, message).await
    })
    .unwrap()
}

#[derive(Clone, PartialEq, Message)]
pub struct Proto {
    #[prost(int32, tag = "1")]
    pub dtype: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<Shape>,
    #[prost(bytes = "vec", tag = "4")]
    pub content: Vec<u8>,
    #[prost(float, repeated, tag = "5")]
    pub floats: Vec<f32>,
    #[prost(bytes = "vec", repeated, tag = "8")]
    pub strings: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Shape {
    #[prost(message, repeated, tag = "2")]
    sizes: Vec<i64>,
}

pub fn floats(sizes: &[i64], floats: &[f32]) -> Proto {
    Proto { dtype: 1, shape: Some(Shape { sizes: sizes.to_vec() }), floats: floats.to_vec(), ..Proto::default() }
}

#[derive(Clone, PartialEq, Message)]
pub struct Predict {
    /// A message whose first field is the name.
    #[prost(message, optional, tag = "1")]
    pub model: Option<String>,
    #[prost(btree_map = "string, message", tag = "2")]
    pub inputs: BTreeMap<String, Proto>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Predicted {
    #[prost(btree_map = "string, message", tag = "1")]
    pub outputs: BTreeMap<String, Proto>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Call {
    #[prost(string, tag = "1")]
    pub method: String,
    #[prost(message, repeated, tag = "2")]
    pub inputs: Vec<Proto>,
}

/// `chainrt serve`, which is killed when this is dropped.
pub struct Served {
    pub child: Child,
    pub grpc: SocketAddr,
    pub rest: SocketAddr,
    /// What it has logged up to its first request.
    pub log: String,
}

impl Served {
    pub const COMMON: [&str; 4] = ["serve", "--port=0", "--rest_api_port=0", "--model_name=m"];

    pub fn start(arguments: &[&str]) -> Self {
        Self::spawn(crate::common::command(&Self::COMMON).args(arguments))
    }

    /// Under a resource limit, which is given as to `ulimit`.
    #[cfg(target_os = "linux")]
    pub fn start_limited(limit: &str, arguments: &[&str]) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit {limit} && exec \"$0\" \"$@\""), env!("CARGO_BIN_EXE_chainrt")]);
        // Each arena takes 64 MiB of address space, and a machine with many cores would start many.
        shell.env("MALLOC_ARENA_MAX", "2").stderr(std::process::Stdio::piped());
        Self::spawn(shell.args(Self::COMMON).args(arguments))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let mut stderr = BufReader::new(child.stderr.as_mut().unwrap());
        let mut log = String::new();
        while !log.contains("gRPC on") {
            assert!(stderr.read_line(&mut log).unwrap() > 0, "{log}");
        }
        let addresses: Vec<SocketAddr> = log.split([' ', ',', '\n']).filter_map(|word| word.parse().ok()).collect();
        assert!(
            addresses.len() == 2 - usize::from(log.contains("no REST")) && addresses[0].ip().is_loopback(),
            "{log}"
        );
        Self { child, grpc: addresses[0], rest: addresses[addresses.len() - 1], log }
    }

    pub fn is_busy(&self) -> bool {
        http(self.rest, "GET /metrics", "").1.contains("\nchainrt_requests_in_progress 1")
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// A folder that holds `model.mlir`, in the shorthand of the tests.
pub fn model(text: &str) -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.mlir");
    std::fs::write(&path, crate::common::expand(text)).unwrap();
    (folder, path.to_str().unwrap().to_owned())
}

/// Its entry `wait` takes two billion iterations of a loop.
pub const ENDLESS: &str = r#"func.func @wait(%x: !T {chainrt.type = tensor<f32>}) -> !T {
  %trips = tfrt.constant.i32 2000000000
  %y = tfrt.repeat.i32 %trips, %x : !T {
    %next = exec "tf.Sin"(%x) {T = f32} : 1
    tfrt.return %next : !T
  }
  tfrt.return %y : !T
}"#;
