//! Tensor lists.

use crate::kernel::Entry;

pub(super) const FAMILIES: &[&[Entry]] = &[];
