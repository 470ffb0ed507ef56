//! The messages of a `tf.Example`.

use std::collections::BTreeMap;

use prost::Message;

#[derive(Message)]
pub struct Example {
    #[prost(message, optional, tag = "1")]
    pub features: Option<Features>,
}

#[derive(Message)]
pub struct Features {
    #[prost(btree_map = "string, message", tag = "1")]
    pub feature: BTreeMap<String, Feature>,
}

/// At most one list is set.
#[derive(PartialEq, Message)]
pub struct Feature {
    #[prost(message, optional, tag = "1")]
    pub strings: Option<Strings>,
    #[prost(message, optional, tag = "2")]
    pub floats: Option<Floats>,
    #[prost(message, optional, tag = "3")]
    pub integers: Option<Integers>,
}

#[derive(PartialEq, Message)]
pub struct Strings {
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub values: Vec<Vec<u8>>,
}

#[derive(PartialEq, Message)]
pub struct Floats {
    #[prost(float, repeated, tag = "1")]
    pub values: Vec<f32>,
}

#[derive(PartialEq, Message)]
pub struct Integers {
    #[prost(int64, repeated, tag = "1")]
    pub values: Vec<i64>,
}
