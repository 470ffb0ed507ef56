//! The messages of the config files. A file may use no field that is not declared here.

use chainrt_core::messages;
use chainrt_core::protobuf::schema::Kind;
use prost::bytes::Bytes;

const MODEL_TYPES: Kind = Kind::Enum(&[("MODEL_TYPE_UNSPECIFIED", 0), ("TENSORFLOW", 1), ("OTHER", 2)]);

messages! {
    #[derive(Clone, Copy)]
    pub struct Int64Value {
        #[prost(tag = 1, int64)]
        pub value: i64,
    }

    pub struct BoolValue {
        #[prost(tag = 1, bool)]
        pub value: bool,
    }

    pub struct StringValue {
        #[prost(tag = 1, string)]
        pub value: String,
    }

    pub struct Empty {}

    pub struct ModelServerConfig {
        #[prost(tag = 1, message, optional)]
        pub model_config_list: Option<ModelConfigList>,
        #[prost(tag = 2, message, optional)]
        pub custom_model_config: Option<Any>,
    }

    pub struct Any {
        #[prost(tag = 1, string)]
        pub type_url: String,
        #[prost(tag = 2, bytes = "bytes")]
        pub value: Bytes,
    }

    pub struct ModelConfigList {
        #[prost(tag = 1, message, repeated)]
        pub config: Vec<ListedModel>,
    }

    /// TensorFlow Serving's `ModelConfig`.
    pub struct ListedModel {
        #[prost(tag = 1, string)]
        pub name: String,
        #[prost(tag = 2, string)]
        pub base_path: String,
        #[prost(tag = 3, int32)]
        #[text(kind = MODEL_TYPES)]
        pub model_type: i32,
        #[prost(tag = 4, string)]
        pub model_platform: String,
        #[prost(tag = 6, message, optional)]
        pub logging_config: Option<LoggingConfig>,
        #[prost(tag = 7, message, optional)]
        pub model_version_policy: Option<Policy>,
        /// The entries of a map, in the order of the text.
        #[prost(tag = 8, message, repeated)]
        pub version_labels: Vec<Label>,
    }

    pub struct Label {
        #[prost(tag = 1, string)]
        pub key: String,
        #[prost(tag = 2, int64)]
        pub value: i64,
    }

    pub struct Policy {
        #[prost(tag = 100, message, optional)]
        pub latest: Option<Latest>,
        #[prost(tag = 101, message, optional)]
        pub all: Option<Empty>,
        #[prost(tag = 102, message, optional)]
        pub specific: Option<Specific>,
    }

    pub struct Latest {
        #[prost(tag = 1, uint32)]
        pub num_versions: u32,
    }

    pub struct Specific {
        #[prost(tag = 1, int64, repeated)]
        pub versions: Vec<i64>,
    }

    pub struct LoggingConfig {
        #[prost(tag = 1, message, optional)]
        pub log_collector_config: Option<LogCollectorConfig>,
        #[prost(tag = 2, message, optional)]
        pub sampling_config: Option<SamplingConfig>,
    }

    pub struct LogCollectorConfig {
        #[prost(tag = 1, string)]
        #[text(name = "type")]
        pub collector: String,
        #[prost(tag = 2, string)]
        pub filename_prefix: String,
    }

    pub struct SamplingConfig {
        #[prost(tag = 1, double)]
        pub sampling_rate: f64,
        #[prost(tag = 2, int32)]
        pub attributes: i32,
    }

    pub struct BatchingParameters {
        #[prost(tag = 1, message, optional)]
        pub max_batch_size: Option<Int64Value>,
        #[prost(tag = 2, message, optional)]
        pub batch_timeout_micros: Option<Int64Value>,
        #[prost(tag = 3, message, optional)]
        pub max_enqueued_batches: Option<Int64Value>,
        #[prost(tag = 4, message, optional)]
        pub num_batch_threads: Option<Int64Value>,
        #[prost(tag = 5, message, optional)]
        pub thread_pool_name: Option<StringValue>,
        #[prost(tag = 6, int64, repeated)]
        pub allowed_batch_sizes: Vec<i64>,
        #[prost(tag = 7, bool)]
        pub pad_variable_length_inputs: bool,
        #[prost(tag = 8, message, optional)]
        pub enable_large_batch_splitting: Option<BoolValue>,
        #[prost(tag = 9, message, optional)]
        pub max_execution_batch_size: Option<Int64Value>,
    }

    pub struct MonitoringConfig {
        #[prost(tag = 1, message, optional)]
        pub prometheus_config: Option<PrometheusConfig>,
    }

    pub struct PrometheusConfig {
        #[prost(tag = 1, bool)]
        pub enable: bool,
        #[prost(tag = 2, string)]
        pub path: String,
    }

    /// The strings are PEM text, and not paths.
    pub struct SslConfig {
        #[prost(tag = 1, string)]
        pub server_key: String,
        #[prost(tag = 2, string)]
        pub server_cert: String,
        #[prost(tag = 3, string)]
        pub custom_ca: String,
        #[prost(tag = 4, bool)]
        pub client_verify: bool,
    }
}
