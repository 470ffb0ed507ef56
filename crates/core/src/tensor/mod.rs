//! Tensors: dtype, shape and elements, and the formats that they are read from.

pub mod attribute;
mod bytes;
pub mod cast;
mod devices;
mod dim;
mod dispatch;
mod display;
mod dtype;
pub mod npy;
pub mod proto;
mod reuse;
mod rows;
mod small;
mod storage;
mod string;
pub mod summary;
mod tensor_type;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use chainrt_dialect::limits::MAX_RANK;
use smallvec::SmallVec;

use crate::error::{Error, KernelError, Result};
use crate::memory::{CountedVec, GpuError, Metered, OutOfMemory};
use devices::Residence;
use storage::{Memory, Storage};

pub use dim::Dim;
pub use dim::Dims;
pub use display::Bracketed;
pub use dtype::{DType, DTypes};
pub(crate) use reuse::{Signature, Template};
pub(crate) use small::SMALL_BYTES;
pub use storage::Element;
pub use storage::{INLINE_BYTES, Object};
pub use string::ByteString;
pub use tensor_type::TensorType;

pub use crate::{match_dtype, with_castable, with_slot};

pub type Shape = SmallVec<[usize; 4]>;

/// A dense array in row-major order. Cloning one shares its elements; nothing ever changes them under a holder.
///
/// ```
/// # use chainrt_core as chainrt;
/// use chainrt::{DType, Tensor};
///
/// let matrix = Tensor::new(&[2, 2], &[1_i32, 2, 3, 4])?.cast(DType::F32)?;
/// assert_eq!(matrix.shape(), [2, 2]);
/// assert_eq!(matrix.as_slice::<f32>().unwrap(), [1.0, 2.0, 3.0, 4.0]);
/// assert!(matrix.as_slice::<i32>().is_none());
/// # Ok::<(), chainrt::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    residence: Residence,
    shape: Shape,
    len: usize,
    storage: Storage,
}

