//! The gRPC port: TensorFlow Serving's services, and `RpcService`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::Router;
use chainrt_core::kernel::TensorType;
use chainrt_core::tensor::proto::ShapeProto;
use chainrt_net::rpc::{
    self, Answer, Method, Methods, Refusal, Reply, Ticket, abridged, encoding_work, reply, to_proto, unary,
};
use prost::Message;
use prost::bytes::Bytes;

use super::Shared;
use super::model::{Model, complete, input_index};
use crate::{Parameter, Tensor};

/// Whose health is reported. The first stands for the whole server.
pub(super) const SERVICES: [&str; 4] =
    ["", "tensorflow.serving.PredictionService", "tensorflow.serving.ModelService", "tensorflow.rpc.RpcService"];
pub(super) const PREDICT_METHOD: &str = "tensorflow/serving/predict";
const SIGNATURES: &str = "signature_def";

#[derive(Clone, PartialEq, Message)]
struct ModelSpec {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, optional, tag = "2")]
    version: Option<i64>,
    #[prost(string, tag = "3")]
    signature_name: String,
    #[prost(string, tag = "4")]
    version_label: String,
}

/// The tensors are encoded `TensorProto`s, here and in the response.
#[derive(Clone, PartialEq, Message)]
struct PredictRequest {
    #[prost(message, optional, tag = "1")]
    model_spec: Option<ModelSpec>,
    #[prost(btree_map = "string, bytes", tag = "2")]
    inputs: BTreeMap<String, Bytes>,
    #[prost(string, repeated, tag = "3")]
    output_filter: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
struct PredictResponse {
    #[prost(btree_map = "string, bytes", tag = "1")]
    outputs: BTreeMap<String, Bytes>,
    #[prost(message, optional, tag = "2")]
    model_spec: Option<ModelSpec>,
}

/// A request for the status has the first field alone.
#[derive(Clone, PartialEq, Message)]
struct MetadataRequest {
    #[prost(message, optional, tag = "1")]
    model_spec: Option<ModelSpec>,
    #[prost(string, repeated, tag = "2")]
    fields: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
struct MetadataResponse {
    #[prost(message, optional, tag = "1")]
    model_spec: Option<ModelSpec>,
    #[prost(btree_map = "string, message", tag = "2")]
    metadata: BTreeMap<String, PackedSignatures>,
}

/// A `google.protobuf.Any`.
#[derive(Clone, PartialEq, Message)]
struct PackedSignatures {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(message, optional, tag = "2")]
    value: Option<SignatureDefMap>,
}

#[derive(Clone, PartialEq, Message)]
struct SignatureDefMap {
    #[prost(btree_map = "string, message", tag = "1")]
    signatures: BTreeMap<String, SignatureDef>,
}

#[derive(Clone, PartialEq, Message)]
struct SignatureDef {
    #[prost(btree_map = "string, message", tag = "1")]
    inputs: BTreeMap<String, TensorInfo>,
    #[prost(btree_map = "string, message", tag = "2")]
    outputs: BTreeMap<String, TensorInfo>,
    #[prost(string, tag = "3")]
    method_name: String,
}

#[derive(Clone, PartialEq, Message)]
struct TensorInfo {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int32, tag = "2")]
    dtype: i32,
    #[prost(message, optional, tag = "3")]
    shape: Option<ShapeProto>,
}

#[derive(Clone, PartialEq, Message)]
struct StatusResponse {
    #[prost(message, repeated, tag = "1")]
    versions: Vec<VersionStatus>,
}

#[derive(Clone, PartialEq, Message)]
struct VersionStatus {
    #[prost(int64, tag = "1")]
    version: i64,
    #[prost(int32, tag = "2")]
    state: i32,
    /// An empty one says that all is well.
    #[prost(message, optional, tag = "3")]
    status: Option<()>,
}

pub(super) fn routes(shared: &Arc<Shared>) -> Router {
    let [a, b, c] = [(); 3].map(|()| Arc::clone(shared));
    let gate = &shared.gate;
    let predict = unary(gate, "grpc_predict", move |request, ticket| predict(Arc::clone(&a), request, ticket));
    let metadata = unary(gate, "grpc_metadata", move |request, ticket| reply_with(ticket, metadata(&b, request)));
    let status = unary(gate, "grpc_status", move |request, ticket| reply_with(ticket, status(&c, request)));
    rpc::routes(gate, shared.clone())
        .route("/tensorflow.serving.PredictionService/Predict", predict)
        .route("/tensorflow.serving.PredictionService/GetModelMetadata", metadata)
        .route("/tensorflow.serving.ModelService/GetModelStatus", status)
}

