//! Reading a request straight into tensors, with no tree of values between.

use chainrt_core::memory::{CountedVec, Reservation, STRING_OVERHEAD};
use chainrt_dialect::limits::MAX_JSON_DEPTH;
use chainrt_net::rpc::{Refusal, Ticket};
use jiter::{Jiter, Peek};

use super::Format;
use super::envelope::{self, Envelope, Parsed, Unreadable, reader};
use crate::encoding::numbers::push_number;
use crate::serve::tasks::Task;
use crate::serve::version::{Entry, Version, complete, input_index};
use crate::{ByteString, DType, Parameter, Signature, Tensor};

/// The entry that is meant, and its inputs.
pub(in crate::serve) fn read_request<'a>(
    body: &[u8],
    version: &'a Version,
    ticket: &mut Ticket,
) -> Parsed<(&'a Entry, Format, Vec<Tensor>)> {
    // A string may be unescaped into a buffer that doubles, and then decoded from Base64.
    let _room = Reservation::new(3 * body.len())?;
    let body = envelope::with_whole_infinities(body);
    let envelope = Envelope::read(&body, ["instances", "inputs"])?;
    let (format, text) = match envelope.values {
        [Some(text), None] => (Format::Rows, text),
        [None, Some(text)] => (Format::Columns, text),
        _ => return Err(Unreadable::invalid("the request must have either 'instances' or 'inputs', once")),
    };
    let entry = version.entry(&envelope.signature_name, Task::Predict)?;
    let signature = &entry.signature;
    let columns = signature.inputs().iter().map(|_| None).collect();
    let mut inputs = Inputs { json: reader(text), text, signature, columns, ticket, row: None };
    if format == Format::Rows { inputs.rows() } else { inputs.values() }?;
    let mut tensors = Vec::new();
    for (column, input) in inputs.columns.into_iter().zip(signature.inputs()) {
        tensors.push(column.map(Column::finish).transpose()?.or_else(|| input.omitted()));
    }
    Ok((entry, format, complete(signature, tensors)?))
}

struct Inputs<'a> {
    json: Jiter<'a>,
    text: &'a [u8],
    signature: &'a Signature,
    columns: Vec<Option<Column<'a>>>,
    ticket: &'a mut Ticket,
    /// How many rows came before the current one, if the request is in the row format.
    row: Option<usize>,
}

impl Inputs<'_> {
    fn rows(&mut self) -> Parsed {
        let mut next = self.json.next_array()?;
        let mut count = 0;
        while next.is_some() {
            self.row = Some(count);
            self.values()?;
            next = self.json.array_step()?;
            count += 1;
            // An optional input is in every instance or in none.
            let present = self.columns.iter().zip(self.signature.inputs()).map(|(column, input)| {
                column.as_ref().map_or(input.is_optional(), |column| column.rows == count).then_some(())
            });
            complete(self.signature, present.collect())
                .map_err(|it| Unreadable::invalid(format!("in instance {}: {}", count - 1, it.message)))?;
        }
        self.columns.iter_mut().flatten().for_each(|column| column.shape.insert(0, Some(count)));
        if count == 0 { Err(Unreadable::invalid("No values in 'instances' array")) } else { Ok(()) }
    }

    /// An object of named inputs, or by itself the only input, or the only one that is required.
    fn values(&mut self) -> Parsed {
        let is_named = self.json.peek()? == Peek::Object && {
            let mut ahead = reader(&self.text[self.json.current_index()..]);
            ahead.next_object()? != Some("b64") || input_index(self.signature, "b64").is_ok()
        };
        if !is_named {
            let inputs = self.signature.inputs();
            let mut required = (0..inputs.len()).filter(|&index| inputs.len() == 1 || !inputs[index].is_optional());
            return match (required.next(), required.next()) {
                (Some(only), None) => self.value(only),
                _ => Err(Unreadable::invalid(format!("the inputs of {} must be given by name", self.signature))),
            };
        }
        let mut index = self.json.known_object()?.map(|name| input_index(self.signature, name));
        let mut unknown = None;
        while let Some(found) = index {
            match found {
                Ok(found) => self.value(found)?,
                Err(refusal) if self.row.is_some() => return Err(refusal.into()),
                Err(refusal) => {
                    self.json.next_skip()?;
                    unknown.get_or_insert(refusal);
                }
            }
            index = self.json.next_key()?.map(|name| input_index(self.signature, name));
        }
        // A further key is ignored, as in TensorFlow Serving, unless it may be a slip for an input that is missing.
        unknown.filter(|_| self.columns.iter().any(Option::is_none)).map_or(Ok(()), |refusal| Err(refusal.into()))
    }

    fn value(&mut self, index: usize) -> Parsed {
        let column = self.columns[index].get_or_insert_with(|| Column::new(&self.signature.inputs()[index]));
        column.rows += 1;
        if column.rows > self.row.unwrap_or(0) + 1 {
            return Err(column.fault("it is given twice"));
        }
        column.read(&mut self.json, 0, self.ticket)
    }
}

