//! Models whose files are overwritten while they are in use.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;

use chainrt::{ImportOptions, LoadOptions, Module, Program, Session, Source, Tensor, npy};
use tempfile::TempDir;

use crate::common::{command, vector};
use crate::{folder_with, run, words};

/// Enough `i32`s for the file to be mapped.
const WEIGHT_COUNT: usize = 300_000;

/// A folder with `m.crt`, which looks its input up in weights that all have the hexadecimal byte `value`, bar the first.
fn compiled(value: &str) -> TempDir {
    let weights = format!("00000000{}", format!("{value}000000").repeat(WEIGHT_COUNT - 1));
    let folder = folder_with(&format!(
        r#"func.func @main(%i: !T) -> !T {{
          %w = const dense<"0x{weights}"> : tensor<{WEIGHT_COUNT}xi32>
          %y = exec "tf.Gather"(%w, %i) : 1
          tfrt.return %y : !T
        }}"#
    ));
    run(&folder, "compile m.mlir -o m.crt").success();
    folder
}

/// What a writer might leave in the file: another model, or nothing.
fn replacements() -> [Vec<u8>; 2] {
    [fs::read(compiled("02").path().join("m.crt")).unwrap(), Vec::new()]
}

fn is_mapped(path: &Path) -> bool {
    fs::read_to_string("/proc/self/maps").unwrap().contains(path.canonicalize().unwrap().to_str().unwrap())
}

fn can_be_leased(path: &Path) -> bool {
    let file = File::open(path).unwrap();
    // SAFETY: the descriptor is open, and the commands take integers.
    [libc::F_RDLCK, libc::F_UNLCK]
        .iter()
        .all(|&kind| unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, kind) } == 0)
}

fn import(source: Source) -> Module {
    Module::import(source, &ImportOptions::default()).unwrap()
}

fn mapped_session(path: &Path) -> Session {
    Session::new(&Program::new(import(Source::map(path).unwrap()), &LoadOptions::default()).unwrap()).unwrap()
}

fn assert_first_model(session: &Session) {
    assert_eq!(session.call("main", [vector(&[1, 150_000, 299_999])]).unwrap(), [vector(&[1, 1, 1])]);
}

#[test]
fn a_mapped_program_keeps_its_weights_whatever_is_written_to_its_file() {
    for replacement in replacements() {
        let folder = compiled("01");
        let path = folder.path().join("m.crt");
        let session = mapped_session(&path);
        assert_eq!(is_mapped(&path), can_be_leased(&path));
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| fs::write(&path, &replacement).unwrap());
            while !writer.is_finished() {
                assert_first_model(&session);
            }
        });
        assert!(!is_mapped(&path));
        assert_first_model(&session);
    }
}

#[test]
fn reading_a_copied_mapping_does_not_release_its_pages() {
    let folder = compiled("01");
    let path = folder.path().join("m.crt");
    let source = Source::map(&path).unwrap();
    let before = import(source.clone()).to_string();
    fs::write(&path, "").unwrap();
    assert!(import(source).to_string() == before);
}

#[test]
fn a_file_that_is_open_for_writing_is_not_mapped() {
    let folder = compiled("01");
    let path = folder.path().join("m.crt");
    let writer = File::options().write(true).open(&path).unwrap();
    let session = mapped_session(&path);
    writer.set_len(0).unwrap();
    assert_first_model(&session);
}

#[test]
fn the_command_answers_from_the_model_that_it_loaded() {
    for replacement in replacements() {
        let folder = compiled("01");
        let path = |name| folder.path().join(name);
        assert!(Command::new("mkfifo").arg(path("in.npz")).status().unwrap().success());
        let child = command(&words("run m.crt --input in.npz")).current_dir(folder.path()).spawn().unwrap();
        // The command opens its input once it has loaded the model.
        let mut input = File::options().write(true).open(path("in.npz")).unwrap();
        fs::write(path("m.crt"), replacement).unwrap();
        input.write_all(&npy::to_archive_bytes([("i", &Tensor::scalar(150_000))]).unwrap()).unwrap();
        drop(input);
        let finished = child.wait_with_output().unwrap();
        assert_eq!(String::from_utf8_lossy(&finished.stdout), "arr_0 = i32[] 1\n", "{finished:?}");
    }
}

#[test]
fn a_saved_model_keeps_its_weights_when_its_checkpoint_is_truncated() {
    for load in [|path: &Path| Source::map(path), |path: &Path| Source::read(path)] {
        let folder = TempDir::new().unwrap();
        let archive = File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/models/unet.zip")).unwrap();
        zip::ZipArchive::new(archive).unwrap().extract(folder.path()).unwrap();
        let model = folder.path().join("model");
        let shard = model.join("variables/variables.data-00000-of-00001");
        let resize = |len| File::options().write(true).open(&shard).unwrap().set_len(len).unwrap();
        let expected = import(Source::read(&model).unwrap()).to_string();
        // Padding makes the shard large enough to be mapped.
        resize(2 << 20);
        let module = import(load(&model).unwrap());
        resize(0);
        assert!(module.to_string() == expected);
    }
}
