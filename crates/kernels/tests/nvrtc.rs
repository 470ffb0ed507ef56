//! Compiles every CUDA kernel with NVIDIA's own NVRTC, which needs neither a driver nor a GPU.

use chainrt_kernels::cuda::{Module, Target};

fn assert_all_compile(target: Target, is_image: fn(&[u8]) -> bool) {
    for module in Module::ALL {
        let image = module.cross_compile(target).unwrap_or_else(|error| panic!("{error}"));
        assert!(is_image(&image), "{module:?} did not become {target:?}");
    }
}

/// An ELF file for the machine `EM_CUDA`, with code in it.
fn is_cubin(image: &[u8]) -> bool {
    image.starts_with(b"\x7fELF") && image[18..20] == [190, 0] && image.windows(6).any(|bytes| bytes == b".text.")
}

#[test]
fn every_kernel_compiles_for_sm_80() {
    assert_all_compile(Target::Cubin(80), is_cubin);
}

#[test]
fn every_kernel_compiles_for_sm_90() {
    assert_all_compile(Target::Cubin(90), is_cubin);
}

/// This also takes the branches for GPUs that have no instructions for `bf16`.
#[test]
fn every_kernel_compiles_to_ptx_for_sm_75() {
    assert_all_compile(Target::Ptx(75), |image| {
        image.ends_with(b"\0") && String::from_utf8_lossy(image).contains(".visible .entry")
    });
}

#[test]
fn every_source_is_a_module() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/cuda")).unwrap();
    let mut names: Vec<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name.ends_with(".cu"));
    names.sort();
    assert_eq!(names, Module::ALL.iter().map(|module| module.file_name()).collect::<Vec<_>>());
}
