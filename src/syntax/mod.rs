//! MLIR text: the parser and the printer.

mod affine;
mod element_format;
mod floats;
mod grammar;
mod integers;
mod parse;
mod print;
mod strings;

pub(crate) use element_format::StaticShape;
pub(crate) use parse::parse;
pub use print::PrintOptions;
pub(crate) use print::{print, spell_attr, spell_type};
