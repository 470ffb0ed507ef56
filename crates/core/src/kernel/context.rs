//! The memory, threads and devices that a kernel is lent when it runs.

use std::io::Write;
use std::sync::Arc;

use chainrt_kernels::Cpu;
use chainrt_kernels::cuda::{self, Cuda, Gpu, Temporary, Workspace};
use parking_lot::Mutex;

use super::{Args, KernelError, KernelResult, Resources, TensorType};
use crate::Device;
use crate::device::transfer::{Intent, Transfers};
use crate::memory::{Allocators, Metered};
use crate::tensor::{DType, Element, Tensor, cast, with_slot};

/// What the runtime lends to every kernel.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub cpu: Cpu<'a>,
    pub device: Device,
    pub allocator: &'a Arc<Metered>,
    pub devices: &'a Allocators,
    pub transfers: Transfers<'a>,
    pub resources: &'a Resources,
    pub printer: &'a Mutex<dyn Write + Send>,
    pub allows_tf32: bool,
}

/// A kernel's way to memory and threads.
pub struct Context<'a> {
    #[doc(hidden)]
    pub cpu: Cpu<'a>,
    #[doc(hidden)]
    pub resources: &'a Resources,
    #[doc(hidden)]
    pub printer: &'a Mutex<dyn Write + Send>,
    device: Device,
    allocator: &'a Arc<Metered>,
    devices: &'a Allocators,
    #[doc(hidden)]
    pub transfers: Transfers<'a>,
    results: &'a [TensorType],
    keeps_derived: bool,
    allows_tf32: bool,
}

impl<'a> Context<'a> {
    #[doc(hidden)]
    #[inline]
    pub fn new(environment: Environment<'a>, results: &'a [TensorType]) -> Self {
        let Environment { cpu, device, allocator, devices, transfers, resources, printer, allows_tf32 } = environment;
        Self {
            cpu,
            resources,
            printer,
            device,
            allocator,
            devices,
            transfers,
            results,
            keeps_derived: true,
            allows_tf32,
        }
    }

