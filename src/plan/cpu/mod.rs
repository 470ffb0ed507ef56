//! The back end for CPUs: it turns a fused graph into steps for the sizes of one call, and runs them.

mod execute;
mod kernels;
mod layer;
mod schedule;
mod template;
mod work;

pub(crate) use execute::Observer;
pub(super) use schedule::{Place, Schedule};
pub(super) use template::Template;
