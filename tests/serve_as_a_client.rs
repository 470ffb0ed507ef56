//! The server's sources, compiled outside the library, so that they can use nothing but its public interface.

use chainrt::*;

#[path = "../src/encoding/mod.rs"]
mod encoding;
#[allow(dead_code, unused_imports, reason = "here the server's own interface is not exported")]
#[path = "../src/serve/mod.rs"]
mod serve;

#[test]
fn the_server_needs_only_the_public_library() {
    let options = serve::ServerOptions { grpc_port: 0, rest_port: 0, ..Default::default() };
    let server = serve::Server::start("examples/executeop.mlir", options).unwrap();
    assert_eq!((server.name(), server.version()), ("executeop", 1));
}
