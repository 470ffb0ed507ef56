//! The IR of chainrt, one definition for each op of its dialects, the verifier and diagnostics.
//!
//! This crate knows no text and no tensors. It is an implementation detail of the `chainrt` crate, which is the
//! supported interface.
#![forbid(unsafe_code)]

mod attributes;
mod blob;
mod code;
pub mod conventions;
pub mod diagnostic;
pub mod generate;
mod ids;
pub mod keys;
pub mod limits;
mod location;
mod module;
pub mod names;
pub mod ops;
pub mod suggest;
mod types;
pub mod verify;
pub mod views;

pub use attributes::{AttrData, NamedAttr};
pub use blob::{AlignedBytes, Backing, Blob};
pub use code::Code;
pub use ids::{Attr, Block, Name, Op, Region, Type, Value, ValueRange};
pub use location::{Location, LocationData, Position};
pub use module::{BlockData, Definition, Module, NewOp, Operation, Resource, ValueData};
pub use types::{DYNAMIC, FloatKind, Signedness, TypeData};
