//! Reading CSV and its kin. The header is the first row that names what the entry needs, under any usual separator.

use std::io::{self, Read, Take};

use csv::{ByteRecord, ReaderBuilder, Terminator};

use super::chunks::Chunker;
use super::layout::{Layout, Needs};
use super::source::{MAX_RECORD_BYTES, Reading};
use super::values::Cell;
use super::{DecimalMark, Place};
use crate::{DType, Error, Result};

/// The separator, the header and the decimal mark are looked for in so much of the text.
const HEAD_BYTES: u64 = 1 << 20;
const MAX_TITLE_ROWS: usize = 32;
const SEPARATORS: [u8; 4] = *b",;\t|";
/// A row of this follows the text. The parser closes an open quote in silence, and this row then goes missing.
const LAST_ROW: &[u8] = b"\0";

/// The rows of a table that are not empty.
struct Rows<R> {
    reader: csv::Reader<Take<io::Chain<R, io::Cursor<Vec<u8>>>>>,
    terminator: u8,
    row: ByteRecord,
    /// The line on which the row begins.
    line: u64,
    next_line: u64,
}

impl<R: Read> Rows<R> {
    fn new(text: R, separator: u8, terminator: u8) -> Self {
        let text = text.chain(io::Cursor::new([&[terminator], LAST_ROW].concat())).take(0);
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(separator).terminator(Terminator::Any(terminator));
        Self { reader: builder.from_reader(text), terminator, row: ByteRecord::new(), line: 0, next_line: 1 }
    }

    /// Moves to the next row, if there is one. A table of one column writes an empty string as a row of `""`.
    fn advance(&mut self, has_one_column: bool) -> io::Result<bool> {
        loop {
            self.reader.get_mut().set_limit(MAX_RECORD_BYTES);
            let has_row = self.reader.read_byte_record(&mut self.row)?;
            if has_row && self.row.as_slice() == LAST_ROW && self.reader.get_ref().get_ref().get_ref().1.position() > 0
            {
                return Ok(false);
            }
            let within = memchr::memchr_iter(self.terminator, self.row.as_slice()).count() as u64;
            let is_unclosed = !has_row || self.row.as_slice().ends_with(&[self.terminator, LAST_ROW[0]]);
            // The parser counts only line feeds, and with them the empty lines that it skips.
            let counted = self.reader.position().line().saturating_sub(within + u64::from(!is_unclosed));
            self.line = counted.max(self.next_line);
            self.next_line = self.line + within + 1;
            if is_unclosed || self.reader.get_ref().limit() == 0 {
                return Err(io::Error::other(format!(
                    "line {}: a quote is not closed, or the row is too long",
                    self.line
                )));
            }
            let is_empty_string = has_one_column && self.row.len() == 1 && self.row[0].is_empty();
            if is_empty_string || !self.row.as_slice().trim_ascii().is_empty() {
                return Ok(true);
            }
        }
    }

    fn cell(&self, column: usize) -> Option<&[u8]> {
        let cell = self.row.get(column)?;
        Some(if column + 1 == self.row.len() { cell.strip_suffix(b"\r").unwrap_or(cell) } else { cell })
    }

    fn names(&self) -> Vec<String> {
        (0..self.row.len())
            .filter_map(|column| self.cell(column))
            .map(|name| String::from_utf8_lossy(name).into())
            .collect()
    }
}

struct Found<'a> {
    layout: Layout<'a>,
    separator: u8,
    line: u64,
}

