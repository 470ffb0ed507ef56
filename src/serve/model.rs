//! One version of a model, loaded and warm.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use super::{ServerOptions, batching};
use crate::conventions::DEFAULT_SIGNATURE;
use crate::kernel::TensorType;
use crate::program::entry_functions;
use crate::rpc::Refusal;
use crate::{
    ByteString, Code, DType, DTypes, Device, Error, Module, Program, Result, RunOptions, Session, Signature, Source,
    Tensor, suggest,
};

pub(super) struct Model {
    pub version: i64,
    session: Session,
    device: Device,
    entries: IndexMap<String, Entry>,
}

pub(super) struct Entry {
    pub signature: Signature,
    /// The function that batches its calls, and the most rows that that takes.
    batched: Option<(String, usize)>,
    /// A call whose inputs have fewer elements takes less time than handing it to another thread.
    brief_below: usize,
}

fn element_count(inputs: &[Tensor]) -> usize {
    inputs.iter().map(Tensor::len).sum()
}

/// The first call packs the weights. That made-up inputs fail says nothing against the model. Gives
/// [`Entry::brief_below`].
fn warm(session: &Session, signature: &Signature, runs_straight_through: bool) -> Option<usize> {
    const BRIEF: Duration = Duration::from_micros(50);
    let inputs = made_up_inputs(signature, 1)?;
    let time = || {
        let start = Instant::now();
        session.call_with(signature.name(), inputs.clone(), &trial()).ok().map(|_| start.elapsed())
    };
    // An integer may be a size or a count, and a string may be of any length.
    let is_bounded = runs_straight_through && inputs.iter().all(|input| DTypes::FLOATS.contains(input.dtype()));
    time().filter(|&first| is_bounded && first < 200 * BRIEF)?;
    let best = (0..5).filter_map(|_| time()).min()?;
    Some(element_count(&inputs) * BRIEF.div_duration_f64(best).min(64.0) as usize)
}

/// For calls on made-up inputs, on which a loop might never end.
pub(super) fn trial() -> RunOptions {
    RunOptions { timeout: Some(Duration::from_secs(20)), ..RunOptions::default() }
}

/// Inputs that fit a signature: `rows` wherever the first size is open, and small values that differ between rows.
pub(super) fn made_up_inputs(signature: &Signature, rows: usize) -> Option<Vec<Tensor>> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut make = |ty: &TensorType| {
        let size = |(axis, dim): (usize, &crate::kernel::Dim)| dim.get().unwrap_or(if axis == 0 { rows } else { 4 });
        let shape: Vec<usize> = ty.dims()?.iter().enumerate().map(size).collect();
        let count = crate::tensor::element_count(&shape).ok().filter(|&count| count <= 1 << 26)?;
        if ty.dtype() == DType::String {
            let texts: Vec<ByteString> = (0..count).map(|index| index.to_string().as_str().into()).collect();
            return Tensor::new(&shape, &texts).ok();
        }
        let is_float = DTypes::FLOATS.contains(ty.dtype());
        let values: Vec<f32> =
            (0..count).map(|index| if is_float { random.f32() } else { f32::from(index % 3 != 1) }).collect();
        Tensor::new(&shape, &values).ok()?.cast(ty.dtype()).ok()
    };
    signature.inputs().iter().map(|input| make(input.ty()?)).collect()
}

