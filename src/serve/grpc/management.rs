//! The metadata and the status of a model, and the reloading of the config.

use std::sync::Arc;

use chainrt_net::rpc::{Refusal, Reply, Ticket, off_the_reactor, reply};

use super::required;
use crate::Code;
use crate::serve::config::models_of;
use crate::serve::protocol::{
    MetadataRequest, MetadataResponse, PackedSignatures, ReloadRequest, ReloadResponse, SignatureDefMap, Status,
    StatusResponse, VersionStatus,
};
use crate::serve::server::{Shared, check_gpus};

const SIGNATURES: &str = "signature_def";

pub(super) async fn metadata(shared: Arc<Shared>, request: MetadataRequest, ticket: Ticket) -> Result<Reply, Refusal> {
    if request.metadata_field.is_empty() || request.metadata_field.iter().any(|field| field != SIGNATURES) {
        return Err(Refusal::invalid(format!("metadata_field must be [{SIGNATURES:?}]")));
    }
    let spec = required(request.model_spec)?;
    let version = shared.models.find(&spec.name, spec.choice())?.version(spec.choice())?;
    let packed = PackedSignatures {
        type_url: "type.googleapis.com/tensorflow.serving.SignatureDefMap".to_owned(),
        value: Some(SignatureDefMap { signature_def: version.signature_defs.clone() }),
    };
    let metadata = [(SIGNATURES.to_owned(), packed)].into();
    reply(ticket, MetadataResponse { model_spec: spec.answered(version.number, ""), metadata }).await
}

pub(super) async fn status(shared: Arc<Shared>, request: MetadataRequest, ticket: Ticket) -> Result<Reply, Refusal> {
    check_gpus()?;
    let spec = required(request.model_spec)?;
    let statuses = shared.models.statuses(&spec.name, spec.choice())?.into_iter().map(|(version, status)| {
        let failure = status.failure.map(|it| Status { error_code: it.code as i32, error_message: it.message });
        VersionStatus { version, state: status.state as i32, status: Some(failure.unwrap_or_default()) }
    });
    reply(ticket, StatusResponse { model_version_status: statuses.collect() }).await
}

pub(super) async fn reload(shared: Arc<Shared>, request: ReloadRequest, ticket: Ticket) -> Result<Reply, Refusal> {
    if !shared.allows_reload {
        return Err(Refusal::new(
            Code::PermissionDenied,
            "a config can load any path, so a server that others can reach takes one only with --token-file or --allow-reload-rpc",
        ));
    }
    let models = models_of(&request.config.unwrap_or_default())?;
    let progress = off_the_reactor(usize::MAX, || shared.models.apply(models))?;
    progress.until_available().await.map_err(|error| Refusal::new(error.code(), error.to_string()))?;
    reply(ticket, ReloadResponse { status: Some(Status::default()) }).await
}
