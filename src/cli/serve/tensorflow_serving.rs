//! The flags of `tensorflow_model_server` that have no counterpart under another name.

use std::path::PathBuf;
use std::time::Duration;

use chainrt::serve::{ServerOptions, Tls, WarmUp};
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgMatches, Command};

use crate::cli::{Failure, Outcome, note};

/// The parser of a flag that stands alone, or has a value such as `true`, `False` or `1`.
pub(super) fn switch() -> BoolishValueParser {
    BoolishValueParser::new()
}

/// Scripts leave a flag empty to mean that it is not given.
pub(super) fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

#[derive(clap::Args)]
#[command(next_help_heading = "TensorFlow Serving's flags", rename_all = "snake_case")]
pub(super) struct TheirFlags {
    /// The model to serve, in place of FILE; the server waits if the folder has no version yet
    #[arg(long, value_name = "FOLDER")]
    pub model_base_path: Option<String>,
    /// A text file that lists models, their versions and their labels; it overrides --model_base_path
    #[arg(long, value_name = "FILE")]
    pub model_config_file: Option<String>,
    /// How often to read that file again [default: never]
    #[arg(long, value_name = "N")]
    model_config_file_poll_wait_seconds: Option<u32>,
    /// Let a config give a new label to a version that is not available yet
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = switch())]
    allow_version_labels_for_unavailable_models: Option<bool>,
    /// The tags of the graph to take from a SavedModel, as --tags
    #[arg(long, value_name = "TAG,...")]
    saved_model_tags: Option<String>,
    /// A text file with the sizes and times of batches; it needs --enable_batching
    #[arg(long, value_name = "FILE")]
    batching_parameters_file: Option<String>,
    /// Take those from each version's batching_params.pbtxt, and do not batch a version without one
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = switch())]
    enable_per_model_batching_parameters: Option<bool>,
    /// Call a version, with its warm-up records if it has any, before it is served [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = switch())]
    enable_model_warmup: Option<bool>,
    /// How often each warm-up record is run [default: 1]
    #[arg(long, value_name = "N")]
    num_request_iterations_for_warmup: Option<u32>,
    /// How often a version that has failed is tried again with the same files [default: 5]
    #[arg(long, value_name = "N")]
    max_num_load_retries: Option<u32>,
    /// The microseconds between those tries; a negative number means no tries [default: 60000000]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    load_retry_interval_micros: Option<i64>,
    /// A text file that names a route of the metrics besides /metrics
    #[arg(long, value_name = "FILE")]
    monitoring_config_file: Option<String>,
    /// A text file with the keys for TLS on gRPC; REST is then off, or plain if its port is given
    #[arg(long, value_name = "FILE", conflicts_with = "tls_cert")]
    pub ssl_config_file: Option<String>,
    /// A Unix socket on which to serve gRPC too
    #[arg(long, value_name = "PATH")]
    grpc_socket_path: Option<String>,
    /// Settings of gRPC, of which grpc.max_connection_age_ms and grpc.max_receive_message_length are used
    #[arg(long, value_name = "KEY=VALUE,...")]
    grpc_channel_arguments: Option<String>,
    /// Replaces --timeout for REST; 0 or less means no limit
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    rest_api_timeout_in_ms: Option<i64>,
    /// Let pages from any origin call the REST port
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = switch())]
    rest_api_enable_cors_support: Option<bool>,
    /// Put the numbers of Predict's answers in tensor_content
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = switch())]
    enable_serialization_as_tensor_content: Option<bool>,
    /// Refuse a request whose signature states another method
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = switch())]
    enable_signature_method_name_check: Option<bool>,
    /// How many threads compute, as --threads; 0 leaves that to the cores
    #[arg(long, value_name = "N")]
    tensorflow_intra_op_parallelism: Option<u16>,
    /// The same, where --tensorflow_intra_op_parallelism is not given
    #[arg(long, value_name = "N")]
    tensorflow_session_parallelism: Option<u16>,
}

