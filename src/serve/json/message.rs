//! A message in protobuf's JSON mapping, as TensorFlow Serving prints one: with the fields' own names, and their defaults.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chainrt_core::protobuf;
use chainrt_core::protobuf::schema::{Field, Kind, Schema};
use chainrt_import::text_proto::data_type_name;
use prost::encoding::decode_varint;
use serde_json::{Map, Value};

/// `encoded` has been decoded before, which has bounded its depth.
pub(in crate::serve) fn of_message(encoded: &[u8], schema: Schema) -> Value {
    let member = |field: &Field| {
        let occurrences = protobuf::fields(encoded).filter(|found| found.tag == field.tag);
        let mut values: Vec<Value> = occurrences.flat_map(|found| values(found.value, field.kind)).collect();
        let value = if field.is_map {
            let entry =
                |mut entry: Value| (entry["key"].as_str().unwrap_or_default().to_owned(), entry["value"].take());
            Value::Object(values.into_iter().map(entry).collect())
        } else if field.is_repeated {
            Value::Array(values)
        } else if field.has_presence {
            values.pop()?
        } else {
            values.pop().unwrap_or_else(|| default(field.kind))
        };
        Some((field.name.to_owned(), value))
    };
    Value::Object(schema.iter().filter_map(member).collect::<Map<_, _>>())
}

fn default(kind: Kind) -> Value {
    let zeros: &[u8] = if matches!(kind, Kind::Text | Kind::Bytes | Kind::Message(_)) { &[] } else { &[0; 8] };
    values(zeros, kind).swap_remove(0)
}

/// The values in one occurrence of a field. Numbers may be packed, so there may be many.
fn values(mut bytes: &[u8], kind: Kind) -> Vec<Value> {
    match kind {
        Kind::Message(schema) => vec![of_message(bytes, schema())],
        Kind::Text => vec![String::from_utf8_lossy(bytes).into()],
        Kind::Bytes => vec![STANDARD.encode(bytes).into()],
        Kind::Float => bytes.as_chunks().0.iter().map(|&bytes| real(f32::from_le_bytes(bytes).to_string())).collect(),
        Kind::Double => bytes.as_chunks().0.iter().map(|&bytes| real(f64::from_le_bytes(bytes).to_string())).collect(),
        _ => std::iter::from_fn(|| decode_varint(&mut bytes).ok()).map(|number| integer(number, kind)).collect(),
    }
}

/// A number from its shortest text, so that an `f32` gets no more digits than it has.
fn real(text: String) -> Value {
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() => number.into(),
        _ => text.replace("inf", "Infinity").into(),
    }
}

fn integer(number: u64, kind: Kind) -> Value {
    let narrow = number as i32;
    let named = |name: Option<String>| name.map_or(narrow.into(), Value::from);
    match kind {
        Kind::Bool => (number != 0).into(),
        Kind::UInt32 => (number as u32).into(),
        Kind::UInt64 => number.to_string().into(),
        Kind::Int64 => number.cast_signed().to_string().into(),
        Kind::SInt64 => ((number >> 1).cast_signed() ^ -(number & 1).cast_signed()).to_string().into(),
        Kind::DataType => named(data_type_name(narrow)),
        Kind::Enum(names) => named(names.iter().find(|known| known.1 == narrow).map(|known| known.0.to_owned())),
        _ => narrow.into(),
    }
}
