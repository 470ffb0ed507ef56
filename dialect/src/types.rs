//! MLIR's builtin types, and the dialects' own.

use crate::{Attr, Type};

/// The size of a dimension that is written `?`.
pub const DYNAMIC: i64 = i64::MIN;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Signedness {
    Signless,
    Signed,
    Unsigned,
}

macro_rules! float_kinds {
    ($($kind:ident $keyword:literal $width:literal,)*) => {
        /// A floating-point format.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum FloatKind { $($kind),* }

        impl FloatKind {
            pub fn from_keyword(keyword: &str) -> Option<Self> {
                match keyword { $($keyword => Some(Self::$kind),)* _ => None }
            }

            pub const fn keyword(self) -> &'static str {
                match self { $(Self::$kind => $keyword),* }
            }

            /// The format's width in bits.
            pub const fn width(self) -> u32 {
                match self { $(Self::$kind => $width),* }
            }
        }
    };
}

float_kinds! {
    F32 "f32" 32,
    F64 "f64" 64,
    F16 "f16" 16,
    BF16 "bf16" 16,
    TF32 "tf32" 19,
    F80 "f80" 80,
    F128 "f128" 128,
    F4E2M1FN "f4E2M1FN" 4,
    F6E2M3FN "f6E2M3FN" 6,
    F6E3M2FN "f6E3M2FN" 6,
    F8E3M4 "f8E3M4" 8,
    F8E4M3 "f8E4M3" 8,
    F8E4M3FN "f8E4M3FN" 8,
    F8E4M3FNUZ "f8E4M3FNUZ" 8,
    F8E4M3B11FNUZ "f8E4M3B11FNUZ" 8,
    F8E5M2 "f8E5M2" 8,
    F8E5M2FNUZ "f8E5M2FNUZ" 8,
    F8E8M0FNU "f8E8M0FNU" 8,
}

/// The content of a [`Type`]. A shape of `None` is unranked.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TypeData {
    Integer {
        width: u32,
        signedness: Signedness,
    },
    Index,
    Float(FloatKind),
    None,
    Complex(Type),
    Tuple(Box<[Type]>),
    Function {
        inputs: Box<[Type]>,
        results: Box<[Type]>,
    },
    Tensor {
        shape: Option<Box<[i64]>>,
        element: Type,
        encoding: Option<Attr>,
    },
    /// Each dimension comes with whether it is scalable.
    Vector {
        shape: Box<[(i64, bool)]>,
        element: Type,
    },
    MemRef {
        shape: Option<Box<[i64]>>,
        element: Type,
        layout: Option<Attr>,
        memory_space: Option<Attr>,
    },
    /// A dialect's type, as it is spelled after the `!`.
    Dialect(Box<str>),
}

const fn integer(width: u32, signedness: Signedness) -> TypeData {
    TypeData::Integer { width, signedness }
}

macro_rules! well_known_types {
    ($($name:ident $spelling:literal = $data:expr,)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum WellKnown { $($name),* }

        /// Every module interns these first, so they have the same id in all.
        impl Type {
            $(#[doc = concat!("`", $spelling, "`")] pub const $name: Self = Self(WellKnown::$name as u32);)*

            /// The spelling of one of the constants above.
            pub fn well_known_spelling(self) -> Option<&'static str> {
                [$($spelling),*].get(self.index()).copied()
            }
        }

        pub(crate) fn well_known() -> impl Iterator<Item = TypeData> {
            [$($data),*].into_iter()
        }
    };
}

well_known_types! {
    TENSOR "!tfrt_fallback.tf_tensor" = TypeData::Dialect("tfrt_fallback.tf_tensor".into()),
    CHAIN "!tfrt.chain" = TypeData::Dialect("tfrt.chain".into()),
    ALLOCATOR "!tfrt_fallback.tf_allocator" = TypeData::Dialect("tfrt_fallback.tf_allocator".into()),
    STRING "!tfrt.string" = TypeData::Dialect("tfrt.string".into()),
    DEVICE "!tfrt.device" = TypeData::Dialect("tfrt.device".into()),
    TENSOR_TYPE "!tfrt.tensor_type" = TypeData::Dialect("tfrt.tensor_type".into()),
    TENSOR_HANDLE "!corert.tensorhandle" = TypeData::Dialect("corert.tensorhandle".into()),
    OP_HANDLER "!corert.ophandler" = TypeData::Dialect("corert.ophandler".into()),
    I1 "i1" = integer(1, Signedness::Signless),
    I8 "i8" = integer(8, Signedness::Signless),
    I16 "i16" = integer(16, Signedness::Signless),
    I32 "i32" = integer(32, Signedness::Signless),
    I64 "i64" = integer(64, Signedness::Signless),
    UI8 "ui8" = integer(8, Signedness::Unsigned),
    UI16 "ui16" = integer(16, Signedness::Unsigned),
    UI32 "ui32" = integer(32, Signedness::Unsigned),
    UI64 "ui64" = integer(64, Signedness::Unsigned),
    F16 "f16" = TypeData::Float(FloatKind::F16),
    BF16 "bf16" = TypeData::Float(FloatKind::BF16),
    F32 "f32" = TypeData::Float(FloatKind::F32),
    F64 "f64" = TypeData::Float(FloatKind::F64),
    COMPLEX64 "complex<f32>" = TypeData::Complex(Type::F32),
    COMPLEX128 "complex<f64>" = TypeData::Complex(Type::F64),
    NONE "none" = TypeData::None,
}
