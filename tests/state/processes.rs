//! The command as a process: its signals, its limits and its memory while it writes.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};

use chainrt::npy;
use tempfile::TempDir;

use crate::common::command;
use crate::{files_in, folder_with, words};

const FILL: &str = r#"
func.func @main(%shape: !T) -> !T {
  %one = const dense<1> : tensor<i32>
  %y = exec "tf.Fill"(%shape, %one) : 1
  tfrt.return %y : !T
}"#;

/// The result has 64 MiB.
const LARGE_RUN: &str = "run m.mlir -i shape=[16777216]";

fn start(folder: &TempDir, line: &str) -> Child {
    command(&words(line)).current_dir(folder.path()).spawn().unwrap()
}

fn is_writing(child: &Child, folder: &TempDir) -> bool {
    let folder = folder.path().canonicalize().unwrap();
    let descriptors = fs::read_dir(format!("/proc/{}/fd", child.id())).into_iter().flatten().flatten();
    let mut files = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
    files.any(|file| file.starts_with(&folder) && !file.ends_with("m.mlir"))
}

#[test]
fn a_signal_leaves_a_whole_output_or_nothing() {
    let folder = folder_with(FILL);
    let mut child = start(&folder, &format!("{LARGE_RUN} --output out.npz"));
    while child.try_wait().unwrap().is_none() {
        if is_writing(&child, &folder) {
            // SAFETY: the process is our child, and has not been waited for.
            unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
            break;
        }
        std::thread::yield_now();
    }
    let status = child.wait().unwrap();
    assert!(status.success() || status.signal() == Some(libc::SIGTERM), "{status}");
    // On a busy machine the command may finish before the signal comes.
    if files_in(&folder) != ["m.mlir"] {
        assert_eq!(files_in(&folder), ["m.mlir", "out.npz"]);
        npy::read(folder.path().join("out.npz")).unwrap();
    }
}

#[test]
fn a_write_past_the_limit_on_files_is_an_error_and_leaves_nothing() {
    let folder = folder_with(FILL);
    let script = "ulimit -f 8; exec \"$0\" run m.mlir -i 'shape=[100000]' --output out.npz";
    let mut shell = Command::new("sh");
    let finished =
        shell.args(["-c", script, env!("CARGO_BIN_EXE_chainrt")]).current_dir(folder.path()).output().unwrap();
    let message = String::from_utf8_lossy(&finished.stderr);
    assert!(message.starts_with("error: cannot write out.npz") && message.lines().count() == 1, "{message}");
    assert_eq!((finished.status.code(), files_in(&folder)), (Some(1), vec!["m.mlir".to_owned()]));
}

/// The most memory that the command has held, in KiB.
#[expect(clippy::zombie_processes, reason = "wait4 waits for it")]
fn peak_memory(folder: &TempDir, line: &str) -> libc::c_long {
    let child = start(folder, line);
    let mut status = 0;
    // SAFETY: all zeros is a valid `rusage`, and both pointers are valid for writes.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0);
    usage.ru_maxrss
}

#[test]
fn an_archive_is_not_built_in_memory() {
    let folder = folder_with(FILL);
    let without = peak_memory(&folder, LARGE_RUN);
    for output in ["out.npz", "/dev/null"] {
        let with = peak_memory(&folder, &format!("{LARGE_RUN} --output {output}"));
        assert!(with < without + (32 << 10), "{with} KiB with {output}, and {without} KiB without");
    }
}
