//! The back end for NVIDIA GPUs.
//!
//! A region's ops may be on the host and on one GPU. Before the rewrites, those on the host are [set apart](retarget).
//! After them, each copy between the two becomes a node, and the nodes are [sorted into segments](segments) that the
//! host has no part in, and the rest. For each shape, the fused kernels are [generated](kernels) as one module. The
//! steps are [queued](execute) one by one, until a segment has repeated and is [replayed](replay) as a CUDA graph.

mod copies;
mod execute;
mod kernels;
mod replay;
mod segments;
mod template;

pub(super) use copies::retarget;
pub(super) use execute::Executable;
pub(super) use template::Template;
