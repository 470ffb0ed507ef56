//! `chainrt serve`

use std::path::PathBuf;
use std::time::Duration;

use chainrt::serve::{Batching, IndependentRows, Limits, Server, ServerOptions, Tls};

use super::entry::{Setup, parse_duration};
use super::loading::Loading;
use super::signals::Termination;
use super::{Failure, Outcome, note};

#[derive(clap::Args)]
pub struct Serve {
    /// What to serve: a program, a TensorFlow model, or a folder of numbered versions of either
    #[arg(required_unless_present = "model_base_path")]
    file: Option<PathBuf>,
    /// The model to serve, given by TensorFlow Serving's flag instead of as an argument
    #[arg(long = "model_base_path", value_name = "FILE", conflicts_with = "file")]
    model_base_path: Option<PathBuf>,
    /// The model's name in requests [default: the name of its file or folder]
    #[arg(long, visible_alias = "model_name")]
    name: Option<String>,
    /// The address to listen on; 0.0.0.0 is every network of the machine
    #[arg(long, default_value_t = ServerOptions::default().host)]
    host: String,
    /// The port for gRPC; 0 takes any that is free
    #[arg(long, visible_alias = "port", value_name = "PORT", default_value_t = ServerOptions::default().grpc_port)]
    grpc_port: u16,
    /// The port for REST, health checks and metrics; 0 takes any that is free
    #[arg(long, visible_alias = "rest_api_port", value_name = "PORT", default_value_t = ServerOptions::default().rest_port)]
    rest_port: u16,
    /// Join concurrent requests along their first axis, for entries whose rows are proved or assumed independent
    #[arg(long, visible_alias = "enable_batching", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    batching: Option<bool>,
    /// Batch the entries that are named, or all, on your word that no row of an output depends on another row of an
    /// input. If a row does, a client can get another's data. Implies --batching
    #[arg(long, value_name = "ENTRY", num_args = 0.., require_equals = true, value_delimiter = ',')]
    assume_independent_rows: Option<Vec<String>>,
    /// Most rows that one batch may have; implies --batching [default: 32]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_batch_size: Option<u32>,
    /// How long a request waits for others to join its batch; implies --batching [default: 1ms]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    batch_timeout: Option<Duration>,
    /// How often to look for a new version of the model
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_duration)]
    poll_interval: Duration,
    /// After SIGTERM, go on taking requests for this long while reporting not ready
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_duration)]
    drain_delay: Duration,
    /// Once the ports are closed, wait this long for the requests in progress before exiting
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    drain_timeout: Duration,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    loading: Loading,
    #[command(flatten)]
    guards: Guards,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Security and limits")]
struct Guards {
    /// Serve both ports over TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM file with the private key of the TLS certificate
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Require the header 'Authorization: Bearer TOKEN', with the token in this file
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Most bytes that one request may have as it is sent
    #[arg(long, value_name = "BYTES", default_value_t = Limits::default().message_bytes)]
    max_message_bytes: usize,
    /// Most bytes that the tensors of one request and its answer may have
    #[arg(long, value_name = "BYTES", default_value_t = Limits::default().tensor_bytes)]
    max_tensor_bytes: usize,
    /// Most requests that may be in progress at once
    #[arg(long, value_name = "N", default_value_t = Limits::default().queue_length)]
    max_queue_length: usize,
    /// Most bytes that all requests in progress and all unread answers may hold
    #[arg(long, value_name = "BYTES", default_value_t = Limits::default().queue_bytes)]
    max_queue_bytes: usize,
    /// Most connections that may be open; one more closes the one that has been idle longest
    #[arg(long, value_name = "N", default_value_t = Limits::default().connections)]
    max_connections: usize,
    /// Cancel a request that takes longer than this, and hang up on a client that takes longer to read its answer
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_duration)]
    timeout: Duration,
}

impl Guards {
    fn apply(self, options: &mut ServerOptions) -> Outcome {
        let limits = &mut options.limits;
        limits.message_bytes = self.max_message_bytes;
        limits.tensor_bytes = self.max_tensor_bytes;
        limits.queue_length = self.max_queue_length;
        limits.queue_bytes = self.max_queue_bytes;
        limits.connections = self.max_connections;
        limits.timeout = Some(self.timeout);
        options.tls = self.tls_cert.zip(self.tls_key).map(|(certificates, key)| Tls::from_files(certificates, key));
        if let Some(path) = self.token_file {
            let text = std::fs::read_to_string(&path);
            let text = text.map_err(|error| Failure::Input(format!("cannot read {}: {error}", path.display())))?;
            options.token = Some(text.trim_start_matches('\u{feff}').trim().to_owned());
        }
        Ok(())
    }
}

impl Serve {
    pub(super) fn execute(self) -> Outcome {
        let mut options = ServerOptions::default();
        (options.name, options.host) = (self.name, self.host);
        (options.grpc_port, options.rest_port) = (self.grpc_port, self.rest_port);
        (options.poll_interval, options.drain_delay) = (self.poll_interval, self.drain_delay);
        options.drain_timeout = self.drain_timeout;
        (options.import, options.load) = (self.loading.importing.options(), self.loading.options());
        options.session = self.setup.options();
        let implies_batching =
            self.max_batch_size.is_some() || self.batch_timeout.is_some() || self.assume_independent_rows.is_some();
        if self.batching.unwrap_or(implies_batching) {
            let batching = options.batching.insert(Batching::default());
            batching.max_batch_size = self.max_batch_size.map_or(batching.max_batch_size, |size| size as usize);
            batching.timeout = self.batch_timeout.unwrap_or(batching.timeout);
            batching.independent_rows = match self.assume_independent_rows {
                None => IndependentRows::Proved,
                Some(names) if names.is_empty() => IndependentRows::AssumedOfAll,
                Some(names) => IndependentRows::AssumedOf(names),
            };
        }
        self.guards.apply(&mut options)?;
        let is_open = options.token.is_none();
        let server = Server::start(self.file.or(self.model_base_path).unwrap_or_default(), options)?;
        let (termination, grpc, rest) = (Termination::catch()?, server.grpc_address(), server.rest_address());
        note(format_args!("serving {:?} version {}: gRPC on {grpc}, REST on {rest}", server.name(), server.version()));
        if is_open && !grpc.ip().is_loopback() {
            note("warning: anyone who can reach this machine can call the model; see --token-file");
        }
        termination.wait();
        note("draining");
        server.drain();
        Ok(())
    }
}
