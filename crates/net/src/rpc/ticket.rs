//! What one request holds, from its first byte until the last byte of its answer is written.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes, HttpBody};
use chainrt_core::memory::CountedVec;
use chainrt_core::tensor::proto::{ProtoError, TensorProto};
use chainrt_core::{ByteString, Code, Tensor};
use http_body_util::BodyExt;
use tokio::task::{AbortHandle, block_in_place};

use super::connections::{Busy, Connection};
use super::unary::PREFIX;
use super::{Framing, Gate, Refusal};

/// Encoding or decoding more bytes than this would hold up the other connections of a network thread.
const MAX_INLINE_BYTES: usize = 64 << 10;
/// A client has at least this long to read an answer, however short the timeout.
const MIN_WRITE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a client has to read an answer where requests have no timeout.
const DEFAULT_WRITE_TIMEOUT: Duration = Duration::from_secs(600);

/// A request's place in the queue, and its share of the memory.
pub struct Ticket {
    gate: Arc<Gate>,
    connection: Busy,
    deadline: Option<Instant>,
    is_in_queue: bool,
    bytes: usize,
    tensor_bytes: usize,
}

/// An encoded answer. It counts against the limits until the connection has written it and drops it.
pub struct Reply {
    bytes: CountedVec<u8>,
    _ticket: Ticket,
    /// The task that closes the connection if the answer is not written in time.
    timeout: AbortHandle,
}

impl AsRef<[u8]> for Reply {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        self.timeout.abort();
    }
}

impl Ticket {
    pub(super) fn new(
        gate: &Arc<Gate>,
        connection: Arc<Connection>,
        deadline: Option<Instant>,
    ) -> Result<Self, Refusal> {
        let connection = connection.begin_request()?;
        let limit = gate.limits.queue_length;
        let entered = gate.requests.fetch_update(Relaxed, Relaxed, |count| (count < limit).then_some(count + 1));
        entered.map_err(|_| Refusal::queue_is_full(format_args!("{limit} requests")))?;
        Ok(Self { gate: Arc::clone(gate), connection, deadline, is_in_queue: true, bytes: 0, tensor_bytes: 0 })
    }

