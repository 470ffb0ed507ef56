//! Machines that lack something, and the cache of compiled kernels.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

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

/// The folder of the double's libraries.
fn double() -> PathBuf {
    PathBuf::from(std::env::var_os("VIRTUAL_ENV").expect("this runs under .ci/cuda")).join("lib")
}

/// A prefix whose folder `inner` has these files, each of which is the double.
fn prefix_with(inner: &str, files: &[&str]) -> TempDir {
    let prefix = tempfile::tempdir().unwrap();
    let folder = prefix.path().join(inner);
    fs::create_dir_all(&folder).unwrap();
    files.iter().for_each(|file| symlink(double().join("libcuda.so"), folder.join(file)).unwrap());
    prefix
}

/// The variables with which the loader's path is the only place to look in.
fn only_in(loaders_path: &Path) -> Vec<(&'static str, &OsStr)> {
    let unset = ["CUDA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX", "PATH", "HOME"].map(|name| (name, OsStr::new("")));
    unset.into_iter().chain([("LD_LIBRARY_PATH", loaders_path.as_os_str())]).collect()
}

#[track_caller]
fn assert_available(variables: &[(&str, &OsStr)]) {
    let listing = command(variables, "devices", "").success();
    assert!(listing.contains("GPU:0"), "{listing}");
}

const LIBRARIES: [&str; 3] = ["libcuda.so", "libnvrtc.so.12", "libcublasLt.so.12"];

/// The machine must not have these libraries of its own.
#[test]
fn a_missing_library_is_named() {
    for (missing, message) in
        LIBRARIES.into_iter().zip(["NVIDIA driver: libcuda", "NVRTC: libnvrtc.so.12", "cuBLAS: libcublasLt.so.12"])
    {
        let others: Vec<_> = LIBRARIES.into_iter().filter(|&library| library != missing).collect();
        let folder = prefix_with("", &others);
        assert_unavailable(&only_in(folder.path()), &format!("no usable {message} was not found"));
    }
}

#[test]
fn the_users_choice_of_a_library_comes_before_the_loaders() {
    // The loader's NVRTC is some other library, which lacks its functions.
    let loaders = prefix_with("", &["libcuda.so", "libcublasLt.so.12"]);
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let other = maps.split_whitespace().find(|word| word.contains("/libc.so")).unwrap();
    symlink(other, loaders.path().join("libnvrtc.so.12")).unwrap();
    assert_unavailable(&only_in(loaders.path()), "no usable NVRTC: libnvrtc lacks nvrtcCompileProgram");
    let toolkit = prefix_with("lib64", &["libnvrtc.so.12"]);
    let environment = prefix_with("lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib", &["libnvrtc.so.12"]);
    for (variable, prefix) in [("CUDA_HOME", &toolkit), ("VIRTUAL_ENV", &environment), ("CONDA_PREFIX", &environment)] {
        assert_available(&[only_in(loaders.path()), vec![(variable, prefix.path().as_os_str())]].concat());
    }
}

#[test]
fn wheels_are_found_in_an_environment_that_is_only_on_the_path() {
    let driver = prefix_with("", &LIBRARIES[..1]);
    let environment = prefix_with("lib/python3.11/site-packages/nvidia/cu12/lib", &LIBRARIES[1..]);
    let programs = environment.path().join("bin");
    assert_available(&[only_in(driver.path()), vec![("PATH", programs.as_os_str())]].concat());
}

#[test]
fn cuda_13_is_taken_only_if_the_driver_and_the_gpu_allow_it() {
    let folder = prefix_with("", &["libcuda.so", "libnvrtc.so.13", "libcublasLt.so.13"]);
    let with = |driver: &'static str, capability: &'static str| {
        let machine = [("CUDA_DOUBLE_DRIVER", driver.as_ref()), ("CUDA_DOUBLE_CAPABILITY", capability.as_ref())];
        [only_in(folder.path()), machine.to_vec()].concat()
    };
    assert_available(&with("13000", "75"));
    let remedy = "no usable NVRTC: libnvrtc.so.12 was not found; run `pip install nvidia-cuda-nvrtc-cu12`";
    assert_unavailable(&with("13000", "70"), remedy);
    assert_unavailable(&with("12080", "90"), remedy);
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
