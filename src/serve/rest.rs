//! The REST port: TensorFlow Serving's routes, health and metrics.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::Router;
use axum::body::Bytes;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use chainrt_core::kernel::TensorType;
use chainrt_net::rpc::{Api, Framing, Refusal, Reply, Ticket, encoding_work};
use serde_json::{Map, Value, json};

use super::check_gpus;
use super::grpc::PREDICT_METHOD;
use super::model::Model;
use super::{Shared, json};
use crate::{Code, Parameter};

const JSON: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "application/json")];

pub(super) fn routes(shared: &Arc<Shared>) -> Router {
    Router::new()
        .route("/v1/models/{*rest}", any(model_route))
        .route("/healthz", get(async || check_gpus().map(|()| "ok\n")))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/monitoring/prometheus/metrics", get(metrics))
        .fallback(async || Refusal::new(Code::NotFound, "there is no such route; a model's begin with /v1/models/NAME"))
        .with_state(Arc::clone(shared))
}

async fn readiness(State(shared): State<Arc<Shared>>) -> Result<(StatusCode, &'static str), Refusal> {
    check_gpus()?;
    Ok(if shared.is_ready.load(Relaxed) {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "draining\n")
    })
}

async fn metrics(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let text = shared.metrics.render(shared.model().version, &shared.gate);
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)
}

/// `NAME[/versions/N]`, and then `:predict`, `/metadata` or nothing.
async fn model_route(
    State(shared): State<Arc<Shared>>,
    path: Result<Path<String>, PathRejection>,
    request: Request,
) -> Response {
    let path = path.map(|path| path.0).unwrap_or_default();
    let (kind, target, method) = match (path.strip_suffix(":predict"), path.strip_suffix("/metadata")) {
        (Some(target), _) => ("rest_predict", target, Method::POST),
        (_, Some(target)) => ("rest_metadata", target, Method::GET),
        _ => ("rest_status", &*path, Method::GET),
    };
    let shared = &*shared;
    let is_right_method = request.method() == method;
    let answer = |body, ticket| async move {
        if !is_right_method {
            return Err(Refusal::invalid("Malformed request: POST to NAME:predict, or GET NAME or NAME/metadata"));
        }
        let (name, version) =
            target.split_once("/versions/").map_or((target, None), |(name, it)| (name, Some(it.parse())));
        let version = version.transpose().map_err(|_| Refusal::invalid("the version must be a number"))?;
        let model = shared.find(name, version)?;
        match kind {
            "rest_predict" => predict(model, body, ticket).await,
            "rest_metadata" => reply(ticket, &metadata(name, &model)),
            _ => reply(ticket, &status(&model)),
        }
    };
    let api = Api { name: kind, framing: Framing::Plain };
    shared.gate.pass(api, request, answer).await.map(|body| (JSON, body)).into_response()
}

async fn predict(model: Arc<Model>, body: Bytes, mut ticket: Ticket) -> Result<Reply, Refusal> {
    let model = &model;
    let (index, format, inputs) = ticket
        .offload(body.len(), move |ticket| json::read_request(&body, model, ticket).map_err(|error| error.0))
        .await?;
    let outputs = Arc::clone(model).call(index, inputs).await?;
    let work = encoding_work(&outputs);
    let write = move |ticket: &mut Ticket| {
        ticket.charge_outputs(&outputs)?;
        json::write_response(format, model.signature(index).outputs(), &outputs, ticket)
    };
    let text = ticket.offload(work, write).await?;
    ticket.into_reply(text)
}

fn reply(ticket: Ticket, value: &Value) -> Result<Reply, Refusal> {
    ticket.into_reply(format!("{value:#}\n").into_bytes().into())
}

fn status(model: &Model) -> Value {
    let all_is_well = json!({ "error_code": "OK", "error_message": "" });
    json!({ "model_version_status": [{ "version": model.version.to_string(), "state": "AVAILABLE", "status": all_is_well }] })
}

fn metadata(name: &str, model: &Model) -> Value {
    let info = |parameter: &Parameter| {
        let dims = parameter.ty().and_then(TensorType::dims);
        let size = |dim: &chainrt_core::kernel::Dim| json!({ "size": dim.get().map_or(-1, |size| size as i64).to_string(), "name": "" });
        let shape = json!({ "dim": dims.unwrap_or_default().iter().map(size).collect::<Vec<_>>(), "unknown_rank": dims.is_none() });
        let dtype =
            format!("DT_{}", parameter.ty().map_or("invalid", |ty| ty.dtype().tensorflow_name()).to_uppercase());
        let name = parameter.name();
        (name.to_owned(), json!({ "dtype": dtype, "tensor_shape": shape, "name": format!("{name}:0") }))
    };
    let signatures = model.entries().map(|entry| {
        let [inputs, outputs] = [entry.signature.inputs(), entry.signature.outputs()]
            .map(|all| all.iter().map(info).collect::<Map<_, _>>());
        (
            entry.signature.name().to_owned(),
            json!({ "inputs": inputs, "outputs": outputs, "method_name": PREDICT_METHOD }),
        )
    });
    json!({
        "model_spec": { "name": name, "signature_name": "", "version": model.version.to_string() },
        "metadata": { "signature_def": { "signature_def": signatures.collect::<Map<_, _>>() } },
    })
}
