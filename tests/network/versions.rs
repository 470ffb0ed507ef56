//! Swapping versions under load.

use std::fs;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::clients::http;
use crate::common::expand;
use crate::eventually;
use crate::serving::start_at;

fn text(version: i64) -> String {
    expand(&format!(
        "func.func @main(%x: !T) -> !T {{\n%y = const dense<{version}> : tensor<i64>\ntfrt.return %y : !T }}"
    ))
}

fn publish(folder: &Path, version: i64, text: &str) {
    fs::create_dir_all(folder.join(version.to_string())).unwrap();
    fs::write(folder.join(format!("{version}/model.mlir")), text).unwrap();
}

#[test]
fn no_request_fails_while_versions_come_break_and_go() {
    let (folder, is_done) = (tempfile::tempdir().unwrap(), AtomicBool::new(false));
    let folder = folder.path();
    publish(folder, 1, &text(1));
    publish(folder, 2, "");
    let (server, log) = start_at(folder, |options| options.poll_interval = Duration::from_millis(5));
    assert!(log.take().contains("version 2 cannot be served") && server.version() == 1);
    let answer = || {
        let (status, body) = http(server.rest_address(), "POST /v1/models/m:predict", r#"{"inputs": 0}"#);
        assert_eq!(status, 200, "{body}");
        body.trim_matches(|it: char| !it.is_ascii_digit()).parse::<i64>().unwrap()
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| eventually(|| answer() > 0 && is_done.load(Relaxed)));
        }
        for version in 2..12 {
            let whole = text(version);
            publish(folder, version, &whole[..whole.len() - 9]);
            eventually(|| log.take().contains(&format!("version {version} cannot be served")));
            assert_eq!(answer(), version - 1);
            publish(folder, version, &whole);
            eventually(|| answer() == version);
        }
        fs::remove_dir_all(folder.join("11")).unwrap();
        eventually(|| answer() == 10);
        is_done.store(true, Relaxed);
    });
}
