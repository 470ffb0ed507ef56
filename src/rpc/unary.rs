//! A unary gRPC method behind the gate.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::{HeaderValue, header};
use axum::response::Response;
use axum::routing::{MethodRouter, post};
use prost::Message;
use tonic::Status;
use tonic::codec::{BufferSettings, EncodeBody};
use tonic_prost::ProstCodec;

use super::admission::PREFIX;
use super::{Framing, Gate, Refusal, Ticket};

pub(crate) fn unary<Q, A, F>(
    gate: &Arc<Gate>,
    kind: &'static str,
    answer: impl Fn(Q, Ticket) -> F + Clone + Send + Sync + 'static,
) -> MethodRouter
where
    Q: Message + Default + 'static,
    A: Message + 'static,
    F: Future<Output = Result<A, Refusal>> + Send + 'static,
{
    let gate = Arc::clone(gate);
    post(move |request: Request| async move {
        // Boxed, or each layer around it would copy the whole of a model's call.
        let respond = |body: Bytes, ticket| Box::pin(async move { answer(decode(body)?, ticket).await });
        match gate.pass((kind, Framing::Grpc), request, respond).await {
            Ok(message) => encode(message),
            Err(refusal) => Status::new((refusal.code as i32).into(), refusal.message).into_http::<Body>(),
        }
    })
}

/// The tensors in it stay where they are in `body`.
fn decode<Q: Message + Default>(body: Bytes) -> Result<Q, Refusal> {
    let refuse = |why: &str| Err(Refusal::invalid(why));
    match body.split_first_chunk::<PREFIX>() {
        None => refuse("the request has no message"),
        Some(([1..=255, ..], _)) => refuse("the message is compressed, which this server does not take"),
        Some((&[_, length @ ..], rest)) if u32::from_be_bytes(length) as usize != rest.len() => {
            refuse("the request is not one message of the length that it states")
        }
        Some(_) => Q::decode(body.slice(PREFIX..)).map_err(|error| Refusal::invalid(error.to_string())),
    }
}

fn encode<A: Message + 'static>(message: A) -> Response {
    let encoder = ProstCodec::<A, ()>::raw_encoder(BufferSettings::new(PREFIX + message.encoded_len(), usize::MAX));
    let body =
        EncodeBody::new_server(encoder, futures_util::stream::iter([Ok(message)]), None, Default::default(), None);
    let mut response = Response::new(Body::new(body));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Code;

    #[test]
    fn a_body_must_be_one_whole_uncompressed_message() {
        let read = |body: &'static [u8]| decode::<u32>(Bytes::from_static(body)).map_err(|refusal| refusal.code);
        assert_eq!(read(&[0, 0, 0, 0, 2, 8, 7]), Ok(7));
        assert_eq!(read(&[0, 0, 0, 0, 0]), Ok(0));
        let (compressed, cut, two) = (&[1, 0, 0, 0, 2, 8, 7], &[0, 0, 0, 0, 3, 8, 7], &[0; 10]);
        for body in [&[][..], &[0, 0, 0, 0], compressed, cut, two, &[0, 0, 0, 0, 1, 8]] {
            assert_eq!(read(body), Err(Code::InvalidArgument), "{body:?}");
        }
    }
}
