//! The operands that a kernel is given.

use std::borrow::Cow;
use std::ops::{Deref, Index};

use smallvec::SmallVec;

use super::{Fact, KernelDef};
use crate::Tensor;

/// The operands of one call, which have passed the kernel's shape rule. Index it to read one.
pub struct Args<'a> {
    operands: SmallVec<[Operand<'a>; 4]>,
    def: &'static KernelDef,
}

/// A tensor is large, so it stays with the caller unless the kernel takes it.
enum Operand<'a> {
    Shared(&'a Tensor),
    /// This is the operand's last use, so the kernel may take it or write over it.
    Owned(&'a mut Tensor),
    /// A tensor that the kernel has put in the operand's place.
    Replaced(Box<Tensor>),
}

impl Deref for Operand<'_> {
    type Target = Tensor;

    #[inline]
    fn deref(&self) -> &Tensor {
        match self {
            Self::Shared(tensor) => tensor,
            Self::Owned(tensor) => tensor,
            Self::Replaced(tensor) => tensor,
        }
    }
}

impl<'a> Args<'a> {
    #[inline]
    pub(super) fn new(def: &'static KernelDef, tensors: &'a mut [Cow<'_, Tensor>]) -> Self {
        let mut operands = SmallVec::new();
        for tensor in tensors {
            operands.push(match tensor {
                Cow::Borrowed(tensor) => Operand::Shared(tensor),
                Cow::Owned(tensor) => Operand::Owned(tensor),
            });
        }
        Self { operands, def }
    }

    /// The number of operands.
    #[inline]
    pub fn len(&self) -> usize {
        self.operands.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.operands.is_empty()
    }

    /// All the operands.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Tensor> + Clone {
        self.operands.iter().map(|operand| &**operand)
    }

    /// Takes an operand, to return it or to keep it. It must not be read again.
    #[inline]
    pub fn take(&mut self, index: usize) -> Tensor {
        match &mut self.operands[index] {
            Operand::Shared(tensor) => Tensor::clone(tensor),
            Operand::Owned(tensor) => std::mem::replace(*tensor, Tensor::placeholder()),
            Operand::Replaced(tensor) => std::mem::replace(&mut **tensor, Tensor::placeholder()),
        }
    }

    /// The operand, if this is its last use.
    #[inline]
    pub(super) fn owned(&self, index: usize) -> Option<&Tensor> {
        match &self.operands[index] {
            Operand::Shared(_) => None,
            owned => Some(owned),
        }
    }
}

#[doc(hidden)]
impl Args<'_> {
    pub fn put(&mut self, index: usize, tensor: Tensor) {
        match &mut self.operands[index] {
            Operand::Owned(place) => **place = tensor,
            operand => *operand = Operand::Replaced(Box::new(tensor)),
        }
    }

    /// An operand as the shape rule saw it, for helpers that serve both.
    #[inline]
    pub fn fact(&self, index: usize) -> Fact<'_> {
        Fact::of(&self[index]).named(self.def.name_of(index, self.len()))
    }

    pub fn facts(&self) -> SmallVec<[Fact<'_>; 4]> {
        (0..self.len()).map(|index| self.fact(index)).collect()
    }
}

impl Index<usize> for Args<'_> {
    type Output = Tensor;

    #[inline]
    fn index(&self, index: usize) -> &Tensor {
        &self.operands[index]
    }
}
