//! Gathering records of one shape into tensors.

use std::collections::BTreeMap;
use std::sync::mpsc::SyncSender;

use prost::Message as _;

use super::layout::{Field, Layout};
use super::values::{Cell, Elements, json_reader, utf8};
use super::{DecimalMark, Place};
use crate::encoding::example::{Example, Feature, Features, Floats, Integers, Strings};
use crate::kernel::Dim;
use crate::{DType, Error, Result, Tensor};

/// A chunk ends early once its inputs have so many bytes, so that large records need no more memory than small ones.
const MAX_CHUNK_BYTES: usize = 4 << 20;
/// Chunks go to the runner together until they have so many bytes or records, since waking it takes longer than a
/// small one takes to run.
pub(super) const BUNDLE_BYTES: usize = 256 << 10;
const BUNDLE_RECORDS: usize = 4096;

pub(super) enum Message {
    Chunk(Chunk),
    Bad(Place, String),
}

pub(super) struct Chunk {
    pub places: Vec<Place>,
    /// Each has a row for each record. An optional input that the records leave out is `None`.
    pub inputs: Vec<Option<Tensor>>,
    /// The kept cells of each record.
    pub kept: Vec<Vec<Kept>>,
    pub progress: u64,
}

#[derive(Clone)]
pub(super) enum Kept {
    Text(String),
    /// The text of a JSON value that is no string.
    Json(String),
}

/// The value of one input in a record, or in all the records of a chunk.
struct Value {
    elements: Elements,
    /// The shape in one record, or `None` if the input is left out.
    shape: Option<Vec<usize>>,
}

#[derive(Default)]
struct Bundle {
    messages: Vec<Message>,
    bytes: usize,
    records: usize,
}

pub(super) struct Chunker<'a> {
    layout: &'a Layout<'a>,
    mark: Option<DecimalMark>,
    progress: &'a dyn Fn() -> u64,
    to_runner: SyncSender<Vec<Message>>,
    bundle: Bundle,
    record: Vec<Value>,
    gathered: Vec<Value>,
    places: Vec<Place>,
    kept: Vec<Vec<Kept>>,
    bytes: usize,
}

impl<'a> Chunker<'a> {
    pub fn new(
        layout: &'a Layout<'a>,
        mark: Option<DecimalMark>,
        progress: &'a dyn Fn() -> u64,
        to_runner: SyncSender<Vec<Message>>,
    ) -> Self {
        let empty = |input: &Field| Value { elements: Elements::new(input.dtype), shape: None };
        let [record, gathered] = [(); 2].map(|()| layout.needs.inputs.iter().map(empty).collect());
        Self {
            layout,
            mark,
            progress,
            to_runner,
            bundle: Bundle::default(),
            record,
            gathered,
            places: Vec::new(),
            kept: Vec::new(),
            bytes: 0,
        }
    }

    /// `cell` gives the record's cell in a column.
    pub fn add<'c>(&mut self, place: Place, cell: impl Fn(usize) -> Cell<'c>) -> Result<()> {
        let kept = match self.read(&cell) {
            Ok(kept) => kept,
            Err(reason) => return self.reject(place, reason),
        };
        if self.record.iter().zip(&self.gathered).any(|(new, old)| new.shape != old.shape) {
            self.end_chunk()?;
        }
        for (new, old) in self.record.iter_mut().zip(&mut self.gathered) {
            old.shape = new.shape.take();
            self.bytes += old.elements.append(&mut new.elements);
        }
        self.bytes += kept.iter().map(|(Kept::Text(text) | Kept::Json(text))| text.len()).sum::<usize>();
        self.places.push(place);
        self.kept.push(kept);
        let is_full = self.places.len() >= self.layout.needs.options.batch_size || self.bytes >= MAX_CHUNK_BYTES;
        if is_full { self.end_chunk() } else { Ok(()) }
    }

    /// The records before a bad one are sent first, so that the first fault in the file is the one that is reported.
    pub fn reject(&mut self, place: Place, reason: String) -> Result<()> {
        self.end_chunk()?;
        self.bundle.messages.push(Message::Bad(place, reason));
        self.send()
    }

    pub fn flush(&mut self) -> Result<()> {
        self.end_chunk()?;
        self.send()
    }

    fn send(&mut self) -> Result<()> {
        self.to_runner.send(std::mem::take(&mut self.bundle).messages).map_err(|_| Error::Cancelled)
    }

    fn end_chunk(&mut self) -> Result<()> {
        if self.places.is_empty() {
            return Ok(());
        }
        let (places, kept) = (std::mem::take(&mut self.places), std::mem::take(&mut self.kept));
        let tensor = |Value { elements, shape }: &mut Value| {
            shape.as_ref().map(|shape| elements.take(&[&[places.len()], &shape[..]].concat())).transpose()
        };
        let inputs = self.gathered.iter_mut().map(tensor).collect::<Result<_>>()?;
        self.bundle.bytes += std::mem::take(&mut self.bytes);
        self.bundle.records += places.len();
        self.bundle.messages.push(Message::Chunk(Chunk { places, inputs, kept, progress: (self.progress)() }));
        if self.bundle.bytes >= BUNDLE_BYTES || self.bundle.records >= BUNDLE_RECORDS { self.send() } else { Ok(()) }
    }

    /// Fills `self.record`, and gives the kept cells.
    fn read<'c>(&mut self, cell: &impl Fn(usize) -> Cell<'c>) -> Result<Vec<Kept>, String> {
        let (layout, mark) = (self.layout, self.mark);
        self.record.iter_mut().for_each(|value| value.elements.clear());
        let fields = layout.fields().iter().zip(&layout.columns);
        if let (true, Some(only)) = (layout.makes_examples, layout.needs.input_of_bytes) {
            let mut feature = BTreeMap::new();
            for (field, columns) in fields {
                let mut elements = Elements::new(field.dtype);
                if read_field(layout, field, columns, cell, mark, &mut elements)?.is_some() {
                    feature.insert(field.name.clone(), feature_of(field.dtype, &elements));
                }
            }
            let value = &mut self.record[only];
            value.elements.strings.push(Example { features: Some(Features { feature }) }.encode_to_vec().into());
            value.shape = Some(fit(&layout.needs.inputs[only], Vec::new(), 1)?);
        } else {
            for ((field, columns), value) in fields.zip(&mut self.record) {
                let given = read_field(layout, field, columns, cell, mark, &mut value.elements)?;
                value.shape = given.map(|given| fit(field, given, value.elements.len())).transpose()?;
            }
        }
        layout.kept.iter().map(|&column| keep(cell(column)).map_err(in_column(layout, column))).collect()
    }
}

