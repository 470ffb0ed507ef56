//! One version of a model, loaded and warm.

mod batcher;
mod entry;
mod function;
mod warmup;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use batcher::Scheduling;
use chainrt_core::protobuf::signature_def::{SignatureDef, TensorInfo};
use chainrt_core::tensor::proto::ShapeProto;
use chainrt_dialect::conventions::DEFAULT_SIGNATURE;
use chainrt_dialect::suggest;
use chainrt_net::rpc::{Refusal, abridged};
pub(super) use entry::{Entry, complete, input_index};
use indexmap::IndexMap;
use prost::Message;
use prost::bytes::Bytes;

use super::config::BATCHING_FILE;
use super::tasks::Task;
use super::{Batching, Context, IndependentRows};
use crate::kernel::{Dim, TensorType};
use crate::{Code, Diagnostic, Error, Module, Parameter, Program, Result, Session, Signature, Source};

pub(super) struct Version {
    pub number: i64,
    /// The encoded `SignatureDef`s: a SavedModel's own, or else a description of each entry.
    pub signature_defs: BTreeMap<String, Bytes>,
    entries: IndexMap<String, Entry>,
    checks_method_names: bool,
}

impl Version {
    /// `path` is a SavedModel's folder, or a file.
    pub fn load(path: &Path, number: i64, context: &Arc<Context>) -> Result<Self> {
        let options = &context.options;
        let module = Module::import(Source::read(path)?, &options.import)?;
        module.unknown_attributes(&options.load.kernels).iter().for_each(|warning| context.log(warning));
        let program = Program::new(module, &options.load)?;
        let mut signatures = program.entries();
        signatures.retain(|entry| !options.session.initializers.iter().any(|name| name == entry.name()));
        if signatures.is_empty() {
            return Err(Error::format(path, "it has no entry function to serve"));
        }
        let folder = if path.is_file() { path.parent().unwrap_or(path) } else { path };
        let scheduling = batching_of(folder, context)?.map(|batching| Scheduling::new(batching, context));
        let mut setup = options.session.clone();
        setup.assets = setup.assets.or_else(|| path.is_file().then(|| folder.to_owned()));
        let session = Session::with_options(&program, &setup)?;

        let stated = program.module().signature_defs();
        let mut signature_defs: BTreeMap<_, _> =
            stated.iter().map(|(name, def)| (name.clone(), def.clone().into())).collect();
        let mut defects = program.failing_entries(&setup);
        let mut entries = IndexMap::new();
        for signature in signatures {
            let name = signature.name();
            let method = stated.get(name).and_then(|def| SignatureDef::decode(&**def).ok()).map(|def| def.method_name);
            signature_defs.entry(name.to_owned()).or_insert_with(|| described(signature).encode_to_vec().into());
            let verdict = match &scheduling {
                Some(scheduling) => check_batchable(&program, signature, &scheduling.batching, context)
                    .map(|()| Some(Arc::clone(scheduling))),
                None if options.batching.is_some() => Err(format!("its version has no {BATCHING_FILE}")),
                None => Ok(None),
            };
            let scheduling =
                verdict.inspect_err(|why| context.log(format_args!("note: {name:?} runs unbatched: {why}")));
            let entry =
                Entry::new(&session, signature, setup.device, method, defects.remove(name), scheduling.unwrap_or(None));
            entries.insert(name.to_owned(), entry);
        }
        let mut version = Self { number, signature_defs, entries, checks_method_names: options.check_method_names };
        version.warn_of_unknown_assumptions(context);
        warmup::warm(&version, &session, folder, context)?;
        version.entries.values_mut().for_each(Entry::begin_batching);
        Ok(version)
    }

    fn warn_of_unknown_assumptions(&self, context: &Context) {
        let assumed = context.options.batching.as_ref().map(|batching| &batching.independent_rows);
        let Some(IndependentRows::AssumedOf(names)) = assumed else { return };
        for name in names.iter().filter(|&name| !self.entries.contains_key(name)) {
            let hint = suggest::hint(name, self.entries.keys().map(String::as_str));
            context.log(format_args!("warning: there is no entry {name:?} to assume independent rows of{hint}"));
        }
    }

    /// The entries that are proved to fail at every call, each with the reason.
    pub fn defects(&self) -> impl Iterator<Item = (&str, &Diagnostic)> {
        self.entries().filter_map(|entry| Some((entry.signature.name(), entry.defect.as_ref()?)))
    }

