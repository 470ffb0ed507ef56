//! Calling a version before it is served: with its own recorded requests, which must succeed, and on made-up inputs.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufReader, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use chainrt_core::tensor::proto::TensorProto;
use chainrt_net::reactor;
use chainrt_net::rpc::Refusal;
use prost::Message;
use prost::bytes::Bytes;

use super::Version;
use crate::kernel::{Dim, KernelError, TensorType};
use crate::serve::protocol::{
    ExamplesRequest, Logged, ModelSpec, MultiInferenceRequest, PredictRequest, PredictionLog,
};
use crate::serve::tasks::{self, Task};
use crate::serve::{Context, WarmUp};
use crate::{ByteString, Code, DType, Device, Error, Result, RunOptions, Session, Signature, Tensor};

const RECORDS_FILE: &str = "assets.extra/tf_serving_warmup_requests";
const MAX_RECORDS: usize = 1000;

/// A loop might never end on made-up inputs.
const MAX_WARMUP_TIME: Duration = Duration::from_secs(5);
const MAX_WARMUP_ELEMENTS: usize = 1 << 26;

/// `folder` holds the version's files.
pub(super) fn warm(version: &Version, session: &Session, folder: &Path, context: &Context) -> Result<()> {
    let WarmUp::Records { repeats } = context.options.warm_up else { return Ok(()) };
    let mut replay = Replay { version, context, repeats, records: 0, called: HashSet::new() };
    let path = folder.join(RECORDS_FILE);
    match File::open(&path) {
        Ok(file) => {
            let start = Instant::now();
            let outcome = replay.all(file);
            context.metrics.count_warm_up(
                folder,
                outcome.as_ref().err().map(|it| it.code),
                replay.records,
                start.elapsed(),
            );
            outcome.map_err(|Refusal { code, message, .. }| {
                KernelError::new(format!("{}: in record {}: {message}", path.display(), replay.records)).with_code(code)
            })?;
        }
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
        Err(error) => return Err(Error::reading(&path)(error)),
    }
    for entry in version.entries().filter(|entry| entry.defect.is_none()) {
        let name = entry.signature.name();
        if !replay.called.contains(name) && !session.program().has_effects(name)? {
            call_on_ones(session, &entry.signature, context.options.session.device);
        }
    }
    Ok(())
}

struct Replay<'a> {
    version: &'a Version,
    context: &'a Context,
    repeats: usize,
    /// How many records have been begun.
    records: usize,
    /// The entries that they have called.
    called: HashSet<&'a str>,
}

impl Replay<'_> {
    fn all(&mut self, file: File) -> Result<(), Refusal> {
        let limit = self.context.options.limits.timeout.unwrap_or(Duration::MAX);
        for record in chainrt_checkpoint::records(BufReader::new(file)) {
            self.records += 1;
            if self.records > MAX_RECORDS {
                return Err(Refusal::invalid(format!("there may be at most {MAX_RECORDS} records")));
            }
            let log: PredictionLog =
                decode(&record.map_err(|error| Refusal::new(Code::DataLoss, error.to_string()))?.into())?;
            for _ in 0..self.repeats.max(1) {
                let outcome =
                    reactor::handle()?.block_on(async { tokio::time::timeout(limit, self.request(&log)).await });
                outcome
                    .map_err(|_| Refusal::new(Code::DeadlineExceeded, format!("it takes longer than {limit:?}")))??;
            }
        }
        Ok(())
    }

    /// Makes the request of a record on this version, whatever model it names.
    async fn request(&mut self, log: &PredictionLog) -> Result<(), Refusal> {
        let version = self.version;
        let named =
            |spec: &Option<ModelSpec>| spec.as_ref().map(|spec| spec.signature_name.clone()).unwrap_or_default();
        let (tasks, input) = match log {
            PredictionLog { predict_log: Some(Logged { request }), .. } => {
                let request: PredictRequest = decode(request)?;
                let entry = version.entry(&named(&request.model_spec), Task::Predict)?;
                self.called.insert(entry.signature.name());
                let tensor = |(name, encoded): (String, Bytes)| match TensorProto::try_decode(encoded)
                    .and_then(|it| it.to_tensor())
                {
                    Ok(tensor) => Ok((name, tensor)),
                    Err(error) => Err(Refusal::invalid(format!("in the input {name:?}: {error}"))),
                };
                let inputs = entry.arrange(request.inputs.into_iter().map(tensor).collect::<Result<Vec<_>, _>>()?)?;
                return entry.call_for(&entry.outputs_named(&request.output_filter)?, inputs).await.map(drop);
            }
            PredictionLog { classify_log: Some(logged), .. } | PredictionLog { regress_log: Some(logged), .. } => {
                let task = if log.classify_log.is_some() { Task::Classify } else { Task::Regress };
                let request: ExamplesRequest = decode(&logged.request)?;
                (vec![(task, version.entry(&named(&request.model_spec), task)?)], request.input)
            }
            PredictionLog { multi_inference_log: Some(Logged { request }), .. } => {
                let request: MultiInferenceRequest = decode(request)?;
                (tasks::entries_of(version, &request.tasks)?, request.input)
            }
            PredictionLog { session_run_log: None, predict_streamed_log: None, .. } => return Ok(()),
            _ => return Err(Refusal::new(Code::Unimplemented, "a session's run or a stream cannot warm a version")),
        };
        let examples = tasks::examples_of(&input, |_| Ok(()))?;
        for (task, entry) in tasks {
            self.called.insert(entry.signature.name());
            task.run(entry, &examples).await?;
        }
        Ok(())
    }
}

fn decode<T: Message + Default>(encoded: &Bytes) -> Result<T, Refusal> {
    T::decode(encoded.clone()).map_err(|error| Refusal::invalid(format!("it is no PredictionLog: {error}")))
}

/// Packs the weights of an entry without effects. Nothing follows from how the call ends, or from how long it takes.
fn call_on_ones(session: &Session, entry: &Signature, device: Device) {
    let inputs =
        entry.inputs().iter().map(|input| input.omitted().or_else(|| ones(input.ty()?)?.device_put(device).ok()));
    #[allow(clippy::field_reassign_with_default, reason = "the server uses the library as other crates must")]
    if let Some(inputs) = inputs.collect::<Option<Vec<_>>>() {
        let mut options = RunOptions::default();
        options.timeout = Some(MAX_WARMUP_TIME);
        let _ = session.call_with(entry.name(), inputs, &options);
    }
}

/// A tensor of the type `ty` that has one row if the first size is open, and a few items along any other open axis.
fn ones(ty: &TensorType) -> Option<Tensor> {
    let size = |(axis, dim): (usize, &Dim)| dim.get().unwrap_or(if axis == 0 { 1 } else { 4 });
    let shape: Vec<usize> = ty.dims()?.iter().enumerate().map(size).collect();
    let count = shape
        .iter()
        .try_fold(1_usize, |count, &size| count.checked_mul(size))
        .filter(|&count| count <= MAX_WARMUP_ELEMENTS)?;
    if ty.dtype() == DType::String {
        return Tensor::new(&shape, &vec![ByteString::from("1"); count]).ok();
    }
    Tensor::new(&shape, &vec![1.0_f32; count]).ok()?.cast(ty.dtype()).ok()
}
