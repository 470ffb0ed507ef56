//! Device memory with a type.

use super::Span;
pub use crate::scalar::Element;

impl Element {
    /// How many fill the widest load.
    pub(super) const fn lanes(self) -> usize {
        16 / self.size()
    }

    /// Whether it is one of the types that are computed with as `f32`.
    pub(super) const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16)
    }

    /// The type that it is computed with.
    pub(super) const fn wide(self) -> Self {
        if self.is_float() { Self::F32 } else { self }
    }

    /// How the names of its kernels end.
    #[track_caller]
    pub(super) fn suffix(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::Bool => "bool",
            _ => panic!("no kernel computes with {self:?}"),
        }
    }
}

/// Contiguous elements on a GPU.
#[derive(Clone, Copy, Debug)]
pub struct Array<'a> {
    pub(super) element: Element,
    pub(super) span: Span<'a>,
}

impl<'a> Array<'a> {
    #[track_caller]
    pub fn new(element: Element, span: Span<'a>) -> Self {
        span.count(element.size());
        Self { element, span }
    }

    pub(super) fn len(self) -> usize {
        self.span.len() / self.element.size()
    }

    /// The array without its first `count` elements.
    pub(super) fn skip(self, count: usize) -> Self {
        Self { span: self.span.part(count * self.element.size()..), ..self }
    }

    /// Whether it starts where a pack of so many elements may.
    pub(super) fn is_aligned(self, lanes: usize) -> bool {
        self.span.address().is_multiple_of((lanes * self.element.size()).min(16) as u64)
    }

    #[track_caller]
    pub(super) fn check(self, element: Element, shape: &[usize]) {
        assert_eq!(self.element, element);
        self.span.check(element.size(), shape);
    }
}

impl Span<'_> {
    /// The number of elements of `size` bytes, which it must hold whole and aligned.
    #[track_caller]
    pub(super) fn count(self, size: usize) -> usize {
        assert!(size.is_power_of_two() && size <= 16, "no element has {size} bytes");
        assert!((self.address() as usize | self.len()).is_multiple_of(size), "{self:?} is not of {size}-byte elements");
        self.len() / size
    }

    /// Panics unless it holds exactly a `shape` of such elements.
    #[track_caller]
    pub(super) fn check(self, size: usize, shape: &[usize]) {
        let wanted = shape.iter().fold(1_usize, |count, &size| count.saturating_mul(size));
        assert_eq!(self.count(size), wanted, "the span does not fit the shape {shape:?}");
    }
}
