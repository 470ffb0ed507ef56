//! The REST port: TensorFlow Serving's routes, health and metrics.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use chainrt_core::protobuf::schema::HasSchema;
use chainrt_core::protobuf::signature_def::SignatureDef;
use chainrt_net::rpc::{self, Framing, Refusal, Reply, Ticket, encoding_work};
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::{Map, Value, json};

use super::metrics::Api;
use super::models::{Choice, Status};
use super::server::{Shared, check_gpus};
use super::tasks::Task;
use super::visit::Visit;
use super::{json, protocol};
use crate::Code;

const JSON: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "application/json")];

/// What a request under `/v1/` asks for.
struct Route {
    action: Action,
    name: String,
    version: Option<i64>,
    label: Option<String>,
}

#[derive(Clone, Copy)]
enum Action {
    Status,
    Metadata,
    Run(Task),
}

pub(super) fn routes(shared: &Arc<Shared>) -> Router {
    Router::new().fallback(respond).with_state(Arc::clone(shared))
}

async fn respond(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let options = &shared.context.options;
    let path = request.uri().path();
    let is_read = [Method::GET, Method::HEAD].contains(request.method());
    let mut response = match path {
        _ if is_read && (path == "/metrics" || options.metrics_path.as_deref() == Some(path)) => {
            let text = shared.context.metrics.render(&shared.models.configured(), &shared.gate);
            ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response()
        }
        "/healthz" if is_read => check_gpus().map(|()| "ok\n").into_response(),
        "/readyz" if is_read && shared.is_ready.load(Relaxed) => check_gpus().map(|()| "ready\n").into_response(),
        "/readyz" if is_read => (StatusCode::SERVICE_UNAVAILABLE, "draining\n").into_response(),
        _ if !path.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("/v1/")) => {
            Refusal::new(Code::NotFound, "there is no such route; a model's begin with /v1/models/NAME").into_response()
        }
        _ if request.method() == Method::OPTIONS => preflight(&request).into_response(),
        _ => model_route(&shared, request).await,
    };
    if options.allow_cors {
        let headers = if options.token.is_some() { "Content-Type, Authorization" } else { "Content-Type" };
        response.headers_mut().extend([
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*")),
            (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("POST, GET")),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, HeaderValue::from_static(headers)),
        ]);
    }
    response
}

/// A browser sends no token with this request.
fn preflight(request: &Request) -> Result<(), Refusal> {
    let origin = request.headers().get(header::ORIGIN).and_then(|origin| origin.to_str().ok()).unwrap_or_default();
    if origin.contains("http://") || origin.contains("https://") {
        return Ok(());
    }
    Err(Refusal::invalid("Origin header is missing in CORS preflight"))
}

impl Route {
    fn of(method: &Method, path: &str) -> Option<Self> {
        static PATH: LazyLock<Regex> = LazyLock::new(|| {
            let model = "^(?i:/v1/models)/([^/:]+?)(?:/(?i:versions)/([0-9]+)|/(?i:labels)/([^/:]+?))?";
            Regex::new(&format!("{model}((?::|%3[aA])(?:predict|classify|regress)|/metadata|)$"))
                .expect("the pattern is valid")
        });
        let parts = PATH.captures(path)?;
        let decoded =
            |index| parts.get(index).map(|part| percent_decode_str(part.as_str()).decode_utf8_lossy().into_owned());
        let action = match (method.as_str(), decoded(4)?.as_str()) {
            ("GET", "") => Action::Status,
            ("GET", "/metadata") => Action::Metadata,
            ("POST", ":predict") => Action::Run(Task::Predict),
            ("POST", ":classify") => Action::Run(Task::Classify),
            ("POST", ":regress") => Action::Run(Task::Regress),
            _ => return None,
        };
        let version = parts.get(2).map(|digits| digits.as_str().parse()).transpose().ok()?;
        Some(Self { action, name: decoded(1)?, version, label: decoded(3) })
    }

    fn choice(&self) -> Choice<'_> {
        self.version.map(Choice::Number).or(self.label.as_deref().map(Choice::Label)).unwrap_or(Choice::Latest)
    }
}

impl Action {
    /// The label of its metrics.
    fn name(self) -> &'static str {
        match self {
            Self::Status => "rest_status",
            Self::Metadata => "rest_metadata",
            Self::Run(Task::Predict) => "rest_predict",
            Self::Run(Task::Classify) => "rest_classify",
            Self::Run(Task::Regress) => "rest_regress",
        }
    }
}

