//! Reading and writing the IR of chainrt: MLIR text, with the grammars beside this crate's manifest, MLIR bytecode and
//! `.crt` files.
//!
//! This crate knows no tensors. It is an implementation detail of the `chainrt` crate, which is the supported interface.
#![forbid(unsafe_code)]

mod affine;
pub mod bytecode;
pub mod crt;
mod element_format;
pub mod encoding;
mod floats;
mod format;
mod grammar;
mod integers;
mod parse;
mod print;
pub mod spans;
pub mod stablehlo;
mod strings;
mod text;
pub mod tokens;
mod verify;

pub use element_format::StaticShape;
pub use format::{FormatOptions, format};
pub use parse::{Reading, parse_attribute, parse_shape, read_with_spans};
pub use print::{PrintOptions, attribute_text, print, spell_attr, spell_type, type_text};
pub use strings::{identifier_bytes, identifier_text, quoted_length, quoted_text, trivia_length};
pub use text::Text;
pub use verify::verify;
