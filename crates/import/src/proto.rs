//! TensorFlow's messages for graphs and SavedModels, declared with just the fields that are read.
//!
//! These declarations serve both the wire format and the text format.

use std::collections::BTreeMap;

use chainrt_core::protobuf::schema::{Field, FieldType, Kind};
use chainrt_core::protobuf::signature_def::{SignatureDef, TensorInfo};
use chainrt_core::tensor::proto::{ShapeProto, TensorProto};
use chainrt_core::{messages, oneof_message};
use prost::bytes::Bytes;

messages! {
    pub(super) struct SavedModel {
        #[prost(tag = 2, message, repeated)]
        pub meta_graphs: Vec<MetaGraphDef>,
    }

    pub(super) struct MetaGraphDef {
        #[prost(tag = 1, message, optional)]
        pub meta_info_def: Option<MetaInfoDef>,
        #[prost(tag = 2, message, optional)]
        pub graph_def: Option<GraphDef>,
        #[prost(tag = 3, message, optional)]
        pub saver_def: Option<SaverDef>,
        #[prost(tag = 4, btree_map = "string, message")]
        pub collection_def: BTreeMap<String, CollectionDef>,
        /// These stay encoded, so that a server can give them back untouched.
        #[prost(tag = 5, btree_map = "string, bytes")]
        #[text(kind = <BTreeMap<String, SignatureDef>>::KIND)]
        pub signature_def: BTreeMap<String, Vec<u8>>,
        #[prost(tag = 6, message, repeated)]
        pub asset_file_def: Vec<AssetFileDef>,
    }

    pub(super) struct MetaInfoDef {
        #[prost(tag = 4, string, repeated)]
        pub tags: Vec<String>,
    }

    pub(super) struct SaverDef {
        #[prost(tag = 1, string)]
        pub filename_tensor_name: String,
        #[prost(tag = 3, string)]
        pub restore_op_name: String,
    }

    #[derive(PartialEq)]
    pub(super) struct CollectionDef {
        #[prost(tag = 1, message, optional)]
        pub node_list: Option<NodeList>,
        #[prost(tag = 5, message, optional)]
        pub any_list: Option<AnyList>,
    }

    #[derive(PartialEq)]
    pub(super) struct NodeList {
        #[prost(tag = 1, string, repeated)]
        pub value: Vec<String>,
    }

    #[derive(PartialEq)]
    pub(super) struct AnyList {
        #[prost(tag = 1, message, repeated)]
        pub value: Vec<Any>,
    }

    #[derive(PartialEq)]
    pub(super) struct Any {
        #[prost(tag = 2, bytes = "bytes")]
        #[text(alias = Some(&Field::of::<AssetFileDef>("tensorflow.AssetFileDef", 2)))]
        pub value: Bytes,
    }

    #[derive(Clone)]
    pub(super) struct AssetFileDef {
        #[prost(tag = 1, message, optional)]
        pub tensor_info: Option<TensorInfo>,
        #[prost(tag = 2, string)]
        pub filename: String,
    }

    pub(super) struct GraphDef {
        #[prost(tag = 1, message, repeated)]
        pub node: Vec<NodeDef>,
        #[prost(tag = 2, message, optional)]
        pub library: Option<FunctionDefLibrary>,
        #[prost(tag = 4, message, optional)]
        pub versions: Option<VersionDef>,
    }

    pub(super) struct VersionDef {
        #[prost(tag = 1, int32)]
        pub producer: i32,
    }

    pub(super) struct FunctionDefLibrary {
        /// The encoded [`FunctionDef`]s. Most are never called, so each is decoded at its first call.
        #[prost(tag = 1, bytes = "bytes", repeated)]
        #[text(kind = FunctionDef::KIND)]
        pub function: Vec<Bytes>,
    }

    /// The start of a [`FunctionDef`].
    pub(super) struct FunctionHeader {
        #[prost(tag = 1, message, optional)]
        pub signature: Option<OpDef>,
    }

    pub(super) struct FunctionDef {
        #[prost(tag = 1, message, optional)]
        pub signature: Option<OpDef>,
        #[prost(tag = 3, message, repeated)]
        pub node_def: Vec<NodeDef>,
        #[prost(tag = 4, btree_map = "string, string")]
        pub ret: BTreeMap<String, String>,
        #[prost(tag = 6, btree_map = "string, string")]
        pub control_ret: BTreeMap<String, String>,
    }

    pub(super) struct OpDef {
        #[prost(tag = 1, string)]
        pub name: String,
        #[prost(tag = 2, message, repeated)]
        pub input_arg: Vec<ArgDef>,
        #[prost(tag = 3, message, repeated)]
        pub output_arg: Vec<ArgDef>,
    }

    pub(super) struct ArgDef {
        #[prost(tag = 1, string)]
        pub name: String,
    }

    pub(super) struct NodeDef {
        #[prost(tag = 1, string)]
        pub name: String,
        #[prost(tag = 2, string)]
        pub op: String,
        #[prost(tag = 3, string, repeated)]
        pub input: Vec<String>,
        #[prost(tag = 4, string)]
        pub device: String,
        #[prost(tag = 5, btree_map = "string, message")]
        pub attr: BTreeMap<String, AttrValue>,
    }

    #[derive(PartialEq)]
    pub(super) struct ListValue {
        #[prost(tag = 2, bytes = "bytes", repeated)]
        pub s: Vec<Bytes>,
        #[prost(tag = 3, int64, repeated)]
        pub i: Vec<i64>,
        #[prost(tag = 4, float, repeated)]
        pub f: Vec<f32>,
        #[prost(tag = 5, bool, repeated)]
        pub b: Vec<bool>,
        #[prost(tag = 6, int32, repeated)]
        #[text(name = "type", kind = Kind::DataType)]
        pub r#type: Vec<i32>,
        #[prost(tag = 7, message, repeated)]
        pub shape: Vec<ShapeProto>,
        #[prost(tag = 8, message, repeated)]
        pub tensor: Vec<TensorProto>,
        #[prost(tag = 9, message, repeated)]
        pub func: Vec<NameAttrList>,
    }

    #[derive(PartialEq)]
    pub(super) struct NameAttrList {
        #[prost(tag = 1, string)]
        pub name: String,
    }
}

oneof_message! {
    pub(super) struct AttrValue {
        value: enum AttrKind {
            #[prost(tag = 1, message)]
            #[text(name = "list")]
            List(Box<ListValue>),
            #[prost(tag = 2, bytes = "bytes")]
            #[text(name = "s")]
            S(Bytes),
            #[prost(tag = 3, int64)]
            #[text(name = "i")]
            I(i64),
            #[prost(tag = 4, float)]
            #[text(name = "f")]
            F(f32),
            #[prost(tag = 5, bool)]
            #[text(name = "b")]
            B(bool),
            #[prost(tag = 6, int32)]
            #[text(name = "type", kind = Kind::DataType)]
            Type(i32),
            #[prost(tag = 7, message)]
            #[text(name = "shape")]
            Shape(ShapeProto),
            #[prost(tag = 8, message)]
            #[text(name = "tensor")]
            Tensor(Box<TensorProto>),
            #[prost(tag = 10, message)]
            #[text(name = "func")]
            Func(NameAttrList),
        }
    }
}