impl TheirFlags {
    pub fn apply(&self, options: &mut ServerOptions) -> Outcome {
        let is_set = |flag: Option<bool>| flag == Some(true);
        options.allow_labels_for_unavailable = is_set(self.allow_version_labels_for_unavailable_models);
        options.allow_cors = is_set(self.rest_api_enable_cors_support);
        options.answer_with_tensor_content = is_set(self.enable_serialization_as_tensor_content);
        options.check_method_names = is_set(self.enable_signature_method_name_check);
        options.config_poll_interval =
            Duration::from_secs(self.model_config_file_poll_wait_seconds.unwrap_or(0).into());
        options.grpc_socket = given(&self.grpc_socket_path).map(PathBuf::from);
        options.tls = given(&self.ssl_config_file).map(Tls::from_ssl_config).or(options.tls.take());
        options.warm_up = match self.enable_model_warmup {
            Some(false) => WarmUp::Off,
            _ => WarmUp::Records { repeats: self.num_request_iterations_for_warmup.unwrap_or(1) as usize },
        };
        options.max_load_retries = self.max_num_load_retries.unwrap_or(options.max_load_retries);
        if let Some(micros) = self.load_retry_interval_micros {
            options.load_retry_interval = u64::try_from(micros).map_or(Duration::MAX, Duration::from_micros);
        }
        options.limits.rest_timeout = self.rest_api_timeout_in_ms.map(|millis| match millis {
            1.. => Duration::from_millis(millis.unsigned_abs()),
            _ => Duration::MAX,
        });
        let threads = [self.tensorflow_intra_op_parallelism, self.tensorflow_session_parallelism];
        options.session.threads =
            options.session.threads.or(threads.into_iter().flatten().find(|&count| count > 0).map(usize::from));
        if let Some(tags) = given(&self.saved_model_tags) {
            options.import.tags = tags.split(',').map(|tag| tag.trim().to_owned()).collect();
        }
        if let Some(file) = given(&self.monitoring_config_file) {
            options.read_monitoring_config(file)?;
        }
        self.apply_channel_arguments(options)?;
        self.apply_batching(options)
    }

    fn apply_batching(&self, options: &mut ServerOptions) -> Outcome {
        let file = given(&self.batching_parameters_file);
        let is_per_version = self.enable_per_model_batching_parameters == Some(true);
        let Some(batching) = &mut options.batching else {
            if file.is_some() {
                return Err(Failure::Usage("--batching_parameters_file needs --enable_batching".to_owned()));
            }
            if is_per_version {
                note("note: --enable_per_model_batching_parameters has no effect without --enable_batching");
            }
            return Ok(());
        };
        batching.is_set_per_version = is_per_version;
        Ok(file.map_or(Ok(()), |file| batching.read_parameters(file, &options.session))?)
    }

    fn apply_channel_arguments(&self, options: &mut ServerOptions) -> Outcome {
        for argument in given(&self.grpc_channel_arguments).into_iter().flat_map(|all| all.split_terminator(',')) {
            let wrong = |what| Failure::Usage(format!("in --grpc_channel_arguments, {argument:?} is not {what}"));
            let (key, value) = argument.split_once('=').ok_or_else(|| wrong("KEY=VALUE"))?;
            let number = || value.trim().parse::<i64>().map_err(|_| wrong("KEY=INTEGER"));
            match key.trim() {
                "grpc.max_connection_age_ms" => {
                    options.max_connection_age =
                        u64::try_from(number()?).ok().filter(|&age| age > 0).map(Duration::from_millis);
                }
                // gRPC writes no limit as -1, and its lengths have 31 bits.
                "grpc.max_receive_message_length" => {
                    options.limits.message_bytes = usize::try_from(number()?).unwrap_or(i32::MAX as usize);
                }
                key => note(format_args!("note: {} in --grpc_channel_arguments has no effect", key.escape_debug())),
            }
        }
        Ok(())
    }
}

