//! Reading and writing the IR of chainrt: MLIR text, with the grammars beside this crate's manifest, and `.crt` files.
//!
//! This crate knows no tensors. It is an implementation detail of the `chainrt` crate, which is the supported interface.
#![forbid(unsafe_code)]

mod affine;
pub mod crt;
mod element_format;
pub mod encoding;
mod floats;
mod grammar;
mod integers;
mod parse;
mod print;
mod strings;
mod text;
mod verify;

pub use element_format::StaticShape;
pub use parse::{parse_attribute, parse_shape};
pub use print::{PrintOptions, attribute_text, print, spell_attr, spell_type, type_text};
pub use strings::{quoted_length, trivia_length};
pub use text::Text;
pub use verify::verify;
