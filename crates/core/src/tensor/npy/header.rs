//! The header of an `.npy` file: a magic string, a version, and a Python dictionary of three entries.

use std::io::Read;

use super::ArrayError;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself refuses more than 10,000 bytes.
const MAX_LENGTH: usize = 1 << 16;

pub(super) struct Header {
    /// Such as `<f4`.
    pub descriptor: String,
    pub fortran_order: bool,
    pub shape: Vec<usize>,
}

impl Header {
    /// Reads a header, and gives it with the number of bytes read.
    pub fn read(file: &mut impl Read) -> Result<(Self, usize), ArrayError> {
        let mut next = |count: usize| {
            let mut bytes = Vec::new();
            file.by_ref().take(count as u64).read_to_end(&mut bytes).map(|_| bytes)
        };
        let fail = |message: &str| ArrayError::Format(message.to_owned());
        let length_bytes = match next(8)?.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            Some([major, minor]) => return Err(fail(&format!("the .npy version {major}.{minor} is not supported"))),
            _ => return Err(fail("not a NumPy .npy or .npz file")),
        };
        let length = next(length_bytes)?.iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
        let text = next(length.min(MAX_LENGTH))?;
        if text.len() != length {
            return Err(fail("the header is cut short, or far too long"));
        }
        let text = String::from_utf8_lossy(&text);
        if entry(&text, "descr").is_some_and(|descriptor| descriptor.starts_with('[')) {
            return Err(fail("structured arrays are not supported"));
        }
        Ok((Self::parse(&text).ok_or_else(|| fail("the header is damaged"))?, 8 + length_bytes + length))
    }

    fn parse(text: &str) -> Option<Self> {
        let descriptor = entry(text, "descr")?.strip_prefix(['\'', '"'])?.split_once(['\'', '"'])?.0.to_owned();
        let fortran_order = match entry(text, "fortran_order")? {
            order if order.starts_with("True") => true,
            order if order.starts_with("False") => false,
            _ => return None,
        };
        let sizes = entry(text, "shape")?.strip_prefix('(')?.split_once(')')?.0.trim().split_terminator(',');
        // Python 2 wrote long integers with an `L`.
        let shape = sizes.map(|size| size.trim().trim_end_matches('L').parse().ok()).collect::<Option<_>>()?;
        Some(Self { descriptor, fortran_order, shape })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let sizes: String = self.shape.iter().map(|size| format!("{size}, ")).collect();
        let order = if self.fortran_order { "True" } else { "False" };
        let text =
            format!("{{'descr': '{}', 'fortran_order': {order}, 'shape': ({}), }}", self.descriptor, sizes.trim_end());
        // The data starts on a multiple of 64 bytes. The limit on rank keeps the length within 16 bits.
        let length = (MAGIC.len() + 4 + text.len() + 1).next_multiple_of(64) - MAGIC.len() - 4;
        [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), format!("{text:0$}\n", length - 1).as_bytes()].concat()
    }
}

/// The text from the value of `key` on.
fn entry<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    Some(text.split_once(key)?.1.strip_prefix(['\'', '"'])?.trim_start().strip_prefix(':')?.trim_start())
}
