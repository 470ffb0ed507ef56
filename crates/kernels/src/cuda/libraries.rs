//! Finding and loading NVIDIA's libraries.
//!
//! cudarc opens a library by name at its first call, and panics if it or a symbol is absent. So each library is opened
//! here first, under the same names, and checked. One that is off the loader's path is opened by its full path, after
//! which the loader knows it by name.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use libloading::Library;

pub(super) struct Dependency {
    /// The names that cudarc tries, in its order, without prefix or extension.
    names: &'static [&'static str],
    /// How the files start that this one loads from its own folder. Not every wheel tells the loader to look there.
    companion: Option<&'static str>,
    /// Every function that is called, separated by white space.
    symbols: &'static str,
}

pub(super) const DRIVER: Dependency = Dependency {
    names: &["cuda", "nvcuda"],
    companion: None,
    symbols: "cuCtxSetCurrent cuDeviceGet cuDeviceGetAttribute cuDeviceGetCount cuDeviceGetName
              cuDevicePrimaryCtxRetain cuDeviceTotalMem_v2 cuDriverGetVersion cuEventCreate cuEventRecord
              cuEventSynchronize cuGetErrorString cuInit cuLaunchKernel cuMemAlloc_v2 cuMemFreeHost cuMemFree_v2
              cuMemHostAlloc cuMemcpyDtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyHtoDAsync_v2 cuModuleGetFunction
              cuModuleLoadData cuPointerGetAttribute cuStreamCreate cuStreamSynchronize",
};

pub(super) const NVRTC: Dependency = Dependency {
    names: &["nvrtc"],
    companion: Some("libnvrtc-builtins.so."),
    symbols: "nvrtcCompileProgram nvrtcCreateProgram nvrtcDestroyProgram nvrtcGetCUBIN nvrtcGetCUBINSize
              nvrtcGetNumSupportedArchs nvrtcGetPTX nvrtcGetPTXSize nvrtcGetProgramLog nvrtcGetProgramLogSize
              nvrtcGetSupportedArchs nvrtcVersion",
};

pub(super) const CUBLAS: Dependency = Dependency {
    names: &["cublas"],
    companion: Some("libcublasLt.so."),
    symbols: "cublasCreate_v2 cublasGemmEx cublasGemmStridedBatchedEx cublasSetMathMode cublasSetStream_v2",
};

impl Dependency {
    /// Loads the library for good: from the loader's path, or else the first of the major `versions` that some toolkit
    /// or wheel has. The error is the reason why not.
    pub(super) fn load(&self, versions: &[u32]) -> Result<(), String> {
        let name = self.names[0];
        let library = self
            .by_name()
            .or_else(|| versions.iter().find_map(|&version| self.in_folders(version)))
            .ok_or_else(|| format!("lib{name} was not found"))?;
        for symbol in self.symbols.split_whitespace() {
            // SAFETY: the address is not used.
            unsafe { library.get::<*const ()>(symbol) }.map_err(|_| format!("lib{name} lacks {symbol}"))?;
        }
        std::mem::forget(library);
        Ok(())
    }

    fn by_name(&self) -> Option<Library> {
        self.names.iter().flat_map(|name| cudarc::get_lib_name_candidates(name)).find_map(open)
    }

    fn in_folders(&self, version: u32) -> Option<Library> {
        let file = format!("lib{}.so.{version}", self.names[0]);
        folders().iter().filter(|folder| folder.join(&file).exists()).find_map(|folder| {
            let companions = self.companion.map(|start| entries(folder, &format!("{start}{version}")));
            let companions: Vec<_> = companions.into_iter().flatten().filter_map(open).collect();
            let _by_path = open(folder.join(&file))?;
            let library = self.by_name()?;
            std::mem::forget(companions);
            Some(library)
        })
    }
}

fn open(file: impl AsRef<OsStr>) -> Option<Library> {
    // SAFETY: NVIDIA's libraries may be loaded at any time, on any thread.
    unsafe { Library::new(file.as_ref()) }.ok()
}

/// Where toolkits and wheels keep their libraries. What the user chose comes before what the system has.
fn folders() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let toolkit = |root: PathBuf| [root.join("lib64"), root.join("lib")];
    let mut folders: Vec<_> = variable("CUDA_HOME").into_iter().flat_map(toolkit).collect();
    for environment in ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable) {
        for python in entries(&environment.join("lib"), "python") {
            folders.extend(entries(&python.join("site-packages/nvidia"), "").iter().map(|wheel| wheel.join("lib")));
        }
        folders.push(environment.join("lib"));
    }
    folders.extend(toolkit("/usr/local/cuda".into()));
    folders
}

/// The entries of a folder whose names begin with `start`, in order.
fn entries(folder: &Path, start: &str) -> Vec<PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        all.filter(|entry| entry.file_name().to_string_lossy().starts_with(start)).map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
