//! The handles that a program keeps in variables, tensor arrays and slots.
//!
//! A holder is taken to hold every handle that any op puts in it, whenever that op runs.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::known::ResourceId;

#[derive(Default)]
pub(super) struct StoredHandles {
    /// The handles that each holder may hold.
    contents: HashMap<ResourceId, BTreeSet<ResourceId>>,
    /// The handles that any holder may hold.
    stored: HashSet<ResourceId>,
    /// The holders that this pass has loaded from.
    loaded_from: HashSet<ResourceId>,
    /// Whether this pass has stored a new handle in a holder after loading from it.
    has_missed_one: bool,
}

impl StoredHandles {
    pub fn store(&mut self, holder: ResourceId, handles: &[ResourceId]) {
        for &handle in handles {
            let is_new = self.contents.entry(holder).or_default().insert(handle);
            self.has_missed_one |= is_new && self.loaded_from.contains(&holder);
            self.stored.insert(handle);
        }
    }

    pub fn load(&mut self, holder: ResourceId) -> impl Iterator<Item = ResourceId> {
        self.loaded_from.insert(holder);
        self.contents.get(&holder).into_iter().flatten().copied()
    }

    /// Whether the handle is kept somewhere, so that any function may come by it.
    pub fn holds(&self, handle: ResourceId) -> bool {
        self.stored.contains(&handle)
    }

    /// Ends one pass over the program, and says whether a load came before a store that it should have seen.
    pub fn needs_another_pass(&mut self) -> bool {
        self.loaded_from.clear();
        std::mem::take(&mut self.has_missed_one)
    }
}
