//! The encodings of the builtin dialect's attributes and types, and the parts of them that VHLO shares.

use chainrt_dialect::limits::MAX_INTEGER_WIDTH;
use chainrt_dialect::{
    AlignedBytes, Attr, AttrData, Blob, DYNAMIC, FloatKind, LocationData, Name, Position, Signedness, Type, TypeData,
};

use super::{Cursor, Decoded, Reader};
use crate::affine;
use crate::element_format::{ElementFormat, StaticShape};
use crate::integers::{Integer, IntegerFormat, little_endian};

impl<'b> Reader<'b> {
    pub(super) fn builtin_attribute(&mut self, code: u64, data: &mut Cursor<'b>) -> Decoded<AttrData> {
        Ok(match code {
            0 => AttrData::Array(self.list(data, Self::attribute)?.into()),
            1 => self.dictionary(data)?,
            2 => AttrData::String { value: self.string(data)?, ty: None },
            3 => AttrData::String { value: self.string(data)?, ty: Some(self.ty(data)?) },
            4 => AttrData::Symbol([self.name(data)?].into()),
            5 => AttrData::Symbol([vec![self.name(data)?], self.list(data, Self::name)?].concat().into()),
            6 => AttrData::Type(self.ty(data)?),
            7 => AttrData::Unit,
            8 | 9 => self.number(data)?,
            10..=15 | 22 => AttrData::Location(self.place(code, data)?),
            16 => {
                AttrData::DenseResource { ty: self.shaped(data)?.0, key: data.pick(&self.resource_keys, "resource")? }
            }
            17 => self.dense_array(data)?,
            18 => self.dense(data)?,
            19 => {
                let (ty, shape) = self.shaped(data)?;
                let count = if data.varint()? != 0 { 1 } else { shape.count };
                AttrData::DenseStrings { ty, values: (0..count).map(|_| self.string(data)).collect::<Decoded<_>>()? }
            }
            20 => {
                let (ty, _) = self.shaped(data)?;
                AttrData::Sparse { ty, indices: self.elements(data)?, values: self.elements(data)? }
            }
            // Each entry is another attribute, so its place in the file will do for its number.
            21 => AttrData::Distinct { id: data.offset as u64, referenced: self.attribute(data)? },
            _ => return data.fail(format!("the builtin attribute of code {code} is unknown")),
        })
    }

    /// A string attribute or a flat symbol, as its text.
    fn name(&mut self, data: &mut Cursor<'b>) -> Decoded<Name> {
        let attr = self.attribute(data)?;
        let name = self.module.as_name(attr).or_else(|| self.module.as_symbol(attr));
        name.ok_or_else(|| data.error("another attribute stands where a name should"))
    }

    fn elements(&mut self, data: &mut Cursor<'b>) -> Decoded<Attr> {
        let attr = self.attribute(data)?;
        if !matches!(self.module[attr], AttrData::Dense { .. } | AttrData::DenseStrings { .. }) {
            return data.fail("another attribute stands where dense elements should");
        }
        Ok(attr)
    }

    pub(super) fn dictionary(&mut self, data: &mut Cursor<'b>) -> Decoded<AttrData> {
        let entries = self.list(data, |reader, data| Ok((reader.name(data)?, reader.attribute(data)?)))?;
        let dictionary = self.module.dictionary_attr(entries);
        Ok(self.module[dictionary].clone())
    }

    /// A type, and the bits of an integer or a float of it.
    pub(super) fn number(&mut self, data: &mut Cursor<'b>) -> Decoded<AttrData> {
        let ty = self.ty(data)?;
        let format = IntegerFormat::of(&self.module[ty]);
        let width = match (&self.module[ty], format) {
            (TypeData::Float(kind), _) => kind.width(),
            (_, Some(format)) => format.width,
            _ => return data.fail("a number has a type that is no number's"),
        };
        let mut bytes: Vec<u8> = match width {
            0..=8 => vec![data.byte()?],
            9..=64 => data.signed()?.to_le_bytes().into(),
            _ => data.list(Cursor::signed)?.iter().flat_map(|word| word.to_le_bytes()).collect(),
        };
        let Some(format) = format else {
            bytes.resize(size_of::<u128>(), 0);
            return Ok(AttrData::Float { bits: little_endian(&bytes) & u128::MAX >> (u128::BITS - width), ty });
        };
        bytes.resize(format.bytes(), 0);
        Ok(match format.load(&bytes) {
            Integer::Narrow(value) => AttrData::Integer { value, ty },
            Integer::Wide(value) => AttrData::WideInteger { digits: value.to_string().into(), ty },
        })
    }

