//! The gRPC port: TensorFlow Serving's services, and `RpcService`.

mod inference;
mod management;
mod rpc_service;

use std::sync::Arc;

use axum::Router;
use axum::routing::MethodRouter;
use chainrt_net::rpc::{self, Refusal, Reply, Ticket, unary};
use prost::Message;

use super::models::Choice;
use super::protocol::ModelSpec;
use super::server::Shared;

/// The services whose health is reported. The first stands for the whole server.
pub(super) const SERVICES: [&str; 6] = [
    "",
    "tensorflow.serving.PredictionService",
    "tensorflow.serving.ModelService",
    "tensorflow.rpc.RpcService",
    "PredictionService",
    "ModelService",
];

pub(super) fn routes(shared: &Arc<Shared>) -> Router {
    let prediction = |name| format!("/tensorflow.serving.PredictionService/{name}");
    let model = |name| format!("/tensorflow.serving.ModelService/{name}");
    rpc::routes(&shared.gate, Arc::new(rpc_service::Entries(Arc::clone(shared))))
        .route(&prediction("Predict"), method(shared, "grpc_predict", inference::predict))
        .route(&prediction("Classify"), method(shared, "grpc_classify", inference::classify))
        .route(&prediction("Regress"), method(shared, "grpc_regress", inference::regress))
        .route(&prediction("MultiInference"), method(shared, "grpc_multi_inference", inference::multi_inference))
        .route(&prediction("GetModelMetadata"), method(shared, "grpc_metadata", management::metadata))
        .route(&model("GetModelStatus"), method(shared, "grpc_status", management::status))
        .route(&model("HandleReloadConfigRequest"), method(shared, "grpc_reload", management::reload))
}

fn method<Q, F>(shared: &Arc<Shared>, name: &'static str, answer: fn(Arc<Shared>, Q, Ticket) -> F) -> MethodRouter
where
    Q: Message + Default + 'static,
    F: Future<Output = Result<Reply, Refusal>> + Send + 'static,
{
    let own = Arc::clone(shared);
    unary(&shared.gate, name, move |request, ticket| answer(Arc::clone(&own), request, ticket))
}

fn required(spec: Option<ModelSpec>) -> Result<ModelSpec, Refusal> {
    spec.ok_or_else(|| Refusal::invalid("Missing ModelSpec"))
}

impl ModelSpec {
    fn choice(&self) -> Choice<'_> {
        match self.version {
            Some(version) => Choice::Number(version.value),
            None if self.version_label.is_empty() => Choice::Latest,
            None => Choice::Label(&self.version_label),
        }
    }

    /// The spec of an answer, which has the version that was chosen, and never a label.
    fn answered(&self, version: i64, signature: &str) -> Option<Self> {
        let version = Some(super::protocol::Int64Value { value: version });
        Some(Self {
            name: self.name.clone(),
            version,
            signature_name: signature.to_owned(),
            version_label: String::new(),
        })
    }
}
