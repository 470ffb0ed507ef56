//! `dense<...>` and its kin.

use chainrt_dialect::{Attr, AttrData, Type};

use super::Printer;
use crate::element_format::{ElementFormat, Scalar, StaticShape};
use crate::floats;
use crate::integers::little_endian;

/// The most elements that MLIR prints in decimal. It prints more in hexadecimal.
const MAX_IN_DECIMAL: usize = 100;

impl Printer<'_> {
    pub(super) fn elements_attr(&mut self, attr: Attr, ty: Type) {
        let count_of = |attr| match &self.module[attr] {
            AttrData::DenseStrings { values, .. } => values.len(),
            AttrData::Dense { ty, data } => {
                let format =
                    StaticShape::of(self.module, *ty).and_then(|shape| ElementFormat::of(self.module, shape.element));
                data.len() / format.map_or(1, ElementFormat::bytes)
            }
            _ => StaticShape::of(self.module, ty).map_or(0, |shape| shape.count),
        };
        let is_large = |attr| self.options.elide_larger_than.is_some_and(|limit| count_of(attr) > limit.max(1));
        match self.module[attr] {
            AttrData::DenseResource { key, .. } => {
                self.used_resources.insert(key);
                self.list("dense_resource<", [key], Self::identifier, ">");
            }
            AttrData::Sparse { indices, values, .. } if !is_large(indices) && !is_large(values) => {
                let parts = [(indices, false), (values, true)].into_iter().filter(|_| count_of(values) > 0);
                let parts: Vec<_> = parts.collect();
                self.list("sparse<", parts, |printer, (part, allow_hex)| printer.elements(part, allow_hex), ">");
            }
            AttrData::Dense { .. } | AttrData::DenseStrings { .. } if !is_large(attr) => {
                self.list("dense<", [attr], |printer, attr| printer.elements(attr, true), ">");
            }
            _ => self.put("dense_resource<__elided__>"),
        }
    }

    fn elements(&mut self, attr: Attr, allow_hex: bool) {
        let module = self.module;
        let (AttrData::Dense { ty, .. } | AttrData::DenseStrings { ty, .. }) = module[attr] else { return };
        let Some(shape) = StaticShape::of(module, ty) else { return };
        match (&module[attr], ElementFormat::of(module, shape.element)) {
            (AttrData::DenseStrings { values, .. }, _) => {
                self.nested_lists(&shape.sizes, values.iter().copied(), Self::quoted)
            }
            (AttrData::Dense { data, .. }, Some(format))
                if allow_hex && data.len() > MAX_IN_DECIMAL * format.bytes() =>
            {
                if format.is_bit() {
                    let pack = |bits: &[u8]| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit);
                    self.hex(&[&data.chunks(8).map(pack).collect::<Vec<u8>>()]);
                } else {
                    self.hex(&[data]);
                }
            }
            (AttrData::Dense { data, .. }, Some(format)) => {
                self.nested_lists(&shape.sizes, data.chunks(format.bytes()), |printer, bytes| {
                    printer.element(format, bytes)
                });
            }
            _ => {}
        }
    }

    /// A single element, which is a splat, has no brackets.
    fn nested_lists<T>(
        &mut self,
        sizes: &[usize],
        items: impl ExactSizeIterator<Item = T>,
        mut print: impl FnMut(&mut Self, T),
    ) {
        let sizes = if items.len() == 1 { &[] } else { sizes };
        // How many lists begin at element `index`, which is also how many end before it.
        let boundaries = |mut index: usize| {
            let divides = |&&size: &&usize| (index.is_multiple_of(size), index /= size).0;
            sizes.iter().rev().take_while(divides).count()
        };
        self.separated(", ", items.enumerate(), |printer, (index, item)| {
            printer.out.extend(std::iter::repeat_n('[', boundaries(index)));
            print(printer, item);
            printer.out.extend(std::iter::repeat_n(']', boundaries(index + 1)));
        });
    }

    fn element(&mut self, format: ElementFormat, bytes: &[u8]) {
        let scalar = |printer: &mut Self, bytes: &[u8]| match format.scalar {
            Scalar::Integer(format) if format.width == 1 => printer.put(if bytes[0] == 0 { "false" } else { "true" }),
            Scalar::Integer(format) => write!(printer, "{}", format.load(bytes)),
            Scalar::Float(kind) => {
                floats::push(&mut printer.out, kind, little_endian(bytes) & (u128::MAX >> (128 - kind.width())));
            }
        };
        if format.is_complex {
            self.put("(");
            self.separated(",", bytes.chunks(format.scalar.bytes()), scalar);
            self.put(")");
        } else {
            scalar(self, bytes);
        }
    }

    pub(super) fn dense_array(&mut self, element: Type, data: &[u8]) {
        self.put("array<");
        self.ty(element);
        if let Some(format) = ElementFormat::of(self.module, element).filter(|_| !data.is_empty()) {
            self.list(": ", data.chunks(format.bytes()), |printer, bytes| printer.element(format, bytes), "");
        }
        self.put(">");
    }

    /// `"0x..."`, written out piece by piece so that a weight is never held as text.
    pub(super) fn hex(&mut self, parts: &[&[u8]]) {
        self.put("\"0x");
        for piece in parts.iter().flat_map(|part| part.chunks(1 << 15)) {
            self.put(&const_hex::encode_upper(piece));
            self.flush_if_large();
        }
        self.put("\"");
    }
}
