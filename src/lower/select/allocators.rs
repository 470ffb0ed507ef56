//! The ops that make allocators.

use std::sync::{Arc, Weak};

use chainrt_core::memory::{Allocator, Arena, Block, Metered, Pool, System};

use super::{Choice, Subject, step};
use crate::lower::Lowering;
use crate::runtime::SlotName;
use crate::runtime::{Host, Value};

pub(super) fn select(lowering: &mut Lowering<'_>, subject: Subject<'_>) -> Choice {
    match subject.name {
        "chainrt.allocator" => {
            let kind = subject.text("kind").unwrap_or_default();
            let name = subject.text("name").unwrap_or_else(|| kind.clone());
            let capacity = subject.integer("capacity").map(|capacity| usize::try_from(capacity).unwrap_or(usize::MAX));
            let pool = lowering.tables.layout.named::<Arc<Pool>>(SlotName::Op(subject.op));
            // Each execution has its own capacity, so concurrent calls cannot exhaust each other's. A pool's idle
            // blocks are the session's, or it would have nothing to reuse.
            step(move |cx| {
                let (state, bytes) = (&cx.run.state, capacity.unwrap_or(0));
                let backing: Arc<dyn Allocator> = match &*kind {
                    "arena" => Arc::new(Arena::new(bytes).ok_or_else(|| {
                        format!("out of memory: the machine cannot give {bytes} bytes for the arena '{name}'")
                    })?),
                    "pool" => state.get_or_init(pool, Arc::default).clone(),
                    "pinned" => state.get_or_init(pool, || Arc::new(Pool::pinned())).clone(),
                    _ => Arc::new(System),
                };
                cx.give(Value::Allocator(Metered::explicit(backing, state.host.memory.ledger(&name), capacity)))
            })
        }
        "tfrt_fallback_async.get_test_allocator" => step(|cx| {
            let host = &cx.run.state.host;
            let allocator = Arc::new(TestAllocator(Arc::downgrade(host)));
            let ledger = host.memory.ledger(allocator.name());
            cx.give(Value::Allocator(Metered::explicit(allocator, ledger, None)))
        }),
        _ => Ok(None),
    }
}

/// Weak, so that a result that outlives its session does not keep the threads.
struct TestAllocator(Weak<Host>);

impl Allocator for TestAllocator {
    fn name(&self) -> &str {
        "TestAllocator"
    }

    fn allocate(&self, bytes: usize) -> Option<Block> {
        if let Some(host) = self.0.upgrade() {
            host.print("Using TestAllocator");
        }
        Block::zeroed(bytes)
    }
}
