//! The budget of the whole process.
//!
//! Linux grants more memory than it has, and kills the process that touches it, and Rust aborts when the heap cannot
//! grow. Counting large blocks and strings against what the machine, the control group and the resource limits allow
//! turns both into errors.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

use super::pool;

/// Smaller blocks are not counted, so that they do not contend for the counter.
pub(super) const COUNTED_FROM: usize = 1 << 20;
/// Under a resource limit, an eighth of it is left for threads and small allocations, but no more than this.
const MAX_HEADROOM: usize = 256 << 20;

/// The bytes of the large blocks, including those that are only promised.
static RESERVED: AtomicUsize = AtomicUsize::new(0);
/// The bytes that are promised but not yet taken, and so do not show in the size of the process.
pub(super) static PROMISED: AtomicUsize = AtomicUsize::new(0);
/// The bytes of all strings. Threads report late, so it can be slightly negative.
pub(super) static STRINGS: AtomicIsize = AtomicIsize::new(0);

struct Capacity {
    bytes: usize,
    /// The resource limits on memory, each with the field of `/proc/self/status` that the system holds against it.
    limits: Vec<(usize, &'static str)>,
}

static CAPACITY: LazyLock<Capacity> = LazyLock::new(|| {
    let meminfo = read("/proc/meminfo");
    let installed = bytes_in(&meminfo, "MemTotal:")
        .map(|memory| memory.saturating_add(bytes_in(&meminfo, "SwapTotal:").unwrap_or(0)));
    let groups = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
        .map(|path| read(path).trim().parse().ok());
    let limits: Vec<_> = [("Max address space", "VmSize:"), ("Max data size", "VmData:")]
        .into_iter()
        .filter_map(|(name, field)| Some((resource_limit(name)?, field)))
        .collect();
    if !limits.is_empty() {
        keep_large_blocks_off_the_heap();
    }
    let least = groups.into_iter().chain([installed]).flatten().chain(limits.iter().map(|limit| limit.0)).min();
    // The rest of the process, and of the system, needs some too.
    Capacity { bytes: least.map_or(usize::MAX, |bytes| bytes - bytes / 16), limits }
});

/// Once glibc has freed a large block, it takes later ones from its heap, which cannot shrink past anything that is still
/// in use. One refused request could then hold the whole address space for good. A fixed threshold ends that.
fn keep_large_blocks_off_the_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
    // SAFETY: the call takes no pointer, and glibc locks its arena while it sets the threshold.
    unsafe {
        const GLIBC_FIRST_THRESHOLD: libc::c_int = 128 << 10;
        libc::mallopt(libc::M_MMAP_THRESHOLD, GLIBC_FIRST_THRESHOLD);
    }
}

fn read(path: &str) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

/// The number that follows `name` on its line of a file under `/proc`.
fn number_in(text: &str, name: &str) -> Option<usize> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

fn bytes_in(text: &str, name: &str) -> Option<usize> {
    number_in(text, name).map(|kibibytes| kibibytes.saturating_mul(1024))
}

/// The soft limit that `/proc/self/limits` lists under `name`, if the process has one.
pub fn resource_limit(name: &str) -> Option<usize> {
    number_in(&read("/proc/self/limits"), name)
}

/// The most bytes that tensors, strings and buffers may hold together.
pub fn budget() -> usize {
    CAPACITY.bytes
}

pub(super) fn in_use() -> usize {
    RESERVED.load(Relaxed).saturating_add_signed(STRINGS.load(Relaxed))
}

/// Counts a block that is about to be taken, unless there is no room for it.
pub(super) fn reserve(bytes: usize) -> bool {
    if bytes < COUNTED_FROM || try_reserve(bytes) {
        return true;
    }
    pool::free_all_idle();
    try_reserve(bytes)
}

fn try_reserve(bytes: usize) -> bool {
    let fits = |total: &usize| total.saturating_add_signed(STRINGS.load(Relaxed)) <= CAPACITY.bytes;
    fits_resource_limits(bytes)
        && RESERVED.fetch_update(Relaxed, Relaxed, |reserved| reserved.checked_add(bytes).filter(fits)).is_ok()
}

/// A resource limit also covers code, stacks and what the heap keeps in reserve, so the system is asked what is used.
fn fits_resource_limits(bytes: usize) -> bool {
    CAPACITY.limits.iter().all(|&(limit, field)| {
        let used = bytes_in(&read("/proc/self/status"), field).unwrap_or(0);
        let headroom = (limit / 8).min(MAX_HEADROOM);
        used.saturating_add(PROMISED.load(Relaxed)).saturating_add(bytes) <= limit - headroom
    })
}

pub(super) fn release(bytes: usize) {
    if bytes >= COUNTED_FROM {
        RESERVED.fetch_sub(bytes, Relaxed);
    }
}
