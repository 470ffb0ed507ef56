//! TensorFlow's `SignatureDef`, which the importer reads and the server gives back.

use std::collections::BTreeMap;

use super::schema::Kind;
use crate::messages;
use crate::tensor::proto::{ShapeProto, TensorProto};

const TYPE_SPEC_CLASSES: Kind = Kind::Enum(&[
    ("UNKNOWN", 0),
    ("SPARSE_TENSOR_SPEC", 1),
    ("INDEXED_SLICES_SPEC", 2),
    ("RAGGED_TENSOR_SPEC", 3),
    ("TENSOR_ARRAY_SPEC", 4),
    ("DATA_DATASET_SPEC", 5),
    ("DATA_ITERATOR_SPEC", 6),
    ("OPTIONAL_SPEC", 7),
    ("PER_REPLICA_SPEC", 8),
    ("VARIABLE_SPEC", 9),
    ("ROW_PARTITION_SPEC", 10),
    ("REGISTERED_TYPE_SPEC", 12),
    ("EXTENSION_TYPE_SPEC", 13),
]);

messages! {
    #[derive(PartialEq)]
    pub struct SignatureDef {
        #[prost(tag = 1, btree_map = "string, message")]
        pub inputs: BTreeMap<String, TensorInfo>,
        #[prost(tag = 2, btree_map = "string, message")]
        pub outputs: BTreeMap<String, TensorInfo>,
        #[prost(tag = 3, string)]
        pub method_name: String,
        #[prost(tag = 4, btree_map = "string, message")]
        pub defaults: BTreeMap<String, TensorProto>,
    }

    /// A dense tensor has a `name`, and any other one of the last two fields.
    #[derive(Clone, PartialEq)]
    pub struct TensorInfo {
        #[prost(tag = 2, int32)]
        #[text(kind = Kind::DataType)]
        pub dtype: i32,
        #[prost(tag = 3, message, optional)]
        pub tensor_shape: Option<ShapeProto>,
        #[prost(tag = 1, string)]
        #[text(has_presence = true)]
        pub name: String,
        #[prost(tag = 4, message, optional)]
        pub coo_sparse: Option<CooSparse>,
        #[prost(tag = 5, message, optional)]
        pub composite_tensor: Option<CompositeTensor>,
    }

    #[derive(Clone, PartialEq)]
    pub struct CooSparse {
        #[prost(tag = 1, string)]
        pub values_tensor_name: String,
        #[prost(tag = 2, string)]
        pub indices_tensor_name: String,
        #[prost(tag = 3, string)]
        pub dense_shape_tensor_name: String,
    }

    #[derive(Clone, PartialEq)]
    pub struct CompositeTensor {
        #[prost(tag = 1, message, optional)]
        type_spec: Option<TypeSpec>,
        #[prost(tag = 2, message, repeated)]
        pub components: Vec<TensorInfo>,
    }

    #[derive(Clone, PartialEq)]
    struct TypeSpec {
        #[prost(tag = 1, int32)]
        #[text(kind = TYPE_SPEC_CLASSES)]
        type_spec_class: i32,
        #[prost(tag = 2, message, optional, boxed)]
        type_state: Option<Box<StructuredValue>>,
        #[prost(tag = 3, string)]
        type_spec_class_name: String,
        #[prost(tag = 4, int32)]
        num_flat_components: i32,
    }

    /// TensorFlow's description of a nested Python value. Exactly one field is set.
    #[derive(Clone, PartialEq)]
    pub struct StructuredValue {
        #[prost(tag = 1, message, optional)]
        none_value: Option<Nothing>,
        #[prost(tag = 11, double, optional)]
        float64_value: Option<f64>,
        #[prost(tag = 12, sint64, optional)]
        #[text(kind = Kind::SInt64)]
        int64_value: Option<i64>,
        #[prost(tag = 13, string, optional)]
        string_value: Option<String>,
        #[prost(tag = 14, bool, optional)]
        bool_value: Option<bool>,
        #[prost(tag = 31, message, optional)]
        tensor_shape_value: Option<ShapeProto>,
        #[prost(tag = 32, int32, optional)]
        #[text(kind = Kind::DataType)]
        tensor_dtype_value: Option<i32>,
        #[prost(tag = 33, message, optional)]
        tensor_spec_value: Option<TensorSpec>,
        #[prost(tag = 34, message, optional)]
        type_spec_value: Option<TypeSpec>,
        #[prost(tag = 51, message, optional)]
        list_value: Option<Sequence>,
        #[prost(tag = 52, message, optional)]
        tuple_value: Option<Sequence>,
        #[prost(tag = 53, message, optional)]
        dict_value: Option<Dictionary>,
    }

    #[derive(Clone, PartialEq)]
    struct Nothing {}

    #[derive(Clone, PartialEq)]
    struct Sequence {
        #[prost(tag = 1, message, repeated)]
        values: Vec<StructuredValue>,
    }

    #[derive(Clone, PartialEq)]
    struct Dictionary {
        #[prost(tag = 1, btree_map = "string, message")]
        fields: BTreeMap<String, StructuredValue>,
    }

    #[derive(Clone, PartialEq)]
    struct TensorSpec {
        #[prost(tag = 1, string)]
        name: String,
        #[prost(tag = 2, message, optional)]
        shape: Option<ShapeProto>,
        #[prost(tag = 3, int32)]
        #[text(kind = Kind::DataType)]
        dtype: i32,
    }
}

impl StructuredValue {
    pub fn none() -> Self {
        Self { none_value: Some(Nothing {}), ..Self::default() }
    }

    pub fn tensor_spec(name: &str, shape: ShapeProto, dtype: i32) -> Self {
        let spec = TensorSpec { name: name.to_owned(), shape: Some(shape), dtype };
        Self { tensor_spec_value: Some(spec), ..Self::default() }
    }

    pub fn tuple(values: Vec<Self>) -> Self {
        Self { tuple_value: Some(Sequence { values }), ..Self::default() }
    }
}
