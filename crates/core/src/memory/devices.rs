//! The allocator of each device, for the ops that are given none.

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::{Allocator, Ledger, MemoryStats, Metered, Pool};
use crate::Device;

/// One host's allocators, and the counters of all that it has used.
pub struct Allocators {
    pub host: Arc<Metered>,
    others: Mutex<IndexMap<Device, Arc<Metered>>>,
    ledgers: Mutex<IndexMap<String, Arc<Ledger>>>,
}

impl Allocators {
    pub fn new(host: Arc<dyn Allocator>, name: &str) -> Self {
        let ledger = Ledger::new(name);
        let ledgers = Mutex::new(IndexMap::from([(name.to_owned(), Arc::clone(&ledger))]));
        Self { host: Metered::implicit(host, ledger), others: Mutex::default(), ledgers }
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
