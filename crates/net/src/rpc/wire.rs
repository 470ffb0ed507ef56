//! The messages of `tensorflow.rpc.RpcService`.

use chainrt_core::kernel::TensorType;
use chainrt_core::memory::{CountedVec, OutOfMemory, Reservation, STRING_OVERHEAD};
use chainrt_core::protobuf::signature_def::StructuredValue;
use chainrt_core::tensor::proto::{ShapeProto, TensorProto};
use chainrt_core::{Code, DType, Parameter, Signature, Tensor};
use prost::Message;
use prost::bytes::Bytes;

use super::Refusal;
use super::ticket::bytes_of;

pub(super) const CALL: &str = "/tensorflow.rpc.RpcService/Call";
pub(super) const LIST: &str = "/tensorflow.rpc.RpcService/List";

/// Tensors stay encoded until they have been counted: an empty one takes two bytes here, and hundreds when decoded.
#[derive(Clone, PartialEq, Message)]
pub(super) struct CallRequest {
    #[prost(string, tag = "1")]
    pub method: String,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub input_tensors: Vec<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct CallResponse {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub output_tensors: Vec<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ListResponse {
    #[prost(message, repeated, tag = "1")]
    pub registered_methods: Vec<Method>,
}

/// The specs are encoded `StructuredValue`s.
#[derive(Clone, PartialEq, Message)]
pub struct Method {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bytes = "vec", tag = "2")]
    pub input_specs: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub output_specs: Vec<u8>,
}

/// A spec must have a dtype, so one that the program does not state is given as `f32`.
fn spec_of(parameter: &Parameter) -> StructuredValue {
    let shape = ShapeProto::of(parameter.ty().and_then(TensorType::dims));
    StructuredValue::tensor_spec(parameter.name(), shape, parameter.ty().map_or(DType::F32, TensorType::dtype).number())
}

fn tuple_of(parameters: &[Parameter]) -> StructuredValue {
    StructuredValue::tuple(parameters.iter().map(spec_of).collect())
}

impl Method {
    /// Describes a function as TensorFlow's Python server does. Its last `captured` inputs are not sent.
    pub fn describing(name: &str, function: &Signature, captured: usize) -> Self {
        let inputs = tuple_of(&function.inputs()[..function.inputs().len() - captured]);
        let outputs = match function.outputs() {
            [] => StructuredValue::none(),
            [only] => spec_of(only),
            all => tuple_of(all),
        };
        Self { name: name.to_owned(), input_specs: inputs.encode_to_vec(), output_specs: outputs.encode_to_vec() }
    }
}

/// An encoded `TensorProto` of a tensor on the host.
pub fn to_proto(tensor: &Tensor) -> Result<Bytes, Refusal> {
    // The lists of a proto widen narrow numbers to four bytes, and copy each string into a vector of its own.
    let widening = if tensor.dtype() == DType::String { 2 * STRING_OVERHEAD } else { 3 };
    let room = Reservation::new(bytes_of(tensor).saturating_add(tensor.len().saturating_mul(widening)))?;
    let refusal = || Refusal::new(Code::InvalidArgument, format!("a tensor of {} cannot be sent", tensor.dtype()));
    let encoded = encode(&[], &TensorProto::with_lists(tensor).ok_or_else(refusal)?)?;
    drop(room);
    Ok(Bytes::from_owner(encoded))
}

/// As [`to_proto`], with the elements of a tensor of numbers as its `tensor_content`.
pub fn to_proto_with_content(tensor: &Tensor) -> Result<Bytes, Refusal> {
    if tensor.dtype().size().is_none() {
        return to_proto(tensor);
    }
    Ok(Bytes::from_owner(encode(&[], &TensorProto::of(tensor))?))
}

/// The bytes of `prefix`, and then those of `message`.
pub(super) fn encode(prefix: &[u8], message: &impl Message) -> Result<CountedVec<u8>, OutOfMemory> {
    let mut bytes = CountedVec::with_capacity(prefix.len() + message.encoded_len())?;
    bytes.extend_from_slice(prefix);
    message.encode(&mut *bytes).expect("a vector takes all that it is given");
    Ok(bytes)
}
