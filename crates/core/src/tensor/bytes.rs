//! Tensors from bytes that are not theirs, and back.

use chainrt_dialect::Blob;

use super::devices::Residence;
use super::storage::{Memory, Storage};
use super::{AllocationError, Bracketed, DType, INLINE_BYTES, Tensor, element_count};
use crate::error::{Error, Result};
use crate::memory::Metered;

impl Tensor {
    /// A tensor of numbers or bools that reads its elements, in row-major order, where `owner` has them. They are
    /// copied only if they are few, misaligned or bools.
    ///
    /// No result of a call refers to them, and no program keeps them, so one buffer can serve call after call.
    pub fn borrowing(dtype: DType, shape: &[usize], owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        let size = dtype.size().ok_or_else(|| Error::Invalid(format!("a tensor of {dtype} is not made of bytes")))?;
        let (wanted, found) = (element_count(shape)?.saturating_mul(size), owner.as_ref().len());
        if wanted != found {
            return Err(Error::Invalid(format!(
                "{dtype}{} has {wanted} bytes, but {found} were given",
                Bracketed(shape)
            )));
        }
        Ok(Self::over(dtype, shape, &Blob::new(owner), Memory::Lent)?)
    }

    /// The tensor itself, or a copy if it comes from [`Self::borrowing`].
    pub fn into_owned(self) -> Result<Self> {
        if self.is_lent() { self.copied() } else { Ok(self) }
    }

    /// The elements as bytes, if they are numbers or bools and not on a GPU.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        self.storage.bytes()?.get(..self.byte_len())
    }

    #[inline]
    #[doc(hidden)]
    pub fn is_lent(&self) -> bool {
        matches!(&self.storage, Storage::Buffer(buffer, _) if matches!(buffer.memory, Memory::Lent(_)))
    }

    fn copied(&self) -> Result<Self> {
        Self::from_bytes(self.dtype, &self.shape, |bytes| {
            bytes.copy_from_slice(self.bytes());
            Ok(())
        })
    }

    /// A numeric or bool tensor whose bytes `fill` writes.
    #[doc(hidden)]
    pub fn from_bytes<E: From<AllocationError>>(
        dtype: DType,
        shape: &[usize],
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<Self, E> {
        let mut tensor = Self::allocate(dtype, shape, Metered::system())?;
        tensor.fill_bytes(fill)?;
        Ok(tensor)
    }

    /// Lets `fill` write anything over the bytes of a numeric or bool tensor that is not shared.
    #[doc(hidden)]
    pub fn fill_bytes<E>(&mut self, fill: impl FnOnce(&mut [u8]) -> Result<(), E>) -> Result<(), E> {
        /// Makes each byte 0 or 1 when it is dropped, so also if `fill` panics.
        struct Bools<'a>(&'a mut [u8]);

        impl Drop for Bools<'_> {
            fn drop(&mut self) {
                self.0.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
            }
        }

        let size = self.byte_len();
        let bytes = &mut self.storage.bytes_mut().unwrap_or_default()[..size];
        if self.dtype == DType::Bool { fill(Bools(bytes).0) } else { fill(bytes) }
    }

    /// A numeric or bool tensor over a constant of exactly its size, without a copy where that is possible.
    #[doc(hidden)]
    pub fn from_blob(dtype: DType, shape: &[usize], blob: &Blob) -> Result<Self, AllocationError> {
        Self::over(dtype, shape, blob, Memory::Constant)
    }

    fn over(dtype: DType, shape: &[usize], blob: &Blob, memory: fn(Blob) -> Memory) -> Result<Self, AllocationError> {
        // A `complex64` is moved as a `u64`, so its size counts and not that of its parts.
        let alignment = dtype.size().unwrap_or(1).min(align_of::<u64>());
        if blob.len() <= INLINE_BYTES || dtype == DType::Bool || !blob.as_ptr().addr().is_multiple_of(alignment) {
            return Self::from_bytes(dtype, shape, |bytes| {
                bytes.copy_from_slice(blob);
                Ok(())
            });
        }
        Ok(Self {
            dtype,
            residence: Residence::HOST,
            shape: shape.into(),
            len: element_count(shape)?,
            storage: Storage::buffer(memory(blob.clone())),
        })
    }

    /// The bytes of a numeric or bool tensor on the host, without a copy.
    #[doc(hidden)]
    pub fn to_blob(&self) -> Blob {
        struct Elements(Tensor);

        impl AsRef<[u8]> for Elements {
            fn as_ref(&self) -> &[u8] {
                self.0.bytes()
            }
        }

        let shared = match &self.storage {
            Storage::Buffer(buffer, offset) if let Memory::Constant(blob) = &buffer.memory => {
                blob.part(*offset..offset + self.byte_len())
            }
            _ => None,
        };
        shared.unwrap_or_else(|| Blob::new(Elements(self.clone())))
    }
}
