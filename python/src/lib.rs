//! `chainrt._native`: a thin layer over the public library. What needs no speed is in the Python half of the package.

mod buffer;
mod calls;
mod convert;
mod errors;
mod guard;
mod interrupt;
mod ops;
mod session;
mod tapes;
mod tensor;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::guard::{enter_guard, leave_guard, set_guard};
    #[pymodule_export]
    use super::ops::{call_op, differentiable_ops, op_summaries};
    #[pymodule_export]
    use super::session::{Options, Session, configure};
    #[pymodule_export]
    use super::tapes::{Accumulator, Recording, Tape, Watcher};
    #[pymodule_export]
    use super::tensor::{Tensor, Variable, borrow, constant, device_get, device_put};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
