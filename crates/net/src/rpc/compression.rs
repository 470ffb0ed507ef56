//! Inflating a compressed request, within the limit on its size.

use std::io::Read;

use axum::body::Bytes;
use axum::http::{HeaderMap, header};
use chainrt_core::Code;
use chainrt_core::memory::CountedVec;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

use super::unary::PREFIX;
use super::{Framing, Refusal, Ticket, abridged};

/// What a gRPC client is told that it may use.
pub(super) const ACCEPTED: &str = "identity,gzip,deflate";

/// The message in the `body` of a request, without gRPC's prefix, and inflated if it is compressed.
pub(super) async fn message_of(
    body: Bytes,
    framing: Framing,
    headers: &HeaderMap,
    ticket: &mut Ticket,
) -> Result<Bytes, Refusal> {
    let (message, encoding) = match framing {
        Framing::Plain => (body, headers.get(header::CONTENT_ENCODING)),
        Framing::Grpc if is_compressed(&body)? => {
            let unnamed = || Refusal::invalid("the message is compressed, but no grpc-encoding says how");
            (body.slice(PREFIX..), Some(headers.get("grpc-encoding").ok_or_else(unnamed)?))
        }
        Framing::Grpc => (body.slice(PREFIX..), None),
    };
    let Some(encoding) = encoding else { return Ok(message) };
    let encoding = String::from_utf8_lossy(encoding.as_bytes()).to_ascii_lowercase();
    let decoder: Box<dyn Read + Send> = match encoding.trim() {
        "" | "identity" => return Ok(message),
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(&*message)),
        "deflate" => Box::new(ZlibDecoder::new(&*message)),
        other => {
            let why = format!("the encoding {:?} is none of {ACCEPTED}", abridged(other));
            return Err(Refusal::new(
                if framing == Framing::Grpc { Code::Unimplemented } else { Code::InvalidArgument },
                why,
            ));
        }
    };
    // Deflate shrinks nothing to much less than a thousandth.
    ticket.offload(message.len().saturating_mul(1000), |ticket| inflate(decoder, ticket)).await
}

/// Reads the flag of a gRPC body, which must be one whole message.
fn is_compressed(body: &[u8]) -> Result<bool, Refusal> {
    match body.split_first_chunk::<PREFIX>() {
        None => Err(Refusal::invalid("the request has no message")),
        Some((&[flag, length @ ..], rest)) if u32::from_be_bytes(length) as usize == rest.len() => Ok(flag != 0),
        Some(_) => Err(Refusal::invalid("the request is not one message of the length that it states")),
    }
}

fn inflate(mut decoder: impl Read, ticket: &mut Ticket) -> Result<Bytes, Refusal> {
    let limit = ticket.message_limit();
    let mut inflated = CountedVec::default();
    let mut piece = vec![0; 64 << 10];
    loop {
        let len = decoder
            .read(&mut piece)
            .map_err(|error| Refusal::invalid(format!("the request cannot be inflated: {error}")))?;
        if len == 0 {
            return Ok(Bytes::from_owner(inflated));
        }
        if inflated.len() + len > limit {
            return Err(Refusal::too_large("once inflated, the request has", limit));
        }
        ticket.charge(len)?;
        inflated.try_extend(&piece[..len])?;
    }
}

#[test]
fn a_grpc_body_must_be_one_whole_message() {
    let read = |body| is_compressed(body).map_err(|refusal| refusal.code);
    assert_eq!(
        [read(&[0, 0, 0, 0, 2, 8, 7]), read(&[0; 5]), read(&[1, 0, 0, 0, 1, 8])],
        [Ok(false), Ok(false), Ok(true)]
    );
    let cut = &[0, 0, 0, 0, 3, 8, 7];
    let two = &[0; 10];
    for body in [&[][..], &[0; 4], cut, two] {
        assert_eq!(read(body), Err(Code::InvalidArgument), "{body:?}");
    }
}
