//! The values of a bundle's index, declared with just the fields that are read.

use chainrt_core::tensor::proto::ShapeProto;
use prost::Message;

/// The value of the empty key.
#[derive(Message)]
pub(super) struct Header {
    #[prost(int32, tag = "1")]
    pub num_shards: i32,
    /// The byte order of the data, where 0 is little-endian.
    #[prost(int32, tag = "2")]
    pub endianness: i32,
    #[prost(message, optional, tag = "3")]
    pub version: Option<Version>,
}

#[derive(Message)]
pub(super) struct Version {
    #[prost(int32, tag = "2")]
    pub min_consumer: i32,
}

#[derive(Message)]
pub(super) struct Entry {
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

#[derive(Message)]
pub(super) struct Slice {
    #[prost(message, repeated, tag = "1")]
    pub extents: Vec<Extent>,
}

#[derive(Message)]
pub(super) struct Extent {
    #[prost(int64, tag = "1")]
    pub start: i64,
    /// Absent for the whole axis.
    #[prost(int64, optional, tag = "2")]
    pub length: Option<i64>,
}
