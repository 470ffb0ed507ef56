//! Running an entry on every record of a file or a folder.
//!
//! One thread reads records into chunks of tensors, the caller's thread runs them, and a third writes the results. A
//! few chunks exist at a time, so memory does not grow with the input. `docs/scoring.md` has the formats.

mod chunks;
mod decimal;
mod layout;
mod lines;
mod output;
mod source;
mod table;
mod values;

use std::fmt;
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::{panic, thread};

use crate::transfer_guard::{self, Level};
use crate::{ByteString, Device, Error, Result, RunOptions, Session, Signature, Tensor};
use chunks::{BUNDLE_BYTES, Chunk, Message};
pub use decimal::DecimalMark;
use layout::Needs;
pub use output::write_json_object;
use output::{Output, Scored};
use source::Source;

/// How many chunks may wait between two threads.
const QUEUE_LENGTH: usize = 4;

/// How records are read and run.
#[derive(Clone)]
#[non_exhaustive]
pub struct ScoreOptions {
    /// The columns that are copied to the output, such as an id.
    pub keep: Vec<String>,
    /// The columns that fill an input, in order, where they do not have its name.
    pub columns: Vec<(String, Vec<String>)>,
    /// The decimal mark of a table whose first rows do not show it.
    pub decimal_mark: Option<DecimalMark>,
    /// Whether a bad record is reported and left out. Otherwise it stops the job.
    pub skip_bad_records: bool,
    /// The most records in one call, where their rows are proved independent.
    pub batch_size: usize,
    /// The device that inputs are fed on.
    pub device: Device,
    /// The options of each call.
    pub run: RunOptions,
}

impl Default for ScoreOptions {
    fn default() -> Self {
        Self {
            keep: Vec::new(),
            columns: Vec::new(),
            decimal_mark: None,
            skip_bad_records: false,
            batch_size: 128,
            device: Device::HOST,
            run: RunOptions::default(),
        }
    }
}

/// What a job tells its caller as it goes.
#[non_exhaustive]
pub enum Event<'a> {
    /// Records run one at a time, for this reason.
    Unbatched(&'a str),
    /// A bad record is left out. The error names it.
    Skipped(&'a Error),
    /// So much of the input has been run, in bytes of a file or in files of a folder.
    #[expect(missing_docs, reason = "the variant's comment covers them")]
    Progress { done: u64, total: u64 },
}

/// How many records a job has had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// The records whose results are in the output.
    pub scored: u64,
    /// The bad records.
    pub skipped: u64,
}

/// Where a record is in the input.
#[derive(Clone)]
enum Place {
    Line(u64),
    Record(u64),
    File(String),
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(out, "line {number}"),
            Self::Record(number) => write!(out, "record {number}"),
            Self::File(name) => write!(out, "file {name:?}"),
        }
    }
}

/// Runs `entry` on each record of `input`, and writes the results to `output` in the same order. The extensions name the
/// formats. If the job fails, an earlier output stays as it was.
pub fn score(
    session: &Session,
    entry: &str,
    input: &Path,
    output: &Path,
    options: &ScoreOptions,
    observe: &mut dyn FnMut(Event<'_>),
) -> Result<Counts> {
    let (program, entry) = (session.program(), session.program().function(entry)?);
    let source = Source::open(input, output)?;
    let needs = Needs::of(program, entry, options)?;
    let output = Output::new(output, source.kept_names(options), entry)?;
    let obstacle = program.obstacle_to_batching(entry.name())?;
    obstacle.iter().for_each(|reason| observe(Event::Unbatched(reason)));
    let total = source.size();
    thread::scope(|scope| {
        let ((to_runner, messages), (to_writer, results)) = (sync_channel(QUEUE_LENGTH), sync_channel(QUEUE_LENGTH));
        let needs = &needs;
        let reader = scope.spawn(move || source.read(needs, to_runner));
        let writer = scope.spawn(move || output.write(&results));
        let (may_batch, counts) = (obstacle.is_none(), Counts::default());
        let mut job = Job {
            session,
            entry,
            input,
            options,
            observe,
            to_writer,
            unsent: Vec::new(),
            unsent_bytes: 0,
            may_batch,
            counts,
        };
        let ran = messages.into_iter().try_for_each(|bundle: Vec<Message>| {
            bundle.into_iter().try_for_each(|message| job.take(message, total))?;
            job.send()
        });
        let read = reader.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        let Job { to_writer, counts, .. } = job;
        let outcome = ran.and(read).and_then(|()| {
            if counts.scored == 0 && counts.skipped > 0 {
                return Err(Error::format(input, "every record is bad"));
            }
            to_writer.send(None).map_err(|_| Error::Cancelled)
        });
        drop(to_writer);
        // A thread whose neighbour has failed is cancelled, and the neighbour has the reason.
        match (outcome, writer.join().unwrap_or_else(|payload| panic::resume_unwind(payload))) {
            (Ok(()), Ok(())) => Ok(counts),
            (Ok(()) | Err(Error::Cancelled), Err(error)) | (Err(error), _) => Err(error),
        }
    })
}

struct Job<'a> {
    session: &'a Session,
    entry: &'a Signature,
    input: &'a Path,
    options: &'a ScoreOptions,
    observe: &'a mut dyn FnMut(Event<'_>),
    /// `None` says that the results are complete.
    to_writer: SyncSender<Option<Vec<Scored>>>,
    unsent: Vec<Scored>,
    unsent_bytes: usize,
    may_batch: bool,
    counts: Counts,
}

