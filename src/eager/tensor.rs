//! Tensors that have an identity, by which tapes know them.

use std::fmt;
use std::ops::{Add, Div, Mul, Neg, Sub};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use chainrt_core::device::transfer::Intent;
use chainrt_core::kernel::Attrs;
use parking_lot::Mutex;

use super::{Op, call};
use crate::{Device, Result, Tensor};

/// A [`Tensor`] that tapes can follow. A clone is the same tensor to them; one made from an equal value is another.
///
/// References to two of them have the arithmetic operators, which give a [`Result`].
#[derive(Clone)]
pub struct EagerTensor {
    pub(super) value: Tensor,
    pub(super) origin: Arc<Origin>,
    /// Among the results of its op.
    pub(super) index: usize,
}

/// What all the results of one op share, so that a record of the op lives as long as any of them.
pub(super) struct Origin {
    /// A later origin has a greater id.
    pub id: u64,
    keepers: Mutex<Vec<Weak<dyn Keeper>>>,
}

/// Holds something for an origin, until that is dropped.
pub(super) trait Keeper: Send + Sync {
    /// Gives back the tensors that it held, which must not be dropped under its lock.
    fn forget(&self, origin: u64) -> Vec<EagerTensor>;
}

impl Origin {
    pub fn new() -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { id: NEXT_ID.fetch_add(1, Relaxed), keepers: Mutex::default() })
    }

    pub fn add_keeper(&self, keeper: &Arc<impl Keeper + 'static>) {
        let (keeper, mut keepers) = (Arc::downgrade(keeper) as Weak<dyn Keeper>, self.keepers.lock());
        keepers.retain(|known| known.strong_count() > 0 && !known.ptr_eq(&keeper));
        keepers.push(keeper);
    }

    fn release_into(&mut self, released: &mut Vec<EagerTensor>) {
        let keepers = self.keepers.get_mut().drain(..).filter_map(|keeper| keeper.upgrade());
        keepers.for_each(|keeper| released.extend(keeper.forget(self.id)));
    }
}

impl Drop for Origin {
    /// Dropping uses no thread-local, which may be gone by now, and no recursion, since a tape may be a million ops
    /// long.
    fn drop(&mut self) {
        let mut released = Vec::new();
        self.release_into(&mut released);
        while let Some(tensor) = released.pop() {
            Arc::into_inner(tensor.origin).iter_mut().for_each(|origin| origin.release_into(&mut released));
        }
    }
}

impl EagerTensor {
    pub(super) fn results(values: impl IntoIterator<Item = Tensor>, origin: &Arc<Origin>) -> Vec<Self> {
        let result = |(index, value)| Self { value, origin: Arc::clone(origin), index };
        values.into_iter().enumerate().map(result).collect()
    }

    pub(super) fn key(&self) -> (u64, usize) {
        (self.origin.id, self.index)
    }

    /// The tensor's dtype, shape and elements.
    pub fn value(&self) -> &Tensor {
        &self.value
    }

    /// The value on the host. Unlike [`Self::device_get`], a copy is implicit to the
    /// [`transfer_guard`](crate::transfer_guard).
    pub fn to_host(&self) -> Result<Tensor> {
        self.value.copy_for_caller(Device::HOST, Intent::Implicit)
    }

    /// As [`Tensor::device_put`]. Gradients pass through it.
    pub fn device_put(&self, device: Device) -> Result<Self> {
        self.moved(self.value.device_put(device)?)
    }

    /// As [`Tensor::device_get`]. Gradients pass through it.
    pub fn device_get(&self) -> Result<Self> {
        self.moved(self.value.device_get()?)
    }

    fn moved(&self, copy: Tensor) -> Result<Self> {
        Ok(Op::new("Identity", &Attrs::default())?.record(&[self], [copy])?.remove(0))
    }
}

impl From<Tensor> for EagerTensor {
    fn from(value: Tensor) -> Self {
        Self { value, origin: Origin::new(), index: 0 }
    }
}

impl fmt::Debug for EagerTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:literal,)*) => {$(
        impl $trait for &EagerTensor {
            type Output = Result<EagerTensor>;

            fn $method(self, other: Self) -> Self::Output {
                call($op, &[self, other])
            }
        }
    )*};
}

operators! { Add add "AddV2", Sub sub "Sub", Mul mul "Mul", Div div "Div", }

impl Neg for &EagerTensor {
    type Output = Result<EagerTensor>;

    fn neg(self) -> Self::Output {
        call("Neg", &[self])
    }
}
