//! A folder of numbered versions, and the thread that swaps in the latest.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::SystemTime;
use std::{fs, io};

use super::{Metrics, Model, ServerOptions, Shared};
use crate::kernel::KernelError;
use crate::source::recognize::GRAPH_FILES;
use crate::{Error, Result};

/// Each file of a version, with its size and the time of its last change.
type Listing = BTreeMap<PathBuf, (u64, Option<SystemTime>)>;

pub(super) struct Versions {
    /// `None` for a single model.
    folder: Option<PathBuf>,
    served: (i64, Listing),
    /// A version that has failed is tried again only when its files have changed.
    failed: BTreeMap<i64, Listing>,
    /// A version is loaded only once it looks as it did the last time, so not while it is being copied.
    last_seen: BTreeMap<i64, Listing>,
}

fn is_saved_model(folder: &Path) -> bool {
    GRAPH_FILES.iter().any(|name| folder.join(name).exists())
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The latest first.
fn numbered(folder: &Path) -> impl Iterator<Item = (i64, PathBuf)> {
    let number = |path: &Path| {
        path.file_name()?.to_str().filter(|name| name.bytes().all(|it| it.is_ascii_digit()))?.parse().ok()
    };
    let versions = children(folder).filter(|path| path.is_dir()).filter_map(|path| Some((number(&path)?, path)));
    versions.collect::<BTreeMap<_, _>>().into_iter().rev()
}

/// A SavedModel has files two levels deep.
fn list(version: &Path) -> Listing {
    let paths = children(version).flat_map(|path| children(&path).collect::<Vec<_>>().into_iter().chain([path]));
    let describe = |path: PathBuf| {
        let file = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
        Some((path, (file.len(), file.modified().ok())))
    };
    paths.filter_map(describe).collect()
}

fn model_in(version: &Path) -> Result<PathBuf> {
    const KINDS: [&str; 4] = ["crt", "mlir", "pb", "pbtxt"];
    if is_saved_model(version) {
        return Ok(version.to_owned());
    }
    let is_program =
        |path: &PathBuf| path.is_file() && path.extension().is_some_and(|found| KINDS.iter().any(|it| found == *it));
    let programs = <[PathBuf; 1]>::try_from(children(version).filter(is_program).collect::<Vec<_>>());
    let message = "a version must be a SavedModel, or hold exactly one .crt, .mlir, .pb or .pbtxt file".to_owned();
    programs.map(|[only]| only).map_err(|_| Error::Format { path: version.to_owned(), message })
}

impl Versions {
    /// Also gives the first model to serve.
    pub fn open(path: &Path, options: &ServerOptions, metrics: &Metrics) -> Result<(Self, Model)> {
        let folder = (path.is_dir() && !is_saved_model(path)).then(|| path.to_owned());
        let mut versions =
            Self { folder, served: (1, Listing::new()), failed: BTreeMap::new(), last_seen: BTreeMap::new() };
        if versions.folder.is_none() {
            return Ok((versions, Model::load(path, 1, options).inspect(|_| metrics.count_load(true))?));
        }
        let model = numbered(path)
            .find_map(|(number, folder)| versions.load((number, list(&folder)), &folder, options, metrics));
        let message = match versions.failed.is_empty() {
            true => "the folder has no saved_model.pb, and no numbered folder of a version",
            false => "none of its versions can be loaded",
        };
        Ok((versions, model.ok_or_else(|| Error::Format { path: path.to_owned(), message: message.to_owned() })?))
    }

    fn load(
        &mut self,
        (number, listing): (i64, Listing),
        folder: &Path,
        options: &ServerOptions,
        metrics: &Metrics,
    ) -> Option<Model> {
        let loaded = panic::catch_unwind(AssertUnwindSafe(|| Model::load(&model_in(folder)?, number, options)))
            .unwrap_or_else(|payload| Err(KernelError::of_panic("loading", &*payload).into()));
        metrics.count_load(loaded.is_ok());
        match loaded {
            Ok(_) => self.served = (number, listing),
            Err(ref error) => {
                options
                    .log(format_args!("warning: version {number} cannot be served until its files change:\n{error}"));
                self.failed.insert(number, listing);
            }
        }
        loaded.ok()
    }

    /// The latest version that loads, unless that is the one that is served.
    fn update(&mut self, folder: &Path, shared: &Shared) -> Option<Model> {
        let earlier = std::mem::take(&mut self.last_seen);
        for (number, folder) in numbered(folder) {
            let listing = list(&folder);
            if (number, &listing) == (self.served.0, &self.served.1) {
                break;
            }
            self.last_seen.insert(number, listing.clone());
            let is_candidate = earlier.get(&number) == Some(&listing) && self.failed.get(&number) != Some(&listing);
            let model = is_candidate.then(|| self.load((number, listing), &folder, &shared.options, &shared.metrics));
            // Files that are spoilt under the served version do not make an older one better.
            if matches!(model, Some(Some(_))) || number == self.served.0 {
                return model.flatten();
            }
        }
        None
    }

    /// Looks for new versions until the result is dropped.
    pub fn watch(mut self, shared: Arc<Shared>) -> io::Result<mpsc::Sender<()>> {
        let (sender, receiver) = mpsc::channel();
        let Some(folder) = self.folder.take() else { return Ok(sender) };
        std::thread::Builder::new().name("chainrt-versions".to_owned()).stack_size(8 << 20).spawn(move || {
            while receiver.recv_timeout(shared.options.poll_interval) == Err(RecvTimeoutError::Timeout) {
                if let Some(model) = self.update(&folder, &shared) {
                    let (version, model) = (model.version, Arc::new(model));
                    let old = std::mem::replace(&mut *shared.current.write(), model);
                    shared.options.log(format_args!("serving version {version} in place of {}", old.version));
                }
            }
        })?;
        Ok(sender)
    }
}
