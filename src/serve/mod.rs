//! A model server that TensorFlow Serving's clients, and TensorFlow's RPC client, can call.
//!
//! ```
//! use chainrt::serve::{Server, ServerOptions};
//!
//! let mut options = ServerOptions::default();
//! (options.grpc_port, options.rest_port) = (0, 0);
//! let server = Server::start("examples/digits/model.mlir", options)?;
//! println!("POST to http://{}/v1/models/model:predict", server.rest_address());
//! server.drain();
//! # Ok::<(), chainrt::Error>(())
//! ```
//!
//! The server knows the compiler and the runtime only by their public interface.

mod config;
mod grpc;
mod json;
mod metrics;
mod models;
mod options;
mod protocol;
mod rest;
mod server;
mod tasks;
mod tls;
mod version;
mod visit;

pub use chainrt_net::rpc::Limits;
pub use config::{ModelConfig, VersionPolicy};
pub use options::{Batching, IndependentRows, ServerOptions, WarmUp};
pub use server::Server;
pub use tls::Tls;

/// What the ports, the watchers of models and their versions all need.
struct Context {
    options: ServerOptions,
    metrics: metrics::Metrics,
}

impl Context {
    fn log(&self, line: impl std::fmt::Display) {
        self.options.session.log_line(line);
    }
}