impl Job<'_> {
    fn take(&mut self, message: Message, total: u64) -> Result<()> {
        let chunk = match message {
            Message::Bad(place, reason) => return self.reject(&place, reason),
            Message::Chunk(chunk) => chunk,
        };
        // A batch that fails runs again record by record, which finds the bad ones.
        let inputs = chunk.inputs.iter().cloned().collect::<Option<Vec<_>>>().filter(|_| self.may_batch);
        match inputs.and_then(|inputs| self.call(inputs).ok()) {
            Some(results) => self.emit(&chunk, 0..chunk.places.len(), results)?,
            None => (0..chunk.places.len()).try_for_each(|row| self.run_alone(&chunk, row))?,
        }
        (self.observe)(Event::Progress { done: chunk.progress, total });
        Ok(())
    }

    fn run_alone(&mut self, chunk: &Chunk, row: usize) -> Result<()> {
        let mut inputs = Vec::new();
        for (rows, input) in chunk.inputs.iter().zip(self.entry.inputs()) {
            inputs.push(match rows {
                Some(rows) if layout::has_row_axis(input) => Tensor::join_rows(&[(rows, row..row + 1)])?,
                Some(rows) => Tensor::join_rows(&[(rows, row..row + 1)])?.reshaped(&rows.shape()[1..])?,
                None => input.omitted().expect("only an optional input is left without a column"),
            });
        }
        let has_rows = self.entry.inputs().iter().any(layout::has_row_axis);
        let as_row = |result: Tensor| match result.shape() {
            [1, ..] if has_rows => Ok(result),
            shape => result.clone().reshaped(&[&[1], shape].concat()),
        };
        match self.call(inputs) {
            Ok(results) => self.emit(chunk, row..row + 1, results.into_iter().map(as_row).collect::<Result<_>>()?),
            Err(error) if matches!(error, Error::Cancelled) || error.is_about_a_device() => Err(error),
            Err(error) => match error.diagnostics().and_then(|all| all.first()) {
                Some(first) => self.reject(&chunk.places[row], first.message()),
                None => self.reject(&chunk.places[row], error),
            },
        }
    }

    fn call(&self, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let copy = |tensors: Vec<Tensor>, device| {
            let _unguarded = transfer_guard::scope(None, Level::Allow);
            tensors.iter().map(|tensor| tensor.device_put(device)).collect::<Result<Vec<_>>>()
        };
        let inputs = copy(inputs, self.options.device)?;
        copy(self.session.call_with(self.entry.name(), inputs, &self.options.run)?, Device::HOST)
    }

    fn emit(&mut self, chunk: &Chunk, rows: std::ops::Range<usize>, results: Vec<Tensor>) -> Result<()> {
        self.counts.scored += rows.len() as u64;
        let size = |result: &Tensor| match result.as_slice::<ByteString>() {
            Some(strings) => strings.iter().map(|string| string.len()).sum(),
            None => result.bytes().len(),
        };
        self.unsent_bytes += results.iter().map(size).sum::<usize>();
        self.unsent.push(Scored { first: chunk.places[rows.start].clone(), kept: chunk.kept[rows].to_vec(), results });
        if self.unsent_bytes >= BUNDLE_BYTES { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<()> {
        self.unsent_bytes = 0;
        self.to_writer.send(Some(std::mem::take(&mut self.unsent))).map_err(|_| Error::Cancelled)
    }

    fn reject(&mut self, place: &Place, reason: impl fmt::Display) -> Result<()> {
        let error = Error::format(self.input, format!("{place}: {reason}"));
        if !self.options.skip_bad_records {
            return Err(error);
        }
        self.counts.skipped += 1;
        (self.observe)(Event::Skipped(&error));
        Ok(())
    }
}
