//! One version of a model, loaded and warm.

use std::path::Path;
use std::sync::Arc;

use chainrt_dialect::conventions::DEFAULT_SIGNATURE;
use chainrt_dialect::suggest;
use chainrt_net::rpc::{Refusal, abridged, off_the_reactor};
use indexmap::IndexMap;

use super::batching::{self, Wrapper};
use super::warmup::warm;
use super::{IndependentRows, ServerOptions};
use crate::analysis::flow::Failures;
use crate::program::entry_functions;
use crate::{
    Code, DType, Device, Diagnostic, Error, Module, Program, Result, RunOptions, Session, Signature, Source, Tensor,
};

pub(super) struct Model {
    pub version: i64,
    session: Session,
    device: Device,
    max_batch_size: usize,
    entries: IndexMap<String, Entry>,
}

pub(super) struct Entry {
    pub signature: Signature,
    /// Why every call of it fails, if that is proved.
    pub defect: Option<Diagnostic>,
    /// The function that batches its calls.
    wrapper: Option<String>,
}

impl Model {
    /// Loads one version with threads of its own, so that the version which is being served keeps its threads for
    /// requests.
    pub fn load(path: &Path, version: i64, options: &ServerOptions) -> Result<Self> {
        let mut module = Module::import(Source::read(path)?, &options.import)?;
        for warning in module.unknown_attributes(&options.load.kernels).iter() {
            options.log(format_args!("{warning}"));
        }
        let device = options.session.device;
        let failures = Failures::of(&module.ir, &options.load.kernels, device, &options.session.initializers);
        let entry = |&function| Entry {
            signature: Signature::of(&module.ir, function, &options.load.kernels),
            defect: failures.of_every_call(function),
            wrapper: None,
        };
        let mut entries: Vec<Entry> = entry_functions(&module.ir).iter().map(entry).collect();
        entries.retain(|entry| !options.session.initializers.iter().any(|name| name == entry.signature.name()));
        if entries.is_empty() {
            return Err(Error::format(path, "it has no entry function to serve"));
        }
        let mut wrappers = Vec::new();
        if let Some(batching) = &options.batching {
            let signatures: Vec<_> = entries.iter().map(|entry| entry.signature.clone()).collect();
            (module, wrappers) = batching::add_wrappers(module, &signatures, batching, &options.load.kernels);
        }
        let mut setup = options.session.clone();
        setup.assets = setup.assets.or_else(|| path.parent().filter(|_| path.is_file()).map(Path::to_owned));
        let session = Session::with_options(&Program::new(module, &options.load)?, &setup)?;
        let entries = entries.into_iter().map(|entry| (entry.signature.name().to_owned(), entry)).collect();
        let max_batch_size = options.batching.as_ref().map_or(0, |batching| batching.max_batch_size);
        let mut model = Self { version, session, device, max_batch_size, entries };
        model.prepare_entries(wrappers, options)?;
        Ok(model)
    }

    /// Warms the entries, and gives each the wrapper that batches it, if it may have one.
    fn prepare_entries(&mut self, wrappers: Vec<Wrapper>, options: &ServerOptions) -> Result<()> {
        let program = self.session.program();
        let mut wrappers = wrappers.into_iter();
        for (name, entry) in &mut self.entries {
            let function = program.find(name)?.0;
            if let Some(missing_kernels) = program.blockers(function) {
                entry.defect = missing_kernels.first().cloned();
            }
            let has_effects = !program.leaves_no_trace(function);
            if !has_effects && entry.defect.is_none() {
                warm(&self.session, &entry.signature, self.device);
            }
            let Some(wrapper) = wrappers.next() else { continue };
            match if has_effects { Err("it has effects".to_owned()) } else { wrapper } {
                Ok(wrapper) => entry.wrapper = Some(wrapper),
                Err(why) => options.log(format_args!("note: {name:?} runs unbatched: {why}")),
            }
        }
        if let Some(IndependentRows::AssumedOf(names)) = options.batching.as_ref().map(|it| &it.independent_rows) {
            for name in names.iter().filter(|&name| !self.entries.contains_key(name)) {
                let hint = suggest::hint(name, self.entries.keys().map(String::as_str));
                options.log(format_args!("warning: there is no entry {name:?} to assume independent rows of{hint}"));
            }
        }
        Ok(())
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
        let works_now = |name: &String| served.entries.get(name).is_some_and(|entry| entry.defect.is_none());
        let broken = self.entries.iter().find_map(|(name, entry)| entry.defect.as_ref().filter(|_| works_now(name)));
        broken.or(self.fatal_defect().filter(|_| served.fatal_defect().is_none()))
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.entries.get_index_of(name)
    }

    pub fn signature(&self, index: usize) -> &Signature {
        &self.entries[index].signature
    }

