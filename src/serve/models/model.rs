//! One model as requests see it: its available versions, its labels, and what has become of every version.

use std::collections::BTreeMap;
use std::sync::Arc;

use chainrt_net::rpc::{Refusal, abridged};
use parking_lot::RwLock;

use crate::Code;
use crate::serve::protocol::State;
use crate::serve::version::Version;
use crate::serve::visit::Usage;

/// The most versions whose status is remembered. The lowest that have ended are forgotten first.
const MAX_HISTORY: usize = 1000;

pub(in crate::serve) struct Model {
    pub name: String,
    pub usage: Usage,
    versions: RwLock<Versions>,
}

/// One lock covers all this, so that a label and its version are never seen apart.
#[derive(Default)]
struct Versions {
    available: BTreeMap<i64, Arc<Version>>,
    labels: BTreeMap<String, i64>,
    history: BTreeMap<i64, Status>,
    /// Whether a config has dropped the model. A load that was in progress then has no effect.
    is_closed: bool,
}

#[derive(Clone)]
pub(in crate::serve) struct Status {
    pub state: State,
    /// Why the version has ended without being available.
    pub failure: Option<Refusal>,
}

/// The version that a request means.
#[derive(Clone, Copy)]
pub(in crate::serve) enum Choice<'a> {
    Latest,
    Number(i64),
    Label(&'a str),
}

impl Choice<'_> {
    pub(super) fn not_found(self, name: &str) -> Refusal {
        let request = match self {
            Self::Latest => format!("Latest({name})"),
            Self::Number(version) => format!("Specific({name}, {version})"),
            Self::Label(label) => {
                return Refusal::invalid(format!("Unrecognized servable version label: {}", abridged(label)));
            }
        };
        Refusal::new(Code::NotFound, format!("Servable not found for request: {request}"))
    }
}

impl Model {
    /// `earlier` is a model of this name that a config has dropped.
    pub(super) fn new(name: &str, earlier: Option<&Self>) -> Self {
        let history = earlier.map(|model| model.versions.read().history.clone()).unwrap_or_default();
        Self {
            name: name.to_owned(),
            usage: Usage::default(),
            versions: Versions { history, ..Versions::default() }.into(),
        }
    }

    /// A request keeps the version that it began with.
    pub fn version(&self, choice: Choice<'_>) -> Result<Arc<Version>, Refusal> {
        let versions = self.versions.read();
        let choice = match choice {
            Choice::Label(label) => versions.labels.get(label).map_or(choice, |&number| Choice::Number(number)),
            _ => choice,
        };
        let found = match choice {
            Choice::Latest => versions.available.values().next_back(),
            Choice::Number(number) => versions.available.get(&number),
            Choice::Label(_) => None,
        };
        found.cloned().ok_or_else(|| choice.not_found(&self.name))
    }

    pub fn available(&self) -> Vec<i64> {
        self.versions.read().available.keys().copied().collect()
    }

    pub(super) fn statuses(&self, choice: Choice<'_>) -> Result<Vec<(i64, Status)>, Refusal> {
        let range = if let Choice::Number(number) = choice { number..=number } else { i64::MIN..=i64::MAX };
        let versions = self.versions.read();
        let found: Vec<_> =
            versions.history.range(range).rev().map(|(&number, status)| (number, status.clone())).collect();
        if found.is_empty() { Err(choice.not_found(&self.name)) } else { Ok(found) }
    }

    pub(super) fn set_labels(&self, labels: BTreeMap<String, i64>) {
        self.versions.write().labels = labels;
    }

    /// Notes how a load is going. A version that is available stays so while it is loaded again.
    pub(super) fn note(&self, number: i64, state: State, failure: Option<Refusal>) {
        let mut versions = self.versions.write();
        if !versions.is_closed && !versions.available.contains_key(&number) {
            versions.record(number, Status { state, failure });
        }
    }

    pub(super) fn publish(&self, version: &Arc<Version>) {
        let mut versions = self.versions.write();
        if !versions.is_closed {
            versions.available.insert(version.number, Arc::clone(version));
            versions.record(version.number, Status { state: State::Available, failure: None });
        }
    }

    pub(super) fn withdraw(&self, number: i64) {
        let mut versions = self.versions.write();
        versions.available.remove(&number);
        versions.record(number, Status { state: State::End, failure: None });
    }

    /// Withdraws every version for good.
    pub(super) fn close(&self) {
        let mut versions = self.versions.write();
        versions.is_closed = true;
        versions.available.clear();
        versions.labels.clear();
        versions.history.values_mut().for_each(|status| status.state = State::End);
    }
}

impl Versions {
    fn record(&mut self, number: i64, status: Status) {
        self.history.insert(number, status);
        if self.history.len() > MAX_HISTORY
            && let Some((&oldest, _)) = self.history.iter().find(|(_, status)| status.state == State::End)
        {
            self.history.remove(&oldest);
        }
    }
}
