//! TensorFlow's models to this dialect.

mod error;
mod functionalize;
mod graph;
mod graph_def;
mod library;
mod proto;
