//! The requests and the answers of the services.

use std::collections::BTreeMap;

use chainrt_core::messages;
use prost::bytes::Bytes;

use super::{Int64Value, ModelServerConfig};

/// Where a version is in its life.
#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Loading = 20,
    Available = 30,
    End = 50,
}

messages! {
    #[derive(Clone)]
    pub struct ModelSpec {
        #[prost(tag = 1, string)]
        pub name: String,
        #[prost(tag = 2, message, optional)]
        pub version: Option<Int64Value>,
        #[prost(tag = 3, string)]
        pub signature_name: String,
        #[prost(tag = 4, string)]
        pub version_label: String,
    }

    /// The tensors are encoded `TensorProto`s, here and in the response.
    #[derive(Clone)]
    pub struct PredictRequest {
        #[prost(tag = 1, message, optional)]
        pub model_spec: Option<ModelSpec>,
        #[prost(tag = 2, btree_map = "string, bytes")]
        pub inputs: BTreeMap<String, Bytes>,
        #[prost(tag = 3, string, repeated)]
        pub output_filter: Vec<String>,
    }

    pub struct PredictResponse {
        #[prost(tag = 1, btree_map = "string, bytes")]
        pub outputs: BTreeMap<String, Bytes>,
        #[prost(tag = 2, message, optional)]
        pub model_spec: Option<ModelSpec>,
    }

    /// A `ClassificationRequest` or a `RegressionRequest`.
    pub struct ExamplesRequest {
        #[prost(tag = 1, message, optional)]
        pub model_spec: Option<ModelSpec>,
        /// An `Input`. It stays encoded until its examples have been counted.
        #[prost(tag = 2, bytes = "bytes")]
        pub input: Bytes,
    }

    /// The response to either, with an encoded [`ClassificationResult`] or [`RegressionResult`].
    pub struct ExamplesResponse {
        #[prost(tag = 1, bytes = "bytes")]
        pub result: Bytes,
        #[prost(tag = 2, message, optional)]
        pub model_spec: Option<ModelSpec>,
    }

    pub struct ClassificationResult {
        #[prost(tag = 1, message, repeated)]
        pub classifications: Vec<Classifications>,
    }

    pub struct Classifications {
        #[prost(tag = 1, message, repeated)]
        pub classes: Vec<Class>,
    }

    pub struct Class {
        #[prost(tag = 1, bytes = "vec")]
        pub label: Vec<u8>,
        #[prost(tag = 2, float)]
        pub score: f32,
    }

    pub struct RegressionResult {
        #[prost(tag = 1, message, repeated)]
        pub regressions: Vec<Regression>,
    }

    pub struct Regression {
        #[prost(tag = 1, float)]
        pub value: f32,
    }

    pub struct MultiInferenceRequest {
        #[prost(tag = 1, message, repeated)]
        pub tasks: Vec<InferenceTask>,
        #[prost(tag = 2, bytes = "bytes")]
        pub input: Bytes,
    }

    pub struct InferenceTask {
        #[prost(tag = 1, message, optional)]
        pub model_spec: Option<ModelSpec>,
        #[prost(tag = 2, string)]
        pub method_name: String,
    }

    pub struct MultiInferenceResponse {
        #[prost(tag = 1, message, repeated)]
        pub results: Vec<InferenceResult>,
    }

    pub struct InferenceResult {
        #[prost(tag = 1, message, optional)]
        pub model_spec: Option<ModelSpec>,
        #[prost(tag = 2, bytes = "bytes", optional)]
        pub classification_result: Option<Bytes>,
        #[prost(tag = 3, bytes = "bytes", optional)]
        pub regression_result: Option<Bytes>,
    }

    /// A request for the status has the first field alone.
    pub struct MetadataRequest {
        #[prost(tag = 1, message, optional)]
        pub model_spec: Option<ModelSpec>,
        #[prost(tag = 2, string, repeated)]
        pub metadata_field: Vec<String>,
    }

    pub struct MetadataResponse {
        #[prost(tag = 1, message, optional)]
        pub model_spec: Option<ModelSpec>,
        #[prost(tag = 2, btree_map = "string, message")]
        pub metadata: BTreeMap<String, PackedSignatures>,
    }

    /// A `google.protobuf.Any`.
    #[derive(PartialEq)]
    pub struct PackedSignatures {
        #[prost(tag = 1, string)]
        pub type_url: String,
        #[prost(tag = 2, message, optional)]
        pub value: Option<SignatureDefMap>,
    }

    #[derive(PartialEq)]
    pub struct SignatureDefMap {
        #[prost(tag = 1, btree_map = "string, bytes")]
        pub signature_def: BTreeMap<String, Bytes>,
    }

    pub struct StatusResponse {
        #[prost(tag = 1, message, repeated)]
        pub model_version_status: Vec<VersionStatus>,
    }

    pub struct VersionStatus {
        #[prost(tag = 1, int64)]
        pub version: i64,
        #[prost(tag = 2, int32)]
        pub state: i32,
        #[prost(tag = 3, message, optional)]
        pub status: Option<Status>,
    }

    /// An empty one says that all is well.
    pub struct Status {
        #[prost(tag = 1, int32)]
        pub error_code: i32,
        #[prost(tag = 2, string)]
        pub error_message: String,
    }

    pub struct ReloadRequest {
        #[prost(tag = 1, message, optional)]
        pub config: Option<ModelServerConfig>,
    }

    pub struct ReloadResponse {
        #[prost(tag = 1, message, optional)]
        pub status: Option<Status>,
    }

    /// One warm-up record. At most one field is set.
    pub struct PredictionLog {
        #[prost(tag = 2, message, optional)]
        pub classify_log: Option<Logged>,
        #[prost(tag = 3, message, optional)]
        pub regress_log: Option<Logged>,
        #[prost(tag = 4, message, optional)]
        pub multi_inference_log: Option<Logged>,
        #[prost(tag = 5, message, optional)]
        pub session_run_log: Option<Logged>,
        #[prost(tag = 6, message, optional)]
        pub predict_log: Option<Logged>,
        #[prost(tag = 7, message, optional)]
        pub predict_streamed_log: Option<Logged>,
    }

    pub struct Logged {
        #[prost(tag = 1, bytes = "bytes")]
        pub request: Bytes,
    }
}
