//! The messages in checkpoints, declared with just the fields that are used.

use chainrt_core::kernel::{Dim, Dims};
use chainrt_core::tensor::element_count;
use chainrt_core::tensor::proto::ShapeProto;
use prost::Message;
use prost::bytes::Bytes;

/// The sizes of a stored shape, or `None` if no tensor can have it.
pub(crate) fn sizes(shape: Option<&ShapeProto>) -> Option<Vec<usize>> {
    let dims = shape.map_or(Some(Dims::new()), ShapeProto::to_dims)?;
    dims.into_iter().map(Dim::get).collect::<Option<Vec<_>>>().filter(|sizes| element_count(sizes).is_ok())
}

pub(crate) fn shape(sizes: &[usize]) -> Option<ShapeProto> {
    Some(ShapeProto::of(Some(Dim::from_sizes(sizes))))
}

/// The value of the empty key in a bundle's index.
#[derive(Message)]
pub(crate) struct Header {
    #[prost(int32, tag = "1")]
    pub num_shards: i32,
    /// The byte order of the data, where 0 is little-endian.
    #[prost(int32, tag = "2")]
    pub endianness: i32,
    #[prost(message, optional, tag = "3")]
    pub version: Option<Version>,
}

#[derive(Message)]
pub(crate) struct Version {
    #[prost(int32, tag = "1")]
    pub producer: i32,
    #[prost(int32, tag = "2")]
    pub min_consumer: i32,
}

impl Version {
    pub const CURRENT: Self = Self { producer: 1, min_consumer: 0 };
}

/// The value of any other key in a bundle's index.
#[derive(Message)]
pub(crate) struct Entry {
    #[prost(int32, tag = "1")]
    pub dtype: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<ShapeProto>,
    #[prost(int32, tag = "3")]
    pub shard_id: i32,
    #[prost(uint64, tag = "4")]
    pub offset: u64,
    #[prost(uint64, tag = "5")]
    pub size: u64,
    #[prost(fixed32, tag = "6")]
    pub crc32c: u32,
    /// The parts of a partitioned tensor. Such a tensor has no data of its own, and each part has an entry.
    #[prost(message, repeated, tag = "7")]
    pub slices: Vec<Slice>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Slice {
    #[prost(message, repeated, tag = "1")]
    pub extents: Vec<Extent>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Extent {
    #[prost(int64, tag = "1")]
    pub start: i64,
    /// Absent for the whole axis.
    #[prost(int64, optional, tag = "2")]
    pub length: Option<i64>,
}

/// A value in a file of the first format. That of the empty key has the contents, and each other has a slice.
#[derive(Message)]
pub(crate) struct Record {
    #[prost(message, optional, tag = "1")]
    pub contents: Option<Contents>,
    #[prost(message, optional, tag = "2")]
    pub slice: Option<SliceData>,
}

#[derive(Message)]
pub(crate) struct Contents {
    #[prost(message, repeated, tag = "1")]
    pub tensors: Vec<Listing>,
    #[prost(message, optional, tag = "2")]
    pub version: Option<Version>,
}

/// A tensor, and the slices of it that a file holds.
#[derive(Message)]
pub(crate) struct Listing {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<ShapeProto>,
    #[prost(int32, tag = "3")]
    pub dtype: i32,
    #[prost(message, repeated, tag = "4")]
    pub slices: Vec<Slice>,
}

#[derive(Message)]
pub(crate) struct SliceData {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub slice: Option<Slice>,
    /// An encoded `TensorProto`, which has only its list of elements.
    #[prost(bytes = "bytes", tag = "3")]
    pub elements: Bytes,
}
