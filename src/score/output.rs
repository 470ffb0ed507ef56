//! Writing results as JSON Lines, as a table, or as NumPy arrays.

use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::Receiver;

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;

use super::Place;
use super::chunks::Kept;
use crate::encoding::numbers::write_number;
use crate::npy::Spool;
use crate::{ByteString, DType, DTypes, Error, Result, Signature, Tensor, write_atomically};

/// The results of some records. Each has a row for each record.
pub(super) struct Scored {
    pub first: Place,
    pub kept: Vec<Vec<Kept>>,
    pub results: Vec<Tensor>,
}

pub(super) struct Output<'a> {
    path: &'a Path,
    format: Format,
    /// The kept columns, and then the results.
    names: Vec<String>,
}

#[derive(Clone, Copy)]
enum Format {
    JsonLines,
    Table { separator: u8 },
    Arrays,
}

impl<'a> Output<'a> {
    pub fn new(path: &'a Path, mut names: Vec<String>, entry: &Signature) -> Result<Self> {
        let format = match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "jsonl" | "ndjson" => Format::JsonLines,
            "csv" => Format::Table { separator: b',' },
            "tsv" => Format::Table { separator: b'\t' },
            "npz" => Format::Arrays,
            _ => return Err(Error::format(path, "the name must end in .jsonl, .csv, .tsv or .npz")),
        };
        names.extend(entry.outputs().iter().map(|output| output.name().to_owned()));
        match (1..names.len()).find(|&at| names[..at].contains(&names[at])) {
            Some(at) => Err(Error::format(path, format!("two of its columns would be named {:?}", names[at]))),
            None => Ok(Self { path, format, names }),
        }
    }

    /// The file appears only if the results end with `None`.
    pub fn write(self, results: &Receiver<Option<Vec<Scored>>>) -> Result<()> {
        let mut is_abandoned = false;
        let bundles = std::iter::from_fn(|| match results.recv() {
            Ok(bundle) => Some(bundle?.into_iter().map(Ok).collect()),
            Err(error) => {
                is_abandoned = true;
                Some(vec![Err(io::Error::other(error))])
            }
        });
        let all = bundles.flatten();
        let outcome = match self.format {
            Format::JsonLines => write_atomically(self.path, |out| write_lines(&self.names, all, out)),
            Format::Table { separator } => write_atomically(self.path, |out| self.write_table(all, separator, out)),
            Format::Arrays => self
                .spool(all)
                .map_err(Error::writing(self.path))
                .and_then(|arrays| Spool::write_archive(self.path, arrays)),
        };
        if is_abandoned { Err(Error::Cancelled) } else { outcome }
    }

    fn write_table(
        &self,
        all: impl Iterator<Item = io::Result<Scored>>,
        separator: u8,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut table = csv::WriterBuilder::new().delimiter(separator).from_writer(out);
        table.write_record(self.names.iter().map(|name| inert(name)))?;
        let mut text = Vec::new();
        for scored in all {
            let Scored { kept, results, .. } = scored?;
            let results = printable(results)?;
            for (row, kept) in kept.iter().enumerate() {
                kept.iter().try_for_each(|(Kept::Text(cell) | Kept::Json(cell))| table.write_field(inert(cell)))?;
                for result in &results {
                    let is_single = result.len() == result.shape()[0];
                    let string = result.as_slice::<ByteString>().filter(|_| is_single);
                    match string.and_then(|strings| str::from_utf8(&strings[row]).ok()) {
                        Some(string) => text.extend(inert(string).as_bytes()),
                        None => write_json(&mut text, result, if is_single { result.rank() } else { 1 }, row)?,
                    }
                    table.write_field(&text)?;
                    text.clear();
                }
                table.write_record(None::<&[u8]>)?;
            }
        }
        table.flush()
    }

    fn spool(&self, all: impl Iterator<Item = io::Result<Scored>>) -> io::Result<Vec<Spool>> {
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut arrays = Vec::new();
        for scored in all {
            let Scored { first, kept, results } = scored?;
            let column = |at: usize| {
                let text = |(Kept::Text(cell) | Kept::Json(cell)): &Kept| ByteString::from(&**cell);
                Tensor::new(&[kept.len()], &kept.iter().map(|cells| text(&cells[at])).collect::<Vec<_>>())
            };
            let columns = (0..kept[0].len()).map(column).collect::<Result<Vec<_>>>().map_err(io::Error::other)?;
            for (at, (rows, name)) in columns.iter().chain(&results).zip(&self.names).enumerate() {
                if at == arrays.len() {
                    arrays.push(Spool::new(name, rows, folder)?);
                }
                let (shape, earlier) = (&rows.shape()[1..], arrays[at].row_shape());
                if shape != earlier {
                    let fault = format!("{name:?} has the shape {shape:?} for {first}, but {earlier:?} before");
                    return Err(io::Error::other(format!("{fault}; a .jsonl file can hold both")));
                }
                arrays[at].push(rows)?;
            }
        }
        Ok(arrays)
    }
}

