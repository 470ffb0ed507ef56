//! `chainrt variables`, and the flags with which `run` restores and saves them.

use std::path::{Path, PathBuf};

use chainrt::{Session, SessionOptions, npy};

use super::loading::Loading;
use super::{Failure, Outcome, print, read_source};

#[derive(clap::Args)]
pub struct Variables {
    /// The program or model; - is stdin
    file: PathBuf,
    /// Write their values to an .npz file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    loading: Loading,
}

impl Variables {
    pub(super) fn execute(self) -> Outcome {
        let (program, mut options) = (self.loading.load(read_source(&self.file)?)?, SessionOptions::default());
        options.assets = super::entry::asset_folder(&self.file);
        let session = Session::with_options(&program, options.print_to(std::io::stderr()))?;
        if let Some(path) = &self.output {
            return save(&session, path);
        }
        let variables = session.variables()?;
        print(|out| {
            variables.iter().try_for_each(|(name, value)| {
                writeln!(out, "{}: {}{:?}", name.escape_debug(), value.dtype(), value.shape())
            })
        })
    }
}

#[derive(clap::Args)]
pub struct Checkpoints {
    /// Before the call, set variables from an .npz file
    #[arg(long, value_name = "FILE")]
    restore_variables: Option<PathBuf>,
    /// After the call, write the variables to an .npz file
    #[arg(long, value_name = "FILE")]
    save_variables: Option<PathBuf>,
}

impl Checkpoints {
    pub(super) fn are_wanted(&self) -> bool {
        self.restore_variables.is_some() || self.save_variables.is_some()
    }

    pub(super) fn restore(&self, session: &Session) -> Outcome {
        let Some(path) = &self.restore_variables else { return Ok(()) };
        match npy::read(path)? {
            npy::Contents::Archive(values) => Ok(session.set_variables(values)?),
            _ => {
                Err(Failure::Input(format!("{} must be an .npz file with an array for each variable", path.display())))
            }
        }
    }

    pub(super) fn save(&self, session: &Session) -> Outcome {
        self.save_variables.as_deref().map_or(Ok(()), |path| save(session, path))
    }
}

fn save(session: &Session, path: &Path) -> Outcome {
    Ok(npy::write_archive(path, session.variables()?.iter().map(|(name, value)| (name.as_str(), value)))?)
}