/// What becomes of a flag that sets nothing here.
#[derive(Clone, Copy)]
enum Treatment {
    /// The flag takes a value, and has no effect for this reason.
    Value(&'static str),
    /// The flag is a switch, and has no effect for this reason.
    Switch(&'static str),
    /// The flag is a switch, and turning it on is an error for this reason.
    Refused(&'static str),
}

const ONE_POOL: &str = "one pool of --threads computes for all models";
const NO_THREAD_PER_REQUEST: &str = "a request holds no thread while it waits";
const THREAD_PER_MODEL: &str = "each model loads and unloads on a thread of its own";
const NO_TENSORFLOW: &str = "it sets up TensorFlow's own runtime";
const NO_TFLITE: &str = "TFLite models are not served";

const UNHEEDED: [(&str, Treatment); 21] = [
    ("enable_grpc_healthcheck_service", Treatment::Switch("the health service is always on")),
    ("enable_profiler", Treatment::Switch("there is no profiler service; see `run --profile`")),
    ("flush_filesystem_caches", Treatment::Switch(NO_TENSORFLOW)),
    ("grpc_max_threads", Treatment::Value(NO_THREAD_PER_REQUEST)),
    ("mixed_precision", Treatment::Value("models run in their own precision")),
    ("num_load_threads", Treatment::Value(THREAD_PER_MODEL)),
    ("num_tflite_interpreters_per_pool", Treatment::Value(NO_TFLITE)),
    ("num_tflite_pools", Treatment::Value(NO_TFLITE)),
    ("num_unload_threads", Treatment::Value(THREAD_PER_MODEL)),
    ("per_process_gpu_memory_fraction", Treatment::Value("a GPU's memory is taken as it is needed, and given back")),
    ("platform_config_file", Treatment::Value("batching and threads are set by their own flags")),
    ("prefer_tflite_model", Treatment::Refused(NO_TFLITE)),
    ("remove_unused_fields_from_bundle_metagraph", Treatment::Switch(NO_TENSORFLOW)),
    ("rest_api_num_threads", Treatment::Value(NO_THREAD_PER_REQUEST)),
    ("skip_initialize_tpu", Treatment::Switch(NO_TENSORFLOW)),
    ("tensorflow_inter_op_parallelism", Treatment::Value(ONE_POOL)),
    ("tensorflow_session_config_file", Treatment::Value(NO_TENSORFLOW)),
    ("thread_pool_factory_config_file", Treatment::Value(ONE_POOL)),
    ("use_alts_credentials", Treatment::Refused("ALTS is not implemented; use --ssl_config_file")),
    ("xla_cpu_compilation_enabled", Treatment::Switch(NO_TENSORFLOW)),
    ("xla_gpu_compilation_enabled", Treatment::Switch(NO_TENSORFLOW)),
];

/// The flags of [`UNHEEDED`] that have been given. A refused one that is turned off is left out.
pub(super) struct Unheeded(Vec<(&'static str, Treatment)>);

impl Unheeded {
    pub fn report(&self) -> Outcome {
        for &(name, treatment) in &self.0 {
            match treatment {
                Treatment::Value(why) | Treatment::Switch(why) => {
                    note(format_args!("note: --{name} has no effect: {why}"))
                }
                Treatment::Refused(why) => return Err(Failure::Usage(format!("--{name} is refused: {why}"))),
            }
        }
        Ok(())
    }
}

impl clap::Args for Unheeded {
    fn augment_args(command: Command) -> Command {
        command.args(UNHEEDED.map(|(name, treatment)| {
            let flag = Arg::new(name).long(name).hide(true);
            match treatment {
                Treatment::Value(_) => flag.allow_negative_numbers(true),
                _ => flag.num_args(0..=1).require_equals(true).default_missing_value("true").value_parser(switch()),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Unheeded {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_given = |&(name, treatment): &(&str, Treatment)| match treatment {
            Treatment::Refused(_) => matches.get_one(name) == Some(&true),
            _ => matches.contains_id(name),
        };
        Ok(Self(UNHEEDED.into_iter().filter(is_given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
