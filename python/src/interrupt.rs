//! Running without the GIL, in such a way that Ctrl-C cancels.
//!
//! Python's handler only sets a flag, which the main thread looks at between bytecodes; and that thread is computing.
//! So for the length of a call another handler stands in front of it.

use chainrt::Cancellation;
use pyo3::prelude::*;

use crate::errors::OrRaise;

pub fn interruptibly<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Cancellation) -> chainrt::Result<T> + Send,
) -> PyResult<T> {
    let handler = handler::Installed::if_wanted(py)?;
    let cancellation = handler.as_ref().map_or_else(Cancellation::default, handler::Installed::cancellation);
    // A signal may have come just before.
    py.check_signals()?;
    let outcome = py.detach(|| work(&cancellation));
    drop(handler);
    if cancellation.is_cancelled() {
        py.check_signals()?;
    }
    outcome.or_raise(py)
}

#[cfg(unix)]
mod handler {
    use std::sync::atomic::AtomicPtr;
    use std::sync::atomic::Ordering::{Acquire, Release};

    use chainrt::Cancellation;
    use pyo3::prelude::*;
    use pyo3::sync::PyOnceLock;

    /// Never freed, since the handler may be running on any thread. It is replaced only after an interrupt.
    static CURRENT: AtomicPtr<Cancellation> = AtomicPtr::new(std::ptr::null_mut());

    fn current() -> Option<&'static Cancellation> {
        // SAFETY: it is null, or comes from a leaked box.
        unsafe { CURRENT.load(Acquire).as_ref() }
    }

    extern "C" fn on_interrupt(signal: libc::c_int) {
        // SAFETY: Python documents this function as safe in a signal handler.
        unsafe { pyo3::ffi::PyErr_SetInterruptEx(signal) };
        current().iter().for_each(|cancellation| cancellation.cancel());
    }

    pub struct Installed(libc::sigaction);

    impl Installed {
        /// Watches for Ctrl-C where it means `KeyboardInterrupt`: on the main thread, with Python's own handler.
        pub fn if_wanted(py: Python<'_>) -> PyResult<Option<Self>> {
            static IS_WANTED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            if !crate::calls::call(IS_WANTED.import(py, "chainrt._errors", "is_interruptible")?, ())?.is_truthy()? {
                return Ok(None);
            }
            if current().is_none_or(Cancellation::is_cancelled) {
                CURRENT.store(Box::into_raw(Box::default()), Release);
            }
            // SAFETY: all zeros is a valid `sigaction`, and the handler does only what a handler may.
            unsafe {
                let (mut ours, mut earlier): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
                (ours.sa_sigaction, ours.sa_flags) = (on_interrupt as *const () as usize, libc::SA_ONSTACK);
                Ok((libc::sigaction(libc::SIGINT, &ours, &mut earlier) == 0).then_some(Self(earlier)))
            }
        }

        pub fn cancellation(&self) -> Cancellation {
            current().cloned().unwrap_or_default()
        }
    }

    impl Drop for Installed {
        fn drop(&mut self) {
            // SAFETY: it puts back what was there.
            unsafe { libc::sigaction(libc::SIGINT, &self.0, std::ptr::null_mut()) };
        }
    }
}

/// Elsewhere, Ctrl-C takes effect when the call has ended.
#[cfg(not(unix))]
mod handler {
    pub enum Installed {}

    impl Installed {
        pub fn if_wanted(_: pyo3::Python<'_>) -> pyo3::PyResult<Option<Self>> {
            Ok(None)
        }

        pub fn cancellation(&self) -> chainrt::Cancellation {
            match *self {}
        }
    }
}
