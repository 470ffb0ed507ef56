//! TensorFlow's models, and StableHLO, to this dialect.
//!
//! Each reader gives a [`graph::Model`]. [`flatten`] inlines its calls and resolves its variables, [`liveness`] finds
//! what the signatures need, and [`emit`] writes that as functions with chains.
//!
//! This crate knows nothing of the executor. It is an implementation detail of the `chainrt` crate, which is the
//! supported interface.
#![forbid(unsafe_code)]

mod emit;
mod error;
mod flat;
mod flatten;
mod frozen;
mod functionalize;
mod graph;
mod graph_def;
mod id;
mod library;
mod liveness;
mod proto;
pub mod recognize;
mod saved_model;
mod sniff;
mod stablehlo;
pub mod text_proto;
mod tf_dialect;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chainrt_core::error::{Diagnostic, Error, Result};
use chainrt_core::kernel::KernelTable;
use chainrt_dialect::{Module, Position};

use error::{ImportError, Imported, refuse};
use flat::Operand;
use graph::Model;
use liveness::Liveness;

pub use recognize::ModelFile;
pub use sniff::{is_model_text, is_stablehlo_text};

/// A callback that is told how many constants have been read, and how many there are.
pub type Progress = Arc<dyn Fn(usize, usize) + Send + Sync>;

/// What to take from a model. `chainrt::ImportOptions` describes the fields.
#[derive(Default)]
pub struct Options {
    pub tags: Vec<String>,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub kept_nodes: Vec<String>,
    pub kernels: KernelTable,
    pub progress: Option<Progress>,
}

impl Options {
    fn check_nothing_chosen(&self) -> Imported<()> {
        if !(self.inputs.is_empty() && self.outputs.is_empty()) {
            refuse!("only the inputs and outputs of a GraphDef can be chosen; this model's signatures state its own");
        }
        Ok(())
    }
}

/// What a model becomes.
pub struct Import {
    /// The module, which is not verified yet.
    pub module: Module,
    /// The encoded `SignatureDef`s of a SavedModel.
    pub signature_defs: BTreeMap<String, Vec<u8>>,
}

/// `name` is the model's, for diagnostics.
pub fn import(name: &str, file: ModelFile, options: &Options) -> Result<Import> {
    read(name, file, options).and_then(|model| convert(name, model, options)).map_err(|error| match error {
        ImportError::Model(message) => Error::Program(Diagnostic::error(name, Position::default(), message).into()),
        ImportError::File(error) => error,
    })
}

fn read(name: &str, file: ModelFile, options: &Options) -> Imported<Model> {
    match file {
        ModelFile::SavedModel { file, may_map } => {
            options.check_nothing_chosen()?;
            saved_model::read(&file, options, may_map)
        }
        ModelFile::GraphDef(bytes) => frozen::read(bytes, options),
        ModelFile::GraphDefText(text) => frozen::read(text_proto::to_binary::<proto::GraphDef>(name, &text)?, options),
        ModelFile::Mlir(text) if is_stablehlo_text(text.as_str().as_bytes()) => stablehlo::read(&text, options),
        ModelFile::Mlir(text) => tf_dialect::read(text, options),
    }
}

fn convert(name: &str, mut model: Model, options: &Options) -> Imported<Import> {
    let flat = flatten::flatten(&mut model, options)?;
    let live = Liveness::of(&flat);
    let constant = |(_, operand)| if let Operand::Constant(id) = operand { Some(id) } else { None };
    let constants: BTreeSet<_> = live.globals().filter_map(constant).collect();
    for (done, &id) in (1..).zip(&constants) {
        flat.constants[id].value.get()?;
        if let Some(report) = &options.progress {
            report(done, constants.len());
        }
    }
    let module = emit::emit(name, &flat, &live, &model.entries)?;
    Ok(Import { module, signature_defs: model.signature_defs })
}
