//! Types.

use chainrt_dialect::{DYNAMIC, Signedness, Type, TypeData};

use super::Printer;
use super::aliases::Subject;

impl Printer<'_> {
    pub(super) fn ty(&mut self, ty: Type) {
        if let Some(spelling) = ty.well_known_spelling() {
            self.put(spelling);
        } else if !self.is_full() && !self.alias(Subject::Type(ty)) {
            self.type_in_full(ty);
        }
    }

    pub(super) fn type_in_full(&mut self, ty: Type) {
        match &self.module[ty] {
            TypeData::Integer { width, signedness: Signedness::Signless } => write!(self, "i{width}"),
            TypeData::Integer { width, signedness: Signedness::Signed } => write!(self, "si{width}"),
            TypeData::Integer { width, signedness: Signedness::Unsigned } => write!(self, "ui{width}"),
            TypeData::Index => self.put("index"),
            TypeData::Float(kind) => self.put(kind.keyword()),
            TypeData::None => self.put("none"),
            TypeData::Complex(part) => self.list("complex<", [*part], Self::ty, ">"),
            TypeData::Tuple(items) => self.list("tuple<", items.iter().copied(), Self::ty, ">"),
            TypeData::Function { inputs, results } => self.signature(inputs.iter().copied(), results.iter().copied()),
            TypeData::Tensor { shape, element, encoding } => {
                self.shaped("tensor<", shape.as_deref(), *element);
                if let Some(encoding) = *encoding {
                    self.put(", ");
                    self.attr(encoding);
                }
                self.put(">");
            }
            TypeData::MemRef { shape, element, layout, memory_space } => {
                self.shaped("memref<", shape.as_deref(), *element);
                for &extra in layout.iter().chain(memory_space) {
                    self.put(", ");
                    self.nested_attr(extra);
                }
                self.put(">");
            }
            TypeData::Vector { shape, element } => {
                self.put("vector<");
                for &(size, is_scalable) in shape {
                    if is_scalable { write!(self, "[{size}]x") } else { write!(self, "{size}x") }
                }
                self.ty(*element);
                self.put(">");
            }
            TypeData::Dialect(text) => write!(self, "!{text}"),
        }
    }

    fn shaped(&mut self, opening: &str, shape: Option<&[i64]>, element: Type) {
        self.put(opening);
        match shape {
            None => self.put("*x"),
            Some(sizes) => sizes.iter().for_each(|&size| {
                self.size(size);
                self.put("x");
            }),
        }
        self.ty(element);
    }

    pub(super) fn size(&mut self, size: i64) {
        if size == DYNAMIC { self.put("?") } else { write!(self, "{size}") }
    }

    /// `(a, b) -> c`: a single result has no parentheses, unless it is a function itself.
    pub(super) fn signature(
        &mut self,
        inputs: impl Iterator<Item = Type>,
        results: impl ExactSizeIterator<Item = Type> + Clone,
    ) {
        self.list("(", inputs, Self::ty, ") -> ");
        match results.clone().next() {
            Some(only) if results.len() == 1 && self.module.as_signature(only).is_none() => self.ty(only),
            _ => self.list("(", results, Self::ty, ")"),
        }
    }
}
