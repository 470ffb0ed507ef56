//! `chainrt variables`, and the flags with which `run` restores and saves them.

use std::path::{Path, PathBuf};

use chainrt::transfer_guard::{self, Level};
use chainrt::{Session, SessionOptions, Tensor, npy};

use super::formats::Format;
use super::loading::Loading;
use super::{Failure, Outcome, is_standard_stream, print, read_source};

#[derive(clap::Args)]
pub struct Variables {
    /// The program or TensorFlow model whose variables are listed; - is stdin
    file: PathBuf,
    /// Write the values of the variables and tables to an .npz file; - is stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    loading: Loading,
}

impl Variables {
    pub(super) fn execute(self) -> Outcome {
        self.output.iter().try_for_each(|path| Format::Archive.check(path))?;
        let (program, mut options) = (self.loading.load(read_source(&self.file)?)?, SessionOptions::default());
        options.assets = super::entry::asset_folder(&self.file);
        let session = Session::with_options(&program, options.print_to(std::io::stderr()))?;
        if let Some(path) = &self.output {
            return write_archive(path, by_reference(&session.checkpoint()?));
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
    /// Before the call, set variables, tables and other state from an .npz file
    #[arg(long, value_name = "FILE")]
    restore_variables: Option<PathBuf>,
    /// If everything else succeeds, write the variables, tables and other state to an .npz file
    #[arg(long, value_name = "FILE")]
    save_variables: Option<PathBuf>,
}

impl Checkpoints {
    pub(super) fn are_wanted(&self) -> bool {
        self.restore_variables.is_some() || self.save_variables.is_some()
    }

    pub(super) fn destination(&self) -> Option<&Path> {
        self.save_variables.as_deref()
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
        let Some(path) = &self.save_variables else { return Ok(()) };
        let _unguarded = transfer_guard::scope(None, Level::Allow);
        Ok(npy::write_archive(path, by_reference(&session.checkpoint()?))?)
    }
}

fn by_reference(arrays: &[(String, Tensor)]) -> impl Iterator<Item = (&str, &Tensor)> {
    arrays.iter().map(|(name, value)| (name.as_str(), value))
}

/// Writes an `.npz` file, or for `-` streams one to stdout.
pub(super) fn write_archive<'a>(path: &Path, arrays: impl IntoIterator<Item = (&'a str, &'a Tensor)>) -> Outcome {
    if !is_standard_stream(path) {
        return Ok(npy::write_archive(path, arrays)?);
    }
    let archive = npy::Archive::new(arrays)?;
    print(|out| archive.write(out))
}
