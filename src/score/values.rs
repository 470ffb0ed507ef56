//! From the cells of a record to the elements of a field.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chainrt_dialect::limits::MAX_JSON_DEPTH;
use jiter::{Jiter, JiterError, Peek};
use lexical_parse_float::FromLexical;

use super::DecimalMark;
use crate::encoding::numbers::push_number;
use crate::{ByteString, DType, Result, Tensor};

#[derive(Clone, Copy)]
pub(super) enum Cell<'a> {
    Missing,
    /// A cell of a table.
    Text(&'a [u8]),
    /// The text of a JSON value.
    Json(&'a [u8]),
    Bytes(&'a [u8]),
}

impl Cell<'_> {
    pub fn is_blank(self) -> bool {
        match self {
            Self::Missing | Self::Json(b"null") => true,
            Self::Text(text) => text.trim_ascii().is_empty(),
            Self::Json(_) | Self::Bytes(_) => false,
        }
    }
}

pub(super) fn json_reader(text: &[u8]) -> Jiter<'_> {
    Jiter::new(text).with_allow_inf_nan()
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|_| "it is not UTF-8; save the file as UTF-8 or UTF-16".to_owned())
}

pub(super) fn malformed(error: JiterError) -> String {
    format!("it is not JSON: {} at byte {}", error.error_type, error.index + 1)
}

/// Elements of one dtype, in order.
pub(super) struct Elements {
    dtype: DType,
    pub bytes: Vec<u8>,
    pub strings: Vec<ByteString>,
}

impl Elements {
    pub fn new(dtype: DType) -> Self {
        Self { dtype, bytes: Vec::new(), strings: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.dtype.size().map_or(self.strings.len(), |size| self.bytes.len() / size)
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.strings.clear();
    }

    /// Moves the elements of `other` here, and gives the number of their bytes.
    pub fn append(&mut self, other: &mut Self) -> usize {
        let size = other.bytes.len() + other.strings.iter().map(|string| string.len()).sum::<usize>();
        self.bytes.append(&mut other.bytes);
        self.strings.append(&mut other.strings);
        size
    }

    /// Moves the elements into a tensor.
    pub fn take(&mut self, shape: &[usize]) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(self.dtype, shape)?;
        match tensor.as_mut_slice::<ByteString>() {
            Some(strings) => strings.swap_with_slice(&mut self.strings),
            None => tensor.fill_bytes(|bytes| {
                bytes.copy_from_slice(&self.bytes);
                Ok::<(), crate::Error>(())
            })?,
        }
        self.clear();
        Ok(tensor)
    }

    /// Adds a cell that is a finite `f32` with a point and nothing else, as most are. [`Self::push`] would add the same.
    #[inline]
    pub fn push_plain_float(&mut self, cell: Cell<'_>, mark: Option<DecimalMark>) -> bool {
        let (Cell::Text(text), DType::F32, Some(DecimalMark::Point)) = (cell, self.dtype, mark) else { return false };
        let value = f32::from_lexical(text).ok().filter(|value| value.is_finite());
        value.map(|value| self.bytes.extend_from_slice(&value.to_le_bytes())).is_some()
    }

    /// Adds a cell's elements, and gives their shape. Text in brackets is a list, if the elements are numbers or
    /// `takes_lists`.
    pub fn push(&mut self, cell: Cell<'_>, mark: Option<DecimalMark>, takes_lists: bool) -> Result<Vec<usize>, String> {
        let is_string = self.dtype == DType::String;
        match cell {
            Cell::Missing => return Err("it is missing".to_owned()),
            Cell::Json(text) => return self.push_whole_json(text),
            Cell::Text(text) if (takes_lists || !is_string) && text.trim_ascii().starts_with(b"[") => {
                return self.push_whole_json(text);
            }
            Cell::Text(text) if is_string => self.strings.push(utf8(text)?.into()),
            Cell::Text(text) => self.push_number(utf8(text)?, mark)?,
            Cell::Bytes(bytes) => self.strings.push(bytes.to_vec().into()),
        }
        Ok(Vec::new())
    }

    fn push_number(&mut self, text: &str, mark: Option<DecimalMark>) -> Result<(), String> {
        let (text, dtype) = (text.trim(), self.dtype);
        let quoted = || format!("{:?}", &text[..text.floor_char_boundary(40)]);
        let mark = match mark.or_else(|| DecimalMark::shown_by(text)) {
            Some(mark) => mark,
            None if text.contains(['.', ',']) && text.replace(',', ".").parse::<f64>().is_ok() => {
                return Err(format!("{} may have a fraction or thousands; give --decimal point or comma", quoted()));
            }
            None => DecimalMark::Point,
        };
        let [no, yes] = if dtype == DType::Bool { ["false", "true"] } else { ["0", "1"] };
        let plain = match text {
            "" => return Err("it is empty".to_owned()),
            _ if text == "0" || text.eq_ignore_ascii_case("false") => Some(no.into()),
            _ if text == "1" || text.eq_ignore_ascii_case("true") => Some(yes.into()),
            _ => mark.plain(text),
        };
        plain.and_then(|plain| push_number(&mut self.bytes, dtype, &plain)).ok_or_else(|| match DecimalMark::shown_by(
            text,
        )
        .is_some_and(|shown| shown != mark)
        {
            true => format!("{} has another decimal mark than the rest of the file", quoted()),
            false => format!("{} is not a value of {dtype}", quoted()),
        })
    }

    fn push_whole_json(&mut self, text: &[u8]) -> Result<Vec<usize>, String> {
        let mut json = json_reader(text);
        let shape = self.push_json(&mut json, 0)?;
        json.finish().map_err(malformed)?;
        Ok(shape)
    }

    fn push_json(&mut self, json: &mut Jiter<'_>, depth: usize) -> Result<Vec<usize>, String> {
        let is_string = self.dtype == DType::String;
        match json.peek().map_err(malformed)? {
            Peek::Array if depth == MAX_JSON_DEPTH => return Err(format!("it has lists deeper than {MAX_JSON_DEPTH}")),
            Peek::Array => {
                let (mut len, mut inner) = (0, None);
                let mut next = json.known_array().map_err(malformed)?;
                while next.is_some() {
                    let shape = self.push_json(json, depth + 1)?;
                    if *inner.get_or_insert_with(|| shape.clone()) != shape {
                        return Err("its lists differ in length or depth".to_owned());
                    }
                    (len, next) = (len + 1, json.array_step().map_err(malformed)?);
                }
                return Ok([vec![len], inner.unwrap_or_default()].concat());
            }
            Peek::Null => return Err("it is null".to_owned()),
            Peek::Object => {
                let wrong = || "the only object that is a value is {\"b64\": ...}, for a string".to_owned();
                if !is_string || json.known_object().map_err(malformed)? != Some("b64") {
                    return Err(wrong());
                }
                let bytes = STANDARD.decode(json.next_str().map_err(|_| wrong())?);
                self.strings.push(bytes.map_err(|error| format!("it is not Base64: {error}"))?.into());
                json.next_key().map_err(malformed)?.map_or(Ok(()), |_| Err(wrong()))?;
            }
            Peek::String if is_string => self.strings.push(json.known_str().map_err(malformed)?.into()),
            Peek::String => self.push_number(json.known_str().map_err(malformed)?, None)?,
            peek => {
                let start = json.current_index();
                json.known_skip(peek).map_err(malformed)?;
                self.push(Cell::Text(json.slice_to_current(start)), Some(DecimalMark::Point), false)?;
            }
        }
        Ok(Vec::new())
    }
}