fn write_lines(names: &[String], all: impl Iterator<Item = io::Result<Scored>>, out: &mut dyn Write) -> io::Result<()> {
    let key = |(at, name)| format!("{}{}:", if at == 0 { "" } else { "," }, serde_json::Value::from(name));
    let keys: Vec<String> = names.iter().map(String::as_str).enumerate().map(key).collect();
    let mut text = Vec::new();
    for scored in all {
        let Scored { kept, results, .. } = scored?;
        let results = printable(results)?;
        for (row, kept) in kept.iter().enumerate() {
            text.push(b'{');
            for (key, cell) in keys.iter().zip(kept) {
                text.extend(key.as_bytes());
                match cell {
                    Kept::Text(string) => serde_json::to_writer(&mut text, string)?,
                    Kept::Json(value) => text.extend(value.as_bytes()),
                }
            }
            for (key, result) in keys[kept.len()..].iter().zip(&results) {
                text.extend(key.as_bytes());
                write_json(&mut text, result, 1, row)?;
            }
            text.extend(b"}\n");
        }
        out.write_all(&text)?;
        text.clear();
    }
    Ok(())
}

/// Writes named tensors as one line of JSON, in the form that a line of a `.jsonl` output has.
pub fn write_json_object(tensors: &[(&str, &Tensor)], out: &mut dyn Write) -> io::Result<()> {
    let as_row = |&(_, tensor): &(&str, &Tensor)| tensor.clone().reshaped(&[&[1], tensor.shape()].concat());
    let results = tensors.iter().map(as_row).collect::<Result<_>>().map_err(io::Error::other)?;
    let names: Vec<String> = tensors.iter().map(|named| named.0.to_owned()).collect();
    write_lines(&names, [Ok(Scored { first: Place::Record(1), kept: vec![Vec::new()], results })].into_iter(), out)
}

/// The results in dtypes that text has.
fn printable(results: Vec<Tensor>) -> io::Result<Vec<Tensor>> {
    let convert = |result: Tensor| match result.dtype() {
        dtype if DTypes::HALVES.contains(dtype) => result.cast(DType::F32).map_err(io::Error::other),
        dtype if DTypes::COMPLEX.contains(dtype) || (dtype.size().is_none() && dtype != DType::String) => {
            Err(io::Error::other(format!("text cannot hold a result of {dtype}")))
        }
        _ => Ok(result),
    };
    results.into_iter().map(convert).collect()
}

/// Writes the part of a tensor whose index over the axes before `axis` is `index`.
fn write_json(out: &mut Vec<u8>, tensor: &Tensor, axis: usize, index: usize) -> io::Result<()> {
    if let Some(&size) = tensor.shape().get(axis) {
        out.push(b'[');
        for inner in 0..size {
            out.extend((inner > 0).then_some(b','));
            write_json(out, tensor, axis + 1, index * size + inner)?;
        }
        out.push(b']');
    } else if let Some(strings) = tensor.as_slice::<ByteString>() {
        match str::from_utf8(&strings[index]) {
            Ok(string) => serde_json::to_writer(out, string)?,
            Err(_) => write!(out, r#"{{"b64":"{}"}}"#, Base64Display::new(&strings[index], &STANDARD))?,
        }
    } else {
        write_number(out, tensor, index);
    }
    Ok(())
}

/// A spreadsheet would run a text that begins as a formula does, so an apostrophe goes before it.
fn inert(text: &str) -> String {
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !is_number { format!("'{text}") } else { text.to_owned() }
}
