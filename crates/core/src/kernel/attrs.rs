//! The attributes of a TensorFlow op.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use chainrt_dialect::{Attr, AttrData, Module, Type};
use chainrt_syntax::spell_attr;

use super::{Dim, Dims, KernelError, KernelResult, bail};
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

/// An imported attribute that cannot be written is `{unusable = "why"}`, so that a kernel which needs it gives the reason.
const UNUSABLE: &str = "unusable";

impl AttrValue {
    pub fn from_ir(module: &Module, attr: Attr) -> Self {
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
            AttrData::Dictionary(entries)
                if let [(name, reason)] = entries[..]
                    && module.text(name) == UNUSABLE =>
            {
                match module[reason] {
                    AttrData::String { value, .. } => Self::Unusable(module.text(value).into_owned()),
                    _ => unusable(),
                }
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
            Self::Unusable(reason) => {
                let entry = (module.intern_name(UNUSABLE), module.string_attr(reason));
                return Some(module.dictionary_attr(vec![entry]));
            }
        };
        Some(module.intern_attr(data))
    }
}

/// A value for [`Attrs::with`]: a number, a bool, a string, a dtype, a tensor, or a `Vec` of any of those.
#[derive(Clone, Debug)]
pub struct Attribute(pub AttrValue);

macro_rules! attributes {
    ($($ty:ty => $variant:ident,)*) => {$(
        impl From<$ty> for Attribute {
            fn from(value: $ty) -> Self {
                Self(AttrValue::$variant(value.into()))
            }
        }
    )*};
}

attributes! {
    i64 => Int, i32 => Int, f32 => Float, bool => Bool, &str => String, ByteString => String, DType => Type,
    Tensor => Tensor,
}

impl<T: Into<Attribute>> From<Vec<T>> for Attribute {
    fn from(items: Vec<T>) -> Self {
        Self(AttrValue::List(items.into_iter().map(|item| item.into().0).collect()))
    }
}

/// The attributes of an op.
#[derive(Clone, Debug, Default)]
pub struct Attrs {
    entries: Vec<(Box<str>, AttrValue)>,
    /// A bit for each attribute that was read. Only a caller's attributes have it, since a caller cannot know which
    /// are.
    reads: Option<Arc<AtomicU64>>,
}

impl Attrs {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The same, with one more. An integer will do for a float, a name such as `"f32"` for a dtype, and a list of
    /// sizes, with -1 for an unknown one, for a shape.
    pub fn with(mut self, name: &str, value: impl Into<Attribute>) -> Self {
        self.set(name, value.into().0);
        Self { reads: Some(Arc::default()), ..self }
    }

    /// The names from [`Self::with`] that no kernel has asked for, which may be misspelt.
    pub fn unread(&self) -> impl Iterator<Item = &str> {
        let reads = self.reads.as_ref().map_or(u64::MAX, |reads| reads.load(Relaxed));
        self.iter().zip(0..u64::BITS).filter(move |(_, bit)| reads >> bit & 1 == 0).map(|(entry, _)| entry.0)
    }

    /// From arrays of `[name, value]` pairs.
    #[doc(hidden)]
    pub fn from_ir(module: &Module, lists: impl IntoIterator<Item = Attr>) -> Self {
        let pairs = lists
            .into_iter()
            .filter_map(|list| module.as_array(list))
            .flatten()
            .filter_map(|&pair| module.as_pair(pair));
        let entries = pairs.map(|(name, value)| (module.text(name).into(), AttrValue::from_ir(module, value)));
        Self { entries: entries.collect(), reads: None }
    }

    #[doc(hidden)]
    pub fn iter(&self) -> impl Iterator<Item = (&str, &AttrValue)> {
        self.entries.iter().map(|(name, value)| (&**name, value))
    }

    #[doc(hidden)]
    pub fn value(&self, name: &str) -> Option<&AttrValue> {
        let index = self.iter().position(|entry| entry.0 == name)?;
        self.reads.iter().for_each(|reads| _ = reads.fetch_or(1_u64.unbounded_shl(index as u32), Relaxed));
        Some(&self.entries[index].1)
    }

    #[doc(hidden)]
    pub fn set(&mut self, name: &str, value: AttrValue) {
        self.remove(name);
        self.entries.push((name.into(), value));
    }

    #[doc(hidden)]
    pub fn remove(&mut self, name: &str) -> Option<AttrValue> {
        self.entries.iter().position(|entry| &*entry.0 == name).map(|index| self.entries.remove(index).1)
    }

    #[doc(hidden)]
    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.entries.retain(|entry| keep(&entry.0));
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
        match self.value(name).map(|value| (T::convert(value, self.reads.is_some()), value)) {
            None => Ok(None),
            Some((Some(value), _)) => Ok(Some(value)),
            Some((_, AttrValue::Unusable(reason))) => bail!("in the attribute '{name}': {reason}"),
            Some(_) => bail!("the attribute '{name}' must be {}", T::describe()),
        }
    }

    /// A string attribute with a fixed set of values. If it is absent, `default` says whether the first is meant.
    #[doc(hidden)]
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)], default: bool) -> KernelResult<T> {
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
    fn convert(value: &AttrValue, is_loose: bool) -> Option<Self>;
}

macro_rules! conversions {
    ($($ty:ty, $description:literal, $pattern:pat => $value:expr $(, or $loose:pat => $coerced:expr)?;)*) => {$(
        impl Convert for $ty {
            fn describe() -> String {
                $description.to_owned()
            }

            fn convert(value: &AttrValue, _is_loose: bool) -> Option<Self> {
                match value {
                    $pattern => Some($value),
                    $($loose if _is_loose => $coerced,)?
                    _ => None,
                }
            }
        }
    )*};
}

conversions! {
    i64, "an integer", &AttrValue::Int(value) => value;
    usize, "an integer that is not negative", &AttrValue::Int(value) => value.try_into().ok()?;
    f32, "a float", &AttrValue::Float(value) => value, or &AttrValue::Int(value) => Some(value as f32);
    bool, "true or false", &AttrValue::Bool(value) => value;
    ByteString, "a string", AttrValue::String(value) => value.clone();
    String, "a UTF-8 string", AttrValue::String(value) => str::from_utf8(value).ok()?.to_owned();
    DType, "a dtype", &AttrValue::Type(value) => value,
        or AttrValue::String(name) => str::from_utf8(name).ok()?.parse().ok();
    Tensor, "a dense tensor", AttrValue::Tensor(value) => value.clone();
    Option<Vec<Dim>>, "a #corert.shape", AttrValue::Shape(dims) => dims.as_deref().map(<[Dim]>::to_vec),
        or sizes => Some(Some(Vec::<i64>::convert(sizes, true)?.into_iter().map(Dim::from_signed).collect()));
}

impl<T: Convert> Convert for Vec<T> {
    fn describe() -> String {
        format!("a list in which each item is {}", T::describe())
    }

    fn convert(value: &AttrValue, is_loose: bool) -> Option<Self> {
        let AttrValue::List(items) = value else { return None };
        items.iter().map(|item| T::convert(item, is_loose)).collect()
    }
}
