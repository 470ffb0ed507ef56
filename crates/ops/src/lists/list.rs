//! A list, and its way into and out of a variant tensor.

use std::sync::Arc;

use chainrt_core::tensor::Object;
use chainrt_dialect::limits::MAX_NESTING;
use indexmap::IndexMap;

use super::element::{merged, type_of};
use super::optional::Optional;
use crate::prelude::*;

/// A length must fit the `i32` that reports it.
const MAX_LEN: usize = i32::MAX as usize;

#[derive(Clone)]
pub struct TensorList {
    /// As the list was declared: setting an item does not narrow it.
    pub element: TensorType,
    /// The length beyond which nothing can be pushed.
    pub capacity: Option<usize>,
    len: usize,
    /// The items that were set. The others are left out, so that a great length costs no memory.
    items: IndexMap<usize, Tensor, foldhash::fast::RandomState>,
    /// How deeply lists have been nested in this one. It is limited, because dropping them recurses.
    nesting: usize,
}

impl TensorList {
    pub fn new(element: TensorType) -> Self {
        Self { element, capacity: None, len: 0, items: IndexMap::default(), nesting: 0 }
    }

    pub fn of(handle: &Tensor) -> KernelResult<&Self> {
        let list = if let [only] = handle.values::<Object>() { only.get() } else { None };
        list.ok_or_else(|| KernelError::new(format!("the operand ({}) is not one tensor list", type_of(handle))))
    }

    pub fn into_tensor(self, cx: &Context<'_>) -> KernelResult<Tensor> {
        let mut handle = cx.allocate(DType::Variant, &[])?;
        handle.values_mut()[0] = Object::new(Arc::new(self));
        Ok(handle)
    }

    /// The list as `change` leaves it. It is copied only if something else can still see it.
    pub fn changed(
        cx: &Context<'_>,
        handle: Tensor,
        change: impl FnOnce(&mut Self) -> KernelResult<()>,
    ) -> KernelResult<Tensor> {
        Self::of(&handle)?;
        let mut handle = cx.writable(handle)?.reshaped(&[])?;
        change(handle.values_mut::<Object>()[0].make_mut().expect("it was found to be a list"))?;
        Ok(handle)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// What is known of the items, given that an op states them to be of this type.
    pub fn element_as(&self, stated: &TensorType) -> KernelResult<TensorType> {
        merged(&self.element, stated)
    }

    /// The position of an item, set or not.
    pub fn position(&self, index: i32) -> KernelResult<usize> {
        match usize::try_from(index) {
            Ok(position) if position < self.len => Ok(position),
            _ => bail!("the index {index} is out of range for a list of length {}", self.len),
        }
    }

    pub fn get(&self, position: usize) -> Option<&Tensor> {
        self.items.get(&position)
    }

    /// The items that were set, not in order.
    pub fn items(&self) -> impl Iterator<Item = &Tensor> {
        self.items.values()
    }

    /// The same, with their positions.
    pub fn entries(&self) -> impl Iterator<Item = (usize, &Tensor)> {
        self.items.iter().map(|(&position, item)| (position, item))
    }

    /// Makes room for this many items to be set. A tensor without elements can have any number of rows.
    pub fn reserve(&mut self, count: usize) -> KernelResult<()> {
        let more = count.saturating_sub(self.items.len());
        ensure!(count <= MAX_LEN && self.items.try_reserve(more).is_ok(), "out of memory for a list of {count} items");
        Ok(())
    }

    pub fn resize(&mut self, len: usize) -> KernelResult<()> {
        ensure!(len <= MAX_LEN, "a list cannot have {len} items");
        if len < self.len {
            self.items.retain(|&position, _| position < len);
        }
        self.len = len;
        Ok(())
    }

    pub fn check_item(&self, item: &Tensor) -> KernelResult<()> {
        ensure!(self.element.admits(item), "the list holds {}, and not {}", self.element, type_of(item));
        Ok(())
    }

    /// Sets an item, and lengthens the list if it is too short for that.
    pub fn set(&mut self, position: usize, item: Tensor) -> KernelResult<()> {
        let objects = item.as_slice::<Object>().unwrap_or_default().iter();
        for inner in objects.filter_map(|object| object.get::<Self>().or_else(|| object.get::<Optional>()?.0.as_ref()))
        {
            self.nesting = self.nesting.max(inner.nesting + 1);
        }
        ensure!(self.nesting <= MAX_NESTING, "lists are nested more than {MAX_NESTING} deep");
        self.resize(self.len.max(position + 1))?;
        self.items.insert(position, item);
        Ok(())
    }

    /// Takes the last item off, and gives it if it was set.
    pub fn pop(&mut self) -> KernelResult<Option<Tensor>> {
        ensure!(self.len > 0, "cannot pop from an empty list");
        self.len -= 1;
        Ok(self.items.swap_remove(&self.len))
    }
}