impl Model {
    /// It has threads of its own, so that the version which is being served keeps its own for requests.
    pub fn load(path: &Path, version: i64, options: &ServerOptions) -> Result<Self> {
        let mut module = Module::import(Source::read(path)?, &options.import)?;
        let signature = |&function| Signature::of(&module.ir, function, &options.load.kernels);
        let mut signatures: Vec<Signature> = entry_functions(&module.ir).iter().map(signature).collect();
        signatures.retain(|signature| !options.session.initializers.iter().any(|name| name == signature.name()));
        if signatures.is_empty() {
            return Err(Error::Format {
                path: path.to_owned(),
                message: "it has no entry function to serve".to_owned(),
            });
        }
        let mut wrappers = Vec::new();
        if let Some(batching) = &options.batching {
            (module.ir, wrappers) = batching::add_wrappers(module.ir, &signatures, batching);
        }
        let mut setup = options.session.clone();
        setup.assets = setup.assets.or_else(|| path.parent().filter(|_| path.is_file()).map(Path::to_owned));
        let session = Session::with_options(&Program::new(module, &options.load)?, &setup)?;
        let (mut wrappers, mut entries) = (wrappers.into_iter(), IndexMap::new());
        for signature in signatures {
            let (name, program) = (signature.name().to_owned(), session.program());
            let id = program.find(&name)?.0;
            let (is_traceless, is_on_host) = (program.leaves_no_trace(id), setup.device == Device::HOST);
            let warmed =
                is_traceless.then(|| warm(&session, &signature, is_on_host && program.runs_straight_through(id)));
            let batched = wrappers.next().zip(options.batching.as_ref()).and_then(|(wrapper, batching)| {
                let checked = if is_traceless { wrapper } else { Err("it has effects") };
                let checked = checked.and_then(|wrapper| batching::check_rows(&session, &signature).map(|()| wrapper));
                let wrapper =
                    checked.inspect_err(|why| options.log(format_args!("note: {name:?} runs unbatched: {why}")));
                Some((wrapper.ok()?, batching.max_batch_size))
            });
            entries.insert(name, Entry { signature, batched, brief_below: warmed.flatten().unwrap_or(0) });
        }
        Ok(Self { version, session, device: setup.device, entries })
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
        let (is_only, name) =
            (name.is_empty() && self.entries.len() == 1, if name.is_empty() { DEFAULT_SIGNATURE } else { name });
        is_only.then_some(0).or_else(|| self.index_of(name)).ok_or_else(|| {
            let known: Vec<_> = self.entries.keys().take(20).collect();
            Refusal::new(
                Code::InvalidArgument,
                format!("Serving signature key {name:?} not found. The signatures are {known:?}"),
            )
        })
    }

    /// The outputs are on the host. Dropping the future cancels the call.
    pub async fn call(self: Arc<Self>, index: usize, inputs: Vec<Tensor>) -> Result<Vec<Tensor>, Refusal> {
        let (Entry { signature, batched, brief_below }, options) = (&self.entries[index], RunOptions::default());
        let rows = inputs.first().and_then(|input| input.shape().first().copied()).unwrap_or(0);
        let fits = |(input, parameter): (&Tensor, &crate::Parameter)| {
            input.shape().first() == Some(&rows) && parameter.ty().is_some_and(|ty| ty.admits(input))
        };
        let wrapper =
            batched.as_ref().filter(|it| (1..it.1).contains(&rows) && inputs.iter().zip(signature.inputs()).all(fits));
        // One bad request fails its whole batch. Each then runs again by itself, which an entry without effects can.
        if let Some((wrapper, _)) = wrapper
            && let Ok(outputs) = self.session.call_async(wrapper, inputs.clone(), &options).await
        {
            return Ok(outputs);
        }
        let inputs = inputs.iter().map(|input| input.device_put(self.device)).collect::<Result<Vec<_>>>()?;
        let outputs = match element_count(&inputs) < *brief_below && !inputs.iter().any(Tensor::is_empty) {
            true => self.session.call(signature.name(), inputs),
            false => self.session.call_async(signature.name(), inputs, &options).await,
        }?;
        Ok(outputs.iter().map(Tensor::device_get).collect::<Result<_>>()?)
    }
}

/// The position of a named input.
pub(super) fn input_index(signature: &Signature, name: &str) -> Result<usize, Refusal> {
    signature.inputs().iter().position(|input| input.name() == name).ok_or_else(|| {
        let name = &name[..name.floor_char_boundary(200)];
        let hint = suggest::hint(name, signature.inputs().iter().map(|input| input.name()));
        Refusal::invalid(format!("there is no input {name:?} in {signature}{hint}"))
    })
}

/// All the inputs, if none is missing.
pub(super) fn complete<T>(signature: &Signature, given: Vec<Option<T>>) -> Result<Vec<T>, Refusal> {
    let missing = |name: &str| Refusal::invalid(format!("the input {name:?} of {signature} is missing"));
    given.into_iter().zip(signature.inputs()).map(|(value, input)| value.ok_or_else(|| missing(input.name()))).collect()
}
