//! Writing a response, in which every float reads back as it was.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Format;
use crate::rpc::Refusal;
use crate::tensor::match_dtype;
use crate::{ByteString, Code, DType, DTypes, Parameter, Tensor};

/// Empty lists cost a response bytes, but the model none.
const MOST_EMPTY_LISTS: usize = 1 << 24;

pub(in crate::serve) fn write_response(
    format: Format,
    described: &[Parameter],
    tensors: &[Tensor],
) -> Result<Vec<u8>, Refusal> {
    let outputs = described.iter().zip(tensors).map(|(output, tensor)| Output::new(output.name(), tensor));
    let outputs = outputs.collect::<Result<Vec<_>, _>>()?;
    let mut out = Vec::new();
    if format == Format::Columns {
        out.extend(br#"{"outputs":"#);
        write_all(&mut out, &outputs, None);
    } else {
        let rows = |output: &Output<'_>| output.tensor.shape().first().copied();
        if let Some(odd) = outputs.iter().find(|output| rows(output).is_none() || rows(output) != rows(&outputs[0])) {
            return Err(Refusal::invalid(format!(
                "the output {:?} is a scalar, or has another first size than the others; ask with 'inputs' in place of 'instances'",
                odd.name
            )));
        }
        out.extend(br#"{"predictions":"#);
        write_list(&mut out, *b"[]", outputs.first().and_then(rows).unwrap_or(0), |out, row| {
            write_all(out, &outputs, Some(row))
        });
    }
    out.extend(b"}\n");
    Ok(out)
}

/// A single output loses its name.
fn write_all(out: &mut Vec<u8>, outputs: &[Output<'_>], row: Option<usize>) {
    let write =
        |out: &mut Vec<u8>, output: &Output<'_>| output.write(out, usize::from(row.is_some()), row.unwrap_or(0));
    match outputs {
        [only] => write(out, only),
        _ => write_list(out, *b"{}", outputs.len(), |out, index| {
            write_text(out, outputs[index].name);
            out.push(b':');
            write(out, &outputs[index]);
        }),
    }
}

fn write_list(out: &mut Vec<u8>, brackets: [u8; 2], len: usize, write_item: impl Fn(&mut Vec<u8>, usize)) {
    out.push(brackets[0]);
    for index in 0..len {
        out.extend((index > 0).then_some(b','));
        write_item(out, index);
    }
    out.push(brackets[1]);
}

fn write_text(out: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(out, text).expect("a vector takes all that it is given");
}

struct Output<'a> {
    name: &'a str,
    tensor: Tensor,
}

impl<'a> Output<'a> {
    fn new(name: &'a str, tensor: &Tensor) -> Result<Self, Refusal> {
        let dtype = tensor.dtype();
        if DTypes::COMPLEX.or(DTypes::of(&[DType::Resource, DType::Variant])).contains(dtype) {
            return Err(Refusal::new(
                Code::Unimplemented,
                format!("the output {name:?} is {dtype}, which JSON cannot hold"),
            ));
        }
        if tensor.is_empty()
            && tensor.shape().iter().take_while(|&&size| size > 0).product::<usize>() > MOST_EMPTY_LISTS
        {
            return Err(Refusal::new(Code::ResourceExhausted, format!("the output {name:?} has too many empty lists")));
        }
        Ok(Self {
            name,
            tensor: if DTypes::HALVES.contains(dtype) { tensor.cast(DType::F32)? } else { tensor.clone() },
        })
    }

    /// The part whose index over the axes before `axis` is `index`.
    fn write(&self, out: &mut Vec<u8>, axis: usize, index: usize) {
        match self.tensor.shape().get(axis) {
            Some(&size) => write_list(out, *b"[]", size, |out, inner| self.write(out, axis + 1, index * size + inner)),
            None => self.write_element(out, index),
        }
    }

    fn write_element(&self, out: &mut Vec<u8>, index: usize) {
        let tensor = &self.tensor;
        match tensor.dtype().stored_as() {
            DType::F32 => {
                // Clients read a double and round that, which for a few floats is not what their shortest text means.
                let (value, start) = (tensor.values::<f32>()[index], out.len());
                let _ = write!(out, "{value:?}");
                let read = str::from_utf8(&out[start..]).ok().and_then(|text| text.parse::<f64>().ok());
                if !value.is_finite() || read.map(|read| read as f32) != Some(value) {
                    out.truncate(start);
                    write_double(out, value.into());
                }
            }
            DType::F64 => write_double(out, tensor.values::<f64>()[index]),
            DType::String => {
                let bytes = &tensor.values::<ByteString>()[index];
                match str::from_utf8(bytes).ok().filter(|_| !self.name.ends_with("_bytes")) {
                    Some(text) => write_text(out, text),
                    None => drop(write!(out, r#"{{"b64":"{}"}}"#, STANDARD.encode(&**bytes))),
                }
            }
            dtype => {
                match_dtype!(dtype, [I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, Bool bool],
                T => drop(write!(out, "{}", tensor.values::<T>()[index])), else unreachable!("`new` refuses the others"))
            }
        }
    }
}

fn write_double(out: &mut Vec<u8>, value: f64) {
    let _ = match value {
        f64::INFINITY => write!(out, "Infinity"),
        f64::NEG_INFINITY => write!(out, "-Infinity"),
        _ => write!(out, "{value:?}"),
    };
}
