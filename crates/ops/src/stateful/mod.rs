//! Ops with state or effects, which chains order.

mod assertions;
mod clock;
mod optimizers;
mod tensor_arrays;
mod variable_cells;
mod variable_slices;
mod variables;

use super::prelude::*;

pub use tensor_arrays::is_tensor_array;
pub use variables::Variable;

pub(super) const FAMILIES: &[&[Entry]] = &[
    assertions::KERNELS,
    clock::KERNELS,
    optimizers::KERNELS,
    tensor_arrays::KERNELS,
    variable_cells::KERNELS,
    variable_slices::KERNELS,
    variables::KERNELS,
];
