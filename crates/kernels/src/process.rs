//! State that a forked child must not use, because it owns threads that the child does not have.

use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// How many forks lie between the first process and this one.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

#[cfg(unix)]
fn count_forks() {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }
    static REGISTERED: std::sync::Once = std::sync::Once::new();
    // SAFETY: the handler only changes an atomic, which is allowed in a child.
    REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

#[cfg(not(unix))]
fn count_forks() {}

/// A value that each process makes for itself. A child never touches its parent's, not even to drop it: one of its
/// locks may have been held at the fork.
pub struct PerProcess<T> {
    own: OnceLock<(usize, ManuallyDrop<T>)>,
    childs: OnceLock<Box<Self>>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self { own: OnceLock::new(), childs: OnceLock::new() }
    }

    #[inline]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let mut place = self;
        while place.own.get().is_some_and(|own| own.0 != GENERATION.load(Relaxed)) {
            place = place.childs.get_or_init(Box::default);
        }
        let make = || {
            count_forks();
            (GENERATION.load(Relaxed), ManuallyDrop::new(make()))
        };
        &place.own.get_or_init(make).1
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let own = self.own.take().filter(|own| own.0 == GENERATION.load(Relaxed));
        drop(own.map(|own| ManuallyDrop::into_inner(own.1)));
    }
}
