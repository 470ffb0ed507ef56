//! A folder of numbered versions, and the thread that swaps in the latest.

use std::collections::BTreeMap;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};

use chainrt_core::kernel::KernelError;

use super::files::{self, Listing, Parts};
use super::{Metrics, Model, ServerOptions, Shared};
use crate::{Diagnostic, Error, Result};

#[derive(Default)]
pub(super) struct Versions {
    /// The folder of numbered versions, or `None` for a single model.
    folder: Option<PathBuf>,
    /// The files of the version that is served.
    served: Parts,
    /// A version that has failed is tried again only when its files have changed.
    failed: BTreeMap<i64, Listing>,
    /// A version is loaded only once it looks as it did the last time, so not while it is being copied.
    last_seen: BTreeMap<i64, Listing>,
}

/// A version's folder, as it looks now.
struct Candidate {
    number: i64,
    folder: PathBuf,
    listing: Listing,
}

struct Loaded {
    model: Model,
    parts: Parts,
}

/// The versions in `folder`, the latest first.
fn candidates(folder: &Path) -> impl Iterator<Item = Candidate> {
    let number = |path: &Path| {
        path.file_name()?.to_str().filter(|name| name.bytes().all(|it| it.is_ascii_digit()))?.parse().ok()
    };
    let versions = files::children(folder).filter(|path| path.is_dir()).filter_map(|path| Some((number(&path)?, path)));
    let latest_first = versions.collect::<BTreeMap<_, _>>().into_iter().rev();
    latest_first.map(|(number, folder)| Candidate { number, listing: files::list(&folder), folder })
}

impl Candidate {
    fn load(&self, options: &ServerOptions) -> Result<Loaded> {
        let file = files::model_file(&self.folder)?;
        let parts = Parts::of(&self.folder, &file, &self.listing)?;
        let path = if files::graph_file(&self.folder).is_some() { &self.folder } else { &file };
        let model = panic::catch_unwind(AssertUnwindSafe(|| Model::load(path, self.number, options)))
            .unwrap_or_else(|payload| Err(KernelError::of_panic("loading", &*payload).into()))?;
        if parts.look_changed() {
            let message = "its files changed while they were read".to_owned();
            return Err(Error::format(self.folder.clone(), message));
        }
        Ok(Loaded { model, parts })
    }
}

fn cannot_answer(defect: &Diagnostic) -> Error {
    Error::Invalid(defect.to_string())
}

/// Says which entries of a model that is about to be served will fail.
fn warn_of_defects(model: &Model, options: &ServerOptions) {
    for entry in model.entries() {
        if let Some(defect) = &entry.defect {
            options.log(format_args!("warning: every call of {:?} will fail:\n{defect}", entry.signature.name()));
        }
    }
}

impl Versions {
    /// Finds the versions at `path`, and loads the first model to serve.
    pub fn open(path: &Path, options: &ServerOptions, metrics: &Metrics) -> Result<(Self, Model)> {
        let mut versions = Self::default();
        let model = if path.is_dir() && files::graph_file(path).is_none() {
            let loaded = versions.load_first(path, options, metrics)?;
            versions.folder = Some(path.to_owned());
            versions.served = loaded.parts;
            loaded.model
        } else {
            Model::load(path, 1, options)?
        };
        metrics.count_load(true);
        warn_of_defects(&model, options);
        Ok((versions, model))
    }

    /// The latest version that can answer, or failing that the latest that loads.
    fn load_first(&mut self, folder: &Path, options: &ServerOptions, metrics: &Metrics) -> Result<Loaded> {
        let mut last_resort = None;
        for candidate in candidates(folder) {
            let error = match candidate.load(options) {
                Ok(loaded) => {
                    let Some(defect) = loaded.model.fatal_defect() else { return Ok(loaded) };
                    let error = cannot_answer(defect);
                    last_resort.get_or_insert(loaded);
                    error
                }
                Err(error) => error,
            };
            self.reject(candidate, &error, options, metrics);
        }
        let message = match self.failed.is_empty() {
            true => "the folder has no saved_model.pb, and no numbered folder of a version",
            false => "none of its versions can be loaded",
        };
        last_resort.ok_or_else(|| Error::format(folder, message))
    }

    fn reject(&mut self, candidate: Candidate, error: &Error, options: &ServerOptions, metrics: &Metrics) {
        let Candidate { number, listing, .. } = candidate;
        metrics.count_load(false);
        options.log(format_args!("warning: version {number} cannot be served until its files change:\n{error}"));
        self.failed.insert(number, listing);
    }

    /// The latest version that may replace the one that is served, unless it is that one itself.
    fn update(&mut self, folder: &Path, shared: &Shared) -> Option<Model> {
        let earlier = std::mem::take(&mut self.last_seen);
        let served = shared.model();
        for candidate in candidates(folder) {
            let Candidate { number, ref listing, .. } = candidate;
            let is_served = number == served.version;
            if is_served && !self.served.look_changed() {
                break;
            }
            self.last_seen.insert(number, listing.clone());
            let is_due = earlier.get(&number) == Some(listing) && self.failed.get(&number) != Some(listing);
            if is_due && !(is_served && self.served.confirm_unchanged()) {
                match self.load_successor(&candidate, &served, &shared.options) {
                    Ok(loaded) => {
                        shared.metrics.count_load(true);
                        self.failed.remove(&number);
                        self.served = loaded.parts;
                        return Some(loaded.model);
                    }
                    Err(error) => self.reject(candidate, &error, &shared.options, &shared.metrics),
                }
            }
            // Files that are spoilt under the served version do not make an older one better.
            if is_served {
                break;
            }
        }
        None
    }

    fn load_successor(&self, candidate: &Candidate, served: &Model, options: &ServerOptions) -> Result<Loaded> {
        let loaded = candidate.load(options)?;
        // An older version may well have a shorter vocabulary.
        if candidate.number > served.version {
            loaded.parts.check_whole(&self.served)?;
        }
        match loaded.model.regression_from(served) {
            Some(defect) => Err(cannot_answer(defect)),
            None => Ok(loaded),
        }
    }

    /// Looks for new versions until the result is dropped.
    pub fn watch(mut self, shared: Arc<Shared>) -> io::Result<mpsc::Sender<()>> {
        let (sender, receiver) = mpsc::channel();
        let Some(folder) = self.folder.take() else { return Ok(sender) };
        std::thread::Builder::new().name("chainrt-versions".to_owned()).stack_size(8 << 20).spawn(move || {
            // Freeing a model takes time, so it is done here and not by its last request, on a network thread.
            let mut retired: Vec<Arc<Model>> = Vec::new();
            while receiver.recv_timeout(shared.options.poll_interval) == Err(RecvTimeoutError::Timeout) {
                if let Some(model) = self.update(&folder, &shared) {
                    warn_of_defects(&model, &shared.options);
                    let version = model.version;
                    let old = std::mem::replace(&mut *shared.current.write(), Arc::new(model));
                    shared.options.log(format_args!("serving version {version} in place of {}", old.version));
                    retired.push(old);
                }
                retired.retain(|model| Arc::strong_count(model) > 1);
            }
        })?;
        Ok(sender)
    }
}
