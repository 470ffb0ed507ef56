//! Finding the GPUs, and opening one.

use std::sync::OnceLock;

use cudarc::driver::result::{self, device};
use cudarc::driver::sys::{self, CUdevice, CUdevice_attribute, CUresult};

use super::blas::{Blas, CublasLt};
use super::cache::{Cache, Kind};
use super::compiler::Nvrtc;
use super::error::DriverResult;
use super::modules::Modules;
use super::stream::Streams;
use super::{Error, Unavailable, libraries};

/// CUDA 13 has no code for a GPU of a lower compute capability than this.
const OLDEST_FOR_CUDA_13: (u32, u32) = (7, 5);

/// One GPU. Any thread may use it, and work that touches the same memory runs in the order in which it was queued.
pub struct Gpu {
    pub(super) properties: &'static Properties,
    pub(super) streams: &'static Streams,
    pub(super) device_memory: &'static Cache,
    pub(super) pinned_memory: &'static Cache,
    pub(super) blas: Blas,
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
    /// The newest major version of CUDA that suits the driver and every GPU.
    cuda: u32,
    nvrtc: Nvrtc,
    cublas: CublasLt,
    gpus: Vec<(Properties, OnceLock<Result<Gpu, Unavailable>>)>,
}

impl Machine {
    fn get() -> Result<&'static Self, Unavailable> {
        static MACHINE: OnceLock<Result<Machine, Unavailable>> = OnceLock::new();
        MACHINE.get_or_init(Self::probe).as_ref().map_err(Clone::clone)
    }

    fn probe() -> Result<Self, Unavailable> {
        libraries::load_driver().map_err(|reason| Unavailable::Driver { reason })?;
        let (driver, gpus) = match start_driver() {
            Ok((driver, gpus)) if !gpus.is_empty() => (driver, gpus),
            Ok(_) | Err(Error::Driver { code: CUresult::CUDA_ERROR_NO_DEVICE, .. }) => {
                return Err(Unavailable::Gpu { reason: "the driver sees none".into() });
            }
            Err(Error::Driver { code: CUresult::CUDA_ERROR_STUB_LIBRARY, .. }) => {
                let reason = "libcuda.so is a toolkit's stub, whose folder must be taken off LD_LIBRARY_PATH".into();
                return Err(Unavailable::Driver { reason });
            }
            Err(error) => return Err(Unavailable::Driver { reason: error.to_string() }),
        };
        let versions: &[u32] = match driver {
            ..=11 => return Err(Unavailable::Driver { reason: format!("the one installed is for CUDA {driver}") }),
            13.. if gpus.iter().all(|gpu| gpu.capability >= OLDEST_FOR_CUDA_13) => &[13, 12],
            _ => &[12],
        };
        let cuda = versions[0];
        Ok(Self {
            cuda,
            nvrtc: Nvrtc::load(versions).map_err(|reason| Unavailable::Nvrtc { reason, cuda })?,
            cublas: CublasLt::load(versions).map_err(|reason| Unavailable::Cublas { reason, cuda })?,
            gpus: gpus.into_iter().map(|properties| (properties, OnceLock::new())).collect(),
        })
    }

    fn open(&'static self, ordinal: usize) -> Result<Gpu, Unavailable> {
        let properties = &self.gpus[ordinal].0;
        let streams = Streams::leaked(ordinal, properties.device)
            .map_err(|error| Unavailable::Gpu { reason: format!("on GPU {ordinal}, {error}") })?;
        let blas = Blas::new(&self.cublas)
            .map_err(|error| Unavailable::Cublas { reason: error.to_string(), cuda: self.cuda })?;
        Ok(Gpu {
            properties,
            streams,
            device_memory: Cache::leaked(streams, Kind::Device { capacity: properties.memory }),
            pinned_memory: Cache::leaked(streams, Kind::Pinned),
            blas,
            modules: Modules::new(&self.nvrtc),
        })
    }
}

/// Gives the major version of CUDA that the driver is for, and its GPUs. The library has been loaded.
fn start_driver() -> Result<(i32, Vec<Properties>), Error> {
    result::init().of("cuInit")?;
    let mut version = 0;
    // SAFETY: the call writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result().of("cuDriverGetVersion")?;
    let count = device::get_count().of("cuDeviceGetCount")?;
    Ok((version / 1000, (0..count).map(Properties::of).collect::<Result<_, _>>()?))
}

impl Properties {
    fn of(ordinal: i32) -> Result<Self, Error> {
        let device = device::get(ordinal).of("cuDeviceGet")?;
        // SAFETY: the driver has just given this device.
        let attribute = |which| unsafe { device::get_attribute(device, which) }.of("cuDeviceGetAttribute");
        Ok(Self {
            device,
            name: device::get_name(device).of("cuDeviceGetName")?,
            // SAFETY: as above.
            memory: unsafe { device::total_mem(device) }.of("cuDeviceTotalMem")?,
            capability: (
                attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? as u32,
                attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)? as u32,
            ),
            multiprocessors: attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?.max(1) as usize,
        })
    }
}

impl Gpu {
    /// The number of GPUs, which is at least 1. The machine is probed once, silently.
    pub fn count() -> Result<usize, Unavailable> {
        Ok(Machine::get()?.gpus.len())
    }

    /// Opens a GPU, the first time that it is asked for.
    pub fn get(ordinal: usize) -> Result<&'static Self, Unavailable> {
        let machine = Machine::get()?;
        let (_, gpu) = machine.gpus.get(ordinal).ok_or_else(|| Unavailable::Gpu {
            reason: format!("there is no GPU {ordinal}, since the driver sees only {}", machine.gpus.len()),
        })?;
        gpu.get_or_init(|| machine.open(ordinal)).as_ref().map_err(Clone::clone)
    }

    pub fn ordinal(&self) -> usize {
        self.streams.ordinal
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
