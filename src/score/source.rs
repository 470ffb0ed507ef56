//! Opening the input, and reading the records that are plain bytes: those of a TFRecord file, and the files of a folder.

use std::fs::{self, File};
use std::io::{BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::mpsc::SyncSender;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use walkdir::{DirEntry, WalkDir};

use super::chunks::{Chunker, Message};
use super::layout::Needs;
use super::values::Cell;
use super::{Place, ScoreOptions, lines, table};
use crate::{Error, Result};

/// The most bytes of one line or row. Without a limit, an unclosed quote would read the whole file into memory.
pub(super) const MAX_RECORD_BYTES: u64 = 256 << 20;

pub(super) struct Source<'a> {
    path: &'a Path,
    content: Content,
}

enum Content {
    File { file: File, format: Format, is_compressed: bool },
    Folder(Vec<PathBuf>),
}

#[derive(Clone, Copy)]
enum Format {
    Table { usual_separator: u8 },
    JsonLines,
    TfRecord,
}

/// What a reader of text needs besides the text.
pub(super) struct Reading<'a> {
    pub path: &'a Path,
    pub needs: &'a Needs<'a>,
    pub progress: &'a dyn Fn() -> u64,
    pub to_runner: SyncSender<Vec<Message>>,
}

impl<'a> Source<'a> {
    pub fn open(path: &'a Path, output: &Path) -> Result<Self> {
        let (real, output) = (path.canonicalize().map_err(Error::reading(path))?, output.canonicalize().ok());
        if output.as_ref() == Some(&real) {
            return Err(Error::Invalid(format!("the output would replace the input, {}", path.display())));
        }
        if path.is_dir() {
            let mut files = files_in(path)?;
            files.retain(|file| Some(real.join(file)) != output);
            return Ok(Self { path, content: Content::Folder(files) });
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let stem = name.strip_suffix(".gz").unwrap_or(&name);
        let format = match stem.rsplit('.').next().unwrap_or_default() {
            "csv" => Format::Table { usual_separator: b',' },
            "tsv" | "tab" | "txt" => Format::Table { usual_separator: b'\t' },
            "jsonl" | "ndjson" | "json" => Format::JsonLines,
            // Shards end in their numbers, as in `train.tfrecord-00000-of-00008`.
            extension if extension.starts_with("tfrec") => Format::TfRecord,
            _ => {
                return Err(Error::format(
                    path,
                    "the name must end in .csv, .tsv, .jsonl or .tfrecord, and then maybe .gz",
                ));
            }
        };
        let file = File::open(path).map_err(Error::reading(path))?;
        Ok(Self { path, content: Content::File { file, format, is_compressed: stem != name } })
    }

    pub fn size(&self) -> u64 {
        match &self.content {
            Content::File { file, .. } => file.metadata().map_or(0, |metadata| metadata.len()),
            Content::Folder(files) => files.len() as u64,
        }
    }

    pub fn kept_names(&self, options: &ScoreOptions) -> Vec<String> {
        if matches!(self.content, Content::Folder(_)) { vec!["file".to_owned()] } else { options.keep.clone() }
    }

    pub fn read(self, needs: &Needs<'_>, to_runner: SyncSender<Vec<Message>>) -> Result<()> {
        let path = self.path;
        if !needs.options.keep.iter().all(|name| self.has_column(name)) {
            return Err(Error::format(path, "its records are bytes, so they have no column to keep"));
        }
        let (file, format, is_compressed) = match self.content {
            Content::Folder(files) => return read_folder(path, &files, needs, to_runner),
            Content::File { file, format, is_compressed } => (file, format, is_compressed),
        };
        let reading = Reading { path, needs, progress: &|| (&file).stream_position().unwrap_or(0), to_runner };
        let bytes: Box<dyn Read> = if is_compressed { Box::new(MultiGzDecoder::new(&file)) } else { Box::new(&file) };
        let text = |bytes| DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        match format {
            Format::Table { usual_separator } => table::read(text(bytes), usual_separator, reading),
            Format::JsonLines => lines::read(text(bytes), reading),
            Format::TfRecord => read_records(bytes, reading),
        }
    }

    fn has_column(&self, name: &str) -> bool {
        match self.content {
            Content::Folder(_) => name == "file",
            Content::File { format, .. } => !matches!(format, Format::TfRecord),
        }
    }
}

/// The paths below a folder, sorted, without the files that systems leave there.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_wanted = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || ["Thumbs.db", "desktop.ini", "__MACOSX"].contains(&&*name))
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted) {
        let entry = entry.map_err(|error| Error::reading(folder)(error.into()))?;
        if entry.file_type().is_file() {
            files.extend(entry.path().strip_prefix(folder).map(Path::to_owned));
        }
    }
    Ok(files)
}

fn read_folder(folder: &Path, files: &[PathBuf], needs: &Needs<'_>, to_runner: SyncSender<Vec<Message>>) -> Result<()> {
    let layout = needs.layout_of_bytes(1).map_err(|reason| Error::format(folder, reason))?;
    let done = std::cell::Cell::new(0);
    let progress = || done.get();
    let mut chunks = Chunker::new(&layout, None, &progress, to_runner);
    for file in files {
        done.set(done.get() + 1);
        let name = file.to_string_lossy();
        let place = Place::File(name.to_string());
        match fs::read(folder.join(file)) {
            Ok(bytes) => chunks.add(place, |column| Cell::Bytes([&bytes, name.as_bytes()][column]))?,
            Err(error) => chunks.reject(place, error.to_string())?,
        }
    }
    chunks.flush()
}

/// A damaged record cannot be skipped, since it hides where the next begins.
fn read_records(bytes: impl Read, Reading { path, needs, progress, to_runner }: Reading<'_>) -> Result<()> {
    let layout = needs.layout_of_bytes(0).map_err(|reason| Error::format(path, reason))?;
    let mut chunks = Chunker::new(&layout, None, progress, to_runner);
    for (record, place) in chainrt_checkpoint::records(BufReader::new(bytes)).zip((1..).map(Place::Record)) {
        let record = record.map_err(|error| Error::format(path, format!("{place}: {error}")))?;
        chunks.add(place, |_| Cell::Bytes(&record))?;
    }
    chunks.flush()
}
