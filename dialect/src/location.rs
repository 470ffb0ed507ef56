//! Where an operation came from.

use crate::{Attr, Name};

/// A place in the text that a module was read from. Both numbers count from 1; line 0 means no place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Position {
    pub line: u32,
    /// The column counts bytes, as in every MLIR tool.
    pub column: u32,
}

/// The position of an operation or argument, and the `loc(...)` that it carries, if any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub position: Position,
    pub stated: Option<Attr>,
}

impl From<Position> for Location {
    fn from(position: Position) -> Self {
        Self { position, stated: None }
    }
}

/// The content of a `loc(...)` attribute. Every nested [`Attr`] is a location too, except the metadata.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LocationData {
    Unknown,
    File { file: Name, start: Position, end: Position },
    Named { name: Name, child: Option<Attr> },
    CallSite { callee: Attr, caller: Attr },
    Fused { metadata: Option<Attr>, parts: Box<[Attr]> },
}
