//! The models of a server. Each has a thread that loads its versions, so that none waits for another.

mod files;
mod model;
mod progress;
mod watcher;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, mpsc};

use chainrt_net::rpc::{Refusal, abridged};
use indexmap::IndexMap;
pub(super) use model::{Choice, Model, Status};
use parking_lot::{Mutex, RwLock};
pub(super) use progress::Progress;
use watcher::Order;

use super::config::{self, ConfigFault, Part};
use super::{Context, ModelConfig};
use crate::Code;

pub(super) struct Models {
    context: Arc<Context>,
    /// The current config. Its lock is held while another is applied, and requests never take it.
    watched: Mutex<IndexMap<String, Watched>>,
    roster: RwLock<Roster>,
    /// The model that also answers to [`Self::DEFAULT_NAME`].
    default: OnceLock<String>,
}

struct Watched {
    config: ModelConfig,
    model: Arc<Model>,
    /// Dropping it ends the model's thread.
    orders: mpsc::Sender<Order>,
}

#[derive(Default)]
struct Roster {
    configured: Arc<[Arc<Model>]>,
    /// A model that a config has dropped stays here, so that its status can still be asked for.
    known: HashMap<String, Arc<Model>>,
}

impl Models {
    /// The name that TensorFlow Serving gives a model that is given none.
    pub const DEFAULT_NAME: &str = "default";

    pub fn new(context: &Arc<Context>) -> Self {
        Self {
            context: Arc::clone(context),
            watched: Mutex::default(),
            roster: RwLock::default(),
            default: OnceLock::new(),
        }
    }

    pub fn make_default(&self, name: &str) {
        self.default.get_or_init(|| name.to_owned());
    }

    pub fn get(&self, name: &str) -> Option<Arc<Model>> {
        let known = &self.roster.read().known;
        known.get(name).or_else(|| known.get(self.default.get().filter(|_| name == Self::DEFAULT_NAME)?)).cloned()
    }

    /// The model that a request names.
    pub fn find(&self, name: &str, choice: Choice<'_>) -> Result<Arc<Model>, Refusal> {
        match self.get(name) {
            Some(model) => Ok(model),
            None if name.is_empty() => Err(Refusal::invalid("Missing model name")),
            None => Err(choice.not_found(abridged(name))),
        }
    }

    /// The status of the version that is chosen by its number, or else of each, the highest first. A label is ignored.
    pub fn statuses(&self, name: &str, choice: Choice<'_>) -> Result<Vec<(i64, Status)>, Refusal> {
        let choice = if let Choice::Number(_) = choice { choice } else { Choice::Latest };
        self.find(name, choice)?.statuses(choice)
    }

    /// The models of the current config, in its order.
    pub fn configured(&self) -> Arc<[Arc<Model>]> {
        Arc::clone(&self.roster.read().configured)
    }

    pub fn config(&self) -> Vec<ModelConfig> {
        self.watched.lock().values().map(|watched| watched.config.clone()).collect()
    }

    /// Replaces the config, or changes nothing. Labels move, and omitted models go, at once; versions load meanwhile.
    pub fn apply(&self, configs: Vec<ModelConfig>) -> Result<Progress, ConfigFault> {
        config::check(&configs)?;
        let mut watched = self.watched.lock();
        let mut started = HashMap::new();
        for (index, config) in configs.iter().enumerate() {
            self.check_change(index, config, watched.get(&config.name))?;
            if !watched.contains_key(&config.name) {
                started.insert(config.name.clone(), self.start(index, config)?);
            }
        }

        let mut progress = Progress::default();
        let mut earlier = std::mem::take(&mut *watched);
        for config in configs {
            let old = earlier.swap_remove(&config.name);
            let is_same =
                |old: &Watched| old.config.base_path == config.base_path && old.config.policy == config.policy;
            let report = (!old.as_ref().is_some_and(is_same)).then(|| progress.expect(&config));
            let Watched { model, orders, .. } =
                old.or_else(|| started.remove(&config.name)).expect("a new model was started");
            model.set_labels(config.labels.clone());
            // The thread ends only when this sender is dropped.
            let _ = orders.send(Order { config: config.clone(), report });
            watched.insert(config.name.clone(), Watched { config, model, orders });
        }
        let mut roster = self.roster.write();
        roster.configured = watched.values().map(|watched| Arc::clone(&watched.model)).collect();
        roster.known.extend(watched.iter().map(|(name, watched)| (name.clone(), Arc::clone(&watched.model))));
        drop(roster);
        earlier.values().for_each(|omitted| omitted.model.close());
        Ok(progress)
    }

    /// A model without versions, and its thread, which waits for its first order.
    fn start(&self, index: usize, config: &ModelConfig) -> Result<Watched, ConfigFault> {
        let earlier = self.roster.read().known.get(&config.name).cloned();
        let model = Arc::new(Model::new(&config.name, earlier.as_deref()));
        let orders = watcher::spawn(&model, &self.context).map_err(|error| ConfigFault {
            code: Code::ResourceExhausted,
            ..ConfigFault::invalid(index, "name", format!("cannot start a thread for the model: {error}"))
        })?;
        Ok(Watched { config: config.clone(), model, orders })
    }

    /// Checks the rules that depend on the files, and on what is served now.
    fn check_change(&self, index: usize, config: &ModelConfig, old: Option<&Watched>) -> Result<(), ConfigFault> {
        let ModelConfig { name, base_path, policy, labels } = config;
        if old.is_none_or(|old| old.config.base_path != *base_path)
            && let Err(error) = std::fs::metadata(base_path)
        {
            let fault =
                ConfigFault::invalid(index, "base_path", format!("cannot read {}: {error}", base_path.display()));
            return Err(ConfigFault { code: Code::NotFound, ..fault });
        }
        let available = old.map_or_else(Vec::new, |old| old.model.available());
        for (label, version) in labels {
            let is_moved = old.and_then(|old| old.config.labels.get(label)).is_some_and(|before| before != version);
            let is_excused = self.context.options.allow_labels_for_unavailable && !is_moved;
            let why = match (available.contains(version), policy.admits(*version)) {
                _ if is_excused => continue,
                (true, true) => continue,
                (true, false) => "which its policy would unload",
                (false, _) if is_moved => "which is not available; load it first, and then move the label",
                (false, _) => {
                    "which is not available; load it first, or give --allow_version_labels_for_unavailable_models"
                }
            };
            return Err(ConfigFault {
                code: Code::FailedPrecondition,
                message: format!("the label {label:?} of {name:?} points at version {version}, {why}"),
                place: Some((index, Part::Label(label.clone()))),
            });
        }
        Ok(())
    }
}
