//! chainrt against MLIR 22 itself: `cargo test --features mlir --test mlir`. See `docs/mlir.md`.

mod bytecode;
#[path = "../common/mod.rs"]
mod common;
mod mutations;
mod pipelines;
mod verifier;

use std::path::{Path, PathBuf};
use std::process::Command;

use chainrt::{Module, ParseOptions, PrintOptions, Source};

/// Every test parses with these options before it needs MLIR, so this is also where the worker is named.
fn lenient() -> ParseOptions {
    chainrt::set_mlir_worker(env!("CARGO_BIN_EXE_chainrt"));
    let mut options = ParseOptions::default();
    options.allow_unregistered_dialects = true;
    options
}

fn programs_in(folder: &str) -> Vec<PathBuf> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let mut programs: Vec<_> = paths.filter(|path| path.extension().is_some_and(|found| found == "mlir")).collect();
    assert!(!programs.is_empty(), "{folder}");
    programs.sort();
    programs
}

fn valid_programs() -> Vec<PathBuf> {
    ["tests/files/round_trip", "tests/files/run", "examples"].into_iter().flat_map(programs_in).collect()
}

fn from_bytes(bytes: Vec<u8>) -> chainrt::Result<Module> {
    let options = lenient();
    Module::parse(Source::from_bytes("test.mlir", bytes)?, &options)
}

fn generic(module: &Module, locations: bool) -> String {
    let mut options = PrintOptions::default();
    (options.generic, options.locations) = (true, locations);
    let mut text = Vec::new();
    module.print(&options, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

/// What `mlir-opt` writes for this input. It is that of the installation that the tests are linked with.
fn mlir_opt(flag: &str, input: impl AsRef<[u8]>) -> Vec<u8> {
    mlir_opt_with(&[flag], input)
}

fn mlir_opt_with(flags: &[&str], input: impl AsRef<[u8]>) -> Vec<u8> {
    let prefix = std::env::var_os("MLIR_SYS_220_PREFIX").expect("MLIR_SYS_220_PREFIX names MLIR's installation");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let mut command = Command::new(Path::new(&prefix).join("bin/mlir-opt"));
    let output = command.arg("--allow-unregistered-dialect").args(flags).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[test]
fn mlir_opt_prints_our_generic_form_unchanged() {
    for path in programs_in("tests/files/round_trip") {
        let arguments = ["opt", "--allow-unregistered-dialect", "--mlir-print-op-generic", path.to_str().unwrap()];
        let ours = common::chainrt(&arguments, "").success();
        assert_eq!(String::from_utf8(mlir_opt("--mlir-print-op-generic", &ours)).unwrap(), ours, "{path:?}");
    }
}

#[test]
fn mlir_opt_verifies_the_irdl() {
    let printed = mlir_opt("--verify-each", chainrt_dialect::generate::irdl::text());
    assert!(String::from_utf8(printed).unwrap().contains("irdl.operation @executeop_seq_allocator"));
}
