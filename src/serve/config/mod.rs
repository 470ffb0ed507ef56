//! The list of models that a server is to serve, and its rules.

mod file;
mod listed;
mod settings;

use std::collections::BTreeMap;
use std::path::PathBuf;

use chainrt_net::rpc::Refusal;
pub(super) use file::ConfigFile;
pub(super) use listed::models_of;
pub(super) use settings::BATCHING_FILE;

use crate::{Code, Error};

/// One model of a server.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelConfig {
    /// The model's name in requests.
    pub name: String,
    /// A folder of numbered versions, or a single model, which is then version 1.
    pub base_path: PathBuf,
    /// The versions that are served. The default is the latest.
    pub policy: VersionPolicy,
    /// Names by which a request may choose a version.
    pub labels: BTreeMap<String, i64>,
}

impl ModelConfig {
    /// The latest version at `base_path`, without labels.
    pub fn new(name: impl Into<String>, base_path: impl Into<PathBuf>) -> Self {
        Self {
            name: name.into(),
            base_path: base_path.into(),
            policy: VersionPolicy::Latest(1),
            labels: BTreeMap::new(),
        }
    }
}

/// Which of the versions in a folder are served.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum VersionPolicy {
    /// The latest that can answer, up to this many, and at least one.
    Latest(usize),
    /// Every version.
    All,
    /// The versions of these numbers.
    Specific(Vec<i64>),
}

impl VersionPolicy {
    pub(super) fn admits(&self, version: i64) -> bool {
        !matches!(self, Self::Specific(numbers) if !numbers.contains(&version))
    }

    pub(super) fn max_versions(&self) -> usize {
        if let Self::Latest(count) = *self { count.max(1) } else { usize::MAX }
    }
}

/// Why a config is refused, and where in it.
pub(super) struct ConfigFault {
    pub code: Code,
    pub message: String,
    /// The index of the model, and its part that is at fault. `None` stands for the config as a whole.
    pub place: Option<(usize, Part)>,
}

pub(super) enum Part {
    Field(&'static str),
    Label(String),
}

impl ConfigFault {
    pub fn invalid(index: usize, field: &'static str, message: String) -> Self {
        Self { code: Code::InvalidArgument, message, place: Some((index, Part::Field(field))) }
    }
}

impl From<ConfigFault> for Refusal {
    fn from(fault: ConfigFault) -> Self {
        let place = fault.place.map(|(index, _)| format!("in config[{index}]: ")).unwrap_or_default();
        Self::new(fault.code, place + &fault.message)
    }
}

impl From<ConfigFault> for Error {
    fn from(fault: ConfigFault) -> Self {
        Self::Invalid(fault.message)
    }
}

/// Checks the rules that do not depend on what is served now.
pub(super) fn check(models: &[ModelConfig]) -> Result<(), ConfigFault> {
    let mut names = std::collections::HashSet::new();
    for (index, ModelConfig { name, base_path, .. }) in models.iter().enumerate() {
        let (field, message) = if name.is_empty() {
            ("name", "a model needs a name".to_owned())
        } else if !names.insert(name) {
            ("name", format!("the model {name:?} is listed twice"))
        } else if base_path.to_string_lossy().contains("://") {
            ("base_path", format!("{base_path:?} is no local path; copy the model to a folder, or mount its bucket"))
        } else {
            continue;
        };
        return Err(ConfigFault::invalid(index, field, message));
    }
    Ok(())
}
