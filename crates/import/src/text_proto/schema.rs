//! The names that the text format gives the fields of `import/proto.rs` and `tensor/proto.rs`.

use Kind::{Bool, Bytes, DataType, Double, Float, Int32, Int64, Message, Text, UInt32, UInt64};

pub(super) type Schema = &'static [Field];

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Int32,
    Int64,
    UInt32,
    UInt64,
    Bool,
    Float,
    Double,
    DataType,
    /// Bytes that are UTF-8.
    Text,
    Bytes,
    Message(Schema),
}

pub(super) struct Field {
    pub name: &'static str,
    /// Below 32.
    pub tag: u32,
    pub kind: Kind,
    pub is_repeated: bool,
}

const fn one(name: &'static str, tag: u32, kind: Kind) -> Field {
    Field { name, tag, kind, is_repeated: false }
}

const fn many(name: &'static str, tag: u32, kind: Kind) -> Field {
    Field { name, tag, kind, is_repeated: true }
}

/// The entry of a map from strings.
const fn entry(value: Kind) -> [Field; 2] {
    [one("key", 1, Text), one("value", 2, value)]
}

pub(super) const SAVED_MODEL: Schema = &[many("meta_graphs", 2, Message(META_GRAPH))];

const META_GRAPH: Schema = &[
    one("meta_info_def", 1, Message(&[many("tags", 4, Text)])),
    one("graph_def", 2, Message(GRAPH)),
    one("saver_def", 3, Message(&[one("filename_tensor_name", 1, Text), one("restore_op_name", 3, Text)])),
    many("collection_def", 4, Message(&entry(Message(COLLECTION)))),
    many("signature_def", 5, Message(&entry(Message(SIGNATURE)))),
    many("asset_file_def", 6, Message(ASSET_FILE)),
];

const COLLECTION: Schema = &[
    one("node_list", 1, Message(&[many("value", 1, Text)])),
    one("any_list", 5, Message(&[many("value", 1, Message(ANY))])),
];

/// The value is either its bytes, or written out under the name of its type.
const ANY: Schema = &[one("value", 2, Bytes), one("tensorflow.AssetFileDef", 2, Message(ASSET_FILE))];

const ASSET_FILE: Schema = &[one("tensor_info", 1, Message(&TENSOR_INFO)), one("filename", 2, Text)];

const SIGNATURE: Schema = &[many("inputs", 1, Message(TENSOR_INFOS)), many("outputs", 2, Message(TENSOR_INFOS))];

const TENSOR_INFOS: Schema = &entry(Message(&TENSOR_INFO));

static TENSOR_INFO: [Field; 5] = [
    one("name", 1, Text),
    one("dtype", 2, DataType),
    one("tensor_shape", 3, Message(SHAPE)),
    one("coo_sparse", 4, Message(COO_SPARSE)),
    one("composite_tensor", 5, Message(&COMPOSITE_TENSOR)),
];

static COMPOSITE_TENSOR: [Field; 1] = [many("components", 2, Message(&TENSOR_INFO))];

const COO_SPARSE: Schema =
    &[one("values_tensor_name", 1, Text), one("indices_tensor_name", 2, Text), one("dense_shape_tensor_name", 3, Text)];

pub(super) const GRAPH: Schema = &[
    many("node", 1, Message(NODE)),
    one("library", 2, Message(&[many("function", 1, Message(FUNCTION))])),
    one("versions", 4, Message(&[one("producer", 1, Int32)])),
];

const FUNCTION: Schema = &[
    one("signature", 1, Message(OP)),
    many("node_def", 3, Message(NODE)),
    many("ret", 4, Message(&entry(Text))),
    many("control_ret", 6, Message(&entry(Text))),
];

const OP: Schema = &[one("name", 1, Text), many("input_arg", 2, Message(NAMED)), many("output_arg", 3, Message(NAMED))];

const NAMED: Schema = &[one("name", 1, Text)];

const NODE: Schema = &[
    one("name", 1, Text),
    one("op", 2, Text),
    many("input", 3, Text),
    one("device", 4, Text),
    many("attr", 5, Message(&entry(Message(ATTR_VALUE)))),
];

const ATTR_VALUE: Schema = &[
    one("list", 1, Message(LIST_VALUE)),
    one("s", 2, Bytes),
    one("i", 3, Int64),
    one("f", 4, Float),
    one("b", 5, Bool),
    one("type", 6, DataType),
    one("shape", 7, Message(SHAPE)),
    one("tensor", 8, Message(TENSOR)),
    one("func", 10, Message(NAMED)),
];

const LIST_VALUE: Schema = &[
    many("s", 2, Bytes),
    many("i", 3, Int64),
    many("f", 4, Float),
    many("b", 5, Bool),
    many("type", 6, DataType),
    many("shape", 7, Message(SHAPE)),
    many("tensor", 8, Message(TENSOR)),
    many("func", 9, Message(NAMED)),
];

const SHAPE: Schema = &[many("dim", 2, Message(&[one("size", 1, Int64)])), one("unknown_rank", 3, Bool)];

pub(super) const TENSOR: Schema = &[
    one("dtype", 1, DataType),
    one("tensor_shape", 2, Message(SHAPE)),
    one("tensor_content", 4, Bytes),
    many("float_val", 5, Float),
    many("double_val", 6, Double),
    many("int_val", 7, Int32),
    many("string_val", 8, Bytes),
    many("scomplex_val", 9, Float),
    many("int64_val", 10, Int64),
    many("bool_val", 11, Bool),
    many("dcomplex_val", 12, Double),
    many("half_val", 13, Int32),
    many("uint32_val", 16, UInt32),
    many("uint64_val", 17, UInt64),
];
