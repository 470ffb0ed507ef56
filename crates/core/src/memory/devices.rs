//! The allocator of each device, for the ops that are given none.

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::{Allocator, Ledger, MemoryStats, Metered, Pool};
use crate::Device;

/// The name in the statistics of the pool that a session has by default.
const DEFAULT_NAME: &str = "default";

/// One host's allocators, and the counters of all that it has used.
pub struct Allocators {
    pub host: Arc<Metered>,
    others: Mutex<IndexMap<Device, Arc<Metered>>>,
    ledgers: Mutex<IndexMap<String, Arc<Ledger>>>,
}

impl Allocators {
    /// The host's allocator is `chosen`, or else a pool.
    pub fn new(chosen: Option<Arc<dyn Allocator>>) -> Self {
        let ledger = Ledger::new(chosen.as_deref().map_or(DEFAULT_NAME, Allocator::name));
        let ledgers = Mutex::new(IndexMap::from([(ledger.stats().name, Arc::clone(&ledger))]));
        let host = match chosen {
            Some(allocator) => Metered::implicit_for_all_sizes(allocator, ledger),
            None => Metered::implicit(Arc::new(Pool::default()), ledger),
        };
        Self { host, others: Mutex::default(), ledgers }
    }

    pub fn allocator(&self, device: Device) -> Arc<Metered> {
        if device == Device::HOST {
            return Arc::clone(&self.host);
        }
        let create = || Metered::implicit(Arc::new(Pool::default()), self.ledger(&device.to_string()));
        Arc::clone(self.others.lock().entry(device).or_insert_with(create))
    }

    /// Allocators of one name are counted together.
    pub fn ledger(&self, name: &str) -> Arc<Ledger> {
        let mut ledgers = self.ledgers.lock();
        ledgers
            .get(name)
            .cloned()
            .unwrap_or_else(|| Arc::clone(ledgers.entry(name.to_owned()).or_insert(Ledger::new(name))))
    }

    pub fn stats(&self) -> Vec<MemoryStats> {
        self.ledgers.lock().values().map(|ledger| ledger.stats()).collect()
    }
}
