//! That nothing is lost or mixed up: saved state, output files, and models that are overwritten while they run.

#[path = "../common/mod.rs"]
mod common;

mod devices;
#[cfg(target_os = "linux")]
mod mapping;
mod outputs;
#[cfg(target_os = "linux")]
mod processes;
mod release_0_1;
mod saving;

use std::fs;

use chainrt::{Session, Tensor, npy};
use common::{Finished, chainrt_in, expand};
use tempfile::TempDir;

/// A folder in which `m.mlir` is this program.
fn folder_with(program: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("m.mlir"), expand(program)).unwrap();
    folder
}

/// A session's state, as it comes back from an `.npz` file.
fn saved(session: &Session) -> Vec<(String, Tensor)> {
    let state = session.checkpoint().unwrap();
    let bytes = npy::to_archive_bytes(state.iter().map(|(name, value)| (name.as_str(), value))).unwrap();
    let npy::Contents::Archive(arrays) = npy::from_bytes("state.npz", &bytes).unwrap() else { panic!("no archive") };
    arrays
}

fn names(session: &Session) -> Vec<String> {
    session.variables().unwrap().into_iter().map(|(name, _)| name).collect()
}

fn named<const N: usize>(values: [(&str, Tensor); N]) -> Vec<(String, Tensor)> {
    values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn run(folder: &TempDir, line: &str) -> Finished {
    chainrt_in(folder.path(), &words(line), "")
}

/// The names of the files in a folder, hidden ones too, sorted.
fn files_in(folder: &TempDir) -> Vec<String> {
    let entries = fs::read_dir(folder.path()).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
