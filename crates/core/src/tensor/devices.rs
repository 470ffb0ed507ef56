//! Tensors that are not on the host.

use std::sync::Arc;

use chainrt_kernels::cuda::{Array, Element, Gpu, Span};

use super::storage::{Memory, Storage};
use super::{AllocationError, DType, Shape, Tensor, element_count};
use crate::Device;
use crate::memory::{GpuError, Metered};

#[derive(Clone, Copy)]
pub(super) struct Residence {
    /// For a handle, the device of what it refers to.
    device: Device,
    is_from_constants: bool,
}

impl Residence {
    pub const HOST: Self = Self { device: Device::HOST, is_from_constants: false };
}

#[doc(hidden)]
impl DType {
    /// What the kernels call it, unless it is complex or no number.
    pub fn element(self) -> Option<Element> {
        macro_rules! same_names {
            ($($name:ident)*) => {
                match self.stored_as() {
                    $(Self::$name => Some(Element::$name),)*
                    _ => None,
                }
            };
        }
        same_names!(F32 F16 BF16 F64 I8 U8 I16 U16 I32 U32 I64 U64 Bool)
    }
}

impl Tensor {
    /// The device that holds the elements.
    #[inline]
    pub fn device(&self) -> Device {
        self.residence.device
    }

    /// For a handle, or a tensor [without elements](Self::without_elements).
    #[doc(hidden)]
    pub fn with_residence(self, device: Device, is_from_constants: bool) -> Self {
        Self { residence: Residence { device, is_from_constants }, ..self }
    }

    /// As [`Self::allocate`]. Strings are on the host whatever the device.
    #[inline]
    pub(crate) fn allocate_on(
        device: Device,
        dtype: DType,
        shape: &[usize],
        allocator: &Arc<Metered>,
    ) -> Result<Self, AllocationError> {
        let mut tensor = match dtype.size() {
            Some(size) if device.is_gpu() && !shape.contains(&0) => {
                let len = element_count(shape)?;
                let bytes = len.checked_mul(size).ok_or_else(|| allocator.refusal(len as u128 * size as u128))?;
                let gpu = device.open_gpu().map_err(GpuError::from)?.expect("the device is a GPU");
                let storage = Storage::buffer(Memory::Gpu(allocator.lease_on(gpu, bytes)?));
                Self { dtype, residence: Residence::HOST, shape: Shape::from_slice(shape), len, storage }
            }
            _ => Self::allocate(dtype, shape, allocator)?,
        };
        if dtype != DType::String {
            tensor.residence.device = device;
        }
        Ok(tensor)
    }

    /// The GPU and the memory of a tensor that has elements on a GPU.
    #[inline]
    #[doc(hidden)]
    pub fn on_gpu(&self) -> Option<(&'static Gpu, Span<'_>)> {
        let Storage::Buffer(buffer, offset) = &self.storage else { return None };
        let Memory::Gpu(lease) = &buffer.memory else { return None };
        Some((lease.gpu, lease.allocation.span().part(*offset..offset + self.byte_len())))
    }

    /// The GPU memory of a kernel's operand or result. A tensor without elements has none.
    #[doc(hidden)]
    pub fn span(&self) -> Span<'_> {
        match self.on_gpu() {
            Some((_, span)) => span,
            None if self.is_empty() => Span::EMPTY,
            None => panic!("a tensor of {} on {} is given to a GPU", self.dtype, self.device()),
        }
    }

    /// As [`Self::span`], for a kernel that computes.
    #[doc(hidden)]
    pub fn array(&self) -> Array<'_> {
        Array::new(self.dtype.element().expect("the op's dtypes on a GPU are real"), self.span())
    }

    /// A tensor that nothing shares, ready to be written over. The host's memory learns of a write when it is
    /// borrowed, but a GPU's cannot, and would keep what was derived from its old elements.
    #[inline]
    #[doc(hidden)]
    pub fn claimed(mut self) -> Self {
        if self.device().is_gpu() {
            self.storage.claim();
        }
        self
    }

    pub(super) fn check_readable(&self) -> Result<(), String> {
        if self.device().is_gpu() {
            return Err(format!("the tensor is on {}; bring it to the host with device_get", self.device()));
        }
        Ok(())
    }

    /// Whether the program's constants and the shapes of its tensors decide the elements. The transfer guard lets
    /// such a tensor pass. This is kept up only in sessions that use devices.
    #[doc(hidden)]
    pub fn is_from_constants(&self) -> bool {
        self.residence.is_from_constants
    }

    #[doc(hidden)]
    pub fn set_from_constants(&mut self, is_from_constants: bool) {
        self.residence.is_from_constants = is_from_constants;
    }
}
