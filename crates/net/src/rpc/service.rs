//! The server's side of `RpcService`.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use chainrt_core::{Device, Signature, Tensor};
use futures_util::future::BoxFuture;
use tonic::Status;

use super::wire::{CALL, CallRequest, CallResponse, LIST, ListResponse};
use super::{Gate, Method, Refusal, Reply, Ticket, abridged, encoding_work, reply, to_proto, unary};

pub type Answer = BoxFuture<'static, Result<Vec<Tensor>, Refusal>>;

/// What a server offers.
pub trait Methods: Send + Sync + 'static {
    fn list(&self) -> Vec<Method>;

    /// Starts the call of a request, or gives `None` if there is no such method. Dropping the future cancels the call.
    fn call(&self, method: &str, inputs: Vec<Tensor>, ticket: &Ticket) -> Option<Answer>;
}

/// Any other gRPC method is unimplemented.
pub fn routes(gate: &Arc<Gate>, methods: Arc<dyn Methods>) -> Router {
    let listed = Arc::clone(&methods);
    let list = move |(): (), ticket| reply(ticket, ListResponse { registered_methods: listed.list() });
    Router::new()
        .route(CALL, unary(gate, "rpc_call", move |request, ticket| call(Arc::clone(&methods), request, ticket)))
        .route(LIST, unary(gate, "rpc_list", list))
        .fallback(async || Status::unimplemented("the server has no such method").into_http::<Body>())
}

async fn call(methods: Arc<dyn Methods>, request: CallRequest, mut ticket: Ticket) -> Result<Reply, Refusal> {
    let CallRequest { method, input_tensors } = request;
    let inputs = ticket.decode(input_tensors).await?;
    let unknown = || Refusal::invalid(format!("{} is not registered.", abridged(&method)));
    let outputs = methods.call(&method, inputs, &ticket).ok_or_else(unknown)?.await?;
    let is_on_host = outputs.iter().all(|output| output.device() == Device::HOST);
    let work = if is_on_host { encoding_work(&outputs) } else { usize::MAX };
    let encode = move |ticket: &mut Ticket| {
        ticket.charge_outputs(&outputs)?;
        outputs.iter().map(|output| to_proto(&output.device_get()?)).collect::<Result<_, _>>()
    };
    let output_tensors = ticket.offload(work, encode).await?;
    reply(ticket, CallResponse { output_tensors }).await
}

/// The functions of the session that an op runs in, which keeps an `Arc` of them among its resources.
pub trait Functions: Send + Sync {
    fn signature(&self, name: &str) -> chainrt_core::Result<Signature>;

    /// Dropping the future cancels the call.
    fn call(&self, name: &str, inputs: Vec<Tensor>) -> BoxFuture<'static, chainrt_core::Result<Vec<Tensor>>>;
}
