//! That nothing is lost or mixed up: saved state, output files, and models that are overwritten while they run.

#[path = "../common/mod.rs"]
mod common;

#[cfg(target_os = "linux")]
mod mapping;
mod outputs;
#[cfg(target_os = "linux")]
mod processes;

use std::fs;

use common::{Finished, chainrt_in, expand};
use tempfile::TempDir;

/// A folder in which `m.mlir` is this program.
fn folder_with(program: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("m.mlir"), expand(program)).unwrap();
    folder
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
