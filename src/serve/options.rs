//! How a server is set up.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use super::Limits;
use crate::{Error, ImportOptions, LoadOptions, Result, SessionOptions};

/// How a [`Server`](super::Server) is set up.
#[derive(Clone)]
#[non_exhaustive]
pub struct ServerOptions {
    /// The model's name in requests. The default is that of its file or folder, without an extension.
    pub name: Option<String>,
    /// The default is `127.0.0.1`.
    pub host: String,
    /// The default is 8500, and 0 takes any that is free.
    pub grpc_port: u16,
    /// The default is 8501, and 0 takes any that is free.
    pub rest_port: u16,
    /// How requests are gathered into batches. By default each request runs by itself.
    pub batching: Option<Batching>,
    /// What a request may take.
    pub limits: Limits,
    /// The certificate and key with which both ports speak TLS.
    pub tls: Option<Tls>,
    /// What the header `Authorization: Bearer` must give. Health, readiness and metrics do not need it.
    pub token: Option<String>,
    /// How often a folder of versions is looked at. The default is a second.
    pub poll_interval: Duration,
    /// How long it still takes requests once it has said that it is not ready. The default is no time.
    pub drain_delay: Duration,
    /// How long it then waits for those in progress. The default is 30 seconds.
    pub drain_timeout: Duration,
    /// How each version is imported.
    pub import: ImportOptions,
    /// How each version is lowered to a program.
    pub load: LoadOptions,
    /// The options of each version's session. Its log gets the server's messages too.
    pub session: SessionOptions,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            name: None,
            host: "127.0.0.1".to_owned(),
            grpc_port: 8500,
            rest_port: 8501,
            batching: None,
            limits: Limits::default(),
            tls: None,
            token: None,
            poll_interval: Duration::from_secs(1),
            drain_delay: Duration::ZERO,
            drain_timeout: Duration::from_secs(30),
            import: ImportOptions::default(),
            load: LoadOptions::default(),
            session: SessionOptions::default(),
        }
    }
}

impl ServerOptions {
    pub(super) fn check(&self) -> Result<()> {
        let is_unfit = |token: &String| token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic());
        let fault = if self.token.as_ref().is_some_and(is_unfit) {
            "the token must be printable ASCII, without spaces, and not empty"
        } else if self.batching.as_ref().is_some_and(|batching| batching.max_batch_size == 0) {
            "the size of a batch must be positive"
        } else if self.limits.connections == 0 {
            "the number of connections must be positive"
        } else if self.poll_interval.is_zero() {
            "the interval at which versions are looked for must be positive"
        } else {
            return Ok(());
        };
        Err(Error::Invalid(fault.to_owned()))
    }

    /// A reader that has gone away does not stop the server.
    pub(super) fn log(&self, line: impl std::fmt::Display) {
        let line = format!("{line}\n");
        let _ = match &self.session.log {
            Some(log) => log.lock().write_all(line.as_bytes()),
            None => std::io::stderr().write_all(line.as_bytes()),
        };
    }
}

/// Concurrent requests are joined along their first axis, for the entries whose rows are independent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Batching {
    /// The most rows in a batch. The default is 32.
    pub max_batch_size: usize,
    /// How long the first request of a batch waits for others. The default is a millisecond.
    pub timeout: Duration,
    /// The entries that may be batched. The default is those that are proved to have independent rows.
    pub independent_rows: IndependentRows,
}

/// Which entries compute each row of their outputs from the same row of their inputs alone.
///
/// If that is assumed of an entry where it is false, a client's answer can depend on, or hold, another client's data.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndependentRows {
    /// Only the entries for which independence is proved, which so far is none.
    #[default]
    Proved,
    /// The proved entries, and on the caller's word the entries of these names.
    AssumedOf(Vec<String>),
    /// Every entry, on the caller's word.
    AssumedOfAll,
}

impl Default for Batching {
    fn default() -> Self {
        Self { max_batch_size: 32, timeout: Duration::from_millis(1), independent_rows: IndependentRows::Proved }
    }
}

/// The certificate and the private key that identify a server.
#[derive(Clone, Debug)]
pub struct Tls {
    certificates: PathBuf,
    key: PathBuf,
}

impl Tls {
    /// Names two PEM files: the certificate with its chain, and the private key.
    pub fn from_files(certificates: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { certificates: certificates.into(), key: key.into() }
    }

    pub(super) fn acceptor(&self) -> Result<TlsAcceptor> {
        let unusable =
            |path: &Path, what: &str, why: &dyn std::fmt::Display| Error::format(path, format!("{what}: {why}"));
        let [chain, key] =
            [&self.certificates, &self.key].map(|path| std::fs::read(path).map_err(Error::reading(path)));
        let chain = CertificateDer::pem_slice_iter(&chain?).collect::<Result<Vec<_>, _>>();
        let chain = chain.map_err(|error| unusable(&self.certificates, "it is no PEM file of certificates", &error))?;
        let key = PrivateKeyDer::from_pem_slice(&key?)
            .map_err(|error| unusable(&self.key, "it has no private key in PEM", &error))?;
        #[allow(
            deprecated,
            reason = "its successor, for post-quantum keys, is a large C library that cargo alone may not build"
        )]
        let mut config = ServerConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| unusable(&self.certificates, "it cannot be used with that key", &error))?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}