/// One input, as it is being read.
struct Column<'a> {
    input: &'a Parameter,
    /// The input's dtype. If the signature has none, the first element decides, and numbers are `f64` until the end.
    dtype: Option<DType>,
    has_fractions: bool,
    /// The length of the lists at each depth, from the first that has ended.
    shape: Vec<Option<usize>>,
    rank: Option<usize>,
    rows: usize,
    bytes: CountedVec<u8>,
    strings: CountedVec<ByteString>,
    /// Bytes that the ticket has allowed, and that are not used yet.
    credit: usize,
}

impl<'a> Column<'a> {
    fn new(input: &'a Parameter) -> Self {
        let dtype = input.ty().map(|ty| ty.dtype());
        let bytes = CountedVec::default();
        let strings = CountedVec::default();
        Self { input, dtype, has_fractions: false, shape: Vec::new(), rank: None, rows: 0, bytes, strings, credit: 0 }
    }

    fn fault(&self, why: impl std::fmt::Display) -> Unreadable {
        Unreadable::invalid(format!("in the input {:?}: {why}", self.input.name()))
    }

    fn read(&mut self, json: &mut Jiter<'_>, depth: usize, ticket: &mut Ticket) -> Parsed {
        const RAGGED: &str = "its lists differ in length or depth";
        let peek = json.peek()?;
        if peek != Peek::Array {
            let is_in_place = *self.rank.get_or_insert(depth) == depth && self.shape.len() == depth;
            return if is_in_place { self.element(json, peek, ticket) } else { Err(self.fault(RAGGED)) };
        }
        if depth >= MAX_JSON_DEPTH {
            return Err(self.fault(format_args!("its lists are nested deeper than the limit of {MAX_JSON_DEPTH}")));
        }
        self.shape.resize(self.shape.len().max(depth + 1), None);
        let mut next = json.known_array()?;
        let mut len = 0;
        while next.is_some() {
            self.read(json, depth + 1, ticket)?;
            next = json.array_step()?;
            len += 1;
        }
        let is_regular = *self.shape[depth].get_or_insert(len) == len && self.rank.is_none_or(|rank| depth < rank);
        if is_regular { Ok(()) } else { Err(self.fault(RAGGED)) }
    }

    /// Charges `bytes` to the ticket. It takes credit in larger pieces, since threads share the ticket's counter.
    fn pay(&mut self, bytes: usize, ticket: &mut Ticket) -> Parsed {
        if self.credit < bytes {
            let more = bytes.max(256);
            ticket.charge_tensor(more)?;
            self.credit += more;
        }
        self.credit -= bytes;
        Ok(())
    }

    fn element(&mut self, json: &mut Jiter<'_>, peek: Peek, ticket: &mut Ticket) -> Parsed {
        let dtype = *self.dtype.get_or_insert(match peek {
            Peek::String | Peek::Object => DType::String,
            Peek::True | Peek::False => DType::Bool,
            _ => DType::F64,
        });
        if dtype == DType::String {
            let text = envelope::bytes(json, peek, |why| self.fault(why))?;
            self.pay(text.len() + size_of::<ByteString>() + STRING_OVERHEAD, ticket)?;
            self.strings.make_room(1)?;
            self.strings.push(text);
            return Ok(());
        }
        let size = dtype.size().unwrap_or(0);
        self.pay(size, ticket)?;
        self.bytes.make_room(size)?;
        let start = json.current_index();
        json.known_skip(peek)?;
        let text = str::from_utf8(json.slice_to_current(start)).unwrap_or_default();
        self.has_fractions |= dtype == DType::F64 && !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        push_number(&mut self.bytes, dtype, text).ok_or_else(|| {
            self.fault(format_args!("{} is not a value of {dtype}", &text[..text.floor_char_boundary(40)]))
        })
    }

    fn finish(mut self) -> Parsed<Tensor> {
        let mut shape: Vec<usize> = self.shape.iter().map(|size| size.unwrap_or(0)).collect();
        // An empty list cannot show the axes within it.
        if let Some(dims) = self.input.ty().and_then(|ty| ty.dims()).filter(|_| shape.contains(&0)) {
            shape.extend(dims.iter().skip(shape.len()).map(|dim| dim.get().unwrap_or(0)));
        }
        let dtype = self.dtype.unwrap_or(DType::F32);
        let mut tensor = Tensor::zeros(dtype, &shape).map_err(Refusal::from)?;
        if dtype == DType::String {
            tensor.values_mut().swap_with_slice(&mut self.strings);
        } else {
            tensor.fill_bytes(|bytes| {
                bytes.copy_from_slice(&self.bytes);
                Parsed::Ok(())
            })?;
        }
        let is_guessed = self.input.ty().is_none() && tensor.dtype() == DType::F64;
        let is_whole =
            || !self.has_fractions && tensor.values::<f64>().iter().all(|value| value.abs() <= i32::MAX.into());
        Ok(if is_guessed {
            tensor.cast(if is_whole() { DType::I32 } else { DType::F32 }).map_err(Refusal::from)?
        } else {
            tensor
        })
    }
}
