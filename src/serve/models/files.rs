//! The files of a version: which of them make up the model, and whether those have changed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use chainrt_import::recognize::GRAPH_FILES;

use crate::serve::config::BATCHING_FILE;
use crate::{Error, Result};

/// How deep the folders of a version are followed. Links can make them endless.
const MAX_DEPTH: usize = 8;

/// What can be seen of a file without reading it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    len: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        Some(Self { len: file.len(), modified: file.modified().ok() })
    }
}

/// Every file in a version's folder.
pub(super) type Listing = BTreeMap<PathBuf, Stamp>;

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The numbered folders in `base`.
pub(super) fn versions(base: &Path) -> io::Result<BTreeMap<i64, PathBuf>> {
    let number = |path: &Path| {
        path.file_name()?.to_str().filter(|name| name.bytes().all(|it| it.is_ascii_digit()))?.parse().ok()
    };
    let mut paths = fs::read_dir(base)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    // `7` and `007` are one version, and the same one of them must count each time.
    paths.sort();
    Ok(paths.into_iter().filter(|path| path.is_dir()).filter_map(|path| Some((number(&path)?, path))).collect())
}

pub(super) fn list(version: &Path) -> Listing {
    let mut listing = Listing::new();
    let mut paths: Vec<PathBuf> = children(version).collect();
    for _ in 0..MAX_DEPTH {
        listing.extend(paths.iter().filter_map(|path| Some((path.clone(), Stamp::of(path)?))));
        paths = paths.iter().filter(|path| path.is_dir()).flat_map(|path| children(path)).collect();
    }
    listing
}

/// The file that holds the graphs, if `folder` is a SavedModel.
pub(super) fn graph_file(folder: &Path) -> Option<PathBuf> {
    GRAPH_FILES.iter().map(|name| folder.join(name)).find(|file| file.exists())
}

/// The file of a version that holds its program or its graphs.
pub(super) fn model_file(version: &Path) -> Result<PathBuf> {
    const KINDS: [&str; 4] = ["crt", "mlir", "pb", "pbtxt"];
    if let Some(file) = graph_file(version) {
        return Ok(file);
    }
    let is_program = |path: &PathBuf| {
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !is_hidden
            && !path.ends_with(BATCHING_FILE)
            && path.is_file()
            && path.extension().is_some_and(|found| KINDS.iter().any(|kind| found == *kind))
    };
    let programs = <[PathBuf; 1]>::try_from(children(version).filter(is_program).collect::<Vec<_>>());
    let message = "a version must be a SavedModel, or hold exactly one .crt, .mlir, .pb or .pbtxt file".to_owned();
    programs.map(|[only]| only).map_err(|_| Error::format(version, message))
}

/// The files that a version was loaded from: its model file, its checkpoint, and the assets that the model names.
#[derive(Default)]
pub(super) struct Parts {
    folder: PathBuf,
    parts: Vec<Part>,
}

struct Part {
    path: PathBuf,
    stamp: Stamp,
    checksum: u32,
    is_asset: bool,
}

impl Parts {
    pub fn of(folder: &Path, model_file: &Path, listing: &Listing) -> Result<Self> {
        let checkpoint = folder.join("variables");
        let mut parts = Vec::new();
        for (path, &stamp) in listing {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            let is_weights = path.parent() == Some(&checkpoint) && name.starts_with(b"variables.");
            let is_asset = path != model_file && !is_weights;
            if !is_asset || mentions(model_file, name).map_err(Error::reading(model_file))? {
                // A file that cannot be read cannot be part of a model that loads.
                let Ok(checksum) = checksum(path) else { continue };
                parts.push(Part { path: path.clone(), stamp, checksum, is_asset });
            }
        }
        Ok(Self { folder: folder.to_owned(), parts })
    }

    /// Whether any of them looks otherwise than when it was read.
    pub fn look_changed(&self) -> bool {
        self.parts.iter().any(|part| Stamp::of(&part.path) != Some(part.stamp))
    }

    /// Whether the files still hold what they held, as after a `touch` or a second copy. If so, their new stamps are
    /// kept.
    pub fn confirm_unchanged(&mut self) -> bool {
        self.parts.iter_mut().all(|part| {
            let Some(stamp) = Stamp::of(&part.path).filter(|stamp| stamp.len == part.stamp.len) else { return false };
            let is_same = stamp == part.stamp || checksum(&part.path).is_ok_and(|found| found == part.checksum);
            if is_same {
                part.stamp = stamp;
            }
            is_same
        })
    }

    /// Refuses an asset that is that of the `served` version, cut off within a line. Its copy was interrupted.
    pub fn check_whole(&self, served: &Self) -> Result<()> {
        for part in self.parts.iter().filter(|part| part.is_asset) {
            let relative = part.path.strip_prefix(&self.folder).unwrap_or(&part.path);
            let earlier = served.folder.join(relative);
            if !served.parts.iter().any(|old| old.path == earlier && old.stamp.len > part.stamp.len) {
                continue;
            }
            let (Ok(new), Ok(old)) = (fs::read(&part.path), fs::read(&earlier)) else { continue };
            let Some(rest) = old.strip_prefix(&new[..]) else { continue };
            let is_within_a_line =
                !new.ends_with(b"\n") && rest.first().is_some_and(|next| !matches!(next, b'\r' | b'\n'));
            if is_within_a_line {
                let message = format!("it is {} cut off within a line, so it is only partly copied", earlier.display());
                return Err(Error::format(part.path.clone(), message));
            }
        }
        Ok(())
    }
}

/// Gives `visit` each piece of a file in turn, until it returns `true`. A model can be too large to read whole again.
fn scan(path: &Path, mut visit: impl FnMut(&[u8]) -> bool) -> io::Result<bool> {
    let mut reader = BufReader::with_capacity(1 << 18, File::open(path)?);
    loop {
        let piece = reader.fill_buf()?;
        let len = piece.len();
        if len == 0 || visit(piece) {
            return Ok(len > 0);
        }
        reader.consume(len);
    }
}

fn checksum(path: &Path) -> io::Result<u32> {
    let mut hasher = crc32fast::Hasher::new();
    scan(path, |piece| {
        hasher.update(piece);
        false
    })?;
    Ok(hasher.finalize())
}

/// Whether `name` occurs in a model's file, as the name of each of its assets does.
fn mentions(model_file: &Path, name: &[u8]) -> io::Result<bool> {
    // MLIR and text protobufs escape other bytes, so the longest run of plain ones stands for the name.
    let is_escaped = |byte: &u8| !matches!(byte, b' '..=b'~') || b"\"'\\".contains(byte);
    let plain = name.split(is_escaped).max_by_key(|run| run.len()).unwrap_or_default();
    let mut window = Vec::new();
    scan(model_file, |piece| {
        window.drain(..window.len().saturating_sub(plain.len()));
        window.extend_from_slice(piece);
        memchr::memmem::find(&window, plain).is_some()
    })
}
