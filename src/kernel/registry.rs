//! The table of kernels that a program is loaded against.

use std::collections::BTreeMap;

use super::{Entry, Kernel, KernelDef, entry};

/// Kernels by name. The default holds the built-in TensorFlow ops.
#[derive(Clone, Debug)]
pub struct Kernels(BTreeMap<&'static str, Entry>);

/// As in TensorFlow's runtime, the `tf.` of a name may be left out.
fn bare(name: &str) -> &str {
    name.strip_prefix("tf.").unwrap_or(name)
}

impl Default for Kernels {
    fn default() -> Self {
        Self(crate::ops::all().map(|entry| (bare(entry.def.name()), entry)).collect())
    }
}

impl Kernels {
    /// Adds a kernel, in the place of any other of its name.
    pub fn register<K: Kernel>(&mut self) -> &mut Self {
        self.0.insert(bare(K::DEF.name()), entry::<K>());
        self
    }

    /// The definitions, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = &'static KernelDef> {
        self.0.values().map(|entry| entry.def)
    }

    pub(crate) fn find(&self, name: &str) -> Option<Entry> {
        self.0.get(bare(name)).copied()
    }
}
