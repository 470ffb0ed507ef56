//! The kernels that a program is loaded against: the built-in ones, and a user's own.

use std::ops::Deref;
use std::sync::LazyLock;

use chainrt_core::kernel::{Entry, Kernel, KernelDef, KernelTable};

/// Kernels by name. The default holds the built-in TensorFlow ops.
#[derive(Clone, Debug)]
pub struct Kernels(KernelTable);

fn built_in_entries() -> impl Iterator<Item = Entry> {
    let computing = chainrt_ops::kernels().chain(chainrt_data_ops::kernels());
    computing.chain(chainrt_checkpoint::kernels()).chain(chainrt_net::kernels()).map(Entry::built_in)
}

impl Default for Kernels {
    fn default() -> Self {
        Self(KernelTable::of(built_in_entries()))
    }
}

impl Kernels {
    /// The default table, made once.
    pub fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<Kernels> = LazyLock::new(Kernels::default);
        &BUILT_IN
    }

    /// Adds a kernel, in the place of any other of its name.
    pub fn register<K: Kernel>(&mut self) -> &mut Self {
        self.0.register::<K>();
        self
    }

    /// The definitions, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = &'static KernelDef> {
        self.0.iter()
    }

    /// The definition of an op, named with or without `tf.`
    pub fn get(&self, name: &str) -> Option<&'static KernelDef> {
        self.0.get(name)
    }

    /// Makes every call also check its shape rule on partly known operands, for tests.
    #[doc(hidden)]
    pub fn check_shape_rules(&mut self) {
        self.0.check_shape_rules();
    }

    pub(super) fn into_table(self) -> KernelTable {
        self.0
    }
}

#[doc(hidden)]
impl Deref for Kernels {
    type Target = KernelTable;

    fn deref(&self) -> &KernelTable {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_op_is_defined_twice() {
        let mut seen = std::collections::HashSet::new();
        for entry in built_in_entries() {
            assert!(seen.insert(entry.def.name()), "{}", entry.def.name());
        }
    }

    #[test]
    fn every_op_declares_its_attributes() {
        for entry in built_in_entries() {
            assert!(entry.def.declared_attributes().is_some(), "{}", entry.def.name());
        }
    }
}
