//! From tensors to `.npy` and `.npz` files, which are written as they are made.

use std::io::{self, Read, Seek, SeekFrom, Write};

use foldhash::HashSet;
use zip::result::{ZipError, ZipResult};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::array::kind_of;
use super::header::Header;
use crate::error::{Error, Result};
use crate::tensor::{ByteString, Tensor};

/// The most bytes that the strings of one array may take once each is padded to the longest.
const MAX_PADDED_BYTES: u64 = 1 << 36;

/// A tensor that NumPy has a dtype for.
pub(super) struct Array<'a> {
    tensor: &'a Tensor,
    pub descriptor: String,
    item_size: usize,
}

impl<'a> Array<'a> {
    pub fn new(tensor: &'a Tensor) -> Result<Self, String> {
        tensor.check_readable()?;
        if let Some(strings) = tensor.as_slice::<ByteString>() {
            let width = strings.iter().map(|string| string.len()).max().unwrap_or(0).max(1);
            if (width as u64).saturating_mul(strings.len() as u64) > MAX_PADDED_BYTES {
                let count = strings.len();
                return Err(format!("{count} strings, each padded to {width} bytes, exceed {MAX_PADDED_BYTES} bytes"));
            }
            return Ok(Self { tensor, descriptor: format!("|S{width}"), item_size: width });
        }
        let dtype = tensor.dtype().stored_as();
        let Some((kind, size)) = kind_of(dtype).zip(dtype.size()) else {
            return Err(format!("NumPy has no dtype for a {} tensor", tensor.dtype()));
        };
        let order = if size == 1 || kind == 'V' { '|' } else { '<' };
        Ok(Self { tensor, descriptor: format!("{order}{kind}{size}"), item_size: size })
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.header(&self.descriptor))?;
        let Some(strings) = self.tensor.as_slice::<ByteString>() else { return out.write_all(self.tensor.bytes()) };
        // The archive updates a checksum at each write, which is slow for a few bytes at a time.
        let mut out = io::BufWriter::new(out);
        for string in strings {
            out.write_all(string)?;
            io::copy(&mut io::repeat(0).take((self.item_size - string.len()) as u64), &mut out)?;
        }
        if strings.iter().any(|string| string.ends_with(&[0])) {
            out.write_all(&self.header("<u8"))?;
            strings.iter().try_for_each(|string| out.write_all(&(string.len() as u64).to_le_bytes()))?;
        }
        out.flush()
    }

    fn header(&self, descriptor: &str) -> Vec<u8> {
        Header { descriptor: descriptor.to_owned(), fortran_order: false, shape: self.tensor.shape().to_vec() }
            .to_bytes()
    }

    /// Whether its entry in an archive may need 64-bit sizes, with the lengths of strings counted.
    fn is_large(&self) -> bool {
        let length_size = if self.tensor.dtype().size().is_none() { size_of::<u64>() } else { 0 };
        self.tensor.len().saturating_mul(self.item_size + length_size) >= 1 << 31
    }
}

/// Named tensors that are known to fit an uncompressed `.npz` file. Writing them makes no copy.
pub struct Archive<'a>(Vec<(&'a str, Array<'a>)>);

impl<'a> Archive<'a> {
    /// Prepares an archive. This fails if a key is given twice, or NumPy has no dtype for a tensor.
    pub fn new(arrays: impl IntoIterator<Item = (&'a str, &'a Tensor)>) -> Result<Self> {
        let mut keys = HashSet::default();
        let check = |(key, tensor)| {
            if !keys.insert(key) {
                return Err(Error::Invalid(format!("two arrays have the key '{key}'")));
            }
            Ok((key, Array::new(tensor).map_err(|message| Error::Invalid(format!("'{key}': {message}")))?))
        };
        arrays.into_iter().map(check).collect::<Result<_>>().map(Self)
    }

    /// Writes the archive from its first byte to its last, as a pipe needs.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        self.fill(ZipWriter::new_stream(Fused::new(out))).map_err(into_io_error)
    }

    /// Writes the archive, going back to put each array's size before it, where simple readers look for it.
    pub(super) fn write_seeking(&self, out: impl Write + Seek) -> io::Result<()> {
        self.fill(ZipWriter::new(Fused::new(out))).map_err(into_io_error)
    }

    fn fill(&self, mut zip: ZipWriter<impl Write + Seek>) -> ZipResult<()> {
        for (key, array) in &self.0 {
            let options =
                SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(array.is_large());
            zip.start_file(format!("{key}.npy"), options)?;
            array.write(&mut zip)?;
        }
        zip.finish().map(drop)
    }
}

pub(super) fn into_io_error(error: ZipError) -> io::Error {
    match error {
        ZipError::Io(error) => error,
        other => other.into(),
    }
}

/// A writer that discards everything after its first error. A `ZipWriter` finishes its archive when it is dropped, and
/// would otherwise complain on stderr that this has failed too.
pub(super) struct Fused<W> {
    inner: W,
    position: u64,
    has_failed: bool,
}

impl<W> Fused<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, position: 0, has_failed: false }
    }

    /// Gives what `act` gives, or after an error `pretence`.
    fn attempt<T>(&mut self, pretence: T, act: impl FnOnce(&mut W) -> io::Result<T>) -> io::Result<T> {
        if self.has_failed {
            return Ok(pretence);
        }
        act(&mut self.inner).inspect_err(|_| self.has_failed = true)
    }
}

impl<W: Write> Write for Fused<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt((), |inner| inner.write_all(bytes))?;
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt((), W::flush)
    }
}

impl<W: Seek> Seek for Fused<W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let pretence = if let SeekFrom::Start(position) = to { position } else { self.position };
        self.position = self.attempt(pretence, |inner| inner.seek(to))?;
        Ok(self.position)
    }
}
