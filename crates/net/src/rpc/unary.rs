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
            Err(refusal) => Status::new((refusal.code as i32).into(), refusal.message).into_http::<Body>(),
        }
    })
}

/// The message of a request. The tensors in it stay where they are in `body`.
fn decode<Q: Message + Default>(body: Bytes) -> Result<Q, Refusal> {
    let refuse = |why: &str| Err(Refusal::invalid(why));
    match body.split_first_chunk::<PREFIX>() {
        None => refuse("the request has no message"),
        Some(([1..=255, ..], _)) => refuse("the message is compressed, which this server does not take"),
        Some((&[_, length @ ..], rest)) if u32::from_be_bytes(length) as usize != rest.len() => {
            refuse("the request is not one message of the length that it states")
        }
        Some((_, message)) if protobuf::fields(message).nth(MAX_FIELDS).is_some() => {
            let why = format!("the request has more than the limit of {MAX_FIELDS} tensors and names");
            Err(Refusal::new(Code::ResourceExhausted, why))
        }
        Some((_, message)) => {
            // Names are copied, and can be as long as the message.
            let _room = Reservation::new(message.len())?;
            Q::decode(body.slice(PREFIX..)).map_err(|error| Refusal::invalid(error.to_string()))
        }
    }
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

fn success(message: Bytes) -> Response {
    let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    let data = Body::from_stream(futures_util::stream::iter([Ok::<_, Infallible>(message)]));
    let mut response = Response::new(Body::new(data.with_trailers(ready(Some(Ok(trailers))))));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_must_be_one_whole_uncompressed_message() {
        let read = |body: &'static [u8]| decode::<u32>(Bytes::from_static(body)).map_err(|refusal| refusal.code);
        assert_eq!(read(&[0, 0, 0, 0, 2, 8, 7]), Ok(7));
        assert_eq!(read(&[0, 0, 0, 0, 0]), Ok(0));
        let compressed = &[1, 0, 0, 0, 2, 8, 7];
        let cut = &[0, 0, 0, 0, 3, 8, 7];
        let two = &[0; 10];
        for body in [&[][..], &[0, 0, 0, 0], compressed, cut, two, &[0, 0, 0, 0, 1, 8]] {
            assert_eq!(read(body), Err(Code::InvalidArgument), "{body:?}");
        }
    }
}
