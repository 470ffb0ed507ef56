//! The budget of the whole process.
//!
//! Linux grants more memory than it has, and kills the process that touches it. Counting large blocks against what
//! the machine and its control group really have turns that into an error.

use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Smaller blocks are not counted, so that they do not contend for the counter.
const COUNTED_FROM: usize = 1 << 20;

static RESERVED: AtomicUsize = AtomicUsize::new(0);

static BUDGET: LazyLock<usize> = LazyLock::new(|| {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let meminfo = read("/proc/meminfo");
    let kibibytes = |field| {
        meminfo.lines().find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB")?.parse::<usize>().ok())
    };
    let installed =
        kibibytes("MemTotal:").map(|memory| (memory + kibibytes("SwapTotal:").unwrap_or(0)).saturating_mul(1024));
    let groups = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
        .map(|path| read(path).trim().parse().ok());
    // The rest of the process, and of the system, needs some too.
    groups.into_iter().chain([installed]).flatten().min().map_or(usize::MAX, |bytes| bytes - bytes / 16)
});

pub(super) fn reserve(bytes: usize) -> bool {
    let grow = |reserved: usize| reserved.checked_add(bytes).filter(|&total| total <= *BUDGET);
    bytes < COUNTED_FROM || RESERVED.fetch_update(Relaxed, Relaxed, grow).is_ok()
}

pub(super) fn release(bytes: usize) {
    if bytes >= COUNTED_FROM {
        RESERVED.fetch_sub(bytes, Relaxed);
    }
}
