//! The numbers, lists and sections that bytecode is made of.

use super::{BytecodeError, Decoded};

const PADDING: u8 = 0xCB;

/// The unread rest of a part of the file.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'b> {
    pub rest: &'b [u8],
    /// Where `rest` starts in the file, from which alignment is counted.
    pub offset: usize,
}

impl<'b> Cursor<'b> {
    pub fn new(file: &'b [u8]) -> Self {
        Self { rest: file, offset: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn error(&self, message: impl Into<String>) -> BytecodeError {
        BytecodeError { offset: self.offset, message: message.into() }
    }

    pub fn fail<T>(&self, message: impl Into<String>) -> Decoded<T> {
        Err(self.error(message))
    }

    /// The next `length` bytes, as a part of their own.
    pub fn part(&mut self, length: usize) -> Decoded<Self> {
        let Some((taken, rest)) = self.rest.split_at_checked(length) else {
            return self.fail(format!("it is cut short: {length} bytes are needed, and {} are left", self.rest.len()));
        };
        let part = Self { rest: taken, offset: self.offset };
        *self = Self { rest, offset: self.offset + length };
        Ok(part)
    }

    pub fn bytes(&mut self, length: usize) -> Decoded<&'b [u8]> {
        Ok(self.part(length)?.rest)
    }

    pub fn byte(&mut self) -> Decoded<u8> {
        Ok(self.bytes(1)?[0])
    }

    pub fn until_nul(&mut self) -> Decoded<&'b [u8]> {
        let length = memchr::memchr(0, self.rest).ok_or_else(|| self.error("a text has no end"))?;
        Ok(&self.bytes(length + 1)?[..length])
    }

    /// The trailing zeros of the first byte say how many more there are.
    pub fn varint(&mut self) -> Decoded<u64> {
        let first = self.byte()?;
        let more = first.trailing_zeros() as usize;
        let mut bytes = [0; 16];
        bytes[0] = first;
        bytes[1..=more].copy_from_slice(self.bytes(more)?);
        Ok((u128::from_le_bytes(bytes) >> (more + 1).min(8)) as u64)
    }

    pub fn signed(&mut self) -> Decoded<i64> {
        let zigzag = self.varint()?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    pub fn size(&mut self) -> Decoded<usize> {
        Ok(usize::try_from(self.varint()?).unwrap_or(usize::MAX))
    }

    /// A number, and the flag in its lowest bit.
    pub fn flagged(&mut self) -> Decoded<(usize, bool)> {
        let both = self.size()?;
        Ok((both >> 1, both & 1 == 1))
    }

    /// A number that has a flag only in later versions.
    pub fn flagged_if(&mut self, has_flag: bool) -> Decoded<(usize, bool)> {
        if has_flag { self.flagged() } else { Ok((self.size()?, false)) }
    }

    /// The number of some items that follow, each of at least one byte.
    pub fn count(&mut self) -> Decoded<usize> {
        let count = self.size()?;
        if count > self.rest.len() {
            return self.fail(format!("{count} items are announced, but only {} bytes are left", self.rest.len()));
        }
        Ok(count)
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Decoded<T>) -> Decoded<Vec<T>> {
        (0..self.count()?).map(|_| item(self)).collect()
    }

    pub fn blob(&mut self) -> Decoded<Self> {
        let length = self.size()?;
        self.part(length)
    }

    pub fn item<T: Copy>(&self, table: &[T], index: usize, noun: &str) -> Decoded<T> {
        table.get(index).copied().ok_or_else(|| self.error(format!("there is no {noun} number {index}")))
    }

    /// The item of a table whose index comes next.
    pub fn pick<T: Copy>(&mut self, table: &[T], noun: &str) -> Decoded<T> {
        let index = self.size()?;
        self.item(table, index, noun)
    }

    pub fn align(&mut self, alignment: usize) -> Decoded<()> {
        if !alignment.is_power_of_two() {
            return self.fail(format!("the alignment {alignment} is no power of two"));
        }
        if self.bytes(self.offset.wrapping_neg() % alignment)?.iter().any(|&byte| byte != PADDING) {
            return self.fail("the padding holds other bytes than it should");
        }
        Ok(())
    }

    /// The id and the data of the section that comes next.
    pub fn section(&mut self) -> Decoded<(usize, Self)> {
        const IS_ALIGNED: u8 = 0x80;
        let id = self.byte()?;
        let length = self.size()?;
        if id & IS_ALIGNED != 0 {
            let alignment = self.size()?;
            self.align(alignment)?;
        }
        Ok((usize::from(id & !IS_ALIGNED), self.part(length)?))
    }
}
