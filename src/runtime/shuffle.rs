//! Running ready work in a random order, which a seed decides.

use std::collections::BinaryHeap;

use parking_lot::Mutex;

use super::scheduler::{Prioritised, Work};

/// All the work that is ready in a session. Each piece draws its rank once, so some wait far longer than the rest,
/// which is what uncovers a missing edge.
pub(crate) struct Shuffle(Mutex<(fastrand::Rng, BinaryHeap<Prioritised>)>);

impl Shuffle {
    pub fn new(seed: u64) -> Self {
        Self(Mutex::new((fastrand::Rng::with_seed(seed), BinaryHeap::new())))
    }

    #[cold]
    pub(super) fn push(&self, work: Work) {
        let (rng, ready) = &mut *self.0.lock();
        ready.push(Prioritised((rng.u32(..), Default::default()), work));
    }

    #[cold]
    pub(super) fn pop(&self) -> Option<Prioritised> {
        self.0.lock().1.pop()
    }
}
