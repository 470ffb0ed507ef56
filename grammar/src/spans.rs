//! Where the parts of a module stand in its text, for the tools that edit that text in place.

use std::ops::Range;

use chainrt_dialect::{Op, Type, Value};
use smallvec::SmallVec;

/// A range of bytes in a text.
pub type Span = Range<usize>;

/// A replacement of some bytes of a text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edit {
    /// The bytes that are replaced. It is empty for an insertion.
    pub span: Span,
    /// What takes their place.
    pub text: String,
}

impl Edit {
    /// An edit that puts `text` in the place of `span`.
    pub fn replace(span: Span, text: impl Into<String>) -> Self {
        Self { span, text: text.into() }
    }

    /// An edit that puts `text` before the byte at `offset`.
    pub fn insert(offset: usize, text: impl Into<String>) -> Self {
        Self::replace(offset..offset, text)
    }
}

/// The places of one op that is written in the text.
#[derive(Clone, Debug)]
pub struct OpSpans {
    pub op: Op,
    /// From the op's results to its end. It may include the comments and white space that follow.
    pub whole: Span,
    /// The op's name, with its quotes in the generic form.
    pub name: Span,
    /// Each operand, with its result number.
    pub operands: SmallVec<[Span; 4]>,
}

/// One occurrence of a value's name.
///
/// Several can share a span. `%a:2` defines two values, and an operand of `tfrt.if` also defines its regions' arguments.
#[derive(Clone, Debug)]
pub struct Mention {
    /// The name with its `%`, but without a result number.
    pub span: Span,
    pub value: Value,
    /// The number that a use must add to the name, as in `%a#1`.
    pub number: Option<u32>,
    pub is_definition: bool,
}

/// What a token begins or ends, which decides its line and its indentation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The token begins an op, an alias or the file's metadata.
    Statement,
    BlockHeader,
    RegionStart,
    RegionEnd,
}

/// All that the parser notes of a text.
#[derive(Clone, Debug, Default)]
pub struct Spans {
    /// The ops that were read whole. One that holds regions comes after their ops.
    pub ops: Vec<OpSpans>,
    pub mentions: Vec<Mention>,
    /// The offsets of the marked tokens, in the order of the text.
    pub marks: Vec<(usize, Mark)>,
    /// The name that each type alias defines, with its `!`.
    pub type_aliases: Vec<(Span, Type)>,
}
