//! The server's side of `RpcService`.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use futures_util::future::BoxFuture;
use tonic::Status;

use super::wire::{CALL, CallRequest, CallResponse, LIST, ListResponse};
use super::{Gate, Method, Refusal, Ticket, off_the_reactor, to_proto, unary};
use crate::{Signature, Tensor};

pub(crate) type Answer = BoxFuture<'static, Result<Vec<Tensor>, Refusal>>;

/// What a server offers.
pub(crate) trait Methods: Send + Sync + 'static {
    fn list(&self) -> Vec<Method>;

    /// `None` if there is no such method. Dropping the future cancels the call.
    fn call(&self, method: &str, inputs: Vec<Tensor>) -> Option<Answer>;
}

/// Any other gRPC method is unimplemented.
pub(crate) fn routes(gate: &Arc<Gate>, methods: Arc<dyn Methods>) -> Router {
    let listed = Arc::clone(&methods);
    let list = move |(): (), _| std::future::ready(Ok(ListResponse { registered_methods: listed.list() }));
    Router::new()
        .route(CALL, unary(gate, "rpc_call", move |request, ticket| call(Arc::clone(&methods), request, ticket)))
        .route(LIST, unary(gate, "rpc_list", list))
        .fallback(async || Status::unimplemented("the server has no such method").into_http::<Body>())
}

async fn call(methods: Arc<dyn Methods>, request: CallRequest, mut ticket: Ticket) -> Result<CallResponse, Refusal> {
    let (CallRequest { method, input_tensors }, ticket) = (request, &mut ticket);
    let size = input_tensors.iter().map(|bytes| bytes.len() + size_of::<Tensor>()).sum();
    let inputs =
        off_the_reactor(size, || input_tensors.into_iter().map(|it| ticket.decode(it)).collect::<Result<_, _>>())?;
    let answer =
        methods.call(&method, inputs).ok_or_else(|| Refusal::invalid(format!("{method} is not registered.")))?;
    let outputs = answer.await?;
    ticket.charge_answer(&outputs)?;
    let encode = || outputs.iter().map(|output| to_proto(&output.device_get()?)).collect::<Result<_, _>>();
    Ok(CallResponse { output_tensors: off_the_reactor(outputs.iter().map(Tensor::len).sum(), encode)? })
}

/// The functions of the session that an op runs in, which keeps an `Arc` of them among its resources.
pub(crate) trait Functions: Send + Sync {
    fn signature(&self, name: &str) -> crate::Result<Signature>;

    /// Dropping the future cancels the call.
    fn call(&self, name: &str, inputs: Vec<Tensor>) -> BoxFuture<'static, crate::Result<Vec<Tensor>>>;
}
