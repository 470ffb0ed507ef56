//! Calling code that is written in Python.
//!
//! Once the interpreter is shutting down, Python before 3.14 ends any other thread that wants the GIL with
//! `pthread_exit`. That unwinds the stack, and aborts the process when it reaches one of PyO3's panic barriers. PyO3
//! guards its own requests for the GIL, but bytecode asks for it too.

use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

unsafe extern "C-unwind" {
    fn PyObject_CallObject(callable: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject;
}

/// Does what Python 3.14 does with such a thread.
struct StayHere;

impl Drop for StayHere {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

pub fn call<'py>(
    function: &Bound<'py, PyAny>,
    arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, arguments) = (function.py(), arguments.into_pyobject(function.py()).map_err(Into::into)?);
    let if_unwound = StayHere;
    // SAFETY: the thread is attached, and both objects are alive.
    let result = unsafe { PyObject_CallObject(function.as_ptr(), arguments.as_ptr()) };
    std::mem::forget(if_unwound);
    // SAFETY: it is a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(py, result) }
}

/// Calls a function of `chainrt._arrays`.
pub fn helper<'py>(
    py: Python<'py>,
    name: &str,
    arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>>,
) -> PyResult<Bound<'py, PyAny>> {
    call(&py.import("chainrt._arrays")?.getattr(name)?, arguments)
}
