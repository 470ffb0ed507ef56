//! Boxes, patches, resizing and decoding.

use crate::kernel::Entry;

pub(super) const FAMILIES: &[&[Entry]] = &[];
