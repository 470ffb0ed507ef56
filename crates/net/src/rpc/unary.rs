//! A unary gRPC method behind the gate.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;
use axum::routing::{MethodRouter, post};
use chainrt_core::memory::Reservation;
use chainrt_core::{Code, protobuf};
use http_body_util::BodyExt;
use prost::Message;
use tonic::Status;

use super::compression::ACCEPTED;
use super::wire::encode;
use super::{Api, Framing, Gate, Refusal, Reply, Ticket};

/// A gRPC message begins with a flag and its length.
pub(super) const PREFIX: usize = 5;
/// The most tensors and names in one request. An empty one takes two bytes there, and hundreds once decoded.
const MAX_FIELDS: usize = 1 << 16;

pub fn unary<Q, F>(
    gate: &Arc<Gate>,
    name: &'static str,
    answer: impl Fn(Q, Ticket) -> F + Clone + Send + Sync + 'static,
) -> MethodRouter
where
    Q: Message + Default + 'static,
    F: Future<Output = Result<Reply, Refusal>> + Send + 'static,
{
    let gate = Arc::clone(gate);
    post(move |request: Request| async move {
        // The future is boxed, or each layer around it would copy the whole of a model's call.
        let respond = |body: Bytes, mut ticket: Ticket| {
            Box::pin(async move {
                let message = ticket.offload(body.len(), |_| decode(body)).await?;
                answer(message, ticket).await
            })
        };
        match gate.pass(Api { name, framing: Framing::Grpc }, request, respond).await {
            Ok(bytes) => success(bytes),
            Err(refusal) => failure(refusal),
        }
    })
}

/// Decodes a request. The tensors in it stay where they are in `message`.
fn decode<Q: Message + Default>(message: Bytes) -> Result<Q, Refusal> {
    if protobuf::fields(&message).nth(MAX_FIELDS).is_some() {
        let why = format!("the request has more than the limit of {MAX_FIELDS} tensors and names");
        return Err(Refusal::new(Code::ResourceExhausted, why));
    }
    // Names are copied, and can be as long as the message.
    let _room = Reservation::new(message.len())?;
    Q::decode(message).map_err(|error| Refusal::invalid(error.to_string()))
}

/// Encodes and frames the answer to a request.
pub async fn reply(mut ticket: Ticket, message: impl Message) -> Result<Reply, Refusal> {
    let len = message.encoded_len();
    let Ok(stated) = u32::try_from(len) else { return Err(Refusal::too_large("the answer has", u32::MAX as usize)) };
    let mut prefix = [0; PREFIX];
    prefix[1..].copy_from_slice(&stated.to_be_bytes());
    let bytes = ticket.offload(len, move |_| encode(&prefix, &message)).await?;
    ticket.into_reply(bytes)
}

fn failure(refusal: Refusal) -> Response {
    let mut response = Status::new((refusal.code as i32).into(), refusal.message).into_http::<Body>();
    response.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static(ACCEPTED));
    response
}

fn success(message: Bytes) -> Response {
    let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    let data = Body::from_stream(futures_util::stream::iter([Ok::<_, Infallible>(message)]));
    let mut response = Response::new(Body::new(data.with_trailers(ready(Some(Ok(trailers))))));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}
