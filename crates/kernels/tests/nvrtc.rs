//! Compiles CUDA kernels with NVIDIA's own NVRTC, which needs neither a driver nor a GPU.
//!
//! `CHAINRT_CUDA_CACHE` names the folder in which plans that have run have left the sources of their kernels.

use std::fs;
use std::path::Path;

use chainrt_kernels::cuda::{Compiled, Module, Target, cross_compile};

fn source_names(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| name.ends_with(".cu")).collect();
    names.sort();
    names
}

fn compile(name: &str, source: &str, target: Target) -> Compiled {
    cross_compile(source, target).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn assert_compiles_without_spills(name: &str, source: &str, capability: u32) {
    let Compiled { image, log } = compile(name, source, Target::Cubin(capability));
    // A cubin is an ELF file for the machine `EM_CUDA`.
    assert!(image.starts_with(b"\x7fELF") && image[18..20] == [190, 0], "{name} did not become a cubin");
    let mut functions = log.split("Function properties for ").skip(1).peekable();
    assert!(functions.peek().is_some(), "the log of {name} has no function: {log}");
    for function in functions {
        assert!(function.contains(" 0 bytes spill stores, 0 bytes spill loads"), "{name}, sm_{capability}: {function}");
    }
}

#[test]
fn every_written_kernel_compiles_for_sm_80() {
    Module::ALL.iter().for_each(|module| assert_compiles_without_spills(module.file_name(), module.source(), 80));
}

#[test]
fn every_written_kernel_compiles_for_sm_90() {
    Module::ALL.iter().for_each(|module| assert_compiles_without_spills(module.file_name(), module.source(), 90));
}

/// This also takes the branches for GPUs that have no instructions for `bf16`.
#[test]
fn every_written_kernel_compiles_to_ptx_for_sm_75() {
    for module in Module::ALL {
        let image = compile(module.file_name(), module.source(), Target::Ptx(75)).image;
        assert!(image.ends_with(b"\0") && String::from_utf8_lossy(&image).contains(".visible .entry"), "{module:?}");
    }
}

fn assert_generated_kernels_compile(capability: u32) {
    let folder = std::env::var_os("CHAINRT_CUDA_CACHE").expect("CHAINRT_CUDA_CACHE is set, as by .ci/cuda");
    let names = source_names(folder.as_ref());
    assert!(!names.is_empty(), "no plan has left a source in {folder:?}");
    for name in names {
        let source = fs::read_to_string(Path::new(&folder).join(&name)).unwrap();
        assert_compiles_without_spills(&name, &source, capability);
    }
}

#[test]
fn every_generated_kernel_compiles_for_sm_80() {
    assert_generated_kernels_compile(80);
}

#[test]
fn every_generated_kernel_compiles_for_sm_90() {
    assert_generated_kernels_compile(90);
}

#[test]
fn every_source_is_a_module() {
    let names = source_names(concat!(env!("CARGO_MANIFEST_DIR"), "/cuda").as_ref());
    assert_eq!(names, Module::ALL.iter().map(|module| module.file_name()).collect::<Vec<_>>());
}
