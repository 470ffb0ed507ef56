//! The types of tensor elements.

use std::fmt;

macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident $name:literal $tensorflow:literal $number:literal $size:literal,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum DType { $(#[doc = concat!("TensorFlow's `", $tensorflow, "`.")] $(#[$doc])* $variant),* }

        impl DType {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in messages and on the command line, such as `f32`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            pub const fn tensorflow_name(self) -> &'static str {
                match self { $(Self::$variant => $tensorflow),* }
            }

            /// The dtype's number in TensorFlow's `DataType` enumeration.
            pub fn number(self) -> i32 {
                match self { $(Self::$variant => $number),* }
            }

            /// The inverse of [`Self::number`].
            pub fn from_number(number: i32) -> Option<Self> {
                match number { $($number => Some(Self::$variant),)* _ => None }
            }

            /// The bytes of one element, or `None` for strings, resources and variants.
            #[inline]
            pub const fn size(self) -> Option<usize> {
                match match self { $(Self::$variant => $size),* } { 0 => None, size => Some(size) }
            }
        }
    };
}

dtypes! {
    F32 "f32" "float" 1 4,
    F64 "f64" "double" 2 8,
    F16 "f16" "half" 19 2,
    BF16 "bf16" "bfloat16" 14 2,
    I8 "i8" "int8" 6 1,
    I16 "i16" "int16" 5 2,
    I32 "i32" "int32" 3 4,
    I64 "i64" "int64" 9 8,
    U8 "u8" "uint8" 4 1,
    U16 "u16" "uint16" 17 2,
    U32 "u32" "uint32" 22 4,
    U64 "u64" "uint64" 23 8,
    Bool "bool" "bool" 10 1,
    Complex64 "complex64" "complex64" 8 8,
    Complex128 "complex128" "complex128" 18 16,
    /// Strings are bytes.
    String "string" "string" 7 0,
    QInt8 "qint8" "qint8" 11 1,
    QUInt8 "quint8" "quint8" 12 1,
    QInt16 "qint16" "qint16" 15 2,
    QUInt16 "quint16" "quint16" 16 2,
    QInt32 "qint32" "qint32" 13 4,
    /// A handle to state, such as a variable.
    Resource "resource" "resource" 20 0,
    /// An opaque value, such as a tensor list.
    Variant "variant" "variant" 21 0,
}

#[doc(hidden)]
impl DType {
    /// The dtype whose elements this one's are read as: a quantized type is its integer.
    #[inline]
    pub const fn stored_as(self) -> Self {
        match self {
            Self::QInt8 => Self::I8,
            Self::QUInt8 => Self::U8,
            Self::QInt16 => Self::I16,
            Self::QUInt16 => Self::U16,
            Self::QInt32 => Self::I32,
            Self::Variant => Self::Resource,
            other => other,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl std::str::FromStr for DType {
    type Err = crate::Error;

    /// Takes [`Self::name`], TensorFlow's name or NumPy's: `f32`, `float` or `float32`.
    fn from_str(name: &str) -> crate::Result<Self> {
        let own = name.strip_prefix("float").filter(|bits| !bits.is_empty()).map(|bits| format!("f{bits}"));
        let is_meant =
            |dtype: &&Self| [dtype.name(), dtype.tensorflow_name()].contains(&own.as_deref().unwrap_or(name));
        Self::ALL.iter().find(is_meant).copied().ok_or_else(|| {
            let hint = chainrt_dialect::suggest::hint(name, Self::ALL.iter().map(|dtype| dtype.name()));
            crate::Error::Invalid(format!("there is no dtype {name:?}{hint}"))
        })
    }
}

/// A set of [`DType`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DTypes(u64);

impl DTypes {
    /// `f16` and `bf16`.
    pub const HALVES: Self = Self::of(&[DType::F16, DType::BF16]);
    /// The real floating-point types.
    pub const FLOATS: Self = Self::of(&[DType::F32, DType::F64]).or(Self::HALVES);
    /// `i32` and `i64`.
    pub const INDICES: Self = Self::of(&[DType::I32, DType::I64]);
    /// The signed integers.
    pub const SIGNED: Self = Self::of(&[DType::I8, DType::I16]).or(Self::INDICES);
    /// The signed and the unsigned integers.
    pub const INTEGERS: Self = Self::of(&[DType::U8, DType::U16, DType::U32, DType::U64]).or(Self::SIGNED);
    /// The floats and the integers.
    pub const REALS: Self = Self::FLOATS.or(Self::INTEGERS);
    /// The two complex types.
    pub const COMPLEX: Self = Self::of(&[DType::Complex64, DType::Complex128]);
    /// The reals and the complex types.
    pub const NUMBERS: Self = Self::REALS.or(Self::COMPLEX);
    /// The set that holds only `bool`.
    pub const BOOL: Self = Self::of(&[DType::Bool]);
    /// The set that holds only `string`.
    pub const STRING: Self = Self::of(&[DType::String]);
    /// Every dtype.
    pub const ANY: Self = Self::of(DType::ALL);

    /// The set of these.
    pub const fn of(dtypes: &[DType]) -> Self {
        match dtypes {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u32).or(Self::of(rest)),
        }
    }

    /// The union.
    pub const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[doc(hidden)]
    pub const fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// Whether it has no dtype.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether `dtype` is a member.
    #[inline]
    pub const fn contains(self, dtype: DType) -> bool {
        self.0 >> dtype as u32 & 1 == 1
    }

    /// The members.
    pub fn iter(self) -> impl Iterator<Item = DType> {
        DType::ALL.iter().copied().filter(move |&dtype| self.contains(dtype))
    }
}

impl fmt::Display for DTypes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::ANY => f.write_str("any"),
            _ => f.write_str(&self.iter().map(DType::name).collect::<Vec<_>>().join(", ")),
        }
    }
}
