//! A table as a resource, and what each kind of table allows.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use chainrt_ops::prelude::*;
use parking_lot::RwLock;

use super::entries::{Entries, Schema};

enum Content {
    /// Filled once, and then read without a lock.
    Immutable(OnceLock<Entries>),
    Mutable(RwLock<Entries>),
}

pub struct Table {
    name: ByteString,
    pub schema: Schema,
    content: Content,
    /// Whether something other than the session's initializers has filled an immutable table.
    was_filled_by_call: AtomicBool,
}

impl Table {
    pub fn immutable(name: ByteString, schema: Schema) -> Self {
        Self { name, schema, content: Content::Immutable(OnceLock::new()), was_filled_by_call: false.into() }
    }

    pub fn mutable(name: ByteString, schema: Schema) -> KernelResult<Self> {
        let content = Content::Mutable(RwLock::new(Entries::new(schema)?));
        Ok(Self { name, schema, content, was_filled_by_call: false.into() })
    }

    pub fn of(handle: &Tensor) -> KernelResult<&Self> {
        resource(handle, "a lookup table")
    }

    pub fn is_mutable(&self) -> bool {
        matches!(self.content, Content::Mutable(_))
    }

    /// The number of keys, or `None` if the table has yet to be initialized.
    pub fn size(&self) -> Option<usize> {
        match &self.content {
            Content::Immutable(entries) => entries.get().map(Entries::len),
            Content::Mutable(entries) => Some(entries.read().len()),
        }
    }

    pub fn check_dtypes(&self, key: DType, value: DType) -> KernelResult<()> {
        let schema = self.schema;
        ensure!(
            (key, value) == (schema.key, schema.value),
            "{self} maps {} to {}, and not {key} to {value}",
            schema.key,
            schema.value
        );
        Ok(())
    }

    fn check_pairs(&self, keys: &Tensor, values: &Tensor) -> KernelResult<()> {
        self.check_dtypes(keys.dtype(), values.dtype())?;
        let wanted = self.schema.values_shape(keys.shape());
        ensure!(
            values.shape() == &wanted[..],
            "the values have the shape {}, but for keys of the shape {} {self} needs {}",
            Bracketed(values.shape()),
            Bracketed(keys.shape()),
            Bracketed(&wanted)
        );
        Ok(())
    }

    pub fn read<T>(&self, read: impl FnOnce(&Entries) -> KernelResult<T>) -> KernelResult<T> {
        match &self.content {
            Content::Immutable(entries) => match entries.get() {
                Some(entries) => read(entries),
                None => {
                    let message = format!("{self} is not initialized: nothing filled it before this op on its chain");
                    Err(KernelError::new(message).with_code(chainrt_core::Code::FailedPrecondition))
                }
            },
            Content::Mutable(entries) => read(&entries.read()),
        }
    }

    fn changeable(&self) -> KernelResult<&RwLock<Entries>> {
        let Content::Mutable(entries) = &self.content else { bail!("{self} is immutable") };
        Ok(entries)
    }

    pub fn insert(&self, cx: &Context<'_>, keys: &Tensor, values: &Tensor) -> KernelResult<()> {
        self.check_pairs(keys, values)?;
        self.changeable()?.write().insert(cx, keys, values).map(drop)
    }

    pub fn remove(&self, cx: &Context<'_>, keys: &Tensor) -> KernelResult<()> {
        self.check_dtypes(keys.dtype(), self.schema.value)?;
        self.changeable()?.write().remove(cx, keys)
    }

    /// Replaces all that a mutable table holds, or initializes an immutable one.
    pub fn import(&self, cx: &Context<'_>, keys: &Tensor, values: &Tensor) -> KernelResult<()> {
        if !self.is_mutable() {
            return self.initialize(cx, keys, values);
        }
        self.fill(cx, self.entries_of(cx, keys, values)?);
        Ok(())
    }

    /// The content that these keys and values would give the table, which does not change.
    pub fn entries_of(&self, cx: &Context<'_>, keys: &Tensor, values: &Tensor) -> KernelResult<Entries> {
        self.check_pairs(keys, values)?;
        let mut entries = Entries::new(self.schema)?;
        if self.is_mutable() {
            entries.insert(cx, keys, values)?;
        } else {
            entries.insert_consistent(cx, keys, values)?;
        }
        Ok(entries)
    }

    /// Replaces the content, unless the table is immutable and has some: of calls that race, the first stands.
    pub fn fill(&self, cx: &Context<'_>, entries: Entries) {
        match &self.content {
            Content::Mutable(old) => *old.write() = entries,
            Content::Immutable(slot) => {
                slot.get_or_init(|| {
                    self.was_filled_by_call.store(cx.resources.is_initialized(), Relaxed);
                    entries
                });
            }
        }
    }

    /// Whether the table may hold something that it would not in a new session.
    pub fn needs_saving(&self) -> bool {
        self.is_mutable() || self.size().is_some() && self.was_filled_by_call.load(Relaxed)
    }

    pub fn check_immutable(&self) -> KernelResult<&OnceLock<Entries>> {
        let Content::Immutable(entries) = &self.content else { bail!("{self} is mutable, and has no initializer") };
        Ok(entries)
    }

    /// Fills the table. As in TensorFlow, a second fill changes nothing, and fails only if the number of keys differs.
    pub fn initialize(&self, cx: &Context<'_>, keys: &Tensor, values: &Tensor) -> KernelResult<()> {
        let slot = self.check_immutable()?;
        self.check_pairs(keys, values)?;
        ensure!(!keys.is_empty(), "{self} cannot be initialized with no keys");
        match slot.get().map(Entries::len) {
            Some(size) => ensure!(size == keys.len(), "{self} was initialized with {size} keys, not {}", keys.len()),
            None => self.fill(cx, self.entries_of(cx, keys, values)?),
        }
        Ok(())
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.is_empty() { f.write_str("the table") } else { write!(f, "the table {:?}", self.name) }
    }
}
