//! The thread of one model: it looks at the model's folder, and loads and unloads versions as the policy says.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use chainrt_net::rpc::Refusal;

use super::Model;
use super::files::{self, Listing, Parts};
use super::progress::{Report, Standing};
use crate::kernel::KernelError;
use crate::serve::protocol::State;
use crate::serve::version::Version;
use crate::serve::{Context, ModelConfig, VersionPolicy};
use crate::{Diagnostic, Error, Result};

/// How often the thread looks whether the last request of a withdrawn version has ended.
const RETIREMENT_POLL: Duration = Duration::from_millis(100);

/// What a new config asks of a model.
pub(super) struct Order {
    pub config: ModelConfig,
    /// Where to say what has come of it, if the path or the policy is new.
    pub report: Option<Report>,
}

struct Watcher {
    model: Arc<Model>,
    context: Arc<Context>,
    config: ModelConfig,
    /// Whether the base path is a model itself, and no folder of versions.
    is_single: bool,
    served: BTreeMap<i64, Loaded>,
    /// Freeing a version takes time, so it is done here, and not by its last request on a network thread.
    retired: Vec<Arc<Version>>,
    failures: HashMap<PathBuf, Failure>,
    /// The error of the first version that has failed since the last report.
    unreported: Option<Error>,
    /// The files of each version that was not loaded at the last look, or `None` before the first.
    last_seen: Option<HashMap<PathBuf, Listing>>,
    /// Whether the last look found no version at all.
    was_empty: bool,
    reports: Vec<Report>,
}

struct Loaded {
    version: Arc<Version>,
    path: PathBuf,
    parts: Parts,
}

struct Failure {
    listing: Listing,
    retries: u32,
    time: Instant,
}

/// What one look at the folder has found.
#[derive(Default)]
struct Look {
    /// The versions that are wanted and available.
    kept: BTreeSet<i64>,
    has_candidates: bool,
    /// Whether the files of a version that is wanted are still changing.
    is_pending: bool,
    has_failure: bool,
    /// The latest version that loads but cannot answer. It is served if there is nothing better.
    last_resort: Option<Loaded>,
}

/// Starts the thread, which ends when the result is dropped.
pub(super) fn spawn(model: &Arc<Model>, context: &Arc<Context>) -> io::Result<mpsc::Sender<Order>> {
    let watcher = Watcher {
        model: Arc::clone(model),
        context: Arc::clone(context),
        config: ModelConfig::new(&model.name, ""),
        is_single: false,
        served: BTreeMap::new(),
        retired: Vec::new(),
        failures: HashMap::new(),
        unreported: None,
        last_seen: None,
        was_empty: false,
        reports: Vec::new(),
    };
    let (sender, orders) = mpsc::channel();
    std::thread::Builder::new()
        .name("chainrt-versions".to_owned())
        .stack_size(8 << 20)
        .spawn(move || watcher.run(&orders))?;
    Ok(sender)
}

impl Watcher {
    fn run(mut self, orders: &mpsc::Receiver<Order>) {
        let interval = self.context.options.poll_interval;
        let mut next_look: Option<Instant> = None;
        loop {
            let until_look = next_look.map_or(Duration::MAX, |time| time.saturating_duration_since(Instant::now()));
            let patience = if self.retired.is_empty() { until_look } else { until_look.min(RETIREMENT_POLL) };
            let has_looked = match orders.recv_timeout(patience) {
                Ok(order) => self.obey(order),
                Err(RecvTimeoutError::Timeout) if patience == until_look => {
                    self.look(true);
                    true
                }
                Err(RecvTimeoutError::Timeout) => false,
                Err(RecvTimeoutError::Disconnected) => break,
            };
            if has_looked {
                next_look = Instant::now().checked_add(interval).filter(|_| !interval.is_zero() && !self.is_single);
            }
            self.retired.retain(|version| Arc::strong_count(version) > 1);
        }
        self.model.close();
        self.retired.extend(std::mem::take(&mut self.served).into_values().map(|loaded| loaded.version));
        while self.retired.iter().any(|version| Arc::strong_count(version) > 1) {
            std::thread::sleep(RETIREMENT_POLL);
        }
    }

