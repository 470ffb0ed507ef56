//! Mappings that a read lease keeps unchanged.
//!
//! While a file is leased, Linux holds up whoever opens it for writing or truncates it, and signals the lease's owner.
//! A thread then copies the file into memory, moves the copy to the mapping's address, and lets the writer go on.
//! Readers see the same bytes throughout.
//!
//! The kernel ends a lease by itself after `/proc/sys/fs/lease-break-time`, which only a stopped process lets pass.
//! What was borrowed from the mapping can then be neither trusted nor taken back, so the process ends with an error.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak, mpsc};

use chainrt_dialect::{Backing, Blob};
use chainrt_kernels::PerProcess;
use libc::c_int;
use memmap2::{Mmap, MmapMut, UncheckedAdvice};
use parking_lot::Mutex;

/// A smaller file is read sooner than it is leased.
const MIN_MAPPED_BYTES: u64 = 1 << 20;

/// The most files that are mapped at once, since each keeps a descriptor open.
const MAX_MAPPINGS: usize = 256;

/// The `statfs` types of ext2 to ext4, XFS, Btrfs, F2FS, ZFS, tmpfs and overlayfs. A file of any other file system might
/// be written from another machine, of which a lease knows nothing.
const LOCAL_FILE_SYSTEMS: [u32; 7] =
    [0xEF53, 0x5846_5342, 0x9123_683E, 0xF2F5_2010, 0x2FC1_2FC1, 0x0102_1994, 0x794C_7630];

/// The signal that tells of a waiting writer. Only the watching thread is sent it, so the process needs no handler.
const SIGNAL: c_int = libc::SIGURG;

// The libc crate lacks these constants of <fcntl.h>.
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;

static MAPPINGS: PerProcess<Mutex<Vec<Weak<Mapping>>>> = PerProcess::new();
static WATCHER: PerProcess<Option<libc::pid_t>> = PerProcess::new();

/// The bytes of a file, which stay as they are whatever is done to it.
///
/// `None` if the file is small or cannot be leased, as when it is another user's, or is open for writing.
pub fn map(path: &Path) -> Option<Blob> {
    Some(Blob::backed_by(Shared(Mapping::new(path)?)))
}

/// Copies each mapped file that a writer waits for. When it returns, all that has been read from mappings was right.
pub fn check_all() {
    let mappings = MAPPINGS.get_or_init(Mutex::default).lock();
    mappings.iter().filter_map(Weak::upgrade).for_each(|mapping| mapping.check());
}

struct Mapping {
    path: PathBuf,
    pages: Mmap,
    /// The leased file, until the pages have become a copy of it.
    file: Mutex<Option<File>>,
}

impl Mapping {
    fn new(path: &Path) -> Option<Arc<Self>> {
        // Opening a pipe would wait for a writer.
        path.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() >= MIN_MAPPED_BYTES)?;
        let file = File::open(path).ok()?;
        if !LOCAL_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(&file).ok()?.f_type as u32)) {
            return None;
        }
        let watcher = (*WATCHER.get_or_init(start_watcher))?;
        // The lock makes the watcher wait until the new lease is among those that it checks.
        let mut mappings = MAPPINGS.get_or_init(Mutex::default).lock();
        mappings.retain(|mapping| mapping.strong_count() > 0);
        if mappings.len() >= MAX_MAPPINGS {
            return None;
        }
        lease(&file, watcher).ok()?;
        // SAFETY: nothing can write the file while it is leased, and `check` replaces the pages before the lease ends.
        let pages = unsafe { Mmap::map(&file) }.ok()?;
        let mapping = Arc::new(Self { path: path.to_owned(), pages, file: Mutex::new(Some(file)) });
        mappings.push(Arc::downgrade(&mapping));
        Some(mapping)
    }

    /// Lets a writer that waits go on, once the pages no longer depend on the file.
    fn check(&self) {
        let mut leased = self.file.lock();
        let is_broken = |file: &mut File| control(file, libc::F_GETLEASE, 0).ok() != Some(libc::F_RDLCK);
        let Some(file) = leased.take_if(is_broken) else { return };
        // Giving the lease up fails if the kernel has ended it, so success proves that the copy is of the old bytes.
        let outcome = self.replace_by_copy(&file).and_then(|()| control(&file, libc::F_SETLEASE, libc::F_UNLCK));
        if outcome.is_err() {
            let path = self.path.display();
            let _ = writeln!(io::stderr(), "error: {path} was overwritten while in use, and could not be copied first");
            // SAFETY: `_exit` has no precondition. It runs no exit handler, which would wait for our locks.
            unsafe { libc::_exit(1) };
        }
    }

    fn replace_by_copy(&self, file: &File) -> io::Result<()> {
        let len = self.pages.len();
        let mut copy = MmapMut::map_anon(len)?;
        file.read_exact_at(&mut copy, 0)?;
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        // SAFETY: both ranges are whole mappings of ours. One takes the other's place at once, with the same bytes.
        let moved = unsafe { libc::mremap(copy.as_mut_ptr().cast(), len, len, flags, self.pages.as_ptr()) };
        if moved == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // The copy's old address is no longer ours to unmap.
        std::mem::forget(copy);
        Ok(())
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.check();
    }
}

