//! The names and types of a message's fields, which the text format needs and prost does not keep.
//!
//! [`messages!`](crate::messages) takes one declaration of a message, and gives both its prost struct and its schema.

use std::collections::BTreeMap;

use prost::bytes::Bytes;

/// The fields of a message.
pub type Schema = &'static [Field];

/// The type of a field's values.
#[derive(Clone, Copy)]
pub enum Kind {
    Int32,
    Int64,
    /// A signed integer in the zigzag encoding.
    SInt64,
    UInt32,
    UInt64,
    Bool,
    Float,
    Double,
    /// TensorFlow's enumeration of dtypes.
    DataType,
    /// An enumeration, with the name of each number.
    Enum(&'static [(&'static str, i32)]),
    /// Bytes that are UTF-8.
    Text,
    Bytes,
    /// The schema is behind a function so that a message can contain itself.
    Message(fn() -> Schema),
}

pub struct Field {
    pub name: &'static str,
    pub tag: u32,
    pub kind: Kind,
    pub is_repeated: bool,
    pub is_map: bool,
    /// Whether a message tells an absent field from one that has its default, as for the cases of a `oneof`.
    pub has_presence: bool,
    /// Another way to write the field, as the bytes of an `Any` may be written out under the name of their type.
    pub alias: Option<&'static Field>,
}

impl Field {
    /// The field that a struct holds as a `T`.
    pub const fn of<T: FieldType>(name: &'static str, tag: u32) -> Self {
        let (is_repeated, is_map, has_presence) = (T::IS_REPEATED, T::IS_MAP, T::HAS_PRESENCE);
        Self { name, tag, kind: T::KIND, is_repeated, is_map, has_presence, alias: None }
    }
}

/// A Rust type that prost keeps a field in.
pub trait FieldType {
    const KIND: Kind;
    const IS_REPEATED: bool = false;
    const IS_MAP: bool = false;
    const HAS_PRESENCE: bool = false;
}

/// A message that can be read from text.
pub trait HasSchema {
    fn schema() -> Schema;
}

impl<T: HasSchema> FieldType for T {
    const KIND: Kind = Kind::Message(T::schema);
}

macro_rules! scalars {
    ($($ty:ty => $kind:ident,)*) => {
        $(impl FieldType for $ty {
            const KIND: Kind = Kind::$kind;
        })*
    };
}

scalars! {
    i32 => Int32,
    i64 => Int64,
    u32 => UInt32,
    u64 => UInt64,
    bool => Bool,
    f32 => Float,
    f64 => Double,
    String => Text,
    Bytes => Bytes,
    Vec<u8> => Bytes,
}

impl<T: FieldType> FieldType for Option<T> {
    const KIND: Kind = T::KIND;
    const HAS_PRESENCE: bool = true;
}

impl<T: HasSchema> HasSchema for Box<T> {
    fn schema() -> Schema {
        T::schema()
    }
}

impl<T: FieldType> FieldType for Vec<T> {
    const KIND: Kind = T::KIND;
    const IS_REPEATED: bool = true;
}

/// A map is a list of messages that each hold a key and a value.
impl<V: FieldType> FieldType for BTreeMap<String, V> {
    const KIND: Kind = Kind::Message(|| const { &[Field::of::<String>("key", 1), Field::of::<V>("value", 2)] });
    const IS_REPEATED: bool = true;
    const IS_MAP: bool = true;
}

/// Declares structs that derive `prost::Message`, and implements [`HasSchema`] for each.
///
/// A field's `#[prost]` attribute starts with its tag. Its name and kind in the text format follow from its name and
/// type in Rust; where they do not, `#[text(name = "dim")]` sets any member of its [`Field`].
#[macro_export]
#[doc(hidden)]
macro_rules! messages {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $message:ident {$(
            $(#[doc = $doc:tt])*
            #[prost(tag = $tag:tt, $($encoding:tt)*)]
            $(#[text($member:ident = $value:expr $(, $members:ident = $values:expr)*)])?
            $field_visibility:vis $field:ident: $ty:ty,
        )*}
    )*) => {$(
        $(#[$attribute])*
        #[derive(::prost::Message)]
        $visibility struct $message {$(
            $(#[doc = $doc])*
            #[prost($($encoding)*, tag = $tag)]
            $field_visibility $field: $ty,
        )*}

        impl $crate::protobuf::schema::HasSchema for $message {
            fn schema() -> $crate::protobuf::schema::Schema {
                use $crate::protobuf::schema;
                const FIELDS: schema::Schema = &[$(
                    schema::Field {
                        $($member: $value, $($members: $values,)*)?
                        ..schema::Field::of::<$ty>(stringify!($field), $tag)
                    },
                )*];
                FIELDS
            }
        }
    )*};
}

/// Declares a message that is a single `oneof`, with the enum of its cases, as [`messages!`](crate::messages) does.
#[macro_export]
#[doc(hidden)]
macro_rules! oneof_message {
    (
        $visibility:vis struct $message:ident { value: enum $cases:ident {$(
            #[prost(tag = $tag:tt, $($encoding:tt)*)]
            #[text(name = $name:literal $(, $member:ident = $value:expr)*)]
            $case:ident($ty:ty),
        )*} }
    ) => {
        #[derive(PartialEq, ::prost::Message)]
        $visibility struct $message {
            #[prost(oneof($cases), tags($($tag),*))]
            pub value: Option<$cases>,
        }

        #[derive(PartialEq, ::prost::Oneof)]
        $visibility enum $cases {$(
            #[prost($($encoding)*, tag = $tag)]
            $case($ty),
        )*}

        impl $crate::protobuf::schema::HasSchema for $message {
            fn schema() -> $crate::protobuf::schema::Schema {
                use $crate::protobuf::schema::{Field, Schema};
                const FIELDS: Schema = &[$(Field { $($member: $value,)* ..Field::of::<$ty>($name, $tag) },)*];
                FIELDS
            }
        }
    };
}
