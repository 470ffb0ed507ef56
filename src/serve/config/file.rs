//! The file that lists the models, and the thread that reads it again.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};

use chainrt_import::text_proto::SettingsFile;

use super::{ConfigFault, Part, models_of};
use crate::serve::Context;
use crate::serve::models::{Models, Progress};
use crate::serve::protocol::ModelServerConfig;
use crate::{Error, Result};

pub(in crate::serve) struct ConfigFile {
    path: PathBuf,
    context: Arc<Context>,
    models: Arc<Models>,
}

impl ConfigFile {
    pub fn new(path: &Path, context: &Arc<Context>, models: &Arc<Models>) -> Self {
        Self { path: path.to_owned(), context: Arc::clone(context), models: Arc::clone(models) }
    }

    /// Reads the file, and makes it the server's config unless it is that already.
    pub fn apply(&self) -> Result<Progress> {
        let file = SettingsFile::<ModelServerConfig>::read(&self.path)?;
        let models = models_of(&file.message).map_err(|fault| locate(&file, fault))?;
        if models == self.models.config() {
            return Ok(Progress::default());
        }
        let progress = self.models.apply(models).map_err(|fault| locate(&file, fault))?;
        for listed in file.message.model_config_list.iter().flat_map(|list| &list.config) {
            if listed.logging_config.is_some() {
                self.context.log(format_args!("note: the logging_config of {:?} has no effect", listed.name));
            }
        }
        Ok(progress)
    }

    /// Applies the file at each interval, if there is one, until the result is dropped.
    pub fn poll(self) -> Result<Option<mpsc::Sender<()>>> {
        let interval = self.context.options.config_poll_interval;
        if interval.is_zero() {
            return Ok(None);
        }
        let (sender, receiver) = mpsc::channel();
        let poll = move || {
            let mut last_error = None;
            while receiver.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                let error = self.apply().err().map(|error| error.to_string());
                if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                    self.context.log(format_args!("warning: the config stays as it was:\n{error}"));
                }
                last_error = error;
            }
        };
        match std::thread::Builder::new().name("chainrt-config".to_owned()).spawn(poll) {
            Ok(_) => Ok(Some(sender)),
            Err(error) => Err(Error::Invalid(format!("cannot start the thread that reads the config: {error}"))),
        }
    }
}

fn locate(file: &SettingsFile<ModelServerConfig>, fault: ConfigFault) -> Error {
    let Some((index, part)) = fault.place else { return file.error_at(&[], fault.message) };
    let field = match part {
        Part::Field(name) => (name, 0),
        Part::Label(label) => {
            let mut listed = file.message.model_config_list.iter().map(|list| &list.config[index].version_labels);
            ("version_labels", listed.find_map(|labels| labels.iter().rposition(|it| it.key == label)).unwrap_or(0))
        }
    };
    file.error_at(&[("model_config_list", 0), ("config", index), field], fault.message)
}
