//! TensorFlow's models to this dialect.

mod bundle;
mod error;
mod graph;
mod graph_def;
mod library;
mod proto;
mod text_proto;
mod tf_dialect;

#[cfg(fuzzing)]
pub use bundle::fuzzing::read_bundle;