    fn shaped(&mut self, data: &mut Cursor<'b>) -> Decoded<(Type, StaticShape)> {
        let ty = self.ty(data)?;
        let shape = StaticShape::of(&self.module, ty);
        Ok((ty, shape.ok_or_else(|| data.error("elements have a type without a static shape"))?))
    }

    fn element_format(&self, data: &Cursor<'b>, element: Type) -> Decoded<ElementFormat> {
        ElementFormat::of(&self.module, element).ok_or_else(|| data.error("elements have a type that is no number's"))
    }

    fn dense_array(&mut self, data: &mut Cursor<'b>) -> Decoded<AttrData> {
        let element = self.ty(data)?;
        let count = data.size()?;
        let bytes = data.blob()?;
        let format = self.element_format(data, element)?;
        if format.is_complex || count.checked_mul(format.bytes()) != Some(bytes.rest.len()) {
            return data.fail("the data of an array does not suit its type and length");
        }
        Ok(AttrData::DenseArray { element, data: copied(&bytes, bytes.rest)? })
    }

    /// A type and its elements. A single one stands for all.
    pub(super) fn dense(&mut self, data: &mut Cursor<'b>) -> Decoded<AttrData> {
        let (ty, shape) = self.shaped(data)?;
        let format = self.element_format(data, shape.element)?;
        let stored = data.blob()?.rest;
        // Booleans are bits, unless a writer gave each a byte.
        let unpacked: Option<Vec<u8>> = format.is_bit().then(|| match stored.len() {
            length if length != shape.count && length == shape.count.div_ceil(8) => {
                (0..shape.count).map(|index| stored[index / 8] >> (index % 8) & 1).collect()
            }
            _ => stored.iter().map(|&byte| u8::from(byte != 0)).collect(),
        });
        let bytes = unpacked.as_deref().unwrap_or(stored);
        if bytes.len() != format.bytes() && shape.count.checked_mul(format.bytes()) != Some(bytes.len()) {
            return data.fail(format!("{} bytes are not the {} elements of a constant", stored.len(), shape.count));
        }
        Ok(AttrData::dense(ty, copied(data, bytes)?, format.bytes()))
    }

    fn place(&mut self, code: u64, data: &mut Cursor<'b>) -> Decoded<LocationData> {
        let number = |data: &mut Cursor<'b>| Ok(u32::try_from(data.varint()?).unwrap_or(u32::MAX));
        Ok(match code {
            10 => LocationData::CallSite { callee: self.location(data)?, caller: self.location(data)? },
            11 | 22 => {
                let file = self.name(data)?;
                let numbers = if code == 11 { vec![number(data)?, number(data)?] } else { data.list(number)? };
                let [line, column, end_line, end_column] = match numbers[..] {
                    [] => [0; 4],
                    [line] => [line, 0, line, 0],
                    [line, column] => [line, column, line, column],
                    [line, column, end_column] => [line, column, line, end_column],
                    [line, column, end_line, end_column] => [line, column, end_line, end_column],
                    _ => return data.fail("a range in a file has more than four numbers"),
                };
                let end = Position { line: end_line, column: end_column };
                LocationData::File { file, start: Position { line, column }, end }
            }
            12 | 13 => {
                let parts = self.list(data, Self::location)?.into();
                LocationData::Fused { parts, metadata: (code == 13).then(|| self.attribute(data)).transpose()? }
            }
            14 => {
                let name = self.name(data)?;
                let child = self.location(data)?;
                let is_known = self.module[child] != AttrData::Location(LocationData::Unknown);
                LocationData::Named { name, child: is_known.then_some(child) }
            }
            _ => LocationData::Unknown,
        })
    }