async fn reply_with(ticket: Ticket, outcome: Result<impl Message, Refusal>) -> Result<Reply, Refusal> {
    reply(ticket, outcome?).await
}

impl Methods for Shared {
    fn list(&self) -> Vec<Method> {
        self.model().entries().map(|entry| Method::describing(entry.signature.name(), &entry.signature, 0)).collect()
    }

    fn call(&self, method: &str, inputs: Vec<Tensor>) -> Option<Answer> {
        let model = self.model();
        let index = model.index_of(method)?;
        Some(Box::pin(model.call(index, inputs)))
    }
}

/// The model, and the spec with the version that was chosen.
fn find(shared: &Shared, spec: Option<ModelSpec>) -> Result<(Arc<Model>, ModelSpec), Refusal> {
    let spec = spec.ok_or_else(|| Refusal::invalid("Missing ModelSpec"))?;
    if !spec.version_label.is_empty() {
        return Err(Refusal::invalid(format!(
            "Unrecognized servable version label: {}",
            abridged(&spec.version_label)
        )));
    }
    let model = shared.find(&spec.name, spec.version)?;
    let version = Some(model.version);
    Ok((model, ModelSpec { version, ..spec }))
}

async fn predict(shared: Arc<Shared>, request: PredictRequest, mut ticket: Ticket) -> Result<Reply, Refusal> {
    let (model, mut spec) = find(&shared, request.model_spec)?;
    let index = model.choose(&spec.signature_name)?;
    let signature = model.signature(index);
    let filter: BTreeSet<String> = request.output_filter.into_iter().collect();
    if let Some(unknown) = filter.iter().find(|&name| signature.outputs().iter().all(|output| output.name() != name)) {
        return Err(Refusal::invalid(format!("output tensor alias not found in signature: {}", abridged(unknown))));
    }
    let positions = request.inputs.keys().map(|name| input_index(signature, name)).collect::<Result<Vec<_>, _>>()?;
    let given = ticket.decode(request.inputs.into_values().collect()).await?;
    let mut inputs: Vec<_> = signature.inputs().iter().map(Parameter::omitted).collect();
    for (position, tensor) in positions.into_iter().zip(given) {
        inputs[position] = Some(tensor);
    }
    let outputs = Arc::clone(&model).call(index, complete(signature, inputs)?).await?;
    let work = encoding_work(&outputs);
    let encode = move |ticket: &mut Ticket| {
        ticket.charge_outputs(&outputs)?;
        let named = signature.outputs().iter().map(|output| output.name().to_owned()).zip(&outputs);
        let wanted = named.filter(|(name, _)| filter.is_empty() || filter.contains(name));
        wanted.map(|(name, tensor)| Ok((name, to_proto(tensor)?))).collect::<Result<_, Refusal>>()
    };
    let outputs = ticket.offload(work, encode).await?;
    signature.name().clone_into(&mut spec.signature_name);
    reply(ticket, PredictResponse { outputs, model_spec: Some(spec) }).await
}

fn metadata(shared: &Shared, request: MetadataRequest) -> Result<MetadataResponse, Refusal> {
    if request.fields.is_empty() || request.fields.iter().any(|field| field != SIGNATURES) {
        return Err(Refusal::invalid(format!("metadata_field must be [{SIGNATURES:?}]")));
    }
    let (model, spec) = find(shared, request.model_spec)?;
    let info = |parameter: &Parameter| {
        let name = parameter.name().to_owned();
        let ty = parameter.ty();
        let dtype = ty.map_or(0, |ty| ty.dtype().number());
        let shape = Some(ShapeProto::of(ty.and_then(TensorType::dims)));
        (name.clone(), TensorInfo { name: format!("{name}:0"), dtype, shape })
    };
    let signatures = model.entries().map(|entry| {
        let [inputs, outputs] =
            [entry.signature.inputs(), entry.signature.outputs()].map(|all| all.iter().map(info).collect());
        (entry.signature.name().to_owned(), SignatureDef { inputs, outputs, method_name: PREDICT_METHOD.to_owned() })
    });
    let packed = PackedSignatures {
        type_url: "type.googleapis.com/tensorflow.serving.SignatureDefMap".to_owned(),
        value: Some(SignatureDefMap { signatures: signatures.collect() }),
    };
    Ok(MetadataResponse { model_spec: Some(spec), metadata: [(SIGNATURES.to_owned(), packed)].into() })
}

fn status(shared: &Shared, request: MetadataRequest) -> Result<StatusResponse, Refusal> {
    const AVAILABLE: i32 = 30;
    let version = find(shared, request.model_spec)?.0.version;
    Ok(StatusResponse { versions: vec![VersionStatus { version, state: AVAILABLE, status: Some(()) }] })
}
