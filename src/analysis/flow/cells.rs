//! Which accesses to one tensor array conflict.
//!
//! Each cell is written once, so writes need no order among themselves, and TensorFlow's own loops read one cell while
//! they write the next. Two single cells are therefore taken to differ unless they are known to be the same.

use chainrt_dialect::Value;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum CellAccess {
    Read(Cells),
    Write(Cells),
    Close,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Cells {
    /// The cell at a constant index.
    At(i32),
    /// The cell whose index is this value.
    IndexedBy(Value),
    /// One cell, of which nothing is known.
    One,
    /// Any number of cells.
    Many,
}

impl Cells {
    fn overlap(self, other: Self) -> bool {
        self == Self::Many || other == Self::Many || (self == other && self != Self::One)
    }
}

impl CellAccess {
    pub(super) fn conflicts_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Read(read), Self::Write(written)) | (Self::Write(written), Self::Read(read)) => {
                read.overlap(written)
            }
            _ => (self == Self::Close) != (other == Self::Close),
        }
    }

    pub(super) fn seen_from_outside(self) -> Self {
        match self {
            Self::Read(Cells::IndexedBy(_)) => Self::Read(Cells::One),
            Self::Write(Cells::IndexedBy(_)) => Self::Write(Cells::One),
            other => other,
        }
    }
}
