//! TensorFlow's types, attributes and node names, from their forms in MLIR.

use std::rc::Rc;

use chainrt_core::kernel::{AttrValue, Dim, Dims, TensorType};
use chainrt_core::tensor::attribute::{dtype_of, tensor_of};
use chainrt_core::tensor::proto::TensorProto;
use chainrt_core::tensor::{DType, Tensor};
use chainrt_dialect::{Attr, AttrData, LocationData, Module, NamedAttr, Op, Type, TypeData};
use chainrt_syntax::{parse_attribute, parse_shape};
use prost::Message;

use crate::error::{ImportError, Imported};
use crate::graph::Constant;
use crate::text_proto;

/// What follows `!tf_type.` or `#tf_type.`, or the `tf.` that they had until 2021.
fn after_dialect(text: &str) -> Option<&str> {
    text.strip_prefix("tf_type.").or_else(|| text.strip_prefix("tf."))
}

fn element(module: &Module, ty: Type) -> Type {
    match module[ty] {
        TypeData::Tensor { element, .. } => element,
        _ => ty,
    }
}

/// The name of the dtype that a type such as `tensor<2x!tf_type.f32ref>` refers to.
pub(super) fn referent(module: &Module, ty: Type) -> Option<&str> {
    let TypeData::Dialect(text) = &module[element(module, ty)] else { return None };
    after_dialect(text)?.strip_suffix("ref")
}

/// The dtype of a tensor type, or of an element type.
pub(super) fn dtype(module: &Module, ty: Type) -> Option<DType> {
    match referent(module, ty) {
        Some(name) => DType::ALL.iter().copied().find(|dtype| [dtype.name(), dtype.tensorflow_name()].contains(&name)),
        None => dtype_of(module, element(module, ty)),
    }
}

fn dims(sizes: &[i64]) -> Dims {
    sizes.iter().map(|&size| usize::try_from(size).map_or(Dim::UNKNOWN, Dim::from)).collect()
}

pub(super) fn tensor_type(module: &Module, ty: Type) -> Option<TensorType> {
    let TypeData::Tensor { shape, .. } = &module[ty] else { return None };
    Some(TensorType { dtype: dtype(module, ty)?, dims: shape.as_deref().map(dims) })
}

/// The type of what a `tensor<!tf_type.resource<tensor<2xf32>>>`, or such a variant, holds.
pub(super) fn subtype(module: &Module, ty: Type) -> Option<TensorType> {
    let TypeData::Dialect(text) = &module[element(module, ty)] else { return None };
    let mut scratch = Module::new("");
    let held = parse_attribute(&mut scratch, after_dialect(text)?.split_once('<')?.1.strip_suffix('>')?).ok()?;
    tensor_type(&scratch, scratch.as_type(held)?)
}

/// An op's properties, and its other attributes.
pub(super) fn entries(module: &Module, op: Op) -> impl Iterator<Item = NamedAttr> {
    let properties = module[op].properties.and_then(|properties| module.as_dictionary(properties));
    properties.unwrap_or_default().iter().chain(module.attrs(op)).copied()
}

pub(super) fn find(module: &Module, op: Op, name: &str) -> Option<Attr> {
    entries(module, op).find(|entry| &module[entry.0] == name.as_bytes()).map(|entry| entry.1)
}

pub(super) fn string(module: &Module, attr: Option<Attr>) -> Option<String> {
    Some(module.text(module.as_name(attr?)?).into_owned())
}

pub(super) fn value(module: &Module, attr: Attr) -> AttrValue {
    let special = match &module[attr] {
        AttrData::Unit => Some(AttrValue::Bool(true)),
        AttrData::Symbol(_) => module.as_symbol(attr).map(|name| AttrValue::String(module[name].into())),
        &AttrData::Type(ty) => dtype(module, ty).map(AttrValue::Type),
        AttrData::Array(items) => Some(AttrValue::List(items.iter().map(|&item| value(module, item)).collect())),
        AttrData::Dialect { text, .. } => dialect_value(text),
        _ => None,
    };
    special.unwrap_or_else(|| AttrValue::from_ir(module, attr))
}

fn dialect_value(text: &str) -> Option<AttrValue> {
    if let Some(tensor) = serialized_tensor(text) {
        return Some(tensor.map_or_else(AttrValue::Unusable, AttrValue::Tensor));
    }
    let text = after_dialect(text)?;
    if let Some(function) = text.strip_prefix("func<") {
        // The attributes that follow the name are hints to TensorFlow's optimiser.
        let mut scratch = Module::new("");
        let parts = parse_attribute(&mut scratch, &format!("[{}]", function.strip_suffix('>')?)).ok()?;
        let name = scratch.as_symbol(*scratch.as_array(parts)?.first()?)?;
        return Some(AttrValue::String(scratch[name].into()));
    }
    Some(AttrValue::Shape(parse_shape(text).ok()?.as_deref().map(dims)))
}

/// A tensor of a dtype that MLIR has no elements for is the text of its `TensorProto`, in hexadecimal.
fn serialized_tensor(text: &str) -> Option<Result<Tensor, String>> {
    let digits = text.strip_prefix("tf_type<tensor_proto")?.split('"').nth(1)?;
    let read = || {
        let bytes = const_hex::decode(digits).ok()?;
        TensorProto::decode(&text_proto::tensor_to_binary(bytes.strip_prefix(b"tftensor$")?)?[..]).ok()
    };
    let proto = read().ok_or_else(|| "its tensor_proto is damaged".to_owned());
    Some(proto.and_then(|proto| proto.to_tensor().map_err(|error| error.to_string())))
}

pub(super) fn constant(module: &Rc<super::Parsed>, name: &str, attr: Attr) -> Constant {
    let module = Rc::clone(module);
    let name = name.to_owned();
    Constant::lazy(move || -> Imported<Tensor> {
        let serialized = match &module.ir[attr] {
            AttrData::Dialect { text, .. } => serialized_tensor(text),
            _ => None,
        };
        let tensor = serialized.unwrap_or_else(|| tensor_of(&module.ir, attr).map_err(|error| error.to_string()));
        tensor.map_err(|error| ImportError::Model(format!("the constant {name:?} cannot be read: {error}")))
    })
}

/// TensorFlow writes `fused["Op:", "name@function"]`, with the second part inside call sites if it has a stack trace.
pub(super) fn node_name(module: &Module, op: Op) -> Option<String> {
    /// Locations share their parts, so there can be exponentially many.
    const MAX_VISITS: usize = 256;
    let mut stack = Vec::from_iter(module[op].location.stated);
    for _ in 0..MAX_VISITS {
        match &module[stack.pop()?] {
            &AttrData::Location(LocationData::Named { name, .. }) if !module[name].ends_with(b":") => {
                return module.text(name).split('@').next().filter(|name| !name.is_empty()).map(str::to_owned);
            }
            &AttrData::Location(LocationData::CallSite { callee, .. }) => stack.push(callee),
            AttrData::Location(LocationData::Fused { parts, .. }) => stack.extend(parts.iter().take(MAX_VISITS).rev()),
            _ => {}
        }
    }
    None
}
