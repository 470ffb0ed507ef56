//! What can be worked out about a program without running it.

pub(crate) mod calls;
pub(crate) mod catalog;
pub(crate) mod control;
pub(crate) mod dependencies;
pub(crate) mod draw;
pub(crate) mod effects;
#[cfg(feature = "score")]
pub(crate) mod examples;
pub(crate) mod flow;
pub(crate) mod lint;
pub(crate) mod order;
pub(crate) mod pending;
pub(crate) mod reach;
pub(crate) mod readiness;
pub(crate) mod rows;
pub(crate) mod shapes;
pub(crate) mod slots;
