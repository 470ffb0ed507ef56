//! What signals do to the command: they end it without litter, or tell it to stop.

use std::io;

pub(super) use platform::install;

use super::{Failure, Outcome};

/// Once a `Termination` exists, SIGTERM and Ctrl-C do not end the process.
pub struct Termination(Box<dyn FnOnce()>);

impl Termination {
    pub(super) fn catch() -> Outcome<Self> {
        platform::catch().map(Self).map_err(|error| Failure::Input(format!("cannot wait for signals: {error}")))
    }

    pub(super) fn wait(self) {
        self.0();
    }
}

#[cfg(unix)]
mod platform {
    use std::ptr::null_mut;
    use std::sync::OnceLock;
    use std::sync::mpsc::{self, Sender};

    use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, c_int, sigset_t};

    use super::io;

    const ENDING_SIGNALS: [c_int; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

    /// Where SIGTERM and SIGINT go once they are caught.
    static CATCHER: OnceLock<Sender<()>> = OnceLock::new();

    /// Gives the signals that end a process to one thread. No other may have started yet, so that all inherit the mask.
    pub fn install() -> io::Result<()> {
        mask(libc::SIG_BLOCK, &ENDING_SIGNALS);
        // SAFETY: ignoring a signal runs no code, and the handler calls only what a handler may.
        unsafe {
            // A write past `ulimit -f` then fails like any other.
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::signal(libc::SIGBUS, on_bus_error as *const () as libc::sighandler_t);
        }
        std::thread::Builder::new().name("chainrt-signals".to_owned()).spawn(receive).map(drop)
    }

    /// Gives a function that waits for SIGTERM or SIGINT.
    pub fn catch() -> io::Result<Box<dyn FnOnce()>> {
        let (sender, receiver) = mpsc::channel();
        CATCHER.set(sender).map_err(|_| io::Error::other("they are caught already"))?;
        Ok(Box::new(move || _ = receiver.recv()))
    }

    fn receive() {
        loop {
            let mut signal = 0;
            // SAFETY: both pointers are to initialised values.
            if unsafe { libc::sigwait(&set_of(&ENDING_SIGNALS), &mut signal) } != 0 {
                continue;
            }
            match (signal, CATCHER.get()) {
                (SIGINT | SIGTERM, Some(catcher)) => _ = catcher.send(()),
                _ if is_ignored(signal) => {}
                _ => die_of(signal),
            }
        }
    }

    /// The process ends by the signal itself, so that a shell's loop stops too.
    fn die_of(signal: c_int) -> ! {
        let _no_new_drafts = chainrt::discard_drafts();
        mask(libc::SIG_UNBLOCK, &[signal]);
        // SAFETY: neither call has a precondition. The second is reached in process 1, which no signal ends.
        unsafe {
            libc::raise(signal);
            libc::_exit(128 + signal)
        }
    }

    /// A mapped model's pages can be gone if its disk fails, or if it is truncated while the process is stopped.
    extern "C" fn on_bus_error(_: c_int) {
        let message = "error: a file that is in use can no longer be read\n";
        // SAFETY: the pointer and the length are those of `message`, and both calls are allowed in a handler.
        unsafe {
            libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
            libc::_exit(1)
        }
    }

    /// Whether the process was started with the signal ignored, as by `nohup`.
    fn is_ignored(signal: c_int) -> bool {
        // SAFETY: all zeros is a valid `sigaction`, and without a new one the call changes nothing.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, null_mut(), &mut action);
            action.sa_sigaction == libc::SIG_IGN
        }
    }

    fn mask(how: c_int, signals: &[c_int]) {
        // SAFETY: the set is initialised, and only this thread's mask changes.
        unsafe { libc::pthread_sigmask(how, &set_of(signals), null_mut()) };
    }

    fn set_of(signals: &[c_int]) -> sigset_t {
        // SAFETY: `sigemptyset` initialises the set.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigemptyset(&mut set);
            for &signal in signals {
                libc::sigaddset(&mut set, signal);
            }
            set
        }
    }
}

#[cfg(not(unix))]
mod platform {
    use super::io;

    pub fn install() -> io::Result<()> {
        Ok(())
    }

    pub fn catch() -> io::Result<Box<dyn FnOnce()>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        Ok(Box::new(move || drop(runtime.block_on(tokio::signal::ctrl_c()))))
    }
}
