//! The attributes of a TensorFlow op.

use chainrt_dialect::{Attr, AttrData, Module, Type};

use super::{Dim, Dims, KernelError, KernelResult, bail};
use crate::syntax::spell_attr;
use crate::tensor::attribute::{attr_of, dtype_of, tensor_of, type_of_dtype};
use crate::tensor::{ByteString, DType, Tensor};

/// `pub` only so that the sealed trait can name it; it is not exported.
#[derive(Clone, Debug)]
pub enum AttrValue {
    Int(i64),
    Float(f32),
    Bool(bool),
    String(ByteString),
    Type(DType),
    Shape(Option<Dims>),
    Tensor(Tensor),
    List(Vec<AttrValue>),
    /// Why the value is none of the above. That is an error only for a kernel that reads it.
    Unusable(String),
}

impl AttrValue {
    pub(crate) fn from_ir(module: &Module, attr: Attr) -> Self {
        let unusable = || Self::Unusable(format!("{} is not a value that TensorFlow has", spell_attr(module, attr)));
        match &module[attr] {
            &AttrData::Integer { value, ty: Type::I1 } => Self::Bool(value != 0),
            &AttrData::Integer { value, .. } => value.try_into().map_or_else(|_| unusable(), Self::Int),
            &AttrData::Float { bits, ty: Type::F32 } => Self::Float(f32::from_bits(bits as u32)),
            &AttrData::Float { bits, ty: Type::F64 } => Self::Float(f64::from_bits(bits as u64) as f32),
            &AttrData::String { value, .. } => Self::String(module[value].into()),
            &AttrData::Type(ty) => dtype_of(module, ty).map_or_else(unusable, Self::Type),
            AttrData::Shape(sizes) => {
                Self::Shape(sizes.as_ref().map(|sizes| sizes.iter().copied().map(Dim::from_signed).collect()))
            }
            AttrData::Array(items) => Self::List(items.iter().map(|&item| Self::from_ir(module, item)).collect()),
            AttrData::Dense { .. }
            | AttrData::DenseStrings { .. }
            | AttrData::DenseResource { .. }
            | AttrData::Sparse { .. } => {
                tensor_of(module, attr).map_or_else(|error| Self::Unusable(error.to_string()), Self::Tensor)
            }
            _ => unusable(),
        }
    }

    /// `None` for a value that no attribute can hold.
    pub(crate) fn to_ir(&self, module: &mut Module) -> Option<Attr> {
        let data = match self {
            &Self::Int(value) => AttrData::Integer { value: value.into(), ty: Type::I64 },
            &Self::Bool(value) => AttrData::Integer { value: value.into(), ty: Type::I1 },
            Self::Float(value) => AttrData::Float { bits: value.to_bits().into(), ty: Type::F32 },
            Self::String(value) => return Some(module.string_attr(&**value)),
            &Self::Type(dtype) => AttrData::Type(type_of_dtype(module, dtype)),
            Self::Shape(dims) => {
                let size = |dim: &Dim| dim.get().and_then(|size| size.try_into().ok()).unwrap_or(-1);
                AttrData::Shape(dims.as_ref().map(|dims| dims.iter().map(size).collect()))
            }
            Self::Tensor(tensor) => return attr_of(module, tensor),
            Self::List(items) => AttrData::Array(items.iter().map(|item| item.to_ir(module)).collect::<Option<_>>()?),
            Self::Unusable(_) => return None,
        };
        Some(module.intern_attr(data))
    }
}

/// The attributes that a program gives an op.
#[derive(Clone, Debug, Default)]
pub struct Attrs(Vec<(Box<str>, AttrValue)>);

