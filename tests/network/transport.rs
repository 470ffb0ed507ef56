//! How requests arrive: compressed, over a Unix socket, with a client's certificate, or on a connection that has aged.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use prost::Message;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::{TlsConnector, rustls};

use crate::clients::{self, Predict, Served, block_on, exchange_bytes, floats, grpc_bytes, grpc_bytes_at};
use crate::common::chainrt;
use crate::serving::{GRPC_PREDICT, HEALTH, MODEL, PREDICT, start};

fn request(rows: usize) -> Vec<u8> {
    let x = floats(&[rows as i64, 2], &vec![1.0; 2 * rows]);
    Predict { model: Some("m".into()), inputs: [("x".into(), x)].into() }.encode_to_vec()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_compressed_request_is_held_to_the_limit_once_it_is_inflated() {
    let server = start(MODEL, |options| options.limits.message_bytes = 20_000).0;
    let grpc = |encoding, message: &[u8]| grpc_bytes_at(server.grpc_address(), GRPC_PREDICT, encoding, message);
    let mut deflated = ZlibEncoder::new(Vec::new(), Compression::fast());
    deflated.write_all(&request(9)).unwrap();
    let plain = grpc(None, &request(9));
    assert_eq!(plain.0, 0);
    assert_eq!(
        [grpc(Some("gzip"), &gzip(&request(9))), grpc(Some("deflate"), &deflated.finish().unwrap())],
        [plain.clone(), plain]
    );
    let whole = gzip(&request(9));
    let wrong = [("gzip", &gzip(&request(100_000))[..]), ("gzip", &whole[..whole.len() - 9]), ("snappy", &whole)];
    assert_eq!(wrong.map(|(encoding, message)| grpc(Some(encoding), message).0), [8, 3, 12]);
    assert_eq!(grpc_bytes_at(server.grpc_address(), HEALTH, Some("gzip"), &gzip(&[])), (0, vec![8, 1]));

    let rest = |body: &[u8]| {
        let head = format!("{PREDICT}\nContent-Encoding: gzip");
        exchange_bytes(TcpStream::connect(server.rest_address()).unwrap(), &head, body).0[9..12].to_owned()
    };
    let padded = |spaces| gzip(format!(r#"{{"inputs": {}[[1, 2]]}}"#, " ".repeat(spaces)).as_bytes());
    assert_eq!([rest(&padded(10_000)), rest(&padded(1_000_000)), rest(b"{}")], ["200", "413", "400"]);
}

#[cfg(unix)]
#[test]
fn a_unix_socket_replaces_a_dead_one_and_no_other_file() {
    let (folder, model) = clients::model(MODEL);
    let socket = folder.path().join("grpc.sock");
    drop(std::os::unix::net::UnixListener::bind(&socket).unwrap());
    let server = start(MODEL, |options| options.grpc_socket = Some(socket.clone())).0;
    let call = async {
        grpc_bytes(tokio::net::UnixStream::connect(&socket).await.unwrap(), GRPC_PREDICT, None, &request(1)).await
    };
    assert_eq!(block_on(call).unwrap().0, 0);
    for taken in [socket.to_str().unwrap(), &model] {
        chainrt(&[&Served::COMMON[..], &[&model, "--grpc_socket_path", taken]].concat(), "")
            .assert_fails(1, "cannot listen");
    }
    server.drain();
    assert!(!socket.exists() && std::path::Path::new(&model).is_file());
}

#[test]
fn an_aged_connection_is_asked_to_go() {
    let server = start(MODEL, |options| options.max_connection_age = Some(Duration::from_millis(20))).0;
    let ended = block_on(async {
        let stream = tokio::net::TcpStream::connect(server.grpc_address()).await.unwrap();
        let (_client, connection) = h2::client::handshake(stream).await.unwrap();
        tokio::time::timeout(Duration::from_secs(50), connection).await
    });
    assert!(ended.is_ok());
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

fn issue(authority: &CertifiedIssuer<'_, KeyPair>) -> (rcgen::Certificate, KeyPair) {
    let key = KeyPair::generate().unwrap();
    (CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, authority).unwrap(), key)
}

#[test]
fn a_client_needs_a_certificate_of_the_right_authority() {
    let (folder, model) = clients::model(MODEL);
    let (trusted, stranger) = (authority(), authority());
    let (certificate, key) = issue(&trusted);
    let file = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let (key, certificate, ca) = (key.serialize_pem(), certificate.pem(), trusted.pem());
    let config = format!("server_key: {key:?}\nserver_cert: {certificate:?}\ncustom_ca: {ca:?}\nclient_verify: true");
    let theirs = ["serve", "--port=0", "--name=m", &model, "--ssl_config_file", &file("ssl", &config)];
    let theirs = Served::spawn(&mut crate::common::command(&theirs));
    assert!(theirs.log.contains("no REST"), "a plain port that nobody has asked for would let anyone in");
    let files = [("--tls-key", &key), ("--tls-cert", &certificate), ("--tls-client-ca", &ca)]
        .map(|(flag, text)| format!("{flag}={}", file(flag, text)));
    let ours = Served::start(&[&model, &files[0], &files[1], &files[2]]);

    let status = |server: &Served, issuer: Option<&CertifiedIssuer<'_, KeyPair>>| {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(trusted.der().clone()).unwrap();
        #[allow(deprecated, reason = "the server has the same provider")]
        let builder = rustls::ClientConfig::builder().with_root_certificates(roots);
        let config = match issuer.map(issue) {
            Some((own, key)) => builder
                .with_client_auth_cert(vec![own.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
                .unwrap(),
            None => builder.with_no_client_auth(),
        };
        block_on(async {
            let stream = tokio::net::TcpStream::connect(server.grpc).await.unwrap();
            let stream =
                TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), stream).await.ok()?;
            Some(grpc_bytes(stream, GRPC_PREDICT, None, &request(1)).await?.0)
        })
    };
    for server in [&theirs, &ours] {
        assert_eq!([Some(&trusted), Some(&stranger), None].map(|issuer| status(server, issuer)), [Some(0), None, None]);
    }
    let by_path = file("ssl", &config.replace(&format!("{ca:?}"), "'/etc/ca.pem'"));
    let refused = chainrt(&[&Served::COMMON[..], &[&model, "--ssl_config_file", &by_path]].concat(), "");
    refused.assert_fails(1, "ssl:3:12: error: in 'custom_ca': it is no PEM text");
}
