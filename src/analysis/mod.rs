//! What can be worked out about a program without running it.

pub(crate) mod calls;
pub(crate) mod dependencies;
