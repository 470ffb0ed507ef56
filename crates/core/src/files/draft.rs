//! A file that is still being written, and that nothing must find if the process ends first.
//!
//! On Linux a draft has no name until it is complete, so not even SIGKILL leaves it behind. A file system that cannot
//! do that gets a hidden file, which [`discard_drafts`] removes.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tempfile::NamedTempFile;

/// The drafts that have a name. The lock is held while one gets its name or loses it.
static NAMED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Removes the temporary files of every [`write_atomically`](super::write_atomically) in progress, for a process that a
/// signal is about to end. No other can be made until the result is dropped.
#[must_use = "keep it until the process has ended"]
pub fn discard_drafts() -> impl Sized {
    let named = NAMED.lock();
    for path in named.iter() {
        let _ = fs::remove_file(path);
    }
    named
}

pub(super) struct Draft {
    file: File,
    name: Option<PathBuf>,
    target: PathBuf,
}

impl Draft {
    /// An empty file that is to take the place of `target`.
    pub fn of(target: &Path) -> io::Result<Self> {
        match unnamed::create(folder_of(target)) {
            Ok(file) => Ok(Self { file, name: None, target: target.to_owned() }),
            Err(_) => Self::named(target),
        }
    }

    fn named(target: &Path) -> io::Result<Self> {
        let mut named = NAMED.lock();
        // It is made like any other file, so that it gets the usual permissions and not a temporary file's.
        let (file, name) = beside(target, |path| File::create_new(path))?.keep()?;
        named.push(name.clone());
        Ok(Self { file, name: Some(name), target: target.to_owned() })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn commit(self) -> io::Result<()> {
        self.file.sync_all()?;
        let _named = NAMED.lock();
        match &self.name {
            Some(name) => fs::rename(name, &self.target),
            // A link cannot replace a file, so the draft has another name for a moment.
            None => Ok(beside(&self.target, |path| unnamed::link(&self.file, path))?.persist(&self.target)?),
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            let mut named = NAMED.lock();
            let _ = fs::remove_file(name);
            named.retain(|other| other != name);
        }
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Has `make` create a hidden file in the folder of `target`.
fn beside<T>(target: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix(".chainrt-").make_in(folder_of(target), make)
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::{File, Path, fs, io};

    pub fn create(folder: &Path) -> io::Result<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666))?);
        // Without /proc it could never be given a name.
        fs::metadata(path_in_proc(&file))?;
        Ok(file)
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, path_in_proc(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn path_in_proc(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{File, Path, io};

    pub fn create(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[test]
fn a_named_draft_is_committed_or_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let target = folder.path().join("out");
    let files = || fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>();

    drop(Draft::named(&target).unwrap());
    assert!(files().is_empty());

    let interrupted = Draft::named(&target).unwrap();
    assert_eq!(files().len(), 1);
    drop(discard_drafts());
    assert!(files().is_empty() && interrupted.commit().is_err());

    Draft::named(&target).unwrap().commit().unwrap();
    assert_eq!(files(), [target]);
}
