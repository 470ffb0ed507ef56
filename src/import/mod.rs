//! TensorFlow's models to this dialect.
//!
//! Each reader gives a [`graph::Model`]. [`flatten`] inlines its calls and resolves its variables, [`liveness`] finds
//! what the signatures need, and [`emit`] writes that as functions with chains.

mod bundle;
mod emit;
mod error;
mod flat;
mod flatten;
mod frozen;
mod functionalize;
mod graph;
mod graph_def;
mod library;
mod liveness;
mod proto;
mod saved_model;
mod text_proto;
mod tf_dialect;

use std::collections::BTreeSet;
use std::sync::Arc;

use chainrt_dialect::{Module, Position};

use crate::error::Diagnostic;
use crate::error::{Error, Result};
use crate::kernel::Kernels;
use crate::source::Source;
use crate::source::recognize::Found;
#[cfg(fuzzing)]
pub use bundle::fuzzing::read_bundle;
use error::{ImportError, Imported, refuse};
use flat::Operand;
use graph::Model;
use liveness::Liveness;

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
    /// They tell which ops have effects, and what their results are called.
    pub kernels: Kernels,
    progress: Option<Arc<dyn Fn(usize, usize) + Send + Sync>>,
}

impl ImportOptions {
    /// Calls `report` with how many of how many constants have been read, which is the slow part of an import.
    pub fn on_progress(&mut self, report: impl Fn(usize, usize) + Send + Sync + 'static) -> &mut Self {
        self.progress = Some(Arc::new(report));
        self
    }

    fn check_nothing_chosen(&self) -> Imported<()> {
        if !(self.inputs.is_empty() && self.outputs.is_empty()) {
            refuse!("only the inputs and outputs of a GraphDef can be chosen; this model's signatures state its own");
        }
        Ok(())
    }
}

/// Whether the source is for [`import`], and not for the parser.
pub(crate) fn is_model(source: &Source) -> bool {
    source.model.is_some() || tf_dialect::is_tf_dialect(source.text().as_bytes())
}

/// The module is not verified yet.
pub(crate) fn import(source: Source, options: &ImportOptions) -> Result<Module> {
    let name = source.name().to_owned();
    read(source, options).and_then(|model| convert(&name, model, options)).map_err(|error| match error {
        ImportError::Model(message) => Error::Program(Diagnostic::error(&name, Position::default(), message).into()),
        ImportError::File(error) => error,
    })
}

fn read(mut source: Source, options: &ImportOptions) -> Imported<Model> {
    match source.model.take() {
        Some(Found::SavedModel { file, may_map }) => {
            options.check_nothing_chosen()?;
            saved_model::read(&file, options, may_map)
        }
        Some(Found::GraphDef(bytes)) => frozen::read(bytes, options),
        Some(Found::GraphDefText(text)) => {
            frozen::read(text_proto::to_binary(source.name(), &text, text_proto::Root::GraphDef)?, options)
        }
        None => tf_dialect::read(source, options),
    }
}

fn convert(name: &str, mut model: Model, options: &ImportOptions) -> Imported<Module> {
    let flat = flatten::flatten(&mut model, options)?;
    let live = Liveness::of(&flat);
    let constant = |(_, operand)| if let Operand::Constant(id) = operand { Some(id) } else { None };
    let constants: BTreeSet<_> = live.globals().filter_map(constant).collect();
    for (done, &id) in (1..).zip(&constants) {
        flat.constants[id].value.get()?;
        options.progress.iter().for_each(|report| report(done, constants.len()));
    }
    emit::emit(name, &flat, &live, &model.entries)
}
