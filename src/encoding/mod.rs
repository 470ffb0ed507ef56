//! The encodings that serving and scoring share.

pub mod example;
pub mod numbers;
