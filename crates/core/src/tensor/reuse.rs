//! Turning a tensor that is no longer needed into a new one, in place.

use std::sync::Arc;

use super::devices::Residence;
use super::small::{SMALL_BYTES, SmallBuffer};
use super::storage::Storage;
use super::{AllocationError, DType, INLINE_BYTES, Shape, Tensor, element_count};
use crate::memory::Metered;

/// The most axes that a [`Shape`] holds without the heap.
const INLINE_RANK: usize = 4;

/// The dtype and the shape of a small tensor of numbers or bools, with all that allocating one would compute from them.
#[derive(Clone, Debug)]
pub(crate) struct Template {
    dtype: DType,
    rank: u8,
    sizes: [usize; INLINE_RANK],
    len: u16,
    bytes: u16,
}

impl Template {
    /// `None` if the dtype has no fixed size, the shape would need the heap, or the tensor has 64 KiB or more.
    pub fn new(dtype: DType, shape: &[usize]) -> Option<Self> {
        let mut sizes = [0; INLINE_RANK];
        sizes.get_mut(..shape.len())?.copy_from_slice(shape);
        let len = u16::try_from(element_count(shape).ok()?).ok()?;
        let bytes = (usize::from(len) * dtype.size()?).try_into().ok()?;
        Some(Self { dtype, rank: shape.len() as u8, sizes, len, bytes })
    }
}

/// A tensor's dtype and shape in one word, so that types compare without a branch.
///
/// If a tensor [has an exact signature](Tensor::exact_signature), only tensors of its type have the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Signature(u64);

/// The bits of a signature for the number of elements, and for each size.
const SIZE_BITS: u32 = 12;
const MAX_SIZE: usize = (1 << SIZE_BITS) - 1;

impl Tensor {
    /// The low bits hold the number of elements, which with three sizes decides the fourth. Where two tensors agree in
    /// them and one has an exact signature, no size of the other can overflow its field either.
    #[inline(always)]
    pub(crate) fn signature(&self) -> Signature {
        let shape = self.shape();
        let sizes = if shape.is_empty() { &[1] } else { shape };
        let size = |axis: usize| sizes[axis.min(sizes.len() - 1)] as u64;
        let sizes = size(0) | size(1) << SIZE_BITS | size(2) << (2 * SIZE_BITS);
        let kind = self.dtype as u64 | (shape.len() as u64) << 8;
        Signature(self.len.min(MAX_SIZE) as u64 | kind << SIZE_BITS | sizes << (SIZE_BITS + 16))
    }

    pub(crate) fn exact_signature(&self) -> Option<Signature> {
        ((1..MAX_SIZE).contains(&self.len) && self.rank() <= INLINE_RANK).then(|| self.signature())
    }

    /// Makes this a tensor of the template's type with arbitrary elements, in its old memory if that will do.
    #[inline(always)]
    pub(crate) fn reuse_for(&mut self, template: &Template, allocator: &Arc<Metered>) -> Result<(), AllocationError> {
        let Template { dtype, rank, .. } = *template;
        let (len, bytes) = (usize::from(template.len), usize::from(template.bytes));
        if bytes > allocator.max_bypassing_bytes() {
            *self = Self::allocate(dtype, &template.sizes[..rank.into()], allocator)?;
            return Ok(());
        }
        let has_room = match &self.storage {
            Storage::Inline(_) => bytes <= INLINE_BYTES,
            Storage::Small(buffer) => bytes <= buffer.bytes().len() && buffer.is_unique(),
            _ => false,
        };
        if !has_room {
            self.storage = Storage::small(bytes);
        }
        if dtype == DType::Bool {
            match &mut self.storage {
                Storage::Inline(words) => *words = Default::default(),
                other => other.bytes_mut().unwrap_or_default()[..bytes].fill(0),
            }
        }
        self.dtype = dtype;
        self.residence = Residence::HOST;
        self.shape = Shape::from_buf_and_len(template.sizes, rank.into());
        self.len = len;
        Ok(())
    }

    /// Whether the tensor holds so little that keeping it for [`Self::reuse_for`] wastes nothing.
    #[doc(hidden)]
    #[inline]
    pub fn is_small(&self) -> bool {
        matches!(self.storage, Storage::Inline(_) | Storage::Small(_))
    }
}

impl Storage {
    /// Memory from no allocator, for up to [`SMALL_BYTES`] arbitrary bytes.
    #[inline]
    pub(super) fn small(bytes: usize) -> Self {
        debug_assert!(bytes <= SMALL_BYTES);
        if bytes <= INLINE_BYTES { Self::Inline(Default::default()) } else { Self::Small(SmallBuffer::new(bytes)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reused(mut tensor: Tensor, dtype: DType, shape: &[usize]) -> Tensor {
        let pool = crate::memory::Allocators::new(None).host;
        tensor.reuse_for(&Template::new(dtype, shape).unwrap(), &pool).unwrap();
        tensor
    }

    #[test]
    fn a_buffer_is_reused_only_if_nothing_else_holds_it() {
        let mut first = reused(Tensor::placeholder(), DType::F32, &[40]);
        first.values_mut::<f32>().fill(1.0);
        let mut second = reused(first.clone(), DType::I32, &[5, 8]);
        second.values_mut::<i32>().fill(2);
        assert_eq!(first.values::<f32>(), [1.0; 40]);
        let address = first.bytes().as_ptr();
        assert_eq!(reused(first, DType::I64, &[3, 6]).bytes().as_ptr(), address);
    }

    #[test]
    fn an_exact_signature_belongs_to_one_type() {
        let sizes = [0, 1, 2, 3, 6, 4096, 4098];
        let mut shapes = vec![vec![]];
        for start in 0..if cfg!(miri) { 10 } else { 2801 } {
            let longer: Vec<Vec<usize>> = sizes.iter().map(|&size| [&shapes[start][..], &[size]].concat()).collect();
            shapes.extend(longer);
        }
        let tensors = shapes.iter().flat_map(|shape| [DType::F32, DType::I32].map(|dtype| (dtype, shape)));
        let tensors: Vec<_> = tensors.filter_map(|(dtype, shape)| Tensor::without_elements(dtype, shape)).collect();
        let mut owners = foldhash::HashMap::<u64, usize>::default();
        tensors.iter().for_each(|tensor| *owners.entry(tensor.signature().0).or_default() += 1);
        for tensor in tensors.iter().filter(|tensor| tensor.exact_signature().is_some()) {
            assert_eq!(owners[&tensor.signature().0], 1, "{:?}", tensor.shape());
        }
    }

    #[test]
    fn zeros_do_not_show_what_a_freed_buffer_held() {
        for len in [1, 20, 100, 200] {
            reused(Tensor::placeholder(), DType::F32, &[len]).values_mut::<f32>().fill(1.0);
            assert_eq!(Tensor::zeros(DType::F32, &[len]).unwrap().values::<f32>(), vec![0.0; len]);
        }
    }

    #[test]
    fn old_bytes_are_never_read_as_bools() {
        for len in [2, 100, 600] {
            let mut bytes = reused(Tensor::placeholder(), DType::U8, &[len]);
            bytes.values_mut::<u8>().fill(0xfe);
            assert_eq!(reused(bytes, DType::Bool, &[len]).values::<bool>(), vec![false; len]);
        }
    }
}
