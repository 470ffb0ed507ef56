//! Lookup tables.
//!
//! A kernel with the parameter `V2` also serves under its TensorFlow 1 name. That op's handle is a reference to a
//! string in TensorFlow, but a resource here.

mod access;
mod creation;
mod entries;
mod table;
mod text;

use chainrt_ops::prelude::*;
pub use entries::Entries;
pub use table::Table;

pub(super) const FAMILIES: &[&[Entry]] = &[access::KERNELS, creation::KERNELS, text::KERNELS];

const KEY_DTYPES: DTypes = DTypes::INDICES.or(DTypes::STRING);

const HANDLE: Input = Input::of("table_handle", RESOURCE);
