//! Lookup tables.

use crate::kernel::Entry;

pub(super) const FAMILIES: &[&[Entry]] = &[];
