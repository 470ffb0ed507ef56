//! The exchanges that `tools/serving_api.py` has made with TensorFlow Serving's stubs, and found right.
//!
//! Their configs name the server's folder as `/proc/self/cwd`.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::net::TcpStream;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::clients::{Served, exchange_bytes, grpc_bytes_at};

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn bytes(value: &Value) -> Vec<u8> {
    STANDARD.decode(text(value)).unwrap()
}

fn replay(server: &Served, step: &Value) {
    let request = bytes(&step["request"]);
    if let Some(method) = step["method"].as_str() {
        let (status, answer) = grpc_bytes_at(server.grpc, method, None, &request);
        return assert!(step["status"] == status && answer == bytes(&step["answer"]), "{status} for {step}");
    }
    let headers = step["headers"].as_object().unwrap().iter().map(|(name, value)| format!("\n{name}: {}", text(value)));
    let head = text(&step["line"]).to_owned() + &headers.collect::<String>();
    let (head, body) = exchange_bytes(TcpStream::connect(server.rest).unwrap(), &head, &request);
    let origin = head.lines().find_map(|line| line.strip_prefix("access-control-allow-origin: "));
    let wanted = (&*step["status"].to_string(), text(&step["answer"]), step["allowed_origin"].as_str());
    assert_eq!((&head[9..12], &*body, origin), wanted, "{}", step["line"]);
}

#[test]
fn every_rpc_and_route_answers_as_it_did_to_the_stubs() {
    let folder = tempfile::tempdir().unwrap();
    zip::ZipArchive::new(File::open("tests/data/serving.zip").unwrap()).unwrap().extract(&folder).unwrap();
    let servers: Value = serde_json::from_slice(&fs::read(folder.path().join("servers.json")).unwrap()).unwrap();
    let mut count = 0;
    for recorded in servers.as_array().unwrap() {
        let flags = recorded["flags"].as_array().unwrap().iter().map(text);
        let mut command = crate::common::command(&["serve", "--port=0", "--rest_api_port=0"]);
        let server = Served::spawn(command.args(flags).current_dir(&folder));
        for step in recorded["steps"].as_array().unwrap() {
            replay(&server, step);
            count += 1;
        }
    }
    assert!(count > 150, "{count}");
}