    /// The index of the entry that a request means. No name means the only one, or `serving_default`.
    pub fn choose(&self, name: &str) -> Result<usize, Refusal> {
        let is_only = name.is_empty() && self.entries.len() == 1;
        let name = if name.is_empty() { DEFAULT_SIGNATURE } else { name };
        is_only.then_some(0).or_else(|| self.index_of(name)).ok_or_else(|| {
            let known: Vec<_> = self.entries.keys().take(20).collect();
            Refusal::new(
                Code::InvalidArgument,
                format!("Serving signature key {:?} not found. The signatures are {known:?}", abridged(name)),
            )
        })
    }

    /// The outputs are on the host. Dropping the future cancels the call.
    pub async fn call(self: Arc<Self>, index: usize, inputs: Vec<Tensor>) -> Result<Vec<Tensor>, Refusal> {
        let entry = &self.entries[index];
        let options = RunOptions::default();
        // One bad request fails its whole batch. Each then runs again by itself, which an entry without effects can.
        if let Some(wrapper) = &entry.wrapper
            && self.can_join_a_batch(&entry.signature, &inputs)
            && let Ok(outputs) = self.session.call_async(wrapper, inputs.clone(), &options).await
        {
            return sendable(outputs);
        }
        let inputs = moved(inputs, self.device)?;
        let outputs = self.session.call_async(entry.signature.name(), inputs, &options).await;
        sendable(moved(outputs.map_err(|error| entry.refusal(error))?, Device::HOST)?)
    }

    fn can_join_a_batch(&self, signature: &Signature, inputs: &[Tensor]) -> bool {
        let rows = inputs.first().and_then(|input| input.shape().first().copied()).unwrap_or(0);
        let fits = |(input, parameter): (&Tensor, &crate::Parameter)| {
            input.shape().first() == Some(&rows) && parameter.ty().is_some_and(|ty| ty.admits(input))
        };
        (1..self.max_batch_size).contains(&rows) && inputs.iter().zip(signature.inputs()).all(fits)
    }
}

impl Entry {
    /// What the client is told of a call that has failed. Only an op that rejects its operands blames the request.
    fn refusal(&self, error: Error) -> Refusal {
        let is_defect = match error {
            _ if error.is_about_a_device() => true,
            Error::Program(_) => true,
            Error::Run(_) => self.defect.is_some(),
            _ => false,
        };
        let mut refusal = Refusal::from(error);
        refusal.code = match refusal.code {
            Code::Unimplemented => Code::Unimplemented,
            _ if is_defect => Code::Internal,
            // A client would take these to be about its own request, its token or the model's name.
            Code::Cancelled
            | Code::NotFound
            | Code::AlreadyExists
            | Code::PermissionDenied
            | Code::FailedPrecondition
            | Code::Aborted
            | Code::Unauthenticated => Code::Internal,
            code => code,
        };
        refusal
    }
}

/// The tensors on `device`. A copy that fails is never the fault of the request.
fn moved(tensors: Vec<Tensor>, device: Device) -> Result<Vec<Tensor>, Refusal> {
    if tensors.iter().all(|tensor| tensor.device() == device) {
        return Ok(tensors);
    }
    let copy = |tensor: &Tensor| if device == Device::HOST { tensor.device_get() } else { tensor.device_put(device) };
    // A device may keep a copy waiting for any length of time.
    let copies = off_the_reactor(usize::MAX, || tensors.iter().map(copy).collect::<Result<_>>());
    copies.map_err(|error| Refusal::new(Code::Internal, error.to_string()))
}

fn sendable(outputs: Vec<Tensor>) -> Result<Vec<Tensor>, Refusal> {
    match outputs.iter().map(Tensor::dtype).find(|dtype| [DType::Resource, DType::Variant].contains(dtype)) {
        Some(dtype) => Err(Refusal::new(Code::Unimplemented, format!("an output is {dtype}, which cannot be sent"))),
        None => Ok(outputs),
    }
}

/// The position of a named input.
pub(super) fn input_index(signature: &Signature, name: &str) -> Result<usize, Refusal> {
    signature.inputs().iter().position(|input| input.name() == name).ok_or_else(|| {
        let name = abridged(name);
        let hint = suggest::hint(name, signature.inputs().iter().map(|input| input.name()));
        Refusal::invalid(format!("there is no input {name:?} in {signature}{hint}"))
    })
}

/// All the inputs, if none is missing.
pub(super) fn complete<T>(signature: &Signature, given: Vec<Option<T>>) -> Result<Vec<T>, Refusal> {
    let missing = |name: &str| Refusal::invalid(format!("the input {name:?} of {signature} is missing"));
    given.into_iter().zip(signature.inputs()).map(|(value, input)| value.ok_or_else(|| missing(input.name()))).collect()
}
