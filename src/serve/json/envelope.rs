//! What all requests in JSON share: their outermost object, their strings, and their errors.

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use chainrt_core::memory::OutOfMemory;
use chainrt_net::rpc::Refusal;
use jiter::{Jiter, JiterError, Peek};
use regex::bytes::{Captures, Regex};

use crate::ByteString;

pub(super) type Parsed<T = ()> = Result<T, Unreadable>;

/// A [`Refusal`] that `?` also makes from the errors of the JSON parser.
pub(crate) struct Unreadable(pub Refusal);

impl Unreadable {
    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self(Refusal::invalid(message))
    }
}

impl From<JiterError> for Unreadable {
    fn from(error: JiterError) -> Self {
        Self::invalid(format!("JSON Parse error: {} at offset {}", error.error_type, error.index))
    }
}

impl From<Refusal> for Unreadable {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl From<OutOfMemory> for Unreadable {
    fn from(error: OutOfMemory) -> Self {
        Self(error.into())
    }
}

pub(super) fn reader(body: &[u8]) -> Jiter<'_> {
    Jiter::new(body).with_allow_inf_nan()
}

/// The body with each bare `Inf`, which TensorFlow Serving takes, spelt as `Infinity`.
pub(super) fn with_whole_infinities(body: &[u8]) -> Cow<'_, [u8]> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?s-u)"(?:[^"\\]|\\.)*"|\bInf\b"#).expect("the pattern is valid"));
    let ends_a_value = |at: usize| body.get(at).is_some_and(|byte| b",]} \t\r\n".contains(byte));
    if !memchr::memmem::find_iter(body, "Inf").any(|at| ends_a_value(at + 3)) {
        return Cow::Borrowed(body);
    }
    TOKEN.replace_all(
        body,
        |token: &Captures<'_>| if &token[0] == b"Inf" { b"Infinity".to_vec() } else { token[0].to_vec() },
    )
}

/// The outermost object of a request. The signature says how to read the other members, and may come after them.
pub(super) struct Envelope<'a> {
    pub signature_name: String,
    /// The text of the value under each key that was asked for.
    pub values: [Option<&'a [u8]>; 2],
}

impl<'a> Envelope<'a> {
    /// As in TensorFlow Serving, other keys, and text after the object, are ignored.
    pub fn read(body: &'a [u8], keys: [&str; 2]) -> Parsed<Self> {
        let body = body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(body);
        let mut json = reader(body);
        let mut envelope = Self { signature_name: String::new(), values: [None; 2] };
        let mut next = json.next_object()?.map(str::to_owned);
        while let Some(key) = next {
            let start = json.current_index();
            if key == "signature_name" {
                json.next_str()?.clone_into(&mut envelope.signature_name);
            } else {
                json.next_skip()?;
            }
            if let Some(index) = keys.iter().position(|&wanted| wanted == key)
                && envelope.values[index].replace(&body[start..json.current_index()]).is_some()
            {
                return Err(Unreadable::invalid(format!("the request has '{key}' twice")));
            }
            next = json.next_key()?.map(str::to_owned);
        }
        Ok(envelope)
    }
}

/// Reads a string, or an object whose only key is `b64`. `fault` says where a value that is neither has been found.
pub(super) fn bytes(json: &mut Jiter<'_>, peek: Peek, fault: impl Fn(&str) -> Unreadable) -> Parsed<ByteString> {
    if peek == Peek::String {
        return Ok(ByteString::try_new(json.known_str()?.as_bytes())?);
    }
    let expected = || fault(r#"an element is neither a string nor {"b64": "..."}"#);
    if peek != Peek::Object || json.known_object()? != Some("b64") {
        return Err(expected());
    }
    let text = json.next_str()?;
    let bytes = STANDARD_PAD_INDIFFERENT.decode(text).or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(text));
    let bytes = bytes.map_err(|error| fault(&format!("it is not base64: {error}")))?;
    if json.next_key()?.is_some() { Err(expected()) } else { Ok(ByteString::try_new(&bytes)?) }
}
