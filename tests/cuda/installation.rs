//! Machines that lack something, and the cache of compiled kernels.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use crate::command;

const NEGATION: &str = r#"func.func @main(%x: !T) -> !T {
  %y = exec "tf.Neg"(%x) {T = f32} : 1
  tfrt.return %y : !T
}"#;
const RUN: &str = "run - --device GPU:0 --input x=[1.5,-2.0]";

#[track_caller]
fn assert_unavailable(variables: &[(&str, &OsStr)], message: &str) {
    let listing = command(variables, "devices", "").success();
    assert!(listing.contains(&format!("GPU    unavailable: {message}")), "{listing}");
    command(variables, RUN, NEGATION).assert_fails(1, &format!("there is no device GPU:0: {message}"));
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The machine must not have these libraries of its own.
#[test]
fn a_missing_library_is_named() {
    let double = std::env::split_paths(&std::env::var_os("LD_LIBRARY_PATH").unwrap())
        .find(|folder| folder.join("libcuda.so").exists())
        .expect("this runs under .ci/cuda");
    for (library, name) in [("libcuda", "NVIDIA driver"), ("libnvrtc", "NVRTC"), ("libcublas", "cuBLAS")] {
        let (folder, none) = (tempfile::tempdir().unwrap(), OsStr::new(""));
        for file in entries(&double) {
            let file_name = file.file_name().unwrap().to_str().unwrap();
            if !file_name.starts_with(&format!("{library}.")) {
                symlink(&file, folder.path().join(file_name)).unwrap();
            }
        }
        let path = ("LD_LIBRARY_PATH", folder.path().as_os_str());
        let variables = [path, ("CUDA_HOME", none), ("VIRTUAL_ENV", none), ("CONDA_PREFIX", none)];
        assert_unavailable(&variables, &format!("no usable {name}: {library} was not found"));
    }
}

#[test]
fn a_missing_gpu_and_an_old_driver_are_named() {
    assert_unavailable(&[("CUDA_DOUBLE_CARDS", "0".as_ref())], "no usable NVIDIA GPU: the driver sees none");
    let old = "no usable NVIDIA driver: the one installed is for CUDA 11";
    assert_unavailable(&[("CUDA_DOUBLE_DRIVER", "11080".as_ref())], old);
    command(&[("CUDA_DOUBLE_CARDS", "1")], &RUN.replace("GPU:0", "GPU:1"), NEGATION).assert_fails(1, "no GPU 1");
}

#[track_caller]
fn assert_runs_quietly(variables: &[(&str, &OsStr)]) {
    let run = command(variables, RUN, NEGATION);
    assert!(run.status == 0 && run.stderr.is_empty() && run.stdout.contains("[-1.5, 2"), "{}", run.transcript());
}

#[test]
fn a_module_is_compiled_when_needed_and_again_only_if_its_entry_is_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let variables = [("CHAINRT_CUDA_CACHE", folder.path().as_os_str())];
    assert_runs_quietly(&variables);
    let [entry] = &entries(folder.path())[..] else { panic!("one module is needed") };
    let (whole, inode) = (fs::read(entry).unwrap(), fs::metadata(entry).unwrap().ino());
    assert_runs_quietly(&variables);
    assert_eq!(fs::metadata(entry).unwrap().ino(), inode);
    fs::write(entry, &whole[..whole.len() / 2]).unwrap();
    assert_runs_quietly(&variables);
    assert_eq!(fs::read(entry).unwrap(), whole);
}

#[test]
fn without_a_home_to_write_in_only_the_cache_is_lost() {
    // Nobody can make a folder inside a file, not even root.
    let (file, none) = (tempfile::NamedTempFile::new().unwrap(), OsStr::new(""));
    for home in [none, file.path().as_os_str()] {
        assert_runs_quietly(&[("CHAINRT_CUDA_CACHE", none), ("XDG_CACHE_HOME", none), ("HOME", home)]);
    }
}

#[test]
fn a_gpu_that_is_newer_than_nvrtc_is_given_ptx() {
    assert_runs_quietly(&[("CUDA_DOUBLE_CAPABILITY", "990".as_ref())]);
}
