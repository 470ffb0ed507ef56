//! Devices: their names, and which of them this machine has.

pub mod guard;
pub mod transfer;

use std::fmt;
use std::str::FromStr;

use chainrt_kernels::Level;
use chainrt_kernels::cuda::{Gpu, Unavailable};

use crate::error::{Error, Result};

/// Where a tensor's elements are, or where an op runs. It displays as `CPU:0` or `GPU:1`.
///
/// `CPU:0` is the host. The other CPUs are logical: they have memory of their own but share the host's threads, and
/// count as devices, so that placement and the [`transfer_guard`](crate::transfer_guard) can be tried without a GPU.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Device {
    is_gpu: bool,
    ordinal: u8,
}

impl Device {
    /// The host, which is `CPU:0`.
    pub const HOST: Self = Self::cpu(0);

    /// The device `CPU:ordinal`.
    pub const fn cpu(ordinal: u8) -> Self {
        Self { is_gpu: false, ordinal }
    }

    /// The device `GPU:ordinal`, whether or not the machine has it.
    pub const fn gpu(ordinal: u8) -> Self {
        Self { is_gpu: true, ordinal }
    }

    /// Whether this is a CUDA device, whose memory the host cannot read.
    pub const fn is_gpu(self) -> bool {
        self.is_gpu
    }

    /// The machine's GPUs. If it has none, the error says what is missing: the driver, NVRTC, cuBLAS or the GPU.
    pub fn gpus() -> Result<Vec<Self>> {
        Self::gpu(0).open_gpu().map_err(|error| Error::Device(error.to_string()))?;
        Ok((0..=u8::MAX).take(Gpu::count().unwrap_or(0)).map(Self::gpu).collect())
    }

    /// Fails once a fault has left a GPU useless. Only a new process can use that GPU again.
    pub fn check_gpus() -> Result<()> {
        chainrt_kernels::cuda::Error::fatal().map_or(Ok(()), |fault| {
            Err(Error::Device(format!("a GPU has failed, and the process must be restarted: {fault}")))
        })
    }

    /// One line on what the device is.
    pub fn description(self) -> Result<String> {
        Ok(match self.open_gpu().map_err(|error| self.absence(&error))? {
            Some(gpu) => {
                let (major, minor) = gpu.compute_capability();
                format!("{}, {} MiB, compute capability {major}.{minor}", gpu.name(), gpu.total_memory() >> 20)
            }
            None if self == Self::HOST => format!("the host, with {}", instruction_set()?.name()),
            None => "a logical CPU".to_owned(),
        })
    }

    /// `None` for a CPU.
    #[doc(hidden)]
    pub fn open_gpu(self) -> Result<Option<&'static Gpu>, Unavailable> {
        self.is_gpu.then(|| Gpu::get(self.ordinal.into())).transpose()
    }

    #[doc(hidden)]
    pub fn absence(self, reason: &dyn fmt::Display) -> Error {
        Error::Device(format!("there is no device {self}: {reason}"))
    }

    #[doc(hidden)]
    pub fn ordinal(self) -> u8 {
        self.ordinal
    }

    #[doc(hidden)]
    pub fn cpu_ordinal(self) -> Option<usize> {
        (!self.is_gpu).then_some(self.ordinal.into())
    }

    /// A name is a list of parts, all of which may be left out: `/job:localhost/replica:0/task:0/device:GPU:1`.
    #[doc(hidden)]
    pub fn parse(name: &str) -> Option<Self> {
        let (name, mut device) = (name.to_ascii_lowercase(), None);
        for part in name.split('/').filter(|part| !part.is_empty()) {
            let part = part.strip_prefix("device:").unwrap_or(part);
            let (key, value) = part.split_once(':').unwrap_or((part, "*"));
            match (key, value) {
                ("job", "localhost" | "*") | ("replica" | "task", "0" | "*") => {}
                ("cpu" | "gpu" | "cuda", _) if device.is_none() => {
                    let ordinal = if value == "*" { 0 } else { value.parse().ok()? };
                    device = Some(Self { is_gpu: key != "cpu", ordinal });
                }
                _ => return None,
            }
        }
        Some(device.unwrap_or(Self::HOST))
    }
}

/// The best that the processor has, unless `CHAINRT_SIMD` names another.
pub fn instruction_set() -> Result<Level> {
    let Some(wanted) = std::env::var_os("CHAINRT_SIMD").filter(|wanted| !wanted.is_empty()) else {
        return Ok(Level::best());
    };
    let available = Level::available();
    available.iter().copied().find(|level| wanted == level.name()).ok_or_else(|| {
        let names: Vec<_> = available.iter().map(|level| level.name()).collect();
        Error::Invalid(format!("CHAINRT_SIMD is {wanted:?}, but this processor has only: {}", names.join(", ")))
    })
}

impl Default for Device {
    fn default() -> Self {
        Self::HOST
    }
}

impl FromStr for Device {
    type Err = Error;

    /// Takes any of TensorFlow's spellings, in either case: `GPU:0`, `/gpu:0`, `/device:GPU:0`, or one that begins
    /// `/job:localhost/replica:0/task:0`.
    fn from_str(name: &str) -> Result<Self> {
        Self::parse(name).ok_or_else(|| {
            Error::Device(format!("there is no device {name:?}: a name is CPU:N or GPU:N, on this machine"))
        })
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}:{}", if self.is_gpu { "GPU" } else { "CPU" }, self.ordinal))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_names_the_same_device() {
        let prefixes = ["", "/", "/device:", "/job:localhost/replica:0/task:0/", "/job:localhost/task:0/device:"];
        for (prefix, kind) in prefixes.iter().flat_map(|prefix| ["GPU", "gpu"].map(|kind| (prefix, kind))) {
            assert_eq!(Device::parse(&format!("{prefix}{kind}:3")), Some(Device::gpu(3)));
            assert_eq!(Device::parse(&format!("{prefix}{kind}:*")), Some(Device::gpu(0)));
        }
        for name in ["", "cpu", "/CPU:0", "/job:localhost"] {
            assert_eq!(Device::parse(name), Some(Device::HOST));
        }
    }

    #[test]
    fn other_kinds_and_other_machines_are_no_device() {
        for name in ["/TPU:0", "/job:worker/device:CPU:0", "/task:1/cpu:0", "GPU:-1", "GPU:256", "/cpu:0/gpu:0", "é"] {
            assert_eq!(Device::parse(name), None, "{name}");
        }
    }
}
