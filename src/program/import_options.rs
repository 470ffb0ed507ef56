//! What a caller may choose when a model is imported.

use std::sync::Arc;

use chainrt_import::Progress;

use super::Kernels;

/// How a TensorFlow model becomes a [`Module`](crate::Module).
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    /// Which graph of a SavedModel is taken. The default is its only one, or else the one tagged `serve`.
    pub tags: Vec<String>,
    /// The tensors of a `GraphDef` that are fed, as `node` or `node:1`. The default is its placeholders.
    pub inputs: Vec<String>,
    /// The tensors of a `GraphDef` that are computed. The default is those that nothing uses.
    pub outputs: Vec<String>,
    /// Nodes that must not be optimised away, so that [`Module::fetch`](crate::Module::fetch) finds them.
    pub kept_nodes: Vec<String>,
    /// The kernels that tell the importer which ops have effects, and what their results are called.
    pub kernels: Kernels,
    progress: Option<Progress>,
}

impl ImportOptions {
    /// Calls `report` with how many of how many constants have been read, which is the slow part of an import.
    pub fn on_progress(&mut self, report: impl Fn(usize, usize) + Send + Sync + 'static) -> &mut Self {
        self.progress = Some(Arc::new(report));
        self
    }

    pub(super) fn for_importer(&self) -> chainrt_import::Options {
        let Self { tags, inputs, outputs, kept_nodes, kernels, progress } = self.clone();
        chainrt_import::Options { tags, inputs, outputs, kept_nodes, kernels: kernels.into_table(), progress }
    }
}
