//! The metadata of a `.crt` file, as protobuf messages. Stored files depend on every number here.
//!
//! An index refers to an entry of one of the tables of [`Metadata`].

use prost::{Enumeration, Message};

#[derive(Message)]
pub(super) struct Metadata {
    #[prost(string, tag = "1")]
    pub source_name: String,
    #[prost(bytes = "vec", repeated, tag = "2")]
    pub names: Vec<Vec<u8>>,
    /// The types, each as MLIR text.
    #[prost(string, repeated, tag = "3")]
    pub types: Vec<String>,
    /// The attributes, each of which refers only to earlier ones.
    #[prost(message, repeated, tag = "4")]
    pub attributes: Vec<Attribute>,
    /// The operations in the order of the text, starting with the outermost module.
    #[prost(message, repeated, tag = "5")]
    pub operations: Vec<Operation>,
    /// The blocks in the order of the text.
    #[prost(message, repeated, tag = "6")]
    pub blocks: Vec<Block>,
    /// The blobs in the order of the file, each at the next aligned offset.
    #[prost(message, repeated, tag = "7")]
    pub blobs: Vec<BlobEntry>,
    #[prost(message, repeated, tag = "8")]
    pub resources: Vec<Resource>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub(super) enum Kind {
    /// `text` is its MLIR spelling.
    Text = 0,
    /// An `i64` in `number`.
    Integer = 1,
    /// A string, whose name is `parts[0]`.
    String = 2,
    /// An array of the attributes `parts`.
    Array = 3,
    /// A name and an attribute for each entry.
    Dictionary = 4,
    /// The type `parts[0]` and the blob `parts[1]`.
    Dense = 5,
    /// The id `number` and the attribute `parts[0]`.
    Distinct = 6,
    /// The name `parts[0]`, and perhaps a location.
    NamedLocation = 7,
    /// A call site, made of two locations.
    CallSite = 8,
    /// Locations, after an attribute as metadata if `number` is 1.
    FusedLocation = 9,
    /// The name `parts[0]`, then the first line and column, and the last.
    FileLocation = 10,
}

#[derive(Message)]
pub(super) struct Attribute {
    #[prost(enumeration = "Kind", tag = "1")]
    pub kind: i32,
    #[prost(uint32, repeated, tag = "2")]
    pub parts: Vec<u32>,
    #[prost(sint64, tag = "3")]
    pub number: i64,
    #[prost(string, tag = "4")]
    pub text: String,
}

#[derive(Message)]
pub(super) struct Location {
    #[prost(uint32, tag = "1")]
    pub line: u32,
    #[prost(uint32, tag = "2")]
    pub column: u32,
    #[prost(uint32, optional, tag = "3")]
    pub stated: Option<u32>,
}

/// Values are numbered in the order of the text: a block's arguments at its start, an op's results after its regions.
#[derive(Message)]
pub(super) struct Operation {
    #[prost(uint32, tag = "1")]
    pub name: u32,
    #[prost(uint32, repeated, tag = "2")]
    pub operands: Vec<u32>,
    #[prost(uint32, repeated, tag = "3")]
    pub result_types: Vec<u32>,
    /// The index of the op's dictionary among the attributes.
    #[prost(uint32, tag = "4")]
    pub attributes: u32,
    #[prost(uint32, optional, tag = "5")]
    pub properties: Option<u32>,
    /// The number of blocks in each region.
    #[prost(uint32, repeated, tag = "6")]
    pub regions: Vec<u32>,
    /// Positions among the blocks of the enclosing region.
    #[prost(uint32, repeated, tag = "7")]
    pub successors: Vec<u32>,
    #[prost(message, required, tag = "8")]
    pub location: Location,
    /// The SSA name of each result, or none.
    #[prost(uint32, repeated, tag = "9")]
    pub result_names: Vec<u32>,
}

#[derive(Message)]
pub(super) struct Block {
    #[prost(message, repeated, tag = "1")]
    pub arguments: Vec<Argument>,
    #[prost(uint32, tag = "2")]
    pub operation_count: u32,
}

#[derive(Message)]
pub(super) struct Argument {
    #[prost(uint32, tag = "1")]
    pub ty: u32,
    #[prost(uint32, optional, tag = "2")]
    pub name: Option<u32>,
    #[prost(message, required, tag = "3")]
    pub location: Location,
}

#[derive(Message)]
pub(super) struct BlobEntry {
    #[prost(uint64, tag = "1")]
    pub len: u64,
    #[prost(fixed32, tag = "2")]
    pub checksum: u32,
}

/// A resource is a blob if it has one, else a string if it has one, else a boolean.
#[derive(Message)]
pub(super) struct Resource {
    /// The name of the external group; absent for the blobs of `dense_resource`.
    #[prost(uint32, optional, tag = "1")]
    pub group: Option<u32>,
    #[prost(uint32, tag = "2")]
    pub key: u32,
    #[prost(uint32, optional, tag = "3")]
    pub blob: Option<u32>,
    #[prost(uint32, tag = "4")]
    pub alignment: u32,
    #[prost(uint32, optional, tag = "5")]
    pub string: Option<u32>,
    #[prost(bool, tag = "6")]
    pub boolean: bool,
}
