//! The wire format of TensorFlow's `Example` and `SequenceExample`.

use chainrt_core::memory::{OutOfMemory, Reservation, check_room};
use chainrt_core::protobuf::{Field, fields};
use chainrt_core::{ByteString, DType, Tensor};
use prost::bytes::Bytes;
use prost::{DecodeError, Message, Oneof};

#[derive(Message)]
struct Example {
    #[prost(message, optional, tag = "1")]
    features: Option<Features>,
}

/// The feature lists of a `SequenceExample`. Its context is field 1, and so reads as an `Example`.
#[derive(Message)]
struct SequenceExample {
    /// Here each entry holds a `FeatureList`.
    #[prost(message, optional, tag = "2")]
    feature_lists: Option<Features>,
}

#[derive(Message)]
struct FeatureList {
    #[prost(message, repeated, tag = "1")]
    steps: Vec<Feature>,
}

/// A map, declared as the list that it is on the wire: nothing is hashed, and unwanted values are not decoded.
#[derive(Message)]
struct Features {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<NamedFeature>,
}

#[derive(Message)]
pub(super) struct NamedFeature {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    encoded: Bytes,
}

#[derive(Message)]
struct Feature {
    #[prost(oneof = "Values", tags = "1, 2, 3")]
    values: Option<Values>,
}

#[derive(Oneof)]
pub(super) enum Values {
    #[prost(message, tag = "1")]
    Strings(StringList),
    #[prost(message, tag = "2")]
    Floats(FloatList),
    #[prost(message, tag = "3")]
    Ints(IntList),
}

#[derive(Message)]
pub(super) struct StringList {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    items: Vec<Bytes>,
}

#[derive(Message)]
pub(super) struct FloatList {
    #[prost(float, repeated, tag = "1")]
    items: Vec<f32>,
}

#[derive(Message)]
pub(super) struct IntList {
    #[prost(int64, repeated, tag = "1")]
    items: Vec<i64>,
}

/// How many messages enclose a `Feature` in an `Example`, and in the lists of a `SequenceExample`.
pub(super) const EXAMPLE_DEPTH: usize = 3;
pub(super) const SEQUENCE_DEPTH: usize = 4;

/// The most memory that one field takes when it is decoded into a list that doubles, beside its contents.
const FIELD_BYTES: usize = 2 * size_of::<NamedFeature>();

/// Sets aside the memory for decoding some examples, whose features lie `depth` messages deep.
pub(super) fn reserve_for(examples: &[ByteString], depth: usize) -> Result<Reservation, OutOfMemory> {
    /// Up to this much, the worst case is reserved, which spares a pass over the examples.
    const MAX_UNMEASURED: usize = 64 << 20;
    let len = examples.iter().map(|example| example.len()).fold(0, usize::saturating_add);
    // A field has at least two bytes.
    let worst_case = len.saturating_mul(FIELD_BYTES / 2 + 1);
    if worst_case <= MAX_UNMEASURED {
        return Reservation::new(worst_case);
    }
    // The bytes are copied once to be decoded, and strings once more into their tensor.
    let copies = len.saturating_mul(2);
    check_room(copies)?;
    Reservation::new(examples.iter().map(|example| decoded_bytes(example, depth)).fold(copies, usize::saturating_add))
}

/// At most how much memory the fields of `message` take when decoded. At a `depth` of 0 it is a `Feature`.
fn decoded_bytes(message: &[u8], depth: usize) -> usize {
    let list_bytes = |list: Field<'_>| {
        let item_bytes = |item: Field<'_>| match list.tag {
            2 => 2 * item.value.len(),
            3 => 2 * item.varint_count() * size_of::<i64>(),
            _ => FIELD_BYTES,
        };
        fields(list.value).map(item_bytes).sum::<usize>()
    };
    match depth {
        0 => fields(message).map(list_bytes).sum(),
        _ => fields(message).map(|field| FIELD_BYTES + decoded_bytes(field.value, depth - 1)).sum(),
    }
}

/// The features of a serialized example, in the order in which they were written.
pub(super) fn features_of(serialized: &[u8]) -> Result<Vec<NamedFeature>, DecodeError> {
    // After this one copy, every key and value is a view.
    let example = Example::decode(Bytes::copy_from_slice(serialized))?;
    Ok(example.features.unwrap_or_default().entries)
}

/// The feature lists of a serialized sequence, as [`features_of`] gives the features of an example.
pub(super) fn feature_lists_of(serialized: &[u8]) -> Result<Vec<NamedFeature>, DecodeError> {
    let sequence = SequenceExample::decode(Bytes::copy_from_slice(serialized))?;
    Ok(sequence.feature_lists.unwrap_or_default().entries)
}

impl NamedFeature {
    /// Decodes a feature list into the values of each step.
    pub fn into_steps(self) -> Result<Vec<Option<Values>>, DecodeError> {
        Ok(FeatureList::decode(self.encoded)?.steps.into_iter().map(|step| step.values).collect())
    }

    /// Decodes a feature. It gives `None` for a feature of no kind, which counts as absent.
    pub fn into_values(self) -> Result<Option<Values>, DecodeError> {
        Ok(Feature::decode(self.encoded)?.values)
    }
}

impl Values {
    pub fn dtype(&self) -> DType {
        match self {
            Self::Strings(_) => DType::String,
            Self::Floats(_) => DType::F32,
            Self::Ints(_) => DType::I64,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Strings(list) => list.items.len(),
            Self::Floats(list) => list.items.len(),
            Self::Ints(list) => list.items.len(),
        }
    }

    /// Copies the values into a tensor of the same dtype, from element `start` on.
    pub fn copy_to(&self, out: &mut Tensor, start: usize) {
        let range = start..start + self.len();
        match self {
            Self::Strings(list) => {
                let slots = &mut out.values_mut::<ByteString>()[range];
                slots.iter_mut().zip(&list.items).for_each(|(slot, item)| *slot = item[..].into());
            }
            Self::Floats(list) => out.values_mut()[range].copy_from_slice(&list.items),
            Self::Ints(list) => out.values_mut()[range].copy_from_slice(&list.items),
        }
    }
}
