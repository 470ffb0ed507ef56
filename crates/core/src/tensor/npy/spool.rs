//! Arrays that are too large for memory. An array's header states its size, so its rows wait in a temporary file.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::header::Header;
use super::write::{Array, Fused, into_io_error};
use crate::files;
use crate::tensor::{ByteString, Tensor};

/// An array that grows along its first axis.
pub struct Spool {
    key: String,
    /// Each string in it follows its length.
    file: BufWriter<File>,
    header: Header,
    /// The length of the longest string, if the array has strings.
    width: Option<usize>,
    has_trailing_zeros: bool,
}

impl Spool {
    /// An array without rows, for rows like those of `like`. They wait in `folder`.
    pub fn new(key: &str, like: &Tensor, folder: &Path) -> io::Result<Self> {
        let descriptor = Array::new(like).map_err(io::Error::other)?.descriptor;
        let header = Header { descriptor, fortran_order: false, shape: [&[0], &like.shape()[1..]].concat() };
        let (file, width) = (BufWriter::new(tempfile::tempfile_in(folder)?), like.as_slice::<ByteString>().map(|_| 1));
        Ok(Self { key: key.to_owned(), file, header, width, has_trailing_zeros: false })
    }

    pub fn row_shape(&self) -> &[usize] {
        &self.header.shape[1..]
    }

    /// The rows must have the dtype and the shape of the others.
    pub fn push(&mut self, rows: &Tensor) -> io::Result<()> {
        self.header.shape[0] += rows.shape()[0];
        let Some(strings) = rows.as_slice::<ByteString>() else { return self.file.write_all(rows.bytes()) };
        for string in strings {
            self.width = self.width.max(Some(string.len()));
            self.has_trailing_zeros |= string.ends_with(&[0]);
            self.file.write_all(&(string.len() as u64).to_le_bytes())?;
            self.file.write_all(string)?;
        }
        Ok(())
    }

    /// Writes an uncompressed `.npz` file. It appears whole or not at all.
    pub fn write_archive(path: &Path, arrays: Vec<Self>) -> crate::error::Result<()> {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
        files::write_file(path, |out| {
            let mut zip = ZipWriter::new(Fused::new(out));
            for array in arrays {
                zip.start_file(format!("{}.npy", array.key), options).map_err(into_io_error)?;
                let mut entry = BufWriter::new(&mut zip);
                array.write(&mut entry)?;
                entry.flush()?;
            }
            zip.finish().map(drop).map_err(into_io_error)
        })
    }

    fn write(self, out: &mut impl Write) -> io::Result<()> {
        let (mut file, mut header) = (BufReader::new(self.file.into_inner()?), self.header);
        file.rewind()?;
        let Some(width) = self.width else {
            out.write_all(&header.to_bytes())?;
            return io::copy(&mut file, out).map(drop);
        };
        let next_length = |file: &mut BufReader<File>| {
            let mut bytes = [0; 8];
            file.read_exact(&mut bytes).map(|()| u64::from_le_bytes(bytes))
        };
        let count: usize = header.shape.iter().product();
        header.descriptor = format!("|S{width}");
        out.write_all(&header.to_bytes())?;
        for _ in 0..count {
            let length = next_length(&mut file)?;
            io::copy(&mut file.by_ref().take(length).chain(io::repeat(0)).take(width as u64), out)?;
        }
        if self.has_trailing_zeros {
            header.descriptor = "<u8".to_owned();
            out.write_all(&header.to_bytes())?;
            file.rewind()?;
            for _ in 0..count {
                let length = next_length(&mut file)?;
                out.write_all(&length.to_le_bytes())?;
                file.seek_relative(length as i64)?;
            }
        }
        Ok(())
    }
}