    pub(super) fn builtin_type(&mut self, code: u64, data: &mut Cursor<'b>) -> Decoded<Type> {
        use FloatKind::*;
        let ty = match code {
            0 => {
                let both = data.varint()?;
                let kinds = [Signedness::Signless, Signedness::Signed, Signedness::Unsigned];
                let Some(width) = u32::try_from(both >> 2).ok().filter(|&width| width <= MAX_INTEGER_WIDTH) else {
                    return data.fail(format!("an integer type is wider than the limit of {MAX_INTEGER_WIDTH} bits"));
                };
                TypeData::Integer { width, signedness: data.item(&kinds, (both & 3) as usize, "signedness")? }
            }
            1 => TypeData::Index,
            2 => self.function_type(data)?,
            3..=8 => TypeData::Float([BF16, F16, F32, F64, F80, F128][code as usize - 3]),
            9 => self.complex_type(data)?,
            10 | 11 | 16 | 17 => self.memref_type(data, code < 16, code % 2 == 1)?,
            12 => TypeData::None,
            13 | 14 => self.tensor_type(data, code == 14)?,
            15 => TypeData::Tuple(self.list(data, Self::ty)?.into()),
            18 => TypeData::Tensor { shape: None, element: self.ty(data)?, encoding: None },
            19 | 20 => {
                let scalable = if code == 20 { data.list(Cursor::byte)? } else { Vec::new() };
                let is_scalable = scalable.into_iter().map(|flag| flag != 0).chain(std::iter::repeat(false));
                TypeData::Vector { shape: shape(data)?.into_iter().zip(is_scalable).collect(), element: self.ty(data)? }
            }
            _ => return data.fail(format!("the builtin type of code {code} is unknown")),
        };
        Ok(self.module.intern_type(ty))
    }

    pub(super) fn function_type(&mut self, data: &mut Cursor<'b>) -> Decoded<TypeData> {
        Ok(TypeData::Function { inputs: self.list(data, Self::ty)?.into(), results: self.list(data, Self::ty)?.into() })
    }

    pub(super) fn complex_type(&mut self, data: &mut Cursor<'b>) -> Decoded<TypeData> {
        let part = self.ty(data)?;
        if !matches!(self.module[part], TypeData::Integer { .. } | TypeData::Float(_)) {
            return data.fail("the parts of a complex type are no numbers");
        }
        Ok(TypeData::Complex(part))
    }

    pub(super) fn tensor_type(&mut self, data: &mut Cursor<'b>, has_encoding: bool) -> Decoded<TypeData> {
        let encoding = has_encoding.then(|| self.attribute(data)).transpose()?;
        Ok(TypeData::Tensor { shape: Some(shape(data)?), element: self.ty(data)?, encoding })
    }

    /// As in text, the identity layout is not kept.
    fn memref_type(&mut self, data: &mut Cursor<'b>, is_ranked: bool, has_space: bool) -> Decoded<TypeData> {
        let memory_space = has_space.then(|| self.attribute(data)).transpose()?;
        let shape = is_ranked.then(|| shape(data)).transpose()?;
        let element = self.ty(data)?;
        let layout = is_ranked.then(|| self.attribute(data)).transpose()?;
        let identity = affine::identity(shape.as_ref().map_or(0, |shape| shape.len()));
        Ok(TypeData::MemRef { shape, element, layout: layout.filter(|&it| self.module[it] != identity), memory_space })
    }
}

fn shape(data: &mut Cursor<'_>) -> Decoded<Box<[i64]>> {
    let sizes = data.list(Cursor::signed)?;
    if sizes.iter().any(|&size| size < 0 && size != DYNAMIC) {
        return data.fail("a shape has a negative size");
    }
    Ok(sizes.into())
}

/// A copy that is aligned, so that a tensor can use it where it lies.
pub(super) fn copied(at: &Cursor<'_>, bytes: &[u8]) -> Decoded<Blob> {
    AlignedBytes::copy_of(bytes).map(Blob::new).map_err(|_| at.error("there is no memory for a constant"))
}
