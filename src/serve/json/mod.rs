//! Tensors in TensorFlow Serving's JSON.

mod read;
mod write;

pub(super) use read::read_request;
pub(super) use write::write_response;

/// A response has the format of its request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    /// `instances` and `predictions`: a list with an item for each row.
    Rows,
    /// `inputs` and `outputs`: whole tensors.
    Columns,
}