/// Why a tensor could not be made.
#[derive(Debug, thiserror::Error)]
pub enum AllocationError {
    #[error("{0}")]
    OutOfMemory(#[from] OutOfMemory),
    #[error("{0}")]
    Gpu(#[from] GpuError),
    #[error("a tensor of rank {0} is beyond the limit of {MAX_RANK}")]
    Rank(usize),
    #[error("out of memory: the shape {} has more elements than can be counted", Bracketed(.0))]
    Overflow(Vec<usize>),
}

impl From<AllocationError> for Error {
    fn from(error: AllocationError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<AllocationError> for KernelError {
    fn from(error: AllocationError) -> Self {
        match error {
            AllocationError::OutOfMemory(error) | AllocationError::Gpu(GpuError::OutOfMemory(error)) => error.into(),
            _ => Self::new(error.to_string()),
        }
    }
}

/// The number of elements. Every product of some of the sizes also fits an `isize`, even when another size is 0.
pub fn element_count(shape: &[usize]) -> Result<usize, AllocationError> {
    if shape.len() > MAX_RANK {
        return Err(AllocationError::Rank(shape.len()));
    }
    let product = shape.iter().try_fold(1_isize, |product, &size| product.checked_mul(size.max(1).try_into().ok()?));
    let product = product.ok_or_else(|| AllocationError::Overflow(shape.to_vec()))?;
    Ok(if shape.contains(&0) { 0 } else { product as usize })
}

impl Tensor {
    /// A tensor of this shape, with a copy of `elements` in row-major order.
    pub fn new<T: Element>(shape: &[usize], elements: &[T]) -> Result<Self> {
        let wanted = element_count(shape)?;
        if wanted != elements.len() {
            return Err(Error::Invalid(format!(
                "the shape {} has {wanted} elements, but {} were given",
                Bracketed(shape),
                elements.len()
            )));
        }
        let mut tensor = Self::allocate(T::DTYPE, shape, Metered::system())?;
        tensor.values_mut().clone_from_slice(elements);
        Ok(tensor)
    }

    /// A tensor of zeros, `false` or empty strings.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        Ok(Self::allocate(dtype, shape, Metered::system())?)
    }

    /// A tensor of rank 0.
    #[inline]
    pub fn scalar<T: Element>(element: T) -> Self {
        let storage = match T::DTYPE {
            DType::String => Storage::Strings(Arc::new(vec![ByteString::default()].into())),
            DType::Resource => Storage::Objects(Arc::new(vec![Object::default()].into())),
            _ => Storage::Inline(Default::default()),
        };
        let mut tensor = Self { dtype: T::DTYPE, residence: Residence::HOST, shape: Shape::new(), len: 1, storage };
        tensor.values_mut()[0] = element;
        tensor
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether some axis has the size 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The elements, if they are of the type `T` and not on a GPU. Quantized elements are read as their integers.
    #[inline]
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        if self.dtype.stored_as() == T::DTYPE { T::view(&self.storage, self.len) } else { None }
    }

    /// The elements, if they are of the type `T` and no other tensor shares them.
    #[inline]
    pub fn as_mut_slice<T: Element>(&mut self) -> Option<&mut [T]> {
        if self.dtype.stored_as() == T::DTYPE { T::view_mut(&mut self.storage, self.len) } else { None }
    }

    /// The same elements in another shape, without a copy.
    #[inline]
    pub fn reshaped(self, shape: &[usize]) -> Result<Self> {
        if element_count(shape)? != self.len {
            return Err(Error::Invalid(format!("cannot reshape {} to {}", Bracketed(&self.shape), Bracketed(shape))));
        }
        Ok(Self { shape: Shape::from_slice(shape), ..self })
    }
}

/// What kernels use. The accessors panic on a wrong type: a kernel's shape rule has checked it by then.
#[doc(hidden)]
impl Tensor {
    /// Holds the place of an operand that was taken.
    #[inline]
    pub const fn placeholder() -> Self {
        Self {
            dtype: DType::Bool,
            residence: Residence::HOST,
            shape: Shape::new_const(),
            len: 1,
            storage: Storage::Inline([0; INLINE_BYTES / 8]),
        }
    }

    /// A dtype and a shape without the elements, for an op that reads none.
    pub fn without_elements(dtype: DType, shape: &[usize]) -> Option<Self> {
        Some(Self { dtype, shape: shape.into(), len: element_count(shape).ok()?, ..Self::placeholder() })
    }

    /// Numbers are left as the allocator had them; everything else gets its default.
    pub fn allocate(dtype: DType, shape: &[usize], allocator: &Arc<Metered>) -> Result<Self, AllocationError> {
        let len = element_count(shape)?;
        let storage = match dtype.size() {
            None if dtype == DType::String => Storage::Strings(defaults(len)?),
            None => Storage::Objects(defaults(len)?),
            Some(size) => match len.checked_mul(size).ok_or_else(|| allocator.refusal(len as u128 * size as u128))? {
                bytes if bytes <= allocator.max_bypassing_bytes() => {
                    let mut storage = Storage::small(bytes);
                    if dtype == DType::Bool {
                        storage.bytes_mut().unwrap_or_default()[..bytes].fill(0);
                    }
                    storage
                }
                bytes => {
                    let mut lease = allocator.lease(bytes)?;
                    if dtype == DType::Bool {
                        lease.bytes_mut()[..bytes].fill(0);
                    }
                    Storage::buffer(Memory::Leased(lease))
                }
            },
        };
        Ok(Self { dtype, residence: Residence::HOST, shape: Shape::from_slice(shape), len, storage })
    }

    #[inline]
    pub fn values<T: Element>(&self) -> &[T] {
        self.as_slice().unwrap_or_else(|| self.misread(T::DTYPE))
    }

    #[inline]
    pub fn values_mut<T: Element>(&mut self) -> &mut [T] {
        let dtype = self.dtype;
        self.as_mut_slice().unwrap_or_else(|| panic!("a tensor of {dtype} is shared, or written as {}", T::DTYPE))
    }

    /// The elements as any type of their size, or bools as bools, for ops that only move them. See [`with_slot`].
    #[inline]
    pub fn slots<T: Element>(&self) -> &[T] {
        T::view(&self.storage, self.len).filter(|_| self.has_slots::<T>()).unwrap_or_else(|| self.misread(T::DTYPE))
    }

    #[inline]
    pub fn slots_mut<T: Element>(&mut self) -> &mut [T] {
        assert!(self.has_slots::<T>());
        T::view_mut(&mut self.storage, self.len).expect("the tensor is not shared")
    }

    #[inline]
    fn has_slots<T: Element>(&self) -> bool {
        self.dtype.size() == T::DTYPE.size() && (self.dtype == DType::Bool) == (T::DTYPE == DType::Bool)
    }

    #[cold]
    fn misread(&self, wanted: DType) -> ! {
        panic!("a tensor of {} on {} is read as {wanted}", self.dtype, self.device())
    }

    /// The bytes of a numeric or bool tensor; nothing for any other.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.storage.bytes().unwrap_or_default()[..self.byte_len()]
    }

    /// The bytes of a numeric tensor that is not shared. It panics on bools, which must stay 0 or 1.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        assert!(self.dtype != DType::Bool, "the bytes of bools cannot be written");
        let len = self.byte_len();
        &mut self.storage.bytes_mut().unwrap_or_default()[..len]
    }

    #[inline]
    fn byte_len(&self) -> usize {
        self.len * self.dtype.size().unwrap_or(0)
    }

    /// Whether an op that owns this tensor may write its result over it.
    #[inline]
    pub fn can_be_overwritten(&self) -> bool {
        match &self.storage {
            Storage::Inline(_) => true,
            Storage::Small(buffer) => buffer.is_unique(),
            Storage::Buffer(buffer, _) => {
                let is_ours = match &buffer.memory {
                    Memory::Leased(lease) => !lease.is_from_explicit_allocator(),
                    Memory::Gpu(lease) => !lease.is_from_explicit_allocator() && !lease.allocation.is_in_a_graph(),
                    Memory::Constant(_) | Memory::Lent(_) => false,
                };
                is_ours && buffer.is_unique()
            }
            Storage::Strings(items) => Arc::strong_count(items) == 1,
            Storage::Objects(items) => Arc::strong_count(items) == 1,
        }
    }

    /// Says that the tensor outlives the call, so that [`Self::derived`] keeps what is made from it.
    #[inline]
    pub fn mark_as_weight(&self) {
        if let Storage::Buffer(buffer, _) = &self.storage
            && !self.is_lent()
        {
            buffer.is_weight.store(true, Relaxed);
        }
    }

    /// Lets the memory of a weight that is mapped from a file go, once it has been packed. It can still be read.
    pub fn release_pages(&self) {
        if matches!(&self.storage, Storage::Buffer(buffer, _) if matches!(buffer.memory, Memory::Constant(_))) {
            self.to_blob().release();
        }
    }

    #[inline]
    pub fn is_weight(&self) -> bool {
        matches!(&self.storage, Storage::Buffer(buffer, _) if buffer.is_weight.load(Relaxed))
    }

    /// True the first time that it is asked of a weight, and never of another tensor.
    pub fn is_first_use(&self) -> bool {
        let mut is_first = false;
        let Ok(_) = self.derived("used", &[], || {
            is_first = self.is_weight();
            Ok::<_, std::convert::Infallible>(Self::placeholder())
        });
        is_first
    }

    /// The result of `make`, which for a weight runs once for each `transform` and `parameters`, and is then kept
    /// for as long as the weight is unchanged.
    pub fn derived<E>(
        &self,
        transform: &'static str,
        parameters: &[usize],
        make: impl FnOnce() -> Result<Self, E>,
    ) -> Result<Self, E> {
        let (Storage::Buffer(buffer, offset), true) = (&self.storage, self.is_weight()) else { return make() };
        // What a graph computes has no value until the graph runs, and its operands may have changed by then.
        if self.device().is_gpu() && chainrt_kernels::cuda::is_recording() {
            return make();
        }
        let key = (transform, [*offset, self.len, self.dtype as usize].iter().chain(parameters).copied().collect());
        // The lock is held while `make` runs, so that concurrent first calls do not each make a copy.
        let mut derived = buffer.derived.lock();
        if let Some((_, found)) = derived.iter().find(|entry| entry.0 == key) {
            return Ok(found.clone());
        }
        let made = make()?;
        made.mark_as_weight();
        derived.push((key, made.clone()));
        Ok(made)
    }
}

/// The handles of strings and objects live on the heap, but must fit the machine like any tensor.
fn defaults<T: Clone + Default>(len: usize) -> Result<Arc<CountedVec<T>>, OutOfMemory> {
    let mut items = CountedVec::with_capacity(len)?;
    items.resize(len, T::default());
    Ok(Arc::new(items))
}

impl PartialEq for Tensor {
    /// Compares bits, so a NaN equals itself and the two zeros differ. Resources, variants and tensors on a GPU
    /// are never equal.
    fn eq(&self, other: &Self) -> bool {
        let same_elements = match self.dtype {
            DType::String => self.as_slice::<ByteString>() == other.as_slice(),
            _ if self.on_gpu().or(other.on_gpu()).is_some() => false,
            dtype => dtype.size().is_some() && self.bytes() == other.bytes(),
        };
        self.dtype == other.dtype && self.shape == other.shape && same_elements
    }
}
