//! TensorFlow Serving's messages, declared with just the fields that are used.

mod requests;
mod settings;

pub(super) use requests::*;
pub(super) use settings::*;
