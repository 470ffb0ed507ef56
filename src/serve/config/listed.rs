//! From TensorFlow Serving's `ModelServerConfig`, in a file or in a request, to a list of models.

use std::path::Path;

use super::{ConfigFault, ModelConfig, VersionPolicy};
use crate::Code;
use crate::serve::protocol::{ListedModel, ModelServerConfig, Policy};

const TENSORFLOW_TYPE: i32 = 1;

pub(in crate::serve) fn models_of(config: &ModelServerConfig) -> Result<Vec<ModelConfig>, ConfigFault> {
    let Some(list) = config.model_config_list.as_ref().filter(|_| config.custom_model_config.is_none()) else {
        let message = "the config must be a model_config_list".to_owned();
        return Err(ConfigFault { code: Code::InvalidArgument, message, place: None });
    };
    list.config.iter().enumerate().map(|(index, listed)| model_of(index, listed)).collect()
}

fn model_of(index: usize, listed: &ListedModel) -> Result<ModelConfig, ConfigFault> {
    let name = &listed.name;
    let refuse = |field, why: &str| Err(ConfigFault::invalid(index, field, format!("the model {name:?} {why}")));
    match (listed.model_platform.as_str(), listed.model_type) {
        ("tensorflow", 0) | ("", TENSORFLOW_TYPE) => {}
        ("", 0) => return refuse("model_platform", r#"needs model_platform: "tensorflow""#),
        ("", _) | (_, 0) => return refuse("model_platform", r#"is for another platform than "tensorflow""#),
        _ => return refuse("model_type", "has both a model_platform and a model_type"),
    }
    let path = listed.base_path.strip_prefix("file://").unwrap_or(&listed.base_path);
    if !Path::new(path).is_absolute() && !path.contains("://") {
        return refuse("base_path", "needs an absolute base_path");
    }
    let policy = match &listed.model_version_policy {
        None | Some(Policy { latest: None, all: None, specific: None }) => VersionPolicy::Latest(1),
        Some(Policy { latest: Some(latest), all: None, specific: None }) => {
            VersionPolicy::Latest(latest.num_versions as usize)
        }
        Some(Policy { latest: None, all: Some(_), specific: None }) => VersionPolicy::All,
        Some(Policy { latest: None, all: None, specific: Some(specific) }) => {
            VersionPolicy::Specific(specific.versions.clone())
        }
        Some(_) => return refuse("model_version_policy", "can have only one of latest, all and specific"),
    };
    let labels = listed.version_labels.iter().map(|label| (label.key.clone(), label.value)).collect();
    Ok(ModelConfig { policy, labels, ..ModelConfig::new(name, path) })
}
