//! The RPC ops and the model server. Every socket is one that a test has opened on 127.0.0.1.

#[path = "../common/mod.rs"]
mod common;

mod batching;
mod clients;
mod configs;
mod failures;
mod flags;
mod limits;
mod long_calls;
mod recorded;
mod rpc;
mod serving;
mod signatures;
mod transport;
mod versions;

use std::net::TcpListener;
use std::time::{Duration, Instant};

/// One that nothing listens on yet.
fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never came to hold");
        std::thread::sleep(Duration::from_millis(5));
    }
}
