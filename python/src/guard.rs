//! The transfer guard's scopes. They belong to a thread, as no Python object does, so Python holds only a number.

use std::cell::RefCell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use chainrt::transfer_guard::{self, Direction, Level, Scope};
use pyo3::prelude::*;

use crate::errors::OrRaise;

thread_local! {
    static OPEN: RefCell<Vec<(u64, Scope)>> = const { RefCell::new(Vec::new()) };
}

fn parse(py: Python<'_>, level: &str, direction: Option<&str>) -> PyResult<(Option<Direction>, Level)> {
    Ok((direction.map(str::parse).transpose().or_raise(py)?, level.parse().or_raise(py)?))
}

#[pyfunction]
pub fn enter_guard(py: Python<'_>, level: &str, direction: Option<&str>) -> PyResult<u64> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let ((direction, level), number) = (parse(py, level, direction)?, NEXT.fetch_add(1, Relaxed));
    let _ = OPEN.try_with(|open| open.borrow_mut().push((number, transfer_guard::scope(direction, level))));
    Ok(number)
}

/// On another thread, or one that is exiting, there is nothing to do.
#[pyfunction]
pub fn leave_guard(number: u64) {
    let _ = OPEN.try_with(|open| open.borrow_mut().retain(|scope| scope.0 != number));
}

#[pyfunction]
pub fn set_guard(py: Python<'_>, level: &str, direction: Option<&str>) -> PyResult<()> {
    parse(py, level, direction).map(|(direction, level)| transfer_guard::set_global(direction, level))
}