async fn model_route(shared: &Arc<Shared>, request: Request) -> Response {
    let route = Route::of(request.method(), request.uri().path());
    let name = route.as_ref().map_or("rest_malformed", |route| route.action.name());
    let answer = |body, ticket| async move {
        let Some(route) = route else {
            return Err(Refusal::invalid(
                "Malformed request: GET /v1/models/NAME[/versions/N|/labels/LABEL][/metadata], or POST to that path with \
                 :predict, :classify or :regress",
            ));
        };
        let value = match route.action {
            Action::Status => status(shared, &route)?,
            Action::Metadata => metadata(shared, &route)?,
            Action::Run(task) => {
                let api = Api::Rest(name.trim_start_matches("rest_"));
                let visit = Visit::begin(shared, api, &route.name, route.choice(), &ticket)?;
                let outcome = match task {
                    Task::Predict => predict(&visit, body, ticket).await,
                    _ => infer(&visit, task, body, ticket).await,
                };
                return visit.end(outcome);
            }
        };
        Ticket::into_reply(ticket, format!("{value:#}\n").into_bytes().into())
    };
    let api = rpc::Api { name, framing: Framing::Plain };
    shared.gate.pass(api, request, answer).await.map(|body| (JSON, body)).into_response()
}

async fn predict(visit: &Visit, body: Bytes, mut ticket: Ticket) -> Result<Reply, Refusal> {
    let len = body.len();
    let read = move |ticket: &mut Ticket| json::read_request(&body, &visit.version, ticket).map_err(|error| error.0);
    let (entry, format, inputs) = ticket.offload(len, read).await?;
    let outputs = visit.time(entry.call(inputs)).await?;
    let work = encoding_work(&outputs);
    let write = move |ticket: &mut Ticket| {
        ticket.charge_outputs(&outputs)?;
        json::write_response(format, entry.signature.outputs(), &outputs, ticket)
    };
    let text = ticket.offload(work, write).await?;
    ticket.into_reply(text)
}

async fn infer(visit: &Visit, task: Task, body: Bytes, mut ticket: Ticket) -> Result<Reply, Refusal> {
    // Each example repeats the context, so the work can be far more than the message.
    let work = body.len().saturating_mul(body.len() / 64);
    let read = move |ticket: &mut Ticket| json::read_examples(&body, ticket).map_err(|error| error.0);
    let (signature, examples) = ticket.offload(work, read).await?;
    visit.count_examples(examples.len());
    let inference = visit.time(task.run(visit.version.entry(&signature, task)?, &examples)).await?;
    drop(examples);
    let outputs = inference.tensors();
    let write = |ticket: &mut Ticket| {
        ticket.charge_outputs(&outputs)?;
        json::write_results(&inference, ticket)
    };
    let text = ticket.offload(encoding_work(&outputs), write).await?;
    ticket.into_reply(text)
}

fn status(shared: &Shared, route: &Route) -> Result<Value, Refusal> {
    check_gpus()?;
    let describe = |(version, Status { state, failure }): (i64, Status)| {
        let state = match state {
            protocol::State::Loading => "LOADING",
            protocol::State::Available => "AVAILABLE",
            protocol::State::End => "END",
        };
        let (code, message) = failure.map_or(("OK".to_owned(), String::new()), |it| (it.code.to_string(), it.message));
        json!({ "version": version.to_string(), "state": state, "status": { "error_code": code, "error_message": message } })
    };
    let statuses: Vec<_> = shared.models.statuses(&route.name, route.choice())?.into_iter().map(describe).collect();
    Ok(json!({ "model_version_status": statuses }))
}

fn metadata(shared: &Shared, route: &Route) -> Result<Value, Refusal> {
    let version = shared.models.find(&route.name, route.choice())?.version(route.choice())?;
    let signatures =
        version.signature_defs.iter().map(|(name, def)| (name.clone(), json::of_message(def, SignatureDef::schema())));
    Ok(json!({
        "model_spec": { "name": route.name, "signature_name": "", "version": version.number.to_string() },
        "metadata": { "signature_def": { "signature_def": signatures.collect::<Map<_, _>>() } },
    }))
}