pub(super) fn read(mut text: impl Read, usual_separator: u8, reading: Reading<'_>) -> Result<()> {
    let Reading { path, needs, progress, to_runner } = reading;
    let mut head = Vec::new();
    text.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(Error::reading(path))?;
    let count = |byte| memchr::memchr_iter(byte, &head).count();
    let terminator = if count(b'\r') > 2 * count(b'\n') { b'\r' } else { b'\n' };
    let found = find_header(&head, usual_separator, terminator, needs).map_err(|reason| Error::format(path, reason))?;
    let (layout, separator) = (&found.layout, found.separator);
    let mark = needs.options.decimal_mark.or_else(|| decimal_mark(&head, terminator, &found));
    let width = layout.names.len();
    let is_spaced = width > 1 && layout.names[1..].iter().all(|name| name.starts_with(' '));
    let needed = layout.columns.iter().flatten().chain(&layout.kept).max().map_or(0, |last| last + 1);
    let mut rows = Rows::new(head.as_slice().chain(text), separator, terminator);
    let mut chunks = Chunker::new(layout, mark, progress, to_runner);
    loop {
        match rows.advance(width == 1) {
            Ok(true) if rows.line <= found.line => continue,
            Ok(true) => {}
            Ok(false) => return chunks.flush(),
            Err(error) => return chunks.flush().and(Err(Error::format(path, error))),
        }
        let (place, row) = (Place::Line(rows.line), &rows.row);
        let spans_rows = |cell: &[u8]| cell.contains(&terminator) && cell.contains(&separator);
        if row.len() < needed || row.iter().skip(width).any(|cell| !cell.trim_ascii().is_empty()) {
            chunks.reject(place, format!("it has {} cells, but the header has {width}", row.len()))?;
        } else if separator == b'\t' && row.iter().any(spans_rows) {
            chunks.reject(place, "a quote at the start of a cell is closed only in a later row".to_owned())?;
        } else {
            let text = |cell| Cell::Text(if is_spaced { <[u8]>::trim_ascii(cell) } else { cell });
            chunks.add(place, |column| rows.cell(column).map_or(Cell::Missing, text))?;
        }
    }
}

/// The row that fills the most columns wins, and then the first, and then the reading of it with the most cells.
fn find_header<'a>(
    head: &[u8],
    usual_separator: u8,
    terminator: u8,
    needs: &'a Needs<'a>,
) -> Result<Found<'a>, String> {
    let (mut best, mut closest): (Option<(_, Found<'a>)>, _) = (None, None);
    for separator in [usual_separator].into_iter().chain(SEPARATORS) {
        let mut rows = Rows::new(head, separator, terminator);
        for _ in 0..=MAX_TITLE_ROWS {
            if !rows.advance(false).unwrap_or(false) {
                break;
            }
            let width = rows.row.len();
            match needs.layout(rows.names()) {
                Ok(layout) => {
                    let rank = (layout.columns.iter().flatten().count(), std::cmp::Reverse(rows.line), width);
                    if best.as_ref().is_none_or(|(known, _)| rank > *known) {
                        best = Some((rank, Found { layout, separator, line: rows.line }));
                    }
                }
                Err(reason) if closest.as_ref().is_none_or(|&(known, _)| width > known) => {
                    closest = Some((width, format!("line {}: {reason}", rows.line)));
                }
                Err(_) => {}
            }
        }
    }
    best.map(|best| best.1).ok_or_else(|| closest.map_or("it has no header".to_owned(), |closest| closest.1))
}

/// The mark of the first number that shows one. Failing that, only a file with semicolons is in doubt about `1.234`.
fn decimal_mark(head: &[u8], terminator: u8, Found { layout, separator, line }: &Found<'_>) -> Option<DecimalMark> {
    let fields = layout.fields().iter().zip(&layout.columns);
    let numeric: Vec<usize> =
        fields.filter(|(field, _)| field.dtype != DType::String).flat_map(|it| it.1).copied().collect();
    let whole_lines =
        &head[..memchr::memrchr(terminator, head).filter(|_| head.len() as u64 == HEAD_BYTES).unwrap_or(head.len())];
    let (mut rows, mut has_commas) = (Rows::new(whole_lines, *separator, terminator), false);
    while rows.advance(false).unwrap_or(false) {
        let cells =
            numeric.iter().filter(|_| rows.line > *line).filter_map(|&column| str::from_utf8(rows.cell(column)?).ok());
        for cell in cells.map(str::trim).filter(|cell| !cell.starts_with('[')) {
            has_commas |= cell.contains(',');
            if let Some(mark) = DecimalMark::shown_by(cell) {
                return Some(mark);
            }
        }
    }
    (*separator != b';' && !has_commas).then_some(DecimalMark::Point)
}
