//! The back end for CPUs: it turns a fused graph into steps for the sizes of one call, and runs them.

mod execute;
mod kernels;
mod layer;
mod template;
mod work;

pub(super) use execute::Executable;
pub(super) use template::Template;
