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
pub(crate) use parse::{parse, parse_attribute, parse_shape};
pub use print::PrintOptions;
pub(crate) use print::{attribute_text, print, spell_attr, spell_type, type_text};
pub(crate) use strings::{quoted_length, trivia_length};
