//! The client's side of `RpcService`.

use std::convert::Infallible;
use std::error::Error as _;
use std::time::{Duration, Instant};

use axum::http::uri::{Authority, PathAndQuery};
use chainrt_core::error::{KernelError, KernelResult, bail, ensure};
use chainrt_core::tensor::proto::{ProtoError, TensorProto};
use chainrt_core::{Code, Tensor};
use chainrt_dialect::limits::MAX_RPC_BYTES;
use chainrt_kernels::PerProcess;
use hyper_util::rt::TokioIo;
use prost::Message;
use tokio::net::TcpStream;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};
use tonic_prost::ProstCodec;

use super::wire::{CALL, CallRequest, CallResponse, LIST, ListResponse};
use super::{Method, encoding_work, off_the_reactor, to_proto};

/// An RPC client, which connects at its first call and again whenever it has to. Its futures need the reactor.
pub struct Client {
    address: String,
    endpoint: Endpoint,
    channel: PerProcess<Channel>,
}

impl Client {
    pub fn new(address: &str) -> KernelResult<Self> {
        let is_host_and_port =
            address.parse::<Authority>().is_ok_and(|it| it.port().is_some() && !address.contains('@'));
        let Some(endpoint) = Endpoint::from_shared(format!("http://{address}")).ok().filter(|_| is_host_and_port)
        else {
            bail!("the address {address:?} is not HOST:PORT")
        };
        Ok(Self { address: address.to_owned(), endpoint, channel: PerProcess::new() })
    }

    pub async fn list(&self, timeout: Option<Duration>) -> KernelResult<Vec<Method>> {
        Ok(self.ask::<_, ListResponse>(LIST, (), timeout).await?.registered_methods)
    }

    /// The inputs are on the host.
    pub async fn call(
        &self,
        method: String,
        inputs: Vec<Tensor>,
        timeout: Option<Duration>,
    ) -> KernelResult<Vec<Tensor>> {
        let encode = || inputs.iter().map(to_proto).collect::<Result<_, _>>();
        let input_tensors = off_the_reactor(encoding_work(&inputs), encode)?;
        drop(inputs);
        let outputs =
            self.ask::<_, CallResponse>(CALL, CallRequest { method, input_tensors }, timeout).await?.output_tensors;
        let size = outputs.iter().map(|bytes| bytes.len()).sum();
        let mut total = 0_usize;
        let malformed = |error: ProtoError| {
            KernelError::new(format!("the response has a malformed tensor: {error}"))
                .with_code(error.code(Code::Internal))
        };
        let decode = |bytes| {
            let proto = TensorProto::try_decode(bytes).map_err(malformed)?;
            total = total.saturating_add(proto.expanded_bytes());
            ensure!(total <= MAX_RPC_BYTES, "the tensors of the response have more than {MAX_RPC_BYTES} bytes");
            proto.to_tensor().map_err(malformed)
        };
        off_the_reactor(size, || outputs.into_iter().map(decode).collect())
    }

    async fn ask<Q: Message + 'static, A: Message + Default + 'static>(
        &self,
        path: &'static str,
        message: Q,
        timeout: Option<Duration>,
    ) -> KernelResult<A> {
        /// The most that gRPC's header can say, in seconds.
        const MAX_TIMEOUT: Duration = Duration::from_secs(99_999_999);
        let start = Instant::now();
        let mut request = Request::new(message);
        let timeout = timeout.map(|it| it.min(MAX_TIMEOUT));
        if let Some(timeout) = timeout {
            request.set_timeout(timeout);
        }
        let exchange = async {
            let mut grpc = Grpc::new(self.channel()).max_decoding_message_size(MAX_RPC_BYTES);
            grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
            grpc.unary(request, PathAndQuery::from_static(path), ProstCodec::default()).await
        };
        let outcome = tokio::time::timeout(timeout.unwrap_or(MAX_TIMEOUT), exchange).await;
        // At the deadline each layer gives up in its own way, and the header's time is rounded down.
        let is_late = timeout.is_some_and(|timeout| start.elapsed() + Duration::from_millis(1) >= timeout);
        match outcome {
            Ok(Ok(response)) => Ok(response.into_inner()),
            Ok(Err(status)) if !is_late => Err(self.failure(&status)),
            _ => Err(KernelError::new("Deadline Exceeded").with_code(Code::DeadlineExceeded)),
        }
    }

    /// The error of a failed call. A status that has a source arose on this side, so the connection broke.
    fn failure(&self, status: &Status) -> KernelError {
        match std::iter::successors(status.source(), |&error| error.source()).last() {
            Some(cause) => KernelError::new(format!("the connection to {} broke: {cause}", self.address))
                .with_code(Code::Unavailable),
            None => KernelError::new(status.message())
                .with_code(Code::from_number(status.code().into()).unwrap_or(Code::Unknown)),
        }
    }

    fn channel(&self) -> Channel {
        let create = || {
            let address = self.address.clone();
            self.endpoint.connect_with_connector_lazy(tower::service_fn(move |_| connect(address.clone())))
        };
        self.channel.get_or_init(create).clone()
    }
}

/// Connects to `address`, and waits for the server to come up as TensorFlow's client does.
async fn connect(address: String) -> Result<TokioIo<TcpStream>, Infallible> {
    let mut pause = Duration::from_millis(5);
    loop {
        if let Ok(stream) = TcpStream::connect(&address).await {
            let _ = stream.set_nodelay(true);
            return Ok(TokioIo::new(stream));
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(250));
    }
}