    /// What the kernel was lent, for one that runs other kernels.
    #[doc(hidden)]
    pub fn environment(&self) -> Environment<'a> {
        let Self { cpu, device, allocator, devices, transfers, resources, printer, allows_tf32, .. } = *self;
        Environment { cpu, device, allocator, devices, transfers, resources, printer, allows_tf32 }
    }

    /// A context that takes all memory from `allocator`, and in which [`Self::derived`] keeps nothing.
    #[doc(hidden)]
    pub fn transient(&self, allocator: &'a Arc<Metered>) -> Self {
        Self { allocator, keeps_derived: false, ..*self }
    }

    /// The device on which the op runs. Results must be there, as those of [`Self::output`] and [`Self::allocate`] are.
    #[inline]
    pub fn device(&self) -> Device {
        self.device
    }

    /// The way to queue work, if the op runs on a GPU. Temporaries come from the op's allocator.
    #[inline]
    #[doc(hidden)]
    pub fn gpu(&self) -> Option<Cuda<'_>> {
        Some(Cuda::new(self.device.open_gpu().ok()??, self, self.allows_tf32))
    }

    /// A number that the kernel itself supplies, on the op's device.
    #[doc(hidden)]
    pub fn constant(&self, number: f32) -> KernelResult<Tensor> {
        let mut scalar = Tensor::scalar(number);
        scalar.set_from_constants(true);
        self.fetch(&scalar)
    }

    /// A tensor that is no operand, such as one that the kernel keeps, on the op's device. If that takes a copy, the
    /// transfer guard sees it as implicit.
    pub fn fetch(&self, tensor: &Tensor) -> KernelResult<Tensor> {
        self.send(tensor, self.device, Intent::Implicit)
    }

    #[doc(hidden)]
    pub fn send(&self, tensor: &Tensor, to: Device, intent: Intent) -> KernelResult<Tensor> {
        if tensor.device() == to {
            return Ok(tensor.clone());
        }
        Ok(self.transfers.copy(tensor, to, intent, &self.devices.allocator(to))?)
    }

    /// A tensor of the type that the shape rule gave for result `index`. Every element must be written.
    #[inline]
    pub fn output(&self, index: usize) -> KernelResult<Tensor> {
        self.allocate(self.results[index].dtype, self.output_shape(index)?)
    }

    /// The shape that the rule gave for result `index`. It is an error if the rule left a size unknown.
    #[inline]
    pub fn output_shape(&self, index: usize) -> KernelResult<&'a [usize]> {
        self.results[index].sizes()
    }

    /// A temporary, or a result whose shape depends on the data, from the op's allocator. Its numbers are arbitrary.
    #[inline]
    pub fn allocate(&self, dtype: DType, shape: &[usize]) -> KernelResult<Tensor> {
        Ok(Tensor::allocate_on(self.device, dtype, shape, self.allocator)?)
    }

    /// A tensor of rank 0 from the op's allocator, for an op on a CPU.
    #[doc(hidden)]
    pub fn scalar<T: Element>(&self, value: T) -> KernelResult<Tensor> {
        let mut out = self.allocate(T::DTYPE, &[])?;
        out.values_mut()[0] = value;
        Ok(out)
    }

    /// Cuts `items` into runs of whole rows of `row_len`, and calls `task` on the session's threads with the index of
    /// a run's first row and the run. `cost` is roughly the number of simple operations in one row.
    pub fn for_rows<T: Send>(
        &self,
        items: &mut [T],
        row_len: usize,
        cost: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) {
        self.cpu.for_rows(items, row_len, cost, task);
    }

    /// Result 0, which is the first of the `candidates` that nothing else refers to, if one has the right dtype and
    /// size. Its index is given too; it has been taken from `args`, and still has its elements.
    #[doc(hidden)]
    pub fn output_over(&self, args: &mut Args<'_>, candidates: &[usize]) -> KernelResult<(Tensor, Option<usize>)> {
        let (dtype, shape) = (self.results[0].dtype, self.output_shape(0)?);
        let fits = |tensor: &Tensor| {
            tensor.dtype() == dtype
                && tensor.shape() == shape
                && tensor.device() == self.device
                && tensor.can_be_overwritten()
        };
        let is_free = |&index: &usize| args.owned(index).is_some_and(fits);
        match candidates.iter().copied().find(is_free).filter(|_| !self.allocator.is_explicit) {
            Some(index) => Ok((args.take(index).claimed(), Some(index))),
            None => Ok((self.allocate(dtype, shape)?, None)),
        }
    }

    /// `tensor` itself if nothing else refers to it, and otherwise a copy: either way it can be written.
    #[doc(hidden)]
    pub fn writable(&self, tensor: Tensor) -> KernelResult<Tensor> {
        if tensor.can_be_overwritten() && !self.allocator.is_explicit {
            Ok(tensor.claimed())
        } else {
            self.copy(&tensor)
        }
    }

    #[doc(hidden)]
    pub fn copy(&self, tensor: &Tensor) -> KernelResult<Tensor> {
        let mut copy = self.allocate(tensor.dtype(), tensor.shape())?;
        if let (Some((gpu, from)), Some((_, to))) = (tensor.on_gpu(), copy.on_gpu()) {
            gpu.copy(from, to)?;
            return Ok(copy);
        }
        with_slot!(tensor.dtype(), T => {
            let source = tensor.slots::<T>();
            self.for_rows(copy.slots_mut::<T>(), 64, 16, |first, part| part.clone_from_slice(&source[first * 64..][..part.len()]));
        });
        Ok(copy)
    }

    /// `tensor` in another numeric dtype; itself if it has that dtype.
    #[doc(hidden)]
    pub fn cast(&self, tensor: &Tensor, dtype: DType) -> KernelResult<Tensor> {
        if tensor.dtype() == dtype {
            return Ok(tensor.clone());
        }
        let mut out = self.allocate(dtype, tensor.shape())?;
        if let Some(gpu) = self.gpu() {
            gpu.cast(tensor.array(), None, out.array())?;
            return Ok(out);
        }
        let is_numeric = cast::convert(self.cpu, tensor, &mut out);
        is_numeric
            .then_some(out)
            .ok_or_else(|| KernelError::new(format!("cannot convert {} to {dtype}", tensor.dtype())))
    }

    /// What `make` gives, kept for later calls if `source` is a weight. `transform` and `parameters` must identify
    /// it. What is kept is no temporary, and so does not come from the op's allocator.
    #[doc(hidden)]
    pub fn derived(
        &self,
        source: &Tensor,
        transform: &'static str,
        parameters: &[usize],
        make: impl FnOnce(&Context<'_>) -> KernelResult<Tensor>,
    ) -> KernelResult<Tensor> {
        if !self.keeps_derived {
            return make(self);
        }
        let allocator = if source.is_weight() { Metered::system() } else { self.allocator };
        source.derived(transform, parameters, || make(&Context { allocator, ..*self }))
    }
}

impl Workspace for Context<'_> {
    fn temporary(&self, gpu: &'static Gpu, bytes: usize) -> Result<Temporary, cuda::Error> {
        Ok(Box::new(self.allocator.lease_on(gpu, bytes).map_err(|error| cuda::Error::Refused(error.to_string()))?))
    }
}
