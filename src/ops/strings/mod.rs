//! Text.

use crate::kernel::Entry;

pub(super) const FAMILIES: &[&[Entry]] = &[];
