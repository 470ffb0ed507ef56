//! `chainrt serve`

mod tensorflow_serving;

use std::path::{Path, PathBuf};
use std::time::Duration;

use chainrt::serve::{Batching, IndependentRows, Limits, Server, ServerOptions, Tls};

use self::tensorflow_serving::{TheirFlags, Unheeded, given, switch};
use super::entry::{Setup, parse_duration};
use super::loading::Loading;
use super::signals::Termination;
use super::{Failure, Outcome, note};

// A container's entry point gives some flags, and its user may give them again.
#[derive(clap::Args)]
#[command(args_override_self = true, version)]
pub struct Serve {
    /// What to serve: a program, a TensorFlow model, or a folder of numbered versions of either
    file: Option<PathBuf>,
    /// The model's name in requests [default: both `default` and the name of its file or folder]
    #[arg(long, visible_alias = "model_name")]
    name: Option<String>,
    /// The address to listen on; 0.0.0.0 is every network of the machine
    #[arg(long, default_value_t = ServerOptions::default().host)]
    host: String,
    /// The port for gRPC; 0 takes any that is free
    #[arg(long, visible_alias = "port", value_name = "PORT", default_value_t = ServerOptions::default().grpc_port)]
    grpc_port: u16,
    /// The port for REST, health checks and metrics; 0 takes any that is free [default: 8501]
    #[arg(long, visible_alias = "rest_api_port", value_name = "PORT")]
    rest_port: Option<u16>,
    /// Open no port for REST
    #[arg(long, conflicts_with = "rest_port")]
    no_rest: bool,
    /// Join concurrent requests along their first axis, for entries whose rows are proved or assumed independent
    #[arg(long, visible_alias = "enable_batching", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = switch())]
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
    /// How often to look for new versions; 0 looks only at the start, and at each new config
    #[arg(long, visible_alias = "file_system_poll_wait_seconds", value_name = "TIME", default_value = "1s", value_parser = parse_duration)]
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
    #[command(flatten)]
    theirs: TheirFlags,
    #[command(flatten)]
    unheeded: Unheeded,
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
    /// Demand of each client a certificate that chains to one in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
    /// Let any client replace the config, and so load any path; a server on loopback or with a token always does
    #[arg(long)]
    allow_reload_rpc: bool,
    /// Require the header 'Authorization: Bearer TOKEN', with the token in this file
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Most bytes that one request may have as it is sent, and once it is inflated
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
        if let Some(authority) = self.tls_client_ca {
            options.tls = options.tls.take().map(|tls| tls.with_client_authority(authority));
        }
        options.allow_reload_rpc = self.allow_reload_rpc;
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
        self.unheeded.report()?;
        let config_file = given(&self.theirs.model_config_file).map(PathBuf::from);
        let base_path = given(&self.theirs.model_base_path).map(PathBuf::from);
        let file = self.file.clone();
        let mut options = self.options()?;
        let is_open = options.token.is_none();
        // A folder that is named by hand, and holds something other than versions, is more likely a slip.
        options.wait_for_version = file.as_deref().is_none_or(is_empty_folder);
        let (server, served) = match (file, base_path, config_file) {
            (None, _, Some(config)) => {
                let server = Server::start_from_config(config, options)?;
                let available = server.models().into_iter().filter(|name| !server.versions(name).is_empty());
                let served = format!("{:?}", available.collect::<Vec<_>>());
                (server, served)
            }
            (Some(path), None, None) | (None, Some(path), None) => {
                let server = Server::start(path, options)?;
                let served = format!("{:?} version {}", server.name(), server.version());
                (server, served)
            }
            _ => {
                return Err(Failure::Usage(
                    "give either a FILE, or --model_base_path or --model_config_file".to_owned(),
                ));
            }
        };
        let (termination, grpc, rest) = (Termination::catch()?, server.grpc_address(), server.rest_address());
        let rest = if rest.port() == 0 { "no REST".to_owned() } else { format!("REST on {rest}") };
        note(format_args!("serving {served}: gRPC on {grpc}, {rest}"));
        if is_open && !grpc.ip().is_loopback() {
            note("warning: anyone who can reach this machine can call the model; see --token-file");
        }
        termination.wait();
        note("draining");
        server.drain();
        Ok(())
    }

    fn options(self) -> Outcome<ServerOptions> {
        let mut options = ServerOptions::default();
        options.name = self.name.filter(|name| !name.is_empty());
        options.host = self.host;
        options.grpc_port = self.grpc_port;
        options.rest_port = self.rest_port.unwrap_or(options.rest_port);
        options.poll_interval = self.poll_interval;
        options.drain_delay = self.drain_delay;
        options.drain_timeout = self.drain_timeout;
        options.import = self.loading.importing.options();
        options.load = self.loading.options();
        options.session = self.setup.options();
        let implies_batching =
            self.max_batch_size.is_some() || self.batch_timeout.is_some() || self.assume_independent_rows.is_some();
        options.batching = self.batching.unwrap_or(implies_batching).then(Batching::default);
        self.guards.apply(&mut options)?;
        self.theirs.apply(&mut options)?;
        if let Some(batching) = &mut options.batching {
            batching.max_batch_size = self.max_batch_size.map_or(batching.max_batch_size, |size| size as usize);
            batching.timeout = self.batch_timeout.unwrap_or(batching.timeout);
            batching.independent_rows = match self.assume_independent_rows {
                None => IndependentRows::Proved,
                Some(names) if names.is_empty() => IndependentRows::AssumedOfAll,
                Some(names) => IndependentRows::AssumedOf(names),
            };
        }
        // That file guards gRPC alone, so a port that nobody has asked for would be a way around it.
        let would_bypass_tls = self.rest_port.is_none() && given(&self.theirs.ssl_config_file).is_some();
        let is_taken = options.rest_port != 0 && options.rest_port == options.grpc_port;
        if is_taken && !self.no_rest {
            note(format_args!("warning: there is no REST, since gRPC has its port, {}", options.rest_port));
        }
        options.serves_rest = !(self.no_rest || would_bypass_tls || is_taken);
        Ok(options)
    }
}

fn is_empty_folder(path: &Path) -> bool {
    path.read_dir().is_ok_and(|mut children| children.next().is_none())
}
