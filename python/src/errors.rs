//! The library's errors as exceptions.

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for chainrt::Result<T> {
    #[inline]
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| exception(py, &error).unwrap_or_else(|failure| failure))
    }
}

#[cold]
fn exception(py: Python<'_>, error: &chainrt::Error) -> PyResult<PyErr> {
    let mut message = error.to_string();
    match error {
        chainrt::Error::Io { source, .. } if let Some(number) = source.raw_os_error() => {
            return Ok(PyOSError::new_err((number, message)));
        }
        chainrt::Error::Kernel(error) if !error.details().is_empty() => message += &format!("\n{}", error.details()),
        _ => {}
    }
    let diagnostics = error.diagnostics().into_iter().flat_map(|all| all.iter());
    let places: Vec<_> = diagnostics.map(|it| (it.file(), it.line(), it.column(), it.message())).collect();
    let made = crate::calls::call(
        &py.import("chainrt._errors")?.getattr("make")?,
        (message, error.code().to_string(), places),
    )?;
    Ok(PyErr::from_value(made))
}
