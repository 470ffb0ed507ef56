//! What flows between steps.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use chainrt_core::kernel::{KernelError, TensorType};
use chainrt_core::memory::Metered;
use chainrt_core::memory::free_list::FreeList;
use chainrt_core::tensor::{Element, Tensor};
use chainrt_core::{ByteString, free_list};

#[derive(Clone, Default)]
pub(crate) enum Value {
    /// A chain, which has no content. It is also what an empty register holds.
    #[default]
    Chain,
    /// A `tf_tensor`. MLIR's scalars and `!tfrt.string` are tensors of rank 0 too, which are stored inline.
    Tensor(Tensor),
    /// A tensor handle that `corert` made itself. It differs from any other only in how it prints.
    /// It is boxed so that a value is no larger than a tensor, and moves without a call.
    HostTensor(Box<Tensor>),
    Allocator(Arc<Metered>),
    /// A value of a type that only its own dialect's instructions look into.
    Opaque(Arc<dyn Any + Send + Sync>),

    /// Stands in for a value of any type, and poisons whatever uses it.
    Error(Fault),
}

/// The verifier has checked the types of operands, so these panic only on a fault of ours.
impl Value {
    #[inline]
    pub fn tensor(&self) -> &Tensor {
        match self {
            Self::Tensor(tensor) => tensor,
            Self::HostTensor(tensor) => tensor,
            _ => self.is_no_tensor(),
        }
    }

    #[inline]
    pub fn into_tensor(self) -> Tensor {
        match self {
            Self::Tensor(tensor) => tensor,
            Self::HostTensor(tensor) => *tensor,
            _ => self.is_no_tensor(),
        }
    }

    /// The tensor that a register holds, or a new one, for a routine to make its result of.
    #[inline(always)]
    pub(super) fn as_reusable_tensor(&mut self) -> &mut Tensor {
        if !matches!(self, Self::Tensor(_)) {
            *self = Self::Tensor(Tensor::placeholder());
        }
        let Self::Tensor(tensor) = self else { unreachable!("it has just been made one") };
        tensor
    }

    /// Drops a value that nothing will read again. A small tensor stays, so that the next result can take its memory.
    #[inline(always)]
    pub(super) fn release(&mut self) {
        if !matches!(self, Self::Tensor(tensor) if tensor.is_small()) {
            *self = Self::Chain;
        }
    }

    pub fn scalar<T: Element>(&self) -> T {
        self.tensor().values::<T>()[0].clone()
    }

    #[cold]
    fn is_no_tensor(&self) -> ! {
        panic!("expected a tensor, but the value is {self}")
    }
}

impl Value {
    pub fn host_tensor(tensor: Tensor) -> Self {
        Self::HostTensor(Box::new(tensor))
    }

    pub fn opaque(value: impl Any + Send + Sync) -> Self {
        Self::Opaque(Arc::new(value))
    }

    /// `noun` is for the error: "a counter".
    pub fn downcast<T: Any>(&self, noun: &str) -> Result<&T, String> {
        let opaque = if let Self::Opaque(opaque) = self { opaque.downcast_ref() } else { None };
        opaque.ok_or_else(|| format!("the operand is not {noun}"))
    }

    /// The last of the values that is an error.
    #[inline]
    pub fn last_fault<'a>(values: impl IntoIterator<Item = &'a Self>) -> Option<Fault> {
        let mut last = None;
        for value in values {
            if let Self::Error(fault) = value {
                last = Some(fault);
            }
        }
        last.cloned()
    }
}

const LISTS: FreeList<Vec<Value>> = free_list!(Vec<Value>, 64);

impl Value {
    /// An empty list, which mostly has room already.
    pub fn list() -> Vec<Self> {
        LISTS.take().unwrap_or_default()
    }

    /// Drops the values, and keeps the list for [`Self::list`].
    pub fn recycle(mut list: Vec<Self>) {
        const MAX_KEPT_LEN: usize = 1024;
        list.clear();
        if (1..=MAX_KEPT_LEN).contains(&list.capacity()) {
            LISTS.keep(list);
        }
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

macro_rules! from_scalars {
    ($($ty:ty),*) => {$(
        impl From<$ty> for Value {
            fn from(scalar: $ty) -> Self {
                Self::Tensor(Tensor::scalar(scalar))
            }
        }
    )*};
}

from_scalars!(bool, i32, i64, ByteString);

#[derive(Clone, Debug)]
pub(crate) enum Fault {
    /// The op that failed, and the message that it has reported.
    Failed(chainrt_dialect::Op, Arc<KernelError>),
    Cancelled,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(_, error) => error.fmt(f),
            Self::Cancelled => f.write_str("Cancelled"),
        }
    }
}

impl fmt::Display for Value {
    /// Writes the value in brief, for listings.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Chain => f.write_str("chain"),
            Self::Tensor(_) | Self::HostTensor(_) if self.tensor().len() <= 4 => write!(f, "{:?}", self.tensor()),
            Self::Opaque(_) => f.write_str("opaque"),
            Self::Tensor(_) | Self::HostTensor(_) => TensorType::of(self.tensor()).fmt(f),
            Self::Allocator(_) => f.write_str("allocator"),

            Self::Error(fault) => write!(f, "<<error: {fault}>>"),
        }
    }
}
