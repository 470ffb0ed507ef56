//! Reading JSON Lines: an object on each line, whose keys are its columns.

use std::io::{BufRead, BufReader, Read};

use foldhash::HashMap;
use jiter::Peek;

use super::Place;
use super::chunks::Chunker;
use super::layout::{Layout, Needs, folded};
use super::source::{MAX_RECORD_BYTES, Reading};
use super::values::{Cell, json_reader, malformed};
use crate::{Error, Result};

pub(super) fn read(text: impl Read, Reading { path, needs, progress, to_runner }: Reading<'_>) -> Result<()> {
    let (mut text, mut line, mut number) = (BufReader::new(text), Vec::new(), 0);
    let mut next_line = |line: &mut Vec<u8>| loop {
        line.clear();
        number += 1;
        match text.by_ref().take(MAX_RECORD_BYTES).read_until(b'\n', line).map_err(Error::reading(path))? as u64 {
            0 => return Ok(None),
            MAX_RECORD_BYTES => {
                return Err(Error::format(path, format!("line {number} is longer than {MAX_RECORD_BYTES} bytes")));
            }
            _ if line.trim_ascii().is_empty() => {}
            _ => return Ok(Some(Place::Line(number))),
        }
    };
    let mut next = next_line(&mut line)?;
    let mut first_keys = Vec::new();
    let first = members(&line, |key, _| first_keys.push(key.to_owned()));
    let layout = layout(needs, first_keys).map_err(|reason| match &next {
        Some(place) => Error::format(path, format!("{place}: {}", first.err().unwrap_or(reason))),
        None => Error::format(path, "it has no records"),
    })?;
    let exact: HashMap<&str, usize> = layout.names.iter().map(String::as_str).zip(0..).collect();
    let alike: HashMap<String, usize> = layout.names.iter().map(|name| folded(name)).zip(0..).collect();
    let mut chunks = Chunker::new(&layout, None, progress, to_runner);
    while let Some(place) = next {
        let (mut cells, mut repeated) = (vec![Cell::Missing; layout.names.len()], None);
        let outcome = members(&line, |key, value| {
            if let Some(&column) = exact.get(key).or_else(|| alike.get(&folded(key)))
                && !matches!(std::mem::replace(&mut cells[column], Cell::Json(value)), Cell::Missing)
            {
                repeated = Some(format!("the key {key:?} is given twice"));
            }
        });
        let is_unrelated = || layout.columns.iter().flatten().all(|&column| matches!(cells[column], Cell::Missing));
        let names = || layout.fields().iter().map(|field| &field.name).collect::<Vec<_>>();
        match outcome
            .err()
            .or(repeated)
            .or_else(|| is_unrelated().then(|| format!("it has none of the keys {:?}", names())))
        {
            Some(reason) => chunks.reject(place, reason)?,
            None => chunks.add(place, |column| cells[column])?,
        }
        next = next_line(&mut line)?;
    }
    chunks.flush()
}

/// Any line may have a key that the first lacks, so every name that could matter is a column.
fn layout<'a>(needs: &'a Needs<'a>, mut names: Vec<String>) -> Result<Layout<'a>, String> {
    let of_first = needs.layout(names.clone()).ok();
    let fields = match &of_first {
        Some(layout) => layout.fields(),
        None if needs.features.is_empty() => &needs.inputs,
        None => &needs.features,
    };
    let is_placed = |at: usize| of_first.as_ref().is_some_and(|layout| !layout.columns[at].is_empty());
    let unplaced = fields.iter().enumerate().filter(|(at, _)| !is_placed(*at)).map(|(_, field)| &field.name);
    for name in unplaced.chain(needs.options.columns.iter().flat_map(|(_, names)| names)) {
        if !names.iter().any(|known| folded(known) == folded(name)) {
            names.push(name.clone());
        }
    }
    // A kept key must be in the first record, or a slip in its name would keep nothing but nulls.
    if let Some(name) = needs.options.keep.iter().find(|name| !names.iter().any(|known| folded(known) == folded(name)))
    {
        return Err(format!("there is no key {name:?} to keep"));
    }
    needs.layout(names)
}

/// Gives `visit` each key of an object, and the text of its value.
fn members<'a>(line: &'a [u8], mut visit: impl FnMut(&str, &'a [u8])) -> Result<(), String> {
    let mut json = json_reader(line);
    if json.peek().map_err(malformed)? != Peek::Object {
        return Err("it is not an object; JSON Lines has one on each line".to_owned());
    }
    let mut next = json.known_object().map_err(malformed)?.map(str::to_owned);
    while let Some(key) = next {
        let peek = json.peek().map_err(malformed)?;
        let start = json.current_index();
        json.known_skip(peek).map_err(malformed)?;
        visit(&key, &line[start..json.current_index()]);
        next = json.next_key().map_err(malformed)?.map(str::to_owned);
    }
    json.finish().map_err(malformed)
}
