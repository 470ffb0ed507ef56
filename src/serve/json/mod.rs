//! Tensors, examples and messages in TensorFlow Serving's JSON.

mod envelope;
mod examples;
mod message;
mod read;
mod write;

pub(super) use examples::read_examples;
pub(super) use message::of_message;
pub(super) use read::read_request;
pub(super) use write::{write_response, write_results};

/// A response has the format of its request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    /// `instances` and `predictions`: a list with an item for each row.
    Rows,
    /// `inputs` and `outputs`: whole tensors.
    Columns,
}
