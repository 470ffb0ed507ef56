//! The certificates of a server, and of the authority that vouches for its clients.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chainrt_import::text_proto::SettingsFile;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, crypto};

use super::protocol::SslConfig;
use crate::{Error, Result};

/// The certificate and the private key that identify a server.
#[derive(Clone, Debug)]
pub struct Tls {
    identity: Identity,
    client_authority: Option<PathBuf>,
}

#[derive(Clone, Debug)]
enum Identity {
    Files { certificates: PathBuf, key: PathBuf },
    SslConfig(PathBuf),
}

/// Text in PEM, and how to say that something is wrong with it.
struct Pem<'a> {
    text: Vec<u8>,
    locate: Box<dyn Fn(String) -> Error + 'a>,
}

impl Tls {
    /// Names two PEM files: the certificate with its chain, and the private key. They serve both ports.
    pub fn from_files(certificates: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self {
            identity: Identity::Files { certificates: certificates.into(), key: key.into() },
            client_authority: None,
        }
    }

    /// Names a text file of TensorFlow Serving's `SSLConfig`. As there, it serves gRPC alone, and REST stays plain.
    pub fn from_ssl_config(file: impl Into<PathBuf>) -> Self {
        Self { identity: Identity::SslConfig(file.into()), client_authority: None }
    }

    /// Demands of each client a certificate that chains to one in this PEM file.
    pub fn with_client_authority(self, certificates: impl Into<PathBuf>) -> Self {
        Self { client_authority: Some(certificates.into()), ..self }
    }

    pub(super) fn covers_rest(&self) -> bool {
        matches!(self.identity, Identity::Files { .. })
    }

    pub(super) fn acceptor(&self) -> Result<TlsAcceptor> {
        let authority = self.client_authority.as_deref().map(Pem::read).transpose()?;
        match &self.identity {
            Identity::Files { certificates, key } => acceptor(&Pem::read(certificates)?, &Pem::read(key)?, authority),
            Identity::SslConfig(path) => {
                let file = &SettingsFile::<SslConfig>::read(path)?;
                let field = |name: &'static str, text: &str| Pem {
                    text: text.into(),
                    locate: Box::new(move |why| file.error_at(&[(name, 0)], format!("in '{name}': {why}"))),
                };
                let SslConfig { server_key, server_cert, custom_ca, client_verify } = &file.message;
                let authority = authority.or_else(|| client_verify.then(|| field("custom_ca", custom_ca)));
                acceptor(&field("server_cert", server_cert), &field("server_key", server_key), authority)
            }
        }
    }
}

impl<'a> Pem<'a> {
    fn read(path: &'a Path) -> Result<Self> {
        let text = std::fs::read(path).map_err(Error::reading(path))?;
        Ok(Self { text, locate: Box::new(move |why| Error::format(path, why)) })
    }

    fn unusable(&self, what: &str, why: impl Display) -> Error {
        (self.locate)(format!("{what}: {why}"))
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        const NONE: &str = "it is no PEM text of certificates";
        match CertificateDer::pem_slice_iter(&self.text).collect::<Result<Vec<_>, _>>() {
            Ok(chain) if chain.is_empty() => Err(self.unusable(NONE, "it has no BEGIN CERTIFICATE")),
            chain => chain.map_err(|error| self.unusable(NONE, error)),
        }
    }

    fn client_verifier(&self, provider: Arc<crypto::CryptoProvider>) -> Result<Arc<dyn ClientCertVerifier>> {
        let unusable = |why: &dyn fmt::Display| self.unusable("it cannot vouch for clients", why);
        let mut roots = RootCertStore::empty();
        for certificate in self.certificates()? {
            roots.add(certificate).map_err(|error| unusable(&error))?;
        }
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build().map_err(|error| unusable(&error))
    }
}

fn acceptor(certificates: &Pem<'_>, key: &Pem<'_>, client_authority: Option<Pem<'_>>) -> Result<TlsAcceptor> {
    #[allow(
        deprecated,
        reason = "its successor, for post-quantum keys, is a large C library that cargo alone may not build"
    )]
    let provider = Arc::new(crypto::ring::default_provider());
    let chain = certificates.certificates()?;
    let key = PrivateKeyDer::from_pem_slice(&key.text)
        .map_err(|error| key.unusable("it has no private key in PEM", error))?;
    let verifier = match client_authority {
        Some(authority) => authority.client_verifier(Arc::clone(&provider))?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_client_cert_verifier(verifier).with_single_cert(chain, key))
        .map_err(|error| certificates.unusable("it cannot be used with that key", error))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
