//! What holds a tensor's elements, and the Rust types that they are read as.

use std::any::Any;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use chainrt_dialect::Blob;
use half::{bf16, f16};
use num_complex::Complex;
use parking_lot::Mutex;

use super::small::SmallBuffer;
use super::{ByteString, DType, Tensor};
use crate::free_list;
use crate::memory::free_list::FreeList;
use crate::memory::{CountedVec, GpuLease, Lease};

/// A tensor of up to this many bytes needs no allocation.
pub const INLINE_BYTES: usize = 64;

/// `pub` only so that the sealed trait can name it; the module is private.
#[derive(Clone)]
pub enum Storage {
    Inline([u64; INLINE_BYTES / 8]),
    Small(SmallBuffer),
    /// A buffer, and the byte at which the tensor starts in it.
    Buffer(SharedBuffer, usize),
    Strings(Arc<CountedVec<ByteString>>),
    Objects(Arc<CountedVec<Object>>),
}

pub struct Buffer {
    pub(super) memory: Memory,
    /// Whether it outlives a call, so that what is derived from it is worth keeping.
    pub(super) is_weight: AtomicBool,
    pub(super) derived: Mutex<Vec<(Derivation, Tensor)>>,
}

/// The last owner of a buffer empties the `Arc`, and keeps it for the next buffer.
#[derive(Clone)]
pub struct SharedBuffer(Option<Arc<Option<Buffer>>>);

const EMPTIED: FreeList<Arc<Option<Buffer>>> = free_list!(Arc<Option<Buffer>>, 64);

impl SharedBuffer {
    fn new(buffer: Buffer) -> Self {
        let mut shared = EMPTIED.take().unwrap_or_default();
        *Arc::get_mut(&mut shared).expect("only an only owner keeps it") = Some(buffer);
        Self(Some(shared))
    }

    #[inline]
    pub(super) fn is_unique(&self) -> bool {
        self.0.as_ref().is_some_and(|shared| Arc::strong_count(shared) == 1)
    }

    /// `None` if it is shared.
    #[inline]
    pub(super) fn get_mut(&mut self) -> Option<&mut Buffer> {
        Arc::get_mut(self.0.as_mut()?)?.as_mut()
    }
}

impl Deref for SharedBuffer {
    type Target = Buffer;

    #[inline]
    fn deref(&self) -> &Buffer {
        self.0.as_deref().and_then(Option::as_ref).expect("it is emptied only when it is dropped")
    }
}

impl Drop for SharedBuffer {
    fn drop(&mut self) {
        if self.is_unique()
            && let Some(mut shared) = self.0.take()
            && let Some(buffer) = Arc::get_mut(&mut shared)
        {
            *buffer = None;
            EMPTIED.keep(shared);
        }
    }
}

pub(super) enum Memory {
    Leased(Lease),
    /// Shared with the program, and never written.
    Constant(Blob),
    /// The caller's, who may change it once a call is over. It is never written.
    Lent(Blob),
    Gpu(GpuLease),
}

/// Names a transform of a weight, with whatever else decides the result.
pub(super) type Derivation = (&'static str, smallvec::SmallVec<[usize; 8]>);

impl Storage {
    pub(super) fn buffer(memory: Memory) -> Self {
        let is_weight = matches!(memory, Memory::Constant(_)).into();
        Self::Buffer(SharedBuffer::new(Buffer { memory, is_weight, derived: Mutex::default() }), 0)
    }

    /// From the tensor's first byte to the end of what holds it, if the host can read that.
    #[inline]
    pub(super) fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Inline(words) => Some(bytemuck::cast_slice(words)),
            Self::Small(buffer) => Some(buffer.bytes()),
            _ => self.buffer_bytes(),
        }
    }

    /// The large cases are out of line, so that the small ones are cheap enough to inline everywhere.
    #[inline(never)]
    fn buffer_bytes(&self) -> Option<&[u8]> {
        let Self::Buffer(buffer, offset) = self else { return None };
        match &buffer.memory {
            Memory::Leased(lease) => Some(&lease.bytes()[*offset..]),
            Memory::Constant(blob) | Memory::Lent(blob) => Some(&blob[*offset..]),
            Memory::Gpu(_) => None,
        }
    }

    /// `None` also if anything else can see the bytes.
    #[inline]
    pub(super) fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        match self {
            Self::Inline(words) => Some(bytemuck::cast_slice_mut(words)),
            Self::Small(buffer) => buffer.bytes_mut(),
            _ => self.buffer_bytes_mut(),
        }
    }

    #[inline(never)]
    fn buffer_bytes_mut(&mut self) -> Option<&mut [u8]> {
        let Self::Buffer(buffer, offset) = self else { return None };
        let buffer = buffer.get_mut()?;
        let Memory::Leased(lease) = &mut buffer.memory else { return None };
        *buffer.is_weight.get_mut() = false;
        buffer.derived.get_mut().clear();
        Some(&mut lease.bytes_mut()[*offset..])
    }

    /// Prepares memory on a GPU for being written again. It does nothing if anything else can see the bytes.
    pub(super) fn claim(&mut self) {
        if let Self::Buffer(buffer, _) = self
            && let Some(buffer) = buffer.get_mut()
        {
            *buffer.is_weight.get_mut() = false;
            buffer.derived.get_mut().clear();
            if let Memory::Gpu(lease) = &mut buffer.memory {
                lease.allocation.claim();
            }
        }
    }
}

