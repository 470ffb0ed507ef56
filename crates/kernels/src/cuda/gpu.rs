//! Finding the GPUs, and opening one.

use std::ffi::CStr;
use std::ptr;
use std::sync::{Mutex, OnceLock};

use cudarc::cublas::sys::{cublasContext, cublasMath_t};
use cudarc::driver::sys::{CUdevice, CUdevice_attribute, CUresult};

use super::error::{cublas, driver};
use super::memory::{Cache, Kind};
use super::modules::Modules;
use super::stream::{Handle, Stream};
use super::transfer::Staging;
use super::{Error, Unavailable, libraries};

/// One GPU. Any thread may use it; its work runs in the order of the calls.
pub struct Gpu {
    pub(super) properties: Properties,
    pub(super) stream: &'static Stream,
    pub(super) device_memory: &'static Cache,
    pub(super) pinned_memory: &'static Cache,
    pub(super) staging: Mutex<Staging>,
    pub(super) cublas: Mutex<Handle<cublasContext>>,
    pub(super) modules: Modules,
}

pub(super) struct Properties {
    device: CUdevice,
    name: String,
    memory: usize,
    capability: (u32, u32),
    pub multiprocessors: usize,
}

/// A machine that has all the libraries and at least one GPU.
struct Machine {
    /// The newest major version of CUDA that both the driver and this crate know.
    cuda: u32,
    gpus: Vec<OnceLock<Result<Gpu, Unavailable>>>,
}

impl Machine {
    fn get() -> Result<&'static Self, Unavailable> {
        static MACHINE: OnceLock<Result<Machine, Unavailable>> = OnceLock::new();
        MACHINE.get_or_init(Self::probe).as_ref().map_err(Clone::clone)
    }

    fn probe() -> Result<Self, Unavailable> {
        libraries::DRIVER.load(&[]).map_err(|reason| Unavailable::Driver { reason })?;
        let (mut version, mut count) = (0, 0);
        // SAFETY: the library is loaded, and each query writes one integer.
        let started = unsafe {
            driver!(cuInit(0))
                .and_then(|()| driver!(cuDriverGetVersion(&mut version)))
                .and_then(|()| driver!(cuDeviceGetCount(&mut count)))
        };
        match started {
            Ok(()) if count > 0 => {}
            Ok(()) | Err(Error::Driver { code: CUresult::CUDA_ERROR_NO_DEVICE, .. }) => {
                return Err(Unavailable::Gpu { reason: "the driver sees none".into() });
            }
            Err(error) => return Err(Unavailable::Driver { reason: error.to_string() }),
        }
        let (cuda, compilers, multipliers): (_, &[u32], &[u32]) = match version / 1000 {
            old @ ..12 => return Err(Unavailable::Driver { reason: format!("the one installed is for CUDA {old}") }),
            // cuBLAS 13 cannot start on this driver. NVRTC 13 does not call the driver, and so is a last resort.
            12 => (12, &[12, 13], &[12]),
            _ => (13, &[13, 12], &[13, 12]),
        };
        libraries::NVRTC.load(compilers).map_err(|reason| Unavailable::Nvrtc { reason, cuda })?;
        libraries::CUBLAS.load(multipliers).map_err(|reason| Unavailable::Cublas { reason, cuda })?;
        Ok(Self { cuda, gpus: (0..count).map(|_| OnceLock::new()).collect() })
    }

    fn open(&self, ordinal: usize) -> Result<Gpu, Unavailable> {
        let unusable = |error: Error| Unavailable::Gpu { reason: format!("on GPU {ordinal}, {error}") };
        let properties = Properties::of(ordinal).map_err(unusable)?;
        let stream = &*Box::leak(Box::new(Stream::new(ordinal, properties.device).map_err(unusable)?));
        let cublas =
            start_cublas(stream).map_err(|error| Unavailable::Cublas { reason: error.to_string(), cuda: self.cuda })?;
        Ok(Gpu {
            properties,
            stream,
            device_memory: Cache::leaked(stream, Kind::Device),
            pinned_memory: Cache::leaked(stream, Kind::Pinned),
            staging: Mutex::default(),
            cublas: Mutex::new(cublas),
            modules: Modules::default(),
        })
    }
}

impl Properties {
    fn of(ordinal: usize) -> Result<Self, Error> {
        let (mut device, mut name, mut memory) = (0, [0_u8; 256], 0);
        // SAFETY: each call writes one value, or no more of the name than there is room for.
        unsafe {
            driver!(cuDeviceGet(&mut device, ordinal as i32))?;
            driver!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))?;
            driver!(cuDeviceTotalMem_v2(&mut memory, device))?;
        }
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: writes one integer.
            unsafe { driver!(cuDeviceGetAttribute(&mut value, which, device)) }.map(|()| value as u32)
        };
        Ok(Self {
            device,
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
            memory,
            capability: (
                attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ),
            multiprocessors: attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
        })
    }
}

fn start_cublas(stream: &Stream) -> Result<Handle<cublasContext>, Error> {
    let (stream, mut handle) = (stream.bind()?, ptr::null_mut());
    // SAFETY: the first call writes the handle that the others take. Both libraries mean the same by a stream.
    unsafe {
        cublas!(cublasCreate_v2(&mut handle))?;
        cublas!(cublasSetStream_v2(handle, stream.cast()))?;
        // The default mode, which has no TF32, and a flag that keeps the partial sums of halves in f32.
        cublas!(cublasSetMathMode(handle, cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION))?;
    }
    Ok(Handle(handle))
}

impl Gpu {
    /// The number of GPUs, which is at least 1. The machine is probed once, silently.
    pub fn count() -> Result<usize, Unavailable> {
        Ok(Machine::get()?.gpus.len())
    }

    /// Opens a GPU, the first time that it is asked for.
    pub fn get(ordinal: usize) -> Result<&'static Self, Unavailable> {
        let machine = Machine::get()?;
        let gpu = machine.gpus.get(ordinal).ok_or_else(|| Unavailable::Gpu {
            reason: format!("there is no GPU {ordinal}, since the driver sees only {}", machine.gpus.len()),
        })?;
        gpu.get_or_init(|| machine.open(ordinal)).as_ref().map_err(Clone::clone)
    }

    pub fn ordinal(&self) -> usize {
        self.stream.ordinal
    }

    pub fn name(&self) -> &str {
        &self.properties.name
    }

    /// The GPU's memory in bytes.
    pub fn total_memory(&self) -> usize {
        self.properties.memory
    }

    /// The major and the minor version.
    pub fn compute_capability(&self) -> (u32, u32) {
        self.properties.capability
    }
}

impl std::fmt::Debug for Gpu {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "GPU {} ({})", self.ordinal(), self.name())
    }
}
