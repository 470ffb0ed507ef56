//! Symbolic shapes, which the lints, `show`, the optimiser and the proof of row independence all share.
//!
//! An unknown size is a polynomial in some atoms, and a [`Dim`](chainrt_core::kernel::Dim) names it by its index in a
//! table of [`Sizes`]. An op's own shape rule copies such sizes, and [`infer`] works out the rest from the op's
//! primitive. The elements of small integer tensors are followed too, so the size that `Shape` reads reaches a `Reshape`.

mod binding;
mod elements;
mod infer;
mod polynomial;
mod sizes;
mod spelling;

pub(crate) use binding::Binding;
pub(crate) use elements::{MAX_FOLLOWED_LEN, constant_of, ints_of};
pub(crate) use infer::{Inference, Inferred, Operand, infer, sizes_follow_from_shapes};
pub(crate) use sizes::{Broadcasting, SizeTable, Sizes};
pub(crate) use spelling::Names;