struct Shared(Arc<Mapping>);

impl Backing for Shared {
    fn bytes(&self) -> &[u8] {
        &self.0.pages
    }

    fn release(&self, range: Range<usize>) {
        /// Less is not worth a system call.
        const MIN_RELEASED_BYTES: usize = 64 << 10;
        let file = self.0.file.lock();
        if file.is_some() && range.len() >= MIN_RELEASED_BYTES {
            // SAFETY: the lock keeps the pages those of the file, from which one that is dropped is read again.
            let _ = unsafe { self.0.pages.unchecked_advise_range(UncheckedAdvice::DontNeed, range.start, range.len()) };
        }
    }
}

/// Takes a read lease, whose breaking is signalled to the thread `watcher`.
fn lease(file: &File, watcher: libc::pid_t) -> io::Result<()> {
    let owner = [F_OWNER_TID, watcher];
    // SAFETY: `owner` has the layout of `struct f_owner_ex`, which the call only reads.
    if unsafe { libc::fcntl(file.as_raw_fd(), F_SETOWN_EX, owner.as_ptr()) } == -1 {
        return Err(io::Error::last_os_error());
    }
    control(file, F_SETSIG, SIGNAL)?;
    control(file, libc::F_SETLEASE, libc::F_RDLCK).map(drop)
}

/// Calls `fcntl` with one of the commands that take an integer.
fn control(file: &File, command: c_int, argument: c_int) -> io::Result<c_int> {
    // SAFETY: the descriptor is open, and these commands touch no memory.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result),
    }
}

/// Starts the thread that answers writers, and gives its id.
fn start_watcher() -> Option<libc::pid_t> {
    let (sender, receiver) = mpsc::channel();
    let watch = move || {
        // SAFETY: the set is initialised before it is used, and the mask that changes is this thread's own.
        let (signals, id) = unsafe {
            let mut signals = std::mem::zeroed();
            libc::sigemptyset(&mut signals);
            libc::sigaddset(&mut signals, SIGNAL);
            libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
            (signals, libc::syscall(libc::SYS_gettid) as libc::pid_t)
        };
        let _ = sender.send(id);
        loop {
            // SAFETY: both pointers are to initialised values.
            unsafe { libc::sigwait(&signals, &mut 0) };
            check_all();
        }
    };
    std::thread::Builder::new().name("chainrt-leases".to_owned()).spawn(watch).ok()?;

    // A process that has lost a lease must not end with status 0 before the watcher has noticed.
    extern "C" fn at_exit() {
        check_all();
    }
    // SAFETY: the handler is a function of this library, which waits only for a check in progress.
    unsafe { libc::atexit(at_exit) };
    receiver.recv().ok()
}
