//! The wire format of TensorFlow's `Example` and `SequenceExample`.

use prost::bytes::Bytes;
use prost::{DecodeError, Message, Oneof};

use crate::{ByteString, DType, Tensor};

#[derive(Message)]
struct Example {
    #[prost(message, optional, tag = "1")]
    features: Option<Features>,
}

/// Its context is field 1, and so reads as an `Example`.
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

/// The features of a serialized example, in the order in which they were written.
pub(super) fn features_of(serialized: &[u8]) -> Result<Vec<NamedFeature>, DecodeError> {
    // After this one copy, every key and value is a view.
    let example = Example::decode(Bytes::copy_from_slice(serialized))?;
    Ok(example.features.unwrap_or_default().entries)
}

/// As [`features_of`], for the feature lists of a serialized sequence.
pub(super) fn feature_lists_of(serialized: &[u8]) -> Result<Vec<NamedFeature>, DecodeError> {
    let sequence = SequenceExample::decode(Bytes::copy_from_slice(serialized))?;
    Ok(sequence.feature_lists.unwrap_or_default().entries)
}

impl NamedFeature {
    /// Of a feature list.
    pub fn into_steps(self) -> Result<Vec<Option<Values>>, DecodeError> {
        Ok(FeatureList::decode(self.encoded)?.steps.into_iter().map(|step| step.values).collect())
    }

    /// `None` for a feature of no kind, which counts as absent.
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

    /// Into a tensor of the same dtype, from element `start` on.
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