    /// Why it is of no use, if that is proved: `serving_default` fails at every call, or all the entries do.
    pub fn fatal_defect(&self) -> Option<&Diagnostic> {
        if let Some(default) = self.entries.get(DEFAULT_SIGNATURE) {
            return default.defect.as_ref();
        }
        self.entries().map(|entry| entry.defect.as_ref()).collect::<Option<Vec<_>>>()?.first().copied()
    }

    /// Why it must not take the place of `served`: it is proved to fail where that is not.
    pub fn regression_from(&self, served: &Self) -> Option<&Diagnostic> {
        let works_now = |name: &str| served.entries.get(name).is_some_and(|entry| entry.defect.is_none());
        let broken = self.defects().find(|(name, _)| works_now(name)).map(|(_, defect)| defect);
        broken.or(self.fatal_defect().filter(|_| served.fatal_defect().is_none()))
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub fn entry_named(&self, name: &str) -> Option<&Entry> {
        self.entries.get(name)
    }

    /// The entry that a request means. No name means the only one, or `serving_default`.
    pub fn entry(&self, name: &str, task: Task) -> Result<&Entry, Refusal> {
        let only = self.entries.values().next().filter(|_| name.is_empty() && self.entries.len() == 1);
        let name = if name.is_empty() { DEFAULT_SIGNATURE } else { name };
        let Some(entry) = only.or_else(|| self.entry_named(name)) else {
            let known: Vec<_> = self.entries.keys().take(20).collect();
            return Err(Refusal::new(
                if task == Task::Predict { Code::FailedPrecondition } else { Code::InvalidArgument },
                format!("Serving signature key {:?} not found. The signatures are {known:?}", abridged(name)),
            ));
        };
        if let Some(method) = entry.method.as_ref().filter(|_| self.checks_method_names) {
            task.check_method(method)?;
        }
        Ok(entry)
    }
}

/// How the version in `folder` is batched, if it is.
fn batching_of(folder: &Path, context: &Context) -> Result<Option<Batching>> {
    let common = match &context.options.batching {
        Some(common) if common.is_set_per_version => common,
        other => return Ok(other.clone()),
    };
    let file = [folder.join(BATCHING_FILE), folder.join("assets.extra").join(BATCHING_FILE)]
        .into_iter()
        .find(|file| file.exists());
    let Some(file) = file else { return Ok(None) };
    let mut own = common.clone();
    own.read_parameters(file, &context.options.session)?;
    own.max_running_batches = common.max_running_batches;
    own.pool_name.clone_from(&common.pool_name);
    Ok(Some(own))
}

/// Batching an entry whose rows are not independent gives one client another's data. No trial on some inputs can show
/// that they are, so only a proof or the operator's word counts.
fn check_batchable(program: &Program, entry: &Signature, batching: &Batching, context: &Context) -> Result<(), String> {
    let name = entry.name();
    let has_open_rows = |input: &Parameter| input.ty().and_then(|ty| ty.dims()?.first().copied()) == Some(Dim::UNKNOWN);
    if entry.inputs().is_empty() || entry.outputs().is_empty() || !entry.inputs().iter().all(has_open_rows) {
        return Err("it needs outputs, and inputs whose types all leave the first size open".to_owned());
    }
    if program.has_effects(name).unwrap_or(true) {
        return Err("it has effects".to_owned());
    }
    match &batching.independent_rows {
        IndependentRows::AssumedOfAll => Ok(()),
        IndependentRows::AssumedOf(names) if names.iter().any(|assumed| assumed == name) => Ok(()),
        _ => program.module().prove_independent_rows(name, &context.options.load.kernels).map_err(|error| {
            let obstacle = match error.diagnostics().and_then(|all| all.first()) {
                Some(at) if at.line() > 0 => format!("on line {}, {}", at.line(), at.message()),
                Some(at) => at.message().to_owned(),
                None => error.to_string(),
            };
            format!("{obstacle}; --assume-independent-rows asserts that its rows are independent")
        }),
    }
}

/// The `SignatureDef` of an entry that no SavedModel has given one.
fn described(signature: &Signature) -> SignatureDef {
    let info = |parameter: &Parameter| {
        let info = TensorInfo {
            name: format!("{}:0", parameter.name()),
            dtype: parameter.ty().map_or(0, |ty| ty.dtype().number()),
            tensor_shape: Some(ShapeProto::of(parameter.ty().and_then(TensorType::dims))),
            ..TensorInfo::default()
        };
        (parameter.name().to_owned(), info)
    };
    let [inputs, outputs] = [signature.inputs(), signature.outputs()].map(|all| all.iter().map(info).collect());
    SignatureDef { inputs, outputs, method_name: Task::Predict.method_name().to_owned(), defaults: BTreeMap::new() }
}