impl Attrs {
    /// From arrays of `[name, value]` pairs.
    pub(crate) fn from_ir(module: &Module, lists: impl IntoIterator<Item = Attr>) -> Self {
        let pairs = lists
            .into_iter()
            .filter_map(|list| module.as_array(list))
            .flatten()
            .filter_map(|&pair| module.as_pair(pair));
        Self(pairs.map(|(name, value)| (module.text(name).into(), AttrValue::from_ir(module, value))).collect())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &AttrValue)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }

    pub(crate) fn value(&self, name: &str) -> Option<&AttrValue> {
        self.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
    }

    pub(crate) fn set(&mut self, name: &str, value: AttrValue) {
        self.remove(name);
        self.0.push((name.into(), value));
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<AttrValue> {
        self.0.iter().position(|entry| &*entry.0 == name).map(|index| self.0.remove(index).1)
    }

    /// An attribute that the op cannot do without.
    pub fn get<T: FromAttr>(&self, name: &str) -> KernelResult<T> {
        self.optional(name)?.ok_or_else(|| KernelError::new(format!("the attribute '{name}' is missing")))
    }

    /// An attribute, or `default` if it is absent.
    pub fn get_or<T: FromAttr>(&self, name: &str, default: T) -> KernelResult<T> {
        Ok(self.optional(name)?.unwrap_or(default))
    }

    /// An attribute that may be absent. One of another type is an error.
    pub fn optional<T: FromAttr>(&self, name: &str) -> KernelResult<Option<T>> {
        match self.value(name).map(|value| (T::convert(value), value)) {
            None => Ok(None),
            Some((Some(value), _)) => Ok(Some(value)),
            Some((_, AttrValue::Unusable(reason))) => bail!("in the attribute '{name}': {reason}"),
            Some(_) => bail!("the attribute '{name}' must be {}", T::describe()),
        }
    }

    /// A string attribute with a fixed set of values. If it is absent, `default` says whether the first is meant.
    pub(crate) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)], default: bool) -> KernelResult<T> {
        let given: String = if default { self.get_or(name, choices[0].0.to_owned())? } else { self.get(name)? };
        match choices.iter().find(|choice| choice.0 == given) {
            Some(choice) => Ok(choice.1),
            None => bail!(
                "the attribute '{name}' is {given:?}, but must be one of {:?}",
                choices.iter().map(|choice| choice.0).collect::<Vec<_>>()
            ),
        }
    }
}

/// A type that an attribute can be read as: `i64`, `usize`, `f32`, `bool`, `String`, [`ByteString`], [`DType`],
/// [`Tensor`], `Option<Vec<Dim>>` for a shape, or a `Vec` of any of those.
pub trait FromAttr: Convert {}

impl<T: Convert> FromAttr for T {}

/// Seals [`FromAttr`].
pub trait Convert: Sized {
    fn describe() -> String;
    fn convert(value: &AttrValue) -> Option<Self>;
}

macro_rules! conversions {
    ($($ty:ty, $description:literal, $($pattern:pat => $value:expr),+;)*) => {$(
        impl Convert for $ty {
            fn describe() -> String {
                $description.to_owned()
            }

            fn convert(value: &AttrValue) -> Option<Self> {
                match value {
                    $($pattern => Some($value),)+
                    _ => None,
                }
            }
        }
    )*};
}

conversions! {
    i64, "an integer", &AttrValue::Int(value) => value;
    usize, "an integer that is not negative", &AttrValue::Int(value) => value.try_into().ok()?;
    f32, "a float", &AttrValue::Float(value) => value;
    bool, "true or false", &AttrValue::Bool(value) => value;
    ByteString, "a string", AttrValue::String(value) => value.clone();
    String, "a UTF-8 string", AttrValue::String(value) => str::from_utf8(value).ok()?.to_owned();
    DType, "a dtype", &AttrValue::Type(value) => value;
    Tensor, "a dense tensor", AttrValue::Tensor(value) => value.clone();
    Option<Vec<Dim>>, "a #corert.shape", AttrValue::Shape(dims) => dims.as_deref().map(<[Dim]>::to_vec);
}

impl<T: Convert> Convert for Vec<T> {
    fn describe() -> String {
        format!("a list in which each item is {}", T::describe())
    }

    fn convert(value: &AttrValue) -> Option<Self> {
        let AttrValue::List(items) = value else { return None };
        items.iter().map(T::convert).collect()
    }
}
