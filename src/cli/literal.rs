//! Tensors written on the command line or in JSON: `3`, `true`, `"hi"`, `[[1, 2], [3, 4]]`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chainrt::{ByteString, DType, DTypes, Element, Tensor};
use serde_json::Value;

/// A shell takes the quotes from `text="hi"`, so for a string input, what is no string or list is the string itself.
pub(super) fn parse(text: &str, dtype: Option<DType>) -> Result<Tensor, String> {
    let is_quoted_or_list = text.trim_start().starts_with(['"', '[']);
    let is_word = text.starts_with(char::is_alphabetic) && json(text).is_err();
    if (dtype == Some(DType::String) && !is_quoted_or_list) || (dtype.is_none() && is_word) {
        return Ok(Tensor::scalar(ByteString::from(text)));
    }
    tensor(&json(text).map_err(|reason| format!("{text:?} is not a literal or an .npy file: {reason}"))?, dtype)
}

/// JSON, and what people write for it: Python's `True`, `nan` and `Infinity`, and numbers such as `1.` and `.5`.
pub(super) fn json(text: &str) -> Result<Value, String> {
    let (mut strict, mut rest) = (String::new(), text.trim_start_matches('\u{feff}'));
    while let Some(first) = rest.chars().next() {
        let len = match first {
            '"' => {
                let mut is_escaped = true;
                let closes = |c| {
                    let closes = !is_escaped && c == '"';
                    is_escaped = !is_escaped && c == '\\';
                    closes
                };
                rest.find(closes).map_or(rest.len(), |end| end + 1)
            }
            _ => rest
                .find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c))
                .unwrap_or(rest.len())
                .max(first.len_utf8()),
        };
        let word;
        (word, rest) = rest.split_at(len);
        match word.parse::<f64>() {
            Ok(number) if !number.is_finite() => strict += &format!("{{\"{NOT_FINITE}\": \"{number}\"}}"),
            Ok(number) if word.contains('.') => strict += &format!("{number:?}"),
            _ if matches!(word, "True" | "False") => strict += &word.to_lowercase(),
            _ => strict += word,
        }
    }
    serde_json::from_str(&strict).map_err(|error| error.to_string())
}

/// The key under which [`json`] smuggles a float that JSON lacks.
const NOT_FINITE: &str = "float";

fn float(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.get(NOT_FINITE)?.as_str()?.parse().ok())
}

/// As in TensorFlow Serving, `{"b64": ...}` is a string of any bytes.
fn string(value: &Value) -> Option<ByteString> {
    value.as_str().map(ByteString::from).or_else(|| Some(STANDARD.decode(value.get("b64")?.as_str()?).ok()?.into()))
}

/// Without a `dtype`, whole numbers are `i32` (or `i64` if they must be) and others `f32`, as in TensorFlow.
pub(super) fn tensor(value: &Value, dtype: Option<DType>) -> Result<Tensor, String> {
    let (mut shape, mut leaves) = (Vec::new(), vec![value]);
    while let Some(Value::Array(first)) = leaves.first() {
        shape.push(first.len());
        let rows: Option<Vec<_>> =
            leaves.iter().map(|row| row.as_array().filter(|row| row.len() == first.len())).collect();
        leaves = rows.ok_or("the lists differ in length or depth")?.into_iter().flatten().collect();
    }
    let all = |test: fn(&Value) -> bool| !leaves.is_empty() && leaves.iter().all(|leaf| test(leaf));
    let dtype = dtype.unwrap_or(match leaves.first() {
        Some(leaf) if string(leaf).is_some() => DType::String,
        Some(Value::Bool(_)) => DType::Bool,
        _ if all(|leaf| leaf.as_i64().is_some_and(|whole| i32::try_from(whole).is_ok())) => DType::I32,
        _ if all(Value::is_i64) => DType::I64,
        _ => DType::F32,
    });
    let wide = match dtype {
        DType::String => collect(&shape, &leaves, dtype, string),
        DType::Bool => collect(&shape, &leaves, dtype, Value::as_bool),
        DType::U64 => collect(&shape, &leaves, dtype, Value::as_u64),
        _ if DTypes::FLOATS.or(DTypes::COMPLEX).contains(dtype) => {
            return collect(&shape, &leaves, dtype, float)?.cast(dtype).map_err(|error| error.to_string());
        }
        _ => collect(&shape, &leaves, dtype, Value::as_i64),
    }?;
    let narrow = wide.cast(dtype).map_err(|error| error.to_string())?;
    if narrow.cast(wide.dtype()).is_ok_and(|again| again == wide) {
        Ok(narrow)
    } else {
        Err(format!("{wide} does not fit {dtype}"))
    }
}

fn collect<T: Element>(
    shape: &[usize],
    leaves: &[&Value],
    dtype: DType,
    read: impl Fn(&Value) -> Option<T>,
) -> Result<Tensor, String> {
    let element = |leaf: &&Value| read(leaf).ok_or_else(|| format!("{leaf} is not of the dtype {dtype}"));
    Tensor::new(shape, &leaves.iter().map(element).collect::<Result<Vec<T>, _>>()?).map_err(|error| error.to_string())
}
