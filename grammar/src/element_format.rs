//! How the elements of a dense attribute are stored.

use chainrt_dialect::{FloatKind, Module, Type, TypeData};

use super::integers::IntegerFormat;

#[derive(Clone, Copy)]
pub(super) enum Scalar {
    Integer(IntegerFormat),
    Float(FloatKind),
}

impl Scalar {
    pub fn bytes(self) -> usize {
        match self {
            Self::Integer(format) => format.bytes(),
            Self::Float(kind) => kind.width().div_ceil(8) as usize,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct ElementFormat {
    pub scalar: Scalar,
    pub is_complex: bool,
}

impl ElementFormat {
    /// `None` if the type is not numeric.
    pub fn of(module: &Module, element: Type) -> Option<Self> {
        let scalar = match module[element] {
            TypeData::Complex(part) => return Some(Self { is_complex: true, ..Self::of(module, part)? }),
            TypeData::Float(kind) => Scalar::Float(kind),
            ref other => Scalar::Integer(IntegerFormat::of(other)?),
        };
        Some(Self { scalar, is_complex: false })
    }

    pub fn bytes(self) -> usize {
        self.scalar.bytes() << u8::from(self.is_complex)
    }

    /// Whether the hexadecimal form packs eight elements into a byte.
    pub fn is_bit(self) -> bool {
        !self.is_complex && matches!(self.scalar, Scalar::Integer(format) if format.width == 1)
    }
}

/// A shaped type whose sizes are all known.
pub struct StaticShape {
    pub sizes: Vec<usize>,
    /// The number of elements, which saturates at `usize::MAX`.
    pub count: usize,
    pub element: Type,
}

impl StaticShape {
    /// The bytes of one element in a dense attribute, if it is numeric.
    pub fn element_size(&self, module: &Module) -> Option<usize> {
        ElementFormat::of(module, self.element).map(ElementFormat::bytes)
    }
    pub fn of(module: &Module, ty: Type) -> Option<Self> {
        let (sizes, element): (Vec<i64>, _) = match &module[ty] {
            TypeData::Tensor { shape, element, .. } | TypeData::MemRef { shape, element, .. } => {
                (shape.as_ref()?.to_vec(), *element)
            }
            TypeData::Vector { shape, element } => (shape.iter().map(|size| size.0).collect(), *element),
            _ => return None,
        };
        let sizes: Vec<usize> = sizes.into_iter().map(usize::try_from).collect::<Result<_, _>>().ok()?;
        Some(Self { count: sizes.iter().fold(1, |count, &size| size.saturating_mul(count)), sizes, element })
    }
}
