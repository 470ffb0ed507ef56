//! Predict, Classify, Regress and MultiInference.

use std::sync::Arc;

use chainrt_net::rpc::{Refusal, Reply, Ticket, encoding_work, reply, to_proto, to_proto_with_content};
use futures_util::future::try_join_all;
use prost::Message;
use prost::bytes::Bytes;

use super::required;
use crate::serve::metrics::Api;
use crate::serve::protocol::{
    Class, ClassificationResult, Classifications, ExamplesRequest, ExamplesResponse, InferenceResult,
    MultiInferenceRequest, MultiInferenceResponse, PredictRequest, PredictResponse, Regression, RegressionResult,
};
use crate::serve::server::Shared;
use crate::serve::tasks::{self, Inference, Task};
use crate::serve::version::{Entry, input_index};
use crate::serve::visit::Visit;

pub(super) async fn predict(
    shared: Arc<Shared>,
    request: PredictRequest,
    mut ticket: Ticket,
) -> Result<Reply, Refusal> {
    let spec = required(request.model_spec)?;
    let visit = Visit::begin(&shared, Api::Grpc("Predict"), &spec.name, spec.choice(), &ticket)?;
    let to_proto = if shared.context.options.answer_with_tensor_content { to_proto_with_content } else { to_proto };
    let answer = async {
        let entry = visit.version.entry(&spec.signature_name, Task::Predict)?;
        let wanted = entry.outputs_named(&request.output_filter)?;
        request.inputs.keys().try_for_each(|name| input_index(&entry.signature, name).map(drop))?;
        let (names, encoded): (Vec<_>, Vec<_>) = request.inputs.into_iter().unzip();
        let inputs = entry.arrange(names.into_iter().zip(ticket.decode(encoded).await?))?;
        let outputs = visit.time(entry.call_for(&wanted, inputs)).await?;
        let work = encoding_work(&outputs);
        let encode = move |ticket: &mut Ticket| {
            ticket.charge_outputs(&outputs)?;
            let names = wanted.iter().map(|&position| entry.signature.outputs()[position].name().to_owned());
            names.zip(&outputs).map(|(name, tensor)| Ok((name, to_proto(tensor)?))).collect::<Result<_, Refusal>>()
        };
        let outputs = ticket.offload(work, encode).await?;
        let model_spec = spec.answered(visit.version.number, entry.signature.name());
        reply(ticket, PredictResponse { outputs, model_spec }).await
    };
    let outcome = answer.await;
    visit.end(outcome)
}

pub(super) async fn classify(shared: Arc<Shared>, request: ExamplesRequest, ticket: Ticket) -> Result<Reply, Refusal> {
    one_task(&shared, Task::Classify, Api::Grpc("Classify"), request, ticket).await
}

pub(super) async fn regress(shared: Arc<Shared>, request: ExamplesRequest, ticket: Ticket) -> Result<Reply, Refusal> {
    one_task(&shared, Task::Regress, Api::Grpc("Regress"), request, ticket).await
}

async fn one_task(
    shared: &Arc<Shared>,
    task: Task,
    api: Api,
    request: ExamplesRequest,
    mut ticket: Ticket,
) -> Result<Reply, Refusal> {
    let spec = required(request.model_spec)?;
    let visit = Visit::begin(shared, api, &spec.name, spec.choice(), &ticket)?;
    let answer = async {
        let entry = visit.version.entry(&spec.signature_name, task)?;
        let result = run(&visit, &[(task, entry)], request.input, &mut ticket).await?.remove(0);
        let model_spec = spec.answered(visit.version.number, entry.signature.name());
        reply(ticket, ExamplesResponse { result, model_spec }).await
    };
    let outcome = answer.await;
    visit.end(outcome)
}

pub(super) async fn multi_inference(
    shared: Arc<Shared>,
    request: MultiInferenceRequest,
    mut ticket: Ticket,
) -> Result<Reply, Refusal> {
    let first = request.tasks.first().ok_or_else(|| Refusal::invalid("the request has no task"))?;
    let spec = required(first.model_spec.clone())?;
    let visit = Visit::begin(&shared, Api::Grpc("MultiInference"), &spec.name, spec.choice(), &ticket)?;
    let answer = async {
        let tasks = tasks::entries_of(&visit.version, &request.tasks)?;
        let encoded = run(&visit, &tasks, request.input, &mut ticket).await?;
        let result = |((task, entry), result): (&(Task, &Entry), Bytes)| InferenceResult {
            model_spec: spec.answered(visit.version.number, entry.signature.name()),
            classification_result: (*task == Task::Classify).then(|| result.clone()),
            regression_result: (*task == Task::Regress).then_some(result),
        };
        let results = tasks.iter().zip(encoded).map(result).collect();
        reply(ticket, MultiInferenceResponse { results }).await
    };
    let outcome = answer.await;
    visit.end(outcome)
}

/// Runs each task on the examples of `input`, and gives their encoded results.
async fn run(
    visit: &Visit,
    tasks: &[(Task, &Entry)],
    input: Bytes,
    ticket: &mut Ticket,
) -> Result<Vec<Bytes>, Refusal> {
    // Each example repeats the context, so the work can be far more than the message.
    let work = input.len().saturating_mul(input.len() / 64);
    let examples =
        ticket.offload(work, move |ticket| tasks::examples_of(&input, |bytes| ticket.charge_tensor(bytes))).await?;
    visit.count_examples(examples.len());
    let calls: Vec<_> = tasks.iter().map(|(task, entry)| task.run(entry, &examples)).collect();
    let inferences = visit.time(try_join_all(calls)).await?;
    drop(examples);
    let outputs: Vec<_> = inferences.iter().flat_map(Inference::tensors).collect();
    let encode = |ticket: &mut Ticket| {
        ticket.charge_outputs(&outputs)?;
        inferences.iter().map(|inference| encoded(inference, ticket)).collect()
    };
    ticket.offload(encoding_work(&outputs), encode).await
}

fn encoded(inference: &Inference, ticket: &mut Ticket) -> Result<Bytes, Refusal> {
    Ok(Bytes::from(match inference {
        Inference::Values(values) => {
            let regressions = values.as_slice().into_iter().flatten().map(|&value| Regression { value }).collect();
            RegressionResult { regressions }.encode_to_vec()
        }
        Inference::Classes(classes) => {
            ticket.charge(classes.examples * (classes.width + 1) * size_of::<Class>())?;
            let of_example = |example| {
                let pairs = (0..classes.width).map(|class| classes.get(example, class));
                Classifications {
                    classes: pairs.map(|(label, score)| Class { label: label.to_vec(), score }).collect(),
                }
            };
            ClassificationResult { classifications: (0..classes.examples).map(of_example).collect() }.encode_to_vec()
        }
    }))
}