    /// Takes a new config, and gives whether that has caused a look.
    fn obey(&mut self, Order { config, report }: Order) -> bool {
        if config.base_path != self.config.base_path {
            self.is_single = !config.base_path.is_dir() || files::graph_file(&config.base_path).is_some();
        }
        self.config = config;
        let is_due = report.is_some() || self.context.options.poll_interval.is_zero();
        self.reports.extend(report);
        if is_due {
            // Whoever gives an order wants an answer about the files as they are now.
            self.failures.clear();
            self.look(false);
            self.note_absent_versions();
        }
        is_due
    }

    fn log(&self, prefix: &str, line: impl std::fmt::Display) {
        self.context.log(format_args!("{prefix}{:?}: {line}", self.model.name));
    }

    fn note_absent_versions(&self) {
        let (VersionPolicy::Specific(numbers), Ok(found)) = (&self.config.policy, self.candidates()) else { return };
        for number in numbers.iter().filter(|number| !found.contains_key(number)) {
            self.log("warning: ", format_args!("the policy names version {number}, which is not in the folder"));
        }
    }

    fn candidates(&self) -> Result<BTreeMap<i64, PathBuf>> {
        let base = &self.config.base_path;
        let mut all = if self.is_single {
            [(1, base.clone())].into()
        } else {
            files::versions(base).map_err(Error::reading(base))?
        };
        all.retain(|&number, _| self.config.policy.admits(number));
        Ok(all)
    }

    /// If `is_patient`, a version is loaded only once it looks as it did the last time, so not while it is being copied.
    fn look(&mut self, is_patient: bool) {
        let candidates = match self.candidates() {
            Ok(candidates) => candidates,
            // A folder that cannot be read may be a volume that is away for a moment, so nothing is unloaded.
            Err(error) => {
                self.unreported = Some(error);
                return self.report(&Look { has_candidates: true, has_failure: true, ..Look::default() });
            }
        };
        let is_first = self.last_seen.is_none();
        let earlier = self.last_seen.replace(HashMap::new()).unwrap_or_default();
        self.failures.retain(|path, _| candidates.values().any(|candidate| candidate == path));
        let mut look = Look { has_candidates: !candidates.is_empty(), ..Look::default() };
        for (number, path) in candidates.into_iter().rev() {
            if look.kept.len() < self.config.policy.max_versions()
                && let Some(loaded) = self.consider(number, path, Some(&earlier).filter(|_| is_patient), &mut look)
            {
                self.publish(loaded, is_first, &mut look);
            }
        }
        if let Some(loaded) = look.last_resort.take().filter(|_| look.kept.is_empty()) {
            self.publish(loaded, is_first, &mut look);
        }
        self.withdraw_others(&look, is_patient);
        self.was_empty = !look.has_candidates;
        self.report(&look);
    }

    /// Loads a version if that is due. `earlier` has the files that the last look saw, if they must be the same now.
    fn consider(
        &mut self,
        number: i64,
        path: PathBuf,
        earlier: Option<&HashMap<PathBuf, Listing>>,
        look: &mut Look,
    ) -> Option<Loaded> {
        let served = self.served.get_mut(&number).filter(|served| served.path == path);
        if let Some(served) = &served {
            // Files that are spoilt under a served version do not make an older one better.
            look.kept.insert(number);
            if !served.parts.look_changed() {
                return None;
            }
        }
        let listing = if self.is_single { Listing::new() } else { files::list(&path) };
        self.last_seen.get_or_insert_default().insert(path.clone(), listing.clone());
        if earlier.is_some_and(|earlier| earlier.get(&path) != Some(&listing)) {
            look.is_pending = true;
            return None;
        }
        let options = &self.context.options;
        let failure = self.failures.get(&path).filter(|failure| failure.listing == listing);
        if failure
            .is_some_and(|it| it.retries >= options.max_load_retries || it.time.elapsed() < options.load_retry_interval)
        {
            look.has_failure = true;
            return None;
        }
        if served.is_some_and(|served| served.parts.confirm_unchanged()) {
            return None;
        }
        let retries = failure.map_or(0, |failure| failure.retries + 1);
        self.model.note(number, State::Loading, None);
        match self.load(number, &path, &listing).and_then(|loaded| self.vet(loaded, look)) {
            Ok(loaded) => return Some(loaded),
            Err(error) => self.reject(number, error),
        }
        self.failures.insert(path, Failure { listing, retries, time: Instant::now() });
        look.has_failure = true;
        None
    }

