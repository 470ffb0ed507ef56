//! The few words that all the kernels of a plan share: the flag of its checks, and counters.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use super::{Allocation, Cuda, Error, Gpu, Span, scope};

/// The most counters that one kernel may have.
pub(super) const MAX_COUNTERS: usize = 1024;
const WORD: usize = size_of::<u32>();

#[derive(Default)]
pub(super) struct Status {
    /// The flag and then the counters. They are cleared when a kernel first needs any of them.
    words: OnceCell<Allocation>,
    has_checks: Cell<bool>,
}

/// A word on a GPU that is not zero if a check has failed.
pub struct Flag(Allocation);

impl Flag {
    /// Queues a copy of a flag that a graph has left in its arena.
    pub fn copy_of(gpu: &Gpu, flag: Span<'_>) -> Result<Self, Error> {
        let copy = gpu.allocate(WORD)?;
        gpu.copy(flag, copy.span())?;
        Ok(Self(copy))
    }

    pub fn span(&self) -> Span<'_> {
        self.0.span().part(..WORD)
    }
}

impl Gpu {
    /// Calls `work`, in which a check of indices does not wait but passes, and sets a flag if it should have failed.
    /// There is no flag if there was no check.
    pub fn deferring_checks<T>(&self, work: impl FnOnce() -> T) -> (T, Option<Flag>) {
        let status = Rc::new(Status::default());
        let entered = scope::enter(|scope| scope.status = Some(Rc::clone(&status)));
        let outcome = work();
        drop(entered);
        let Status { words, has_checks } = Rc::into_inner(status).expect("the scope has ended");
        (outcome, words.into_inner().filter(|_| has_checks.get()).map(Flag))
    }
}

impl Status {
    fn words(&self, cuda: Cuda<'_>) -> Result<Span<'_>, Error> {
        if let Some(words) = self.words.get() {
            return Ok(words.span());
        }
        let words = cuda.gpu.allocate((1 + MAX_COUNTERS) * WORD)?;
        cuda.fill(&[0], words.span())?;
        Ok(self.words.get_or_init(|| words).span())
    }
}

impl Cuda<'_> {
    /// Calls `check` with the address of a word, which it leaves at zero if all is well. Gives that word, for which the
    /// host waits, or zero if checks are [deferred](Gpu::deferring_checks).
    pub(super) fn check(self, check: impl FnOnce(u64) -> Result<(), Error>) -> Result<u32, Error> {
        if let Some(status) = scope::status() {
            status.has_checks.set(true);
            return check(self.address(status.words(self)?)).map(|()| 0);
        }
        self.with_temporary(WORD, |word| {
            self.fill(&[0], word)?;
            check(self.address(word))?;
            let mut found = [0; WORD];
            self.gpu.download(word, &mut found)?;
            Ok(u32::from_le_bytes(found))
        })
    }

    /// Calls `launch` with the address of so many counters that are zero. Its kernel must leave them at zero.
    pub(super) fn with_counters(
        self,
        count: usize,
        launch: impl FnOnce(u64) -> Result<(), Error>,
    ) -> Result<(), Error> {
        assert!(count <= MAX_COUNTERS);
        if let Some(status) = scope::status() {
            return launch(self.address(status.words(self)?.part(WORD..)));
        }
        self.with_temporary(count * WORD, |counters| {
            self.fill(&[0], counters)?;
            launch(self.address(counters))
        })
    }
}