/// One element of a resource or variant tensor.
#[derive(Clone, Default)]
pub struct Object(Option<Arc<dyn Any + Send + Sync>>);

impl Object {
    pub fn new<T: Any + Send + Sync>(value: Arc<T>) -> Self {
        Self(Some(value))
    }

    /// Whether the two refer to one value.
    pub fn is(&self, other: &Self) -> bool {
        self.0.as_ref().zip(other.0.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(a, b))
    }

    /// A number that is the same for all that refer to one value, as long as that lives.
    pub fn address(&self) -> usize {
        self.0.as_ref().map_or(0, |value| Arc::as_ptr(value).addr())
    }

    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.downcast_ref()
    }

    /// The value, to be changed. If anything else refers to it, it is cloned first.
    pub fn make_mut<T: Any + Clone + Send + Sync>(&mut self) -> Option<&mut T> {
        if Arc::get_mut(self.0.as_mut()?).is_none() {
            *self = Self::new(Arc::new(self.get::<T>()?.clone()));
        }
        Arc::get_mut(self.0.as_mut()?)?.downcast_mut()
    }
}

/// A Rust type that a tensor's elements can be read as.
pub trait Element: Stored + Clone + Default + Send + Sync + 'static {
    /// The dtype of a tensor made from this type.
    const DTYPE: DType;
}

/// Seals [`Element`]. These do not look at the dtype.
pub trait Stored: Sized {
    fn view(storage: &Storage, len: usize) -> Option<&[Self]>;
    fn view_mut(storage: &mut Storage, len: usize) -> Option<&mut [Self]>;
}

macro_rules! plain_elements {
    ($($ty:ty => $dtype:ident,)*) => {$(
        impl Element for $ty {
            const DTYPE: DType = DType::$dtype;
        }

        impl Stored for $ty {
            #[inline]
            fn view(storage: &Storage, len: usize) -> Option<&[Self]> {
                bytemuck::try_cast_slice(storage.bytes()?.get(..len * size_of::<Self>())?).ok()
            }

            #[inline]
            fn view_mut(storage: &mut Storage, len: usize) -> Option<&mut [Self]> {
                bytemuck::try_cast_slice_mut(storage.bytes_mut()?.get_mut(..len * size_of::<Self>())?).ok()
            }
        }
    )*};
}

plain_elements! {
    f32 => F32, f64 => F64, f16 => F16, bf16 => BF16,
    i8 => I8, i16 => I16, i32 => I32, i64 => I64,
    u8 => U8, u16 => U16, u32 => U32, u64 => U64,
    Complex<f32> => Complex64, Complex<f64> => Complex128,
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl Stored for bool {
    #[inline]
    fn view(storage: &Storage, len: usize) -> Option<&[Self]> {
        let bytes = u8::view(storage, len)?;
        // SAFETY: only a bool tensor is read as `bool`, and its bytes are 0 or 1. They are cleared when it is made,
        // `Tensor::fill_bytes` normalises what it lets in, and every other way to write them goes through `&mut [bool]`.
        Some(unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), len) })
    }

    #[inline]
    fn view_mut(storage: &mut Storage, len: usize) -> Option<&mut [Self]> {
        let bytes = u8::view_mut(storage, len)?;
        // SAFETY: the bytes are 0 or 1, as `view` explains, and a `&mut [bool]` keeps them so.
        Some(unsafe { std::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), len) })
    }
}

macro_rules! boxed_elements {
    ($($ty:ty => $dtype:ident in $variant:ident,)*) => {$(
        impl Element for $ty {
            const DTYPE: DType = DType::$dtype;
        }

        impl Stored for $ty {
            fn view(storage: &Storage, _len: usize) -> Option<&[Self]> {
                if let Storage::$variant(items) = storage { Some(items) } else { None }
            }

            fn view_mut(storage: &mut Storage, _len: usize) -> Option<&mut [Self]> {
                if let Storage::$variant(items) = storage { Some(Arc::get_mut(items)?) } else { None }
            }
        }
    )*};
}

boxed_elements! {
    ByteString => String in Strings,
    Object => Resource in Objects,
}