    fn load(&self, number: i64, folder: &Path, listing: &Listing) -> Result<Loaded> {
        let mut source = folder.to_owned();
        let mut parts = Parts::default();
        if !self.is_single {
            let file = files::model_file(folder)?;
            parts = Parts::of(folder, &file, listing)?;
            if files::graph_file(folder).is_none() {
                source = file;
            }
        }
        let version = panic::catch_unwind(AssertUnwindSafe(|| Version::load(&source, number, &self.context)))
            .unwrap_or_else(|payload| Err(KernelError::of_panic("loading", &*payload).into()))?;
        if parts.look_changed() {
            return Err(Error::format(folder, "its files changed while they were read"));
        }
        Ok(Loaded { version: Arc::new(version), path: folder.to_owned(), parts })
    }

    /// Refuses a version that would get the requests which name none, and is proved to be worse than the one that does.
    fn vet(&self, loaded: Loaded, look: &mut Look) -> Result<Loaded> {
        let cannot_answer = |defect: &Diagnostic| Error::Program(defect.clone().into());
        let number = loaded.version.number;
        let is_chosen = self.is_single || matches!(self.config.policy, VersionPolicy::Specific(_));
        if is_chosen || look.kept.last().is_some_and(|&later| later > number) {
            return Ok(loaded);
        }
        let Some(current) = self.served.values().rfind(|served| self.is_in_base(served)) else {
            let Some(error) = loaded.version.fatal_defect().map(cannot_answer) else { return Ok(loaded) };
            look.last_resort.get_or_insert(loaded);
            return Err(error);
        };
        // An older version may well have a shorter vocabulary.
        if number > current.version.number {
            loaded.parts.check_whole(&current.parts)?;
        }
        loaded.version.regression_from(&current.version).map(cannot_answer).map_or(Ok(loaded), Err)
    }

    fn is_in_base(&self, loaded: &Loaded) -> bool {
        loaded.path.parent() == Some(&self.config.base_path)
    }

    fn reject(&mut self, number: i64, error: Error) {
        self.context.metrics.count_load(false);
        self.log("warning: ", format_args!("version {number} cannot be served:\n{error}"));
        self.model.note(number, State::End, Some(Refusal::new(error.code(), error.to_string())));
        self.unreported.get_or_insert(error);
    }

    fn publish(&mut self, loaded: Loaded, is_first: bool, look: &mut Look) {
        let number = loaded.version.number;
        self.context.metrics.count_load(true);
        for (name, defect) in loaded.version.defects() {
            self.log("warning: ", format_args!("every call of {name:?} will fail:\n{defect}"));
        }
        self.model.publish(&loaded.version);
        match self.served.keys().next_back() {
            _ if is_first => {}
            Some(before) if *before <= number => {
                self.log("", format_args!("serving version {number} in place of {before}"))
            }
            _ => self.log("", format_args!("version {number} is available")),
        }
        look.kept.insert(number);
        self.failures.remove(&loaded.path);
        self.retired.extend(self.served.insert(number, loaded).map(|replaced| replaced.version));
    }

    /// Unloads the versions that are not wanted, but never before their successors are available.
    fn withdraw_others(&mut self, look: &Look, is_patient: bool) {
        let is_complete = look.kept.len() == self.config.policy.max_versions() || !look.is_pending;
        let has_successors = !look.kept.is_empty() && is_complete;
        let is_emptied = !look.has_candidates && (self.was_empty || !is_patient);
        let must_go = |(number, loaded): &(&i64, &Loaded)| {
            !look.kept.contains(number) && (has_successors || (is_emptied && self.is_in_base(loaded)))
        };
        for number in self.served.iter().filter(must_go).map(|(&number, _)| number).collect::<Vec<_>>() {
            self.model.withdraw(number);
            self.log("", format_args!("version {number} is unloaded"));
            self.retired.extend(self.served.remove(&number).map(|loaded| loaded.version));
        }
    }

    fn report(&mut self, look: &Look) {
        let is_specific = matches!(self.config.policy, VersionPolicy::Specific(_));
        let has_failed = look.has_failure && (look.kept.is_empty() || is_specific);
        let is_settled = has_failed || !look.kept.is_empty();
        let mut error = self.unreported.take();
        let mut standing = || match (has_failed, is_settled) {
            (true, _) => {
                let general = || Error::format(&self.config.base_path, "a version cannot be loaded");
                Standing::Failed { error: error.take().unwrap_or_else(general), can_serve: !self.served.is_empty() }
            }
            (false, true) => Standing::Available,
            (false, false) => Standing::Empty,
        };
        self.reports.retain(|report| report.send(standing()).is_ok() && !is_settled);
    }
}