fn in_column(layout: &Layout<'_>, column: usize) -> impl Fn(String) -> String {
    move |reason| format!("column {:?}: {reason}", layout.names[column].trim())
}

/// Gives the shape of what the cells hold, or `None` if they leave an optional field out.
fn read_field<'c>(
    layout: &Layout<'_>,
    field: &Field,
    columns: &[usize],
    cell: &impl Fn(usize) -> Cell<'c>,
    mark: Option<DecimalMark>,
    elements: &mut Elements,
) -> Result<Option<Vec<usize>>, String> {
    if field.is_optional && columns.iter().all(|&column| cell(column).is_blank()) {
        return Ok(None);
    }
    if let &[only] = columns {
        let takes_lists = field.dims.iter().flatten().any(|dim| dim.get() != Some(1));
        return elements.push(cell(only), mark, takes_lists).map(Some).map_err(in_column(layout, only));
    }
    for &column in columns {
        if !elements.push_plain_float(cell(column), mark) {
            elements.push(cell(column), mark, false).map_err(in_column(layout, column))?;
        }
    }
    Ok(Some(vec![elements.len()]))
}

/// The shape of a record's value. A flat list, or a single element, takes the input's shape.
fn fit(field: &Field, given: Vec<usize>, count: usize) -> Result<Vec<usize>, String> {
    let Some(dims) = &field.dims else { return Ok(given) };
    let known: usize = dims.iter().filter_map(|dim| dim.get()).product();
    let shape = match given.len() {
        0 | 1 if dims.iter().filter(|dim| dim.get().is_none()).count() <= 1 => {
            dims.iter().map(|dim| dim.get().unwrap_or(count / known.max(1))).collect()
        }
        _ => given.clone(),
    };
    let agrees = |(dim, &size): (&Dim, &usize)| dim.may_be(size);
    if shape.len() == dims.len() && dims.iter().zip(&shape).all(agrees) && shape.iter().product::<usize>() == count {
        return Ok(shape);
    }
    let wanted: Vec<_> = dims.iter().map(|dim| dim.get().map_or("?".to_owned(), |size| size.to_string())).collect();
    Err(format!("the value of {:?} has the shape {given:?}, but must have [{}]", field.name, wanted.join(", ")))
}

fn feature_of(dtype: DType, Elements { bytes, strings, .. }: &Elements) -> Feature {
    let mut feature = Feature::default();
    match dtype {
        DType::F32 => {
            feature.floats =
                Some(Floats { values: bytes.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it)).collect() })
        }
        DType::I64 => {
            feature.integers =
                Some(Integers { values: bytes.as_chunks().0.iter().map(|&it| i64::from_le_bytes(it)).collect() })
        }
        _ => feature.strings = Some(Strings { values: strings.iter().map(|string| string.to_vec()).collect() }),
    }
    feature
}

fn keep(cell: Cell<'_>) -> Result<Kept, String> {
    Ok(match cell {
        Cell::Missing => Kept::Json("null".to_owned()),
        Cell::Text(text) | Cell::Bytes(text) => Kept::Text(utf8(text)?.to_owned()),
        Cell::Json(text) => match json_reader(text).next_str() {
            Ok(string) => Kept::Text(string.to_owned()),
            Err(_) => Kept::Json(utf8(text)?.to_owned()),
        },
    })
}
