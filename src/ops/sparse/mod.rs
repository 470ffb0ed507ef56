//! Segments, and sparse and ragged tensors.

use crate::kernel::Entry;

pub(super) const FAMILIES: &[&[Entry]] = &[];
