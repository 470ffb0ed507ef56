//! What can be worked out about a program without running it.

pub(crate) mod dependencies;
