//! The flatbuffers and the tries that tokenisers' models are stored as. A model is untrusted, so every read is checked.

use chainrt_ops::prelude::*;

pub(super) fn damaged() -> KernelError {
    KernelError::new("the tokeniser's model is damaged")
}

fn read<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn word(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(read(bytes, offset)?) as usize)
}

/// The root table of a flatbuffer. A field that is absent is zero or empty.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    bytes: &'a [u8],
    start: usize,
    /// The offset of each field from `start`.
    fields: &'a [[u8; 2]],
}

impl<'a> Table<'a> {
    pub fn of(bytes: &'a [u8]) -> KernelResult<Self> {
        let table = || {
            let start = word(bytes, 0)?;
            let layout = start.checked_add_signed((i32::from_le_bytes(read(bytes, start)?) as isize).checked_neg()?)?;
            let size = usize::from(u16::from_le_bytes(read(bytes, layout)?));
            Some(Self { bytes, start, fields: bytes.get(layout + 4..layout + size)?.as_chunks().0 })
        };
        table().ok_or_else(damaged)
    }

    fn offset(self, field: usize) -> Option<usize> {
        let offset = u16::from_le_bytes(*self.fields.get(field)?);
        (offset > 0).then(|| self.start + usize::from(offset))
    }

    fn scalar<const N: usize>(self, field: usize) -> KernelResult<[u8; N]> {
        self.offset(field).map_or(Ok([0; N]), |offset| read(self.bytes, offset).ok_or_else(damaged))
    }

    pub fn flag(self, field: usize) -> KernelResult<bool> {
        Ok(self.scalar(field)? != [0])
    }

    pub fn number(self, field: usize) -> KernelResult<u32> {
        self.scalar(field).map(u32::from_le_bytes)
    }

    /// Where the elements start, and how many there are, of the vector that the distance at `offset` leads to.
    fn extent(self, offset: usize) -> Option<(usize, usize)> {
        let start = offset.checked_add(word(self.bytes, offset)?)?;
        Some((start + 4, word(self.bytes, start)?))
    }

    fn vector_at(self, offset: usize, element_size: usize) -> Option<&'a [u8]> {
        let (start, count) = self.extent(offset)?;
        self.bytes.get(start..)?.get(..count.checked_mul(element_size)?)
    }

    pub fn bytes(self, field: usize) -> KernelResult<&'a [u8]> {
        self.offset(field).map_or(Ok(&[]), |offset| self.vector_at(offset, 1).ok_or_else(damaged))
    }

    pub fn words(self, field: usize) -> KernelResult<&'a [[u8; 4]]> {
        let bytes = self.offset(field).map_or(Ok(&[][..]), |offset| self.vector_at(offset, 4).ok_or_else(damaged))?;
        Ok(bytes.as_chunks().0)
    }

    /// One of a vector of strings.
    pub fn string(self, field: usize, index: usize) -> Option<&'a [u8]> {
        let (start, count) = self.extent(self.offset(field)?)?;
        self.vector_at(start + 4 * Some(index).filter(|&index| index < count)?, 1)
    }
}

/// A double-array trie, as darts-clone builds it.
#[derive(Clone, Copy)]
pub(super) struct Trie<'a>(pub &'a [[u8; 4]]);

impl Trie<'_> {
    pub const ROOT: u32 = 0;

    fn unit(self, node: u32) -> Option<u32> {
        self.0.get(node as usize).map(|&unit| u32::from_le_bytes(unit))
    }

    /// The node from which a node's children and its value are counted.
    fn base(self, node: u32) -> Option<u32> {
        let unit = self.unit(node)?;
        Some(node ^ (unit >> 10 << ((unit >> 9 & 1) * 8)))
    }

    fn child(self, node: u32, byte: u8) -> Option<u32> {
        let child = self.base(node)? ^ u32::from(byte);
        (self.unit(child)? & 0x8000_00FF == u32::from(byte)).then_some(child)
    }

    fn value(self, node: u32) -> Option<u32> {
        Some(
            self.unit(self.base(node).filter(|_| self.unit(node).is_some_and(|unit| unit >> 8 & 1 == 1))?)?
                & 0x7FFF_FFFF,
        )
    }

    /// The length and the value of the longest key, below `node`, that starts `text`. It is not empty.
    pub fn longest(self, mut node: u32, text: &[u8]) -> Option<(usize, u32)> {
        let mut found = None;
        for (len, &byte) in (1..).zip(text) {
            let Some(child) = self.child(node, byte) else { break };
            node = child;
            found = self.value(node).map(|value| (len, value)).or(found);
        }
        found
    }
}
