//! What can be worked out about a program without running it.

pub(crate) mod calls;
pub(crate) mod control;
pub(crate) mod dependencies;
pub(crate) mod draw;
pub(crate) mod effects;
pub(crate) mod flow;
pub(crate) mod lint;
pub(crate) mod order;
pub(crate) mod reach;
pub(crate) mod readiness;
