//! The one way from a device to another. It asks the guard first.

use std::collections::hash_map::Entry;
use std::io::Write;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::Device;
use crate::device::guard::{Direction, Levels, Verdict};
use crate::error::{Error, Result};
use crate::memory::Metered;
use crate::tensor::{DType, INLINE_BYTES, Tensor};

/// Why a copy is wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    /// An op has found the tensor on another device.
    Implicit,
    /// As in JAX, a put does not excuse a copy to the host.
    Put,
    Get,
    /// The runtime's own business, of which the guard knows nothing.
    Unguarded,
}

/// The guard's levels, and where its warnings go.
#[derive(Clone, Copy)]
pub struct Transfers<'a> {
    pub levels: Levels,
    pub warn: &'a (dyn Fn(&str) + Sync),
}

impl Transfers<'_> {
    /// `tensor` on the device `to`. Strings and handles stay where they are.
    pub fn copy(&self, tensor: &Tensor, to: Device, intent: Intent, allocator: &Arc<Metered>) -> Result<Tensor> {
        if tensor.device() == to || tensor.dtype().size().is_none() {
            return Ok(tensor.clone());
        }
        self.ask_guard(tensor, to, intent)?;
        // A weight is copied once, which is the reason that the guard is asked before the copy is looked for.
        let allocator = if tensor.is_weight() { Metered::system() } else { allocator };
        let copy = match small_constant(tensor, to) {
            Some(copy) => copy,
            None => tensor.kept_copy(to, || copy_elements(tensor, to, allocator)),
        }?;
        let mut copy = copy.reshaped(tensor.shape())?;
        copy.set_from_constants(tensor.is_from_constants());
        Ok(copy)
    }

    /// Logs or refuses the copy of a tensor of numbers to another device, without making it.
    pub fn ask_guard(&self, tensor: &Tensor, to: Device, intent: Intent) -> Result<()> {
        if intent == Intent::Unguarded || tensor.is_from_constants() {
            return Ok(());
        }
        let direction = Direction::between(tensor.device(), to);
        let excuse = if direction == Direction::DeviceToHost { Intent::Get } else { Intent::Put };
        let description = || {
            let sizes: Vec<String> = tensor.shape().iter().map(usize::to_string).collect();
            let (shape, dtype, from) = (sizes.join(","), jax_name(tensor.dtype()), tensor.device());
            format!("{direction} transfer: shape=({shape}), dtype={dtype}, device={from}, dst_device={to}")
        };
        match self.levels.verdict(direction, intent == excuse) {
            Verdict::Allow => {}
            Verdict::Log => (self.warn)(&description()),
            Verdict::Refuse => return Err(Error::Device(format!("Disallowed {}", description()))),
        }
        Ok(())
    }
}

fn jax_name(dtype: DType) -> String {
    match dtype {
        DType::Bool => "PRED".to_owned(),
        DType::Complex64 => "C64".to_owned(),
        DType::Complex128 => "C128".to_owned(),
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => dtype.name().replace('i', "S"),
        _ => dtype.name().to_uppercase(),
    }
}

/// The copy on a GPU of a constant that is stored inline, and so has no buffer to keep one with. It is found by its
/// bytes instead.
fn small_constant(tensor: &Tensor, to: Device) -> Option<Result<Tensor>> {
    /// Values that are computed from shapes may never repeat.
    const MAX_KEPT: usize = 4096;
    type Key = (Device, DType, SmallVec<[u8; INLINE_BYTES]>);
    static COPIES: LazyLock<Mutex<HashMap<Key, Tensor>>> = LazyLock::new(Mutex::default);

    let is_small = || tensor.device() == Device::HOST && (1..=INLINE_BYTES).contains(&tensor.bytes().len());
    (to.is_gpu() && tensor.is_from_constants() && is_small()).then(|| {
        let mut copies = COPIES.lock();
        if copies.len() >= MAX_KEPT {
            copies.clear();
        }
        Ok(match copies.entry((to, tensor.dtype(), tensor.bytes().into())) {
            Entry::Occupied(kept) => kept.get().clone(),
            Entry::Vacant(place) => place.insert(copy_elements(tensor, to, Metered::system())?).clone(),
        })
    })
}

fn copy_elements(tensor: &Tensor, to: Device, allocator: &Arc<Metered>) -> Result<Tensor> {
    let mut copy = Tensor::allocate_on(to, tensor.dtype(), tensor.shape(), allocator)?;
    let outcome = match (tensor.on_gpu(), copy.on_gpu()) {
        (Some(_), Some(_)) => return copy_elements(&copy_elements(tensor, Device::HOST, allocator)?, to, allocator),
        (None, Some((gpu, span))) => gpu.upload(tensor.bytes(), span),
        (Some((gpu, span)), None) => copy.fill_bytes(|bytes| gpu.download(span, bytes)),
        (None, None) => copy.fill_bytes(|bytes| {
            bytes.copy_from_slice(tensor.bytes());
            Ok(())
        }),
    };
    outcome.map_err(|error| Error::Device(format!("the copy from {} to {to} failed: {error}", tensor.device())))?;
    Ok(copy)
}

impl Tensor {
    /// The tensor on `device`. To the [`transfer_guard`](crate::transfer_guard) this is an explicit copy, unless it
    /// goes to the host, which is the job of [`Self::device_get`]. Strings stay on the host.
    pub fn device_put(&self, device: Device) -> Result<Self> {
        device.open_gpu().map_err(|error| device.absence(&error))?;
        self.copy_for_caller(device, Intent::Put)
    }

    /// The tensor on the host. To the [`transfer_guard`](crate::transfer_guard) this is an explicit copy.
    pub fn device_get(&self) -> Result<Self> {
        self.copy_for_caller(Device::HOST, Intent::Get)
    }

    /// Keeps elements that have been downloaded already, so that a copy to the host need not wait for them again.
    #[doc(hidden)]
    pub fn keep_host_copy(&self, copy: Self) {
        self.mark_as_weight();
        let _ = self.kept_copy(Device::HOST, || Ok(copy));
    }

    /// The copy on a device that a weight keeps. `make` gives it the first time, and every time for any other tensor.
    fn kept_copy(&self, to: Device, make: impl FnOnce() -> Result<Self>) -> Result<Self> {
        self.derived("copy", &[usize::from(to.is_gpu()), usize::from(to.ordinal())], make)
    }

    #[doc(hidden)]
    pub fn copy_for_caller(&self, to: Device, intent: Intent) -> Result<Self> {
        let warn = &|message: &str| drop(writeln!(std::io::stderr(), "warning: {message}"));
        Transfers { levels: Levels::current(), warn }.copy(self, to, intent, Metered::system())
    }
}
