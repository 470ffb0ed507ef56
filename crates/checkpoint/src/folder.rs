//! The one folder in which a program may keep checkpoints.

use std::path::{self, Component, Path, PathBuf};
use std::{fs, io};

use chainrt_core::error::{Code, Error, Result};
use chainrt_core::kernel::{Access, KernelError, KernelResult};

pub(crate) struct Folder(PathBuf);

fn denied(message: String) -> KernelError {
    KernelError::new(message).with_code(Code::PermissionDenied)
}

impl Folder {
    /// The session's folder for checkpoints, or else that of its assets.
    pub fn for_reading(access: &Access) -> KernelResult<Self> {
        Self::of(access.checkpoints.as_ref().or(access.assets.as_ref()))
    }

    pub fn for_writing(access: &Access) -> KernelResult<Self> {
        Self::of(access.checkpoints.as_ref())
    }

    fn of(folder: Option<&PathBuf>) -> KernelResult<Self> {
        let folder = folder
            .ok_or_else(|| denied("no folder for checkpoints was given; name one with --checkpoint-dir".into()))?;
        // The folder of a file that is named without one is the empty path.
        Ok(Self(path::absolute(Path::new(".").join(folder)).map_err(Error::reading(folder))?))
    }

    /// The path that a program means by `name`, which is relative to the folder, or absolute and within it.
    pub fn resolve(&self, name: &str) -> KernelResult<PathBuf> {
        let given = Path::new(name);
        let within = |folder: &Path| given.strip_prefix(folder).ok();
        let relative = within(&self.0).or_else(|| within(&fs::canonicalize(&self.0).ok()?)).unwrap_or(given);
        let is_plain = relative.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if is_plain && relative.file_name().is_some() && !name.ends_with('/') {
            return Ok(self.0.join(relative));
        }
        Err(denied(format!(
            "{name:?} is not the name of a file within {}, the folder for checkpoints; --checkpoint-dir names another",
            self.0.display()
        )))
    }

    /// Makes the folders that lead to a resolved `path`, unless a link on the way leads outside.
    pub fn writable(&self, path: PathBuf) -> Result<PathBuf> {
        let prepare = || {
            fs::create_dir_all(&self.0)?;
            let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok()).unwrap_or(&path);
            if !fs::canonicalize(existing)?.starts_with(fs::canonicalize(&self.0)?) {
                let message = "a link on its way leads out of the folder for checkpoints";
                return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
            }
            if existing == path && !path.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            fs::create_dir_all(path.parent().unwrap_or(&self.0))
        };
        prepare().map_err(Error::writing(&path))?;
        Ok(path)
    }

    /// Removes the folder that a resolved `path` is in, if that is empty and is not this one.
    pub fn remove_parent_if_empty(&self, path: &Path) {
        if let Some(parent) = path.parent().filter(|&parent| parent != self.0) {
            // A folder that still holds anything is meant to stay.
            let _ = fs::remove_dir(parent);
        }
    }
}
