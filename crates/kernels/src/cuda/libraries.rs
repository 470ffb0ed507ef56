//! Finding and loading NVIDIA's libraries.
//!
//! cudarc opens a library by name at its first call, so the loader's path would win over the user's choice, at any
//! version. That does for the driver, of which a machine has one. NVRTC and cuBLASLt are opened here, by their paths.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use libloading::Library;

/// Every function of the driver that is called. cudarc panics if one is absent.
const DRIVER_FUNCTIONS: &str = "cuCtxSetCurrent cuDeviceGet cuDeviceGetAttribute cuDeviceGetCount cuDeviceGetName
    cuDevicePrimaryCtxRetain cuDeviceTotalMem_v2 cuDriverGetVersion cuEventCreate cuEventRecord cuEventSynchronize
    cuGetErrorString cuGraphDestroy cuGraphExecDestroy cuGraphInstantiateWithFlags cuGraphLaunch cuInit cuLaunchKernel
    cuMemAlloc_v2 cuMemFreeHost cuMemFree_v2 cuMemHostAlloc cuMemcpyDtoDAsync_v2 cuMemcpyDtoHAsync_v2
    cuMemcpyHtoDAsync_v2 cuModuleGetFunction cuModuleLoadData cuPointerGetAttributes cuStreamBeginCapture_v2
    cuStreamCreate cuStreamEndCapture cuStreamSynchronize cuStreamWaitEvent";

/// Loads the driver that cudarc will find, for good, and checks it. The error is the reason why it cannot be used.
pub(super) fn load_driver() -> Result<(), String> {
    let names = ["cuda", "nvcuda"].into_iter().flat_map(cudarc::get_lib_name_candidates);
    let library = names.filter_map(open).next().ok_or("libcuda was not found")?;
    for function in DRIVER_FUNCTIONS.split_whitespace() {
        // SAFETY: the address is not used.
        unsafe { library.get::<*const ()>(function) }.map_err(|_| format!("libcuda lacks {function}"))?;
    }
    std::mem::forget(library);
    Ok(())
}

/// Declares a struct of a library's functions, and its `load`, which takes the major versions that will do.
macro_rules! library {
    ($(#[$about:meta])* $name:ident $file:literal { $(fn $function:ident($($argument:ty),*) -> $result:ty;)* }) => {
        $(#[$about])*
        #[expect(non_snake_case, reason = "the functions have their own names")]
        pub(super) struct $name {
            $($function: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl $name {
            /// The error is the reason why there is no such library.
            pub(super) fn load(versions: &[u32]) -> Result<Self, String> {
                let library = $crate::cuda::libraries::find($file, versions)?;
                let lacks = |function| format!("lib{} lacks {function}", $file);
                // SAFETY: the functions have these types, and the library is never closed.
                Ok(unsafe {
                    Self {
                        $($function: *library.get(stringify!($function)).map_err(|_| lacks(stringify!($function)))?,)*
                    }
                })
            }
        }
    };
}
pub(super) use library;

/// Opens a library for good, from the first place that has one of these major versions.
pub(super) fn find(name: &str, versions: &[u32]) -> Result<&'static Library, String> {
    let files: Vec<String> = versions.iter().map(|version| format!("lib{name}.so.{version}")).collect();
    let within = |prefix: PathBuf| {
        let folders = library_folders(&prefix);
        files.iter().find_map(|file| folders.iter().find_map(|folder| open_in(folder, name, file)))
    };
    let chosen = ["CUDA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable).find_map(within);
    let found =
        chosen.or_else(|| files.iter().find_map(open)).or_else(|| other_prefixes().into_iter().find_map(within));
    found.map(|library| &*Box::leak(Box::new(library))).ok_or_else(|| format!("{} was not found", files.join(" or ")))
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The environments and toolkits whose programs are on `PATH`, the user's own packages, and the usual toolkit.
fn other_prefixes() -> Vec<PathBuf> {
    let path = variable("PATH").unwrap_or_default();
    // A relative entry would load code from wherever the process happens to run.
    let programs = env::split_paths(&path).filter(|folder| folder.is_absolute());
    let mut prefixes: Vec<PathBuf> = programs.filter_map(|folder| Some(folder.parent()?.to_owned())).collect();
    prefixes.extend(variable("HOME").map(|home| home.join(".local")));
    prefixes.push("/usr/local/cuda".into());
    prefixes
}

/// Where the wheels of a Python environment, or else a toolkit, keep their libraries.
fn library_folders(prefix: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for python in entries(&prefix.join("lib"), "python") {
        for packages in ["site-packages/nvidia", "dist-packages/nvidia"] {
            folders.extend(entries(&python.join(packages), "").iter().map(|wheel| wheel.join("lib")));
        }
    }
    folders.extend([prefix.join("lib64"), prefix.join("lib")]);
    folders
}

fn open_in(folder: &Path, name: &str, file: &str) -> Option<Library> {
    let library = open(folder.join(file))?;
    // NVRTC opens its builtins by name, and not every wheel tells the loader to look beside it.
    entries(folder, &format!("lib{name}-builtins.so.")).into_iter().filter_map(open).for_each(std::mem::forget);
    Some(library)
}

fn open(file: impl AsRef<OsStr>) -> Option<Library> {
    // SAFETY: NVIDIA's libraries may be loaded at any time, on any thread.
    unsafe { Library::new(file.as_ref()) }.ok()
}

/// The entries of a folder whose names begin with `start`, in order.
fn entries(folder: &Path, start: &str) -> Vec<PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        all.filter(|entry| entry.file_name().to_string_lossy().starts_with(start)).map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