    /// Counts memory that is about to be taken. It also ends a long decoding or encoding at the deadline.
    pub fn charge(&mut self, bytes: usize) -> Result<(), Refusal> {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Refusal::deadline_exceeded());
        }
        let limit = self.gate.limits.queue_bytes;
        let grow = |total: usize| total.checked_add(bytes).filter(|&total| total <= limit);
        let grown = self.gate.bytes.fetch_update(Relaxed, Relaxed, grow);
        grown.map_err(|_| Refusal::queue_is_full(format_args!("up to {limit} bytes")))?;
        self.bytes += bytes;
        Ok(())
    }

    /// The bytes that are charged now.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub(super) fn message_limit(&self) -> usize {
        self.gate.limits.message_bytes
    }

    /// Gives back some of what was charged.
    pub fn refund(&mut self, bytes: usize) {
        self.bytes -= bytes;
        self.gate.bytes.fetch_sub(bytes, Relaxed);
    }

    /// Counts memory that is about to be taken for a tensor.
    pub fn charge_tensor(&mut self, bytes: usize) -> Result<(), Refusal> {
        let limit = self.gate.limits.tensor_bytes;
        self.tensor_bytes = self.tensor_bytes.saturating_add(bytes);
        if self.tensor_bytes > limit {
            return Err(Refusal::too_large("the tensors of the request and its answer have", limit));
        }
        self.charge(bytes)
    }

    /// Counts the outputs of the call in place of the message and the inputs, which are freed by now.
    pub fn charge_outputs(&mut self, outputs: &[Tensor]) -> Result<(), Refusal> {
        self.refund(self.bytes);
        outputs.iter().try_for_each(|output| self.charge_tensor(bytes_of(output)))
    }

    /// Does `work`, which takes about as long as going through `bytes`, where it holds up no other connection.
    pub async fn offload<T>(&mut self, bytes: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        if bytes <= MAX_INLINE_BYTES {
            return work(self);
        }
        let gate = Arc::clone(&self.gate);
        let _permit = gate.coders.acquire().await;
        block_in_place(|| work(self))
    }

    /// The tensors of some encoded `TensorProto`s. A short message can stand for a large tensor, so each stage is
    /// measured before it runs.
    pub async fn decode(&mut self, encoded: Vec<Bytes>) -> Result<Vec<Tensor>, Refusal> {
        let refusal = |error: ProtoError| {
            Refusal::new(
                error.code(Code::InvalidArgument),
                format!("Failed to parse input tensor from proto. ({error})"),
            )
        };
        let size = encoded.iter().map(|bytes| bytes.len() + size_of::<TensorProto>()).sum();
        let parse = |ticket: &mut Self| {
            let lists = encoded.iter().map(|bytes| TensorProto::decoding_bytes(bytes) + size_of::<TensorProto>()).sum();
            ticket.charge(lists)?;
            let protos: Vec<_> =
                encoded.into_iter().map(TensorProto::try_decode).collect::<Result<_, _>>().map_err(refusal)?;
            let tensor_bytes = |proto: &TensorProto| proto.expanded_bytes().saturating_add(size_of::<Tensor>());
            let expanded = protos.iter().map(tensor_bytes).fold(0, usize::saturating_add);
            ticket.charge_tensor(expanded)?;
            Ok::<_, Refusal>((protos, lists, expanded))
        };
        let (protos, lists, expanded) = self.offload(size, parse).await?;
        let expand = |_: &mut Self| protos.into_iter().map(|proto| proto.to_tensor().map_err(refusal)).collect();
        let tensors = self.offload(lists + expanded, expand).await;
        self.refund(lists);
        tensors
    }

    /// The whole body of the request.
    pub(super) async fn read(&mut self, mut body: Body, framing: Framing) -> Result<Bytes, Refusal> {
        let limit = self.message_limit();
        let prefix = if framing == Framing::Grpc { PREFIX } else { 0 };
        let mut bytes = CountedVec::default();
        loop {
            let coming = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
            let stated =
                bytes.get(1..prefix).and_then(|length: &[u8]| length.try_into().ok()).map_or(0, u32::from_be_bytes);
            if bytes.len().saturating_add(coming).saturating_sub(prefix).max(stated as usize) > limit {
                return Err(Refusal::too_large("the request has", limit));
            }
            let Some(frame) = body.frame().await else { return Ok(Bytes::from_owner(bytes)) };
            let frame =
                frame.map_err(|error| Refusal::new(Code::Cancelled, format!("the request broke off: {error}")))?;
            let data = frame.into_data().unwrap_or_default();
            self.charge(data.len())?;
            bytes.try_extend(&data)?;
        }
    }

    /// Ends the work on the request, which from now on holds just its encoded answer.
    pub fn into_reply(mut self, bytes: CountedVec<u8>) -> Result<Reply, Refusal> {
        match self.bytes.checked_sub(bytes.len()) {
            Some(excess) => self.refund(excess),
            None => self.charge(bytes.len() - self.bytes)?,
        }
        // A client can have a short answer, and send its next request, before the answer is dropped here.
        if bytes.len() <= MAX_INLINE_BYTES {
            self.leave_queue();
        }
        let patience = self.gate.limits.timeout.map_or(DEFAULT_WRITE_TIMEOUT, |timeout| timeout.max(MIN_WRITE_TIMEOUT));
        let closing = self.connection.closing();
        let timeout = tokio::spawn(async move {
            tokio::time::sleep(patience).await;
            closing.cancel();
        });
        Ok(Reply { bytes, _ticket: self, timeout: timeout.abort_handle() })
    }

    fn leave_queue(&mut self) {
        if std::mem::take(&mut self.is_in_queue) {
            self.gate.requests.fetch_sub(1, Relaxed);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.leave_queue();
        self.refund(self.bytes);
    }
}

/// The bytes of a tensor's elements. A string that several elements share counts for each, as it does when encoded.
pub(super) fn bytes_of(tensor: &Tensor) -> usize {
    match tensor.as_slice::<ByteString>() {
        Some(texts) => texts.iter().map(|text| text.len() + size_of::<ByteString>()).fold(0, usize::saturating_add),
        None => tensor.len() * tensor.dtype().size().unwrap_or(0),
    }
}

/// About how many bytes encoding `tensors` goes through. It takes little time itself, whatever their size.
pub fn encoding_work(tensors: &[Tensor]) -> usize {
    let work = |tensor: &Tensor| {
        // In JSON, an empty list and each pair of brackets take work too.
        let cells: usize = tensor.shape().iter().map(|&size| size.max(1)).product();
        let structure = cells.saturating_mul(4 + tensor.rank());
        if structure > MAX_INLINE_BYTES { structure } else { structure.saturating_add(bytes_of(tensor)) }
    };
    tensors.iter().map(work).fold(0, usize::saturating_add)
}

/// Runs work that belongs to no request, off the reactor if it is large, as [`Ticket::offload`] does.
pub fn off_the_reactor<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > MAX_INLINE_BYTES { block_in_place(work) } else { work() }
}
