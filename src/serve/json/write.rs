//! Writing a response, in which every float reads back as it was.

use std::io::Write;

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use chainrt_core::memory::CountedVec;
use chainrt_net::rpc::{Refusal, Ticket};

use super::Format;
use crate::encoding::numbers::{write_float, write_number};
use crate::serve::tasks::Inference;
use crate::{ByteString, Code, DType, DTypes, Parameter, Tensor};

/// The most empty lists that a tensor may be written as. They cost a response bytes, but the model none.
const MAX_EMPTY_LISTS: usize = 1 << 24;
/// The most bytes of a number, or of the punctuation between two elements.
const MAX_TOKEN: usize = 32;
/// The ticket is charged in steps of this many bytes, since its counter is shared between threads.
const CHARGED_FROM: usize = 16 << 10;

type Written = Result<(), Refusal>;

/// A response in the making. It can be hundreds of times the size of its tensors, so it is paid for as it grows.
struct Writer<'a> {
    text: CountedVec<u8>,
    charged: usize,
    ticket: &'a mut Ticket,
}

pub(in crate::serve) fn write_response(
    format: Format,
    described: &[Parameter],
    tensors: &[Tensor],
    ticket: &mut Ticket,
) -> Result<CountedVec<u8>, Refusal> {
    let outputs = described.iter().zip(tensors).map(|(output, tensor)| Output::new(output.name(), tensor));
    let outputs = outputs.collect::<Result<Vec<_>, _>>()?;
    let mut out = Writer { text: CountedVec::default(), charged: 0, ticket };
    if format == Format::Columns {
        out.push(br#"{"outputs":"#)?;
        out.outputs(&outputs, None)?;
    } else {
        let rows = |output: &Output<'_>| output.tensor.shape().first().copied();
        if let Some(odd) = outputs.iter().find(|output| rows(output).is_none() || rows(output) != rows(&outputs[0])) {
            return Err(Refusal::invalid(format!(
                "the output {:?} is a scalar, or has another first size than the others; ask with 'inputs' in place of 'instances'",
                odd.name
            )));
        }
        out.push(br#"{"predictions":"#)?;
        out.list(*b"[]", outputs.first().and_then(rows).unwrap_or(0), |out, row| out.outputs(&outputs, Some(row)))?;
    }
    out.push(b"}\n")?;
    Ok(out.text)
}

/// The answer to a request to classify or to regress.
pub(in crate::serve) fn write_results(inference: &Inference, ticket: &mut Ticket) -> Result<CountedVec<u8>, Refusal> {
    let mut out = Writer { text: CountedVec::default(), charged: 0, ticket };
    out.push(br#"{"results":"#)?;
    match inference {
        Inference::Values(values) => Output::new("outputs", values)?.write(&mut out, 0, 0)?,
        Inference::Classes(classes) => out.list(*b"[]", classes.examples, |out, example| {
            out.list(*b"[]", classes.width, |out, class| {
                let (label, score) = classes.get(example, class);
                out.push(b"[")?;
                out.text_or_base64(label)?;
                out.push(b",")?;
                write_float(out.room_for(MAX_TOKEN)?, score);
                out.push(b"]")
            })
        })?,
    }
    out.push(b"}\n")?;
    Ok(out.text)
}

impl Writer<'_> {
    /// The text, with room for `bytes` more.
    #[inline]
    fn room_for(&mut self, bytes: usize) -> Result<&mut Vec<u8>, Refusal> {
        let unpaid = (self.text.len() + bytes).saturating_sub(self.charged);
        if unpaid >= CHARGED_FROM {
            self.ticket.charge(unpaid)?;
            self.charged += unpaid;
        }
        self.text.make_room(bytes)?;
        Ok(&mut self.text)
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) -> Written {
        self.room_for(bytes.len())?.extend_from_slice(bytes);
        Ok(())
    }

    /// Writes all of each output, or one row of each. A single output loses its name.
    fn outputs(&mut self, outputs: &[Output<'_>], row: Option<usize>) -> Written {
        let write =
            |out: &mut Self, output: &Output<'_>| output.write(out, usize::from(row.is_some()), row.unwrap_or(0));
        match outputs {
            [only] => write(self, only),
            _ => self.list(*b"{}", outputs.len(), |out, index| {
                out.string(outputs[index].name)?;
                out.push(b":")?;
                write(out, &outputs[index])
            }),
        }
    }

    fn list(&mut self, brackets: [u8; 2], len: usize, write_item: impl Fn(&mut Self, usize) -> Written) -> Written {
        self.push(&brackets[..1])?;
        for index in 0..len {
            if index > 0 {
                self.push(b",")?;
            }
            write_item(self, index)?;
        }
        self.push(&brackets[1..])
    }

    fn string(&mut self, text: &str) -> Written {
        // An escape adds up to five bytes.
        let escapes = text.bytes().filter(|byte| matches!(byte, ..b' ' | b'"' | b'\\')).count();
        let out = self.room_for(text.len() + 5 * escapes + 2)?;
        serde_json::to_writer(out, text).expect("a vector takes all that it is given");
        Ok(())
    }

    fn text_or_base64(&mut self, bytes: &[u8]) -> Written {
        match str::from_utf8(bytes) {
            Ok(text) => self.string(text),
            Err(_) => self.base64(bytes),
        }
    }

    fn base64(&mut self, bytes: &[u8]) -> Written {
        let out = self.room_for(bytes.len().div_ceil(3) * 4 + MAX_TOKEN)?;
        let _ = write!(out, r#"{{"b64":"{}"}}"#, Base64Display::new(bytes, &STANDARD));
        Ok(())
    }
}

struct Output<'a> {
    name: &'a str,
    tensor: Tensor,
}

impl<'a> Output<'a> {
    fn new(name: &'a str, tensor: &Tensor) -> Result<Self, Refusal> {
        let dtype = tensor.dtype();
        if DTypes::COMPLEX.contains(dtype) {
            return Err(Refusal::new(
                Code::Unimplemented,
                format!("the output {name:?} is {dtype}, which JSON cannot hold"),
            ));
        }
        if tensor.is_empty() && tensor.shape().iter().take_while(|&&size| size > 0).product::<usize>() > MAX_EMPTY_LISTS
        {
            return Err(Refusal::new(Code::ResourceExhausted, format!("the output {name:?} has too many empty lists")));
        }
        Ok(Self {
            name,
            tensor: if DTypes::HALVES.contains(dtype) { tensor.cast(DType::F32)? } else { tensor.clone() },
        })
    }

    /// Writes the part whose index over the axes before `axis` is `index`.
    fn write(&self, out: &mut Writer<'_>, axis: usize, index: usize) -> Written {
        if let Some(&size) = self.tensor.shape().get(axis) {
            return out.list(*b"[]", size, |out, inner| self.write(out, axis + 1, index * size + inner));
        }
        let Some(strings) = self.tensor.as_slice::<ByteString>() else {
            write_number(out.room_for(MAX_TOKEN)?, &self.tensor, index);
            return Ok(());
        };
        if self.name.ends_with("_bytes") { out.base64(&strings[index]) } else { out.text_or_base64(&strings[index]) }
    }
}
