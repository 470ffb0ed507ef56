//! Where a session keeps what its steps remember of their last operands.
//!
//! Code is shared, and several calls may be in one stream at once. So a stream has a few sets of memos, and whoever runs
//! it borrows a whole set. That is the only synchronisation: the steps then use their memos as plain data.

use std::sync::OnceLock;

use chainrt_core::kernel::Memo;
use parking_lot::{Mutex, MutexGuard};

use super::code::{Area, RoutineSite, Stream};

/// The most calls that can have memos for one stream at once. Any more run their shape rules every time.
const MAX_SETS: usize = 64;

/// One memo for each step of a stream.
pub(super) type MemoSet<'a> = MutexGuard<'a, Vec<Memo>>;

/// The sets of one stream. They are made when it first runs.
type Sets = OnceLock<Box<[Mutex<Vec<Memo>>]>>;

pub(super) struct Memos {
    by_stream: Box<[Sets]>,
    sets_per_stream: usize,
}

impl Memos {
    pub fn new(stream_count: usize, threads: usize) -> Self {
        // Callers work too, so more threads than those of the pool may run one stream.
        let sets_per_stream = MAX_SETS.min(2 * threads + 6);
        Self { by_stream: std::iter::repeat_with(Sets::new).take(stream_count).collect(), sets_per_stream }
    }

    /// A set that no other call is using, if the stream needs one and there is one.
    #[inline]
    pub fn borrow(&self, stream: &Stream) -> Option<MemoSet<'_>> {
        if stream.routine_sites.is_empty() {
            return None;
        }
        let make = || std::iter::repeat_with(Mutex::default).take(self.sets_per_stream).collect();
        let mut set = self.by_stream[stream.id].get_or_init(make).iter().find_map(Mutex::try_lock)?;
        if set.is_empty() {
            let is_constant = |site: RoutineSite| site.tensors.map(|location| location.area == Area::Constants);
            set.extend(stream.routine_sites.iter().map(|site| Memo::new(site.map(is_constant).unwrap_or_default())));
        }
        Some(set)
    }
}
