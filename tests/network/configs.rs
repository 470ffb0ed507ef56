//! Several models: their config, their policies and labels, and that none is held up by another.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use chainrt::serve::{ModelConfig, Server, ServerOptions, VersionPolicy};
use parking_lot::Mutex;
use serde_json::Value;

use crate::clients::{ENDLESS, http};
use crate::common::{Captured, expand};
use crate::serving::{gauge, local_options, send};
use crate::versions::{publish_at_once, text};
use crate::{eventually, free_address};

/// A folder of versions, each of which answers with its number.
fn versions(root: &Path, name: &str, numbers: &[i64]) -> PathBuf {
    let folder = root.join(name);
    fs::create_dir_all(&folder).unwrap();
    numbers.iter().for_each(|&number| publish_at_once(&folder, number, &[("model.mlir", &text(number))]));
    folder
}

fn watching(adjust: impl FnOnce(&mut ServerOptions)) -> (ServerOptions, Captured) {
    let (mut options, log) = local_options();
    options.poll_interval = Duration::from_millis(5);
    options.config_poll_interval = Duration::from_millis(5);
    adjust(&mut options);
    (options, log)
}

/// The number that `model`, which may go on with a version or a label, answers with; or else the status.
fn answer(server: &Server, model: &str) -> Result<i64, u16> {
    match http(server.rest_address(), &format!("POST /v1/models/{model}:predict"), r#"{"inputs": 0}"#) {
        (200, body) => Ok(body.parse::<Value>().unwrap()["outputs"].as_i64().unwrap()),
        (status, _) => Err(status),
    }
}

/// Each version and its state, and its code unless that is `OK`.
fn states(server: &Server, model: &str) -> String {
    let all: Value = http(server.rest_address(), &format!("GET /v1/models/{model}"), "").1.parse().unwrap();
    let describe = |it: &Value| format!("{} {} {}", it["version"], it["state"], it["status"]["error_code"]);
    let described: Vec<_> = all["model_version_status"].as_array().unwrap().iter().map(describe).collect();
    described.join(", ").replace('"', "").replace(" OK", "")
}

fn with_policy(mut model: ModelConfig, policy: VersionPolicy) -> ModelConfig {
    model.policy = policy;
    model
}

#[test]
fn each_policy_follows_its_folder() {
    let root = tempfile::tempdir().unwrap();
    let folder = versions(root.path(), "v", &[1, 2, 3]);
    let model = |name, policy| with_policy(ModelConfig::new(name, &folder), policy);
    let policies =
        [("two", VersionPolicy::Latest(2)), ("all", VersionPolicy::All), ("some", VersionPolicy::Specific(vec![1, 5]))];
    let (options, log) = watching(|_| ());
    let server = Server::start_models(policies.map(|(name, policy)| model(name, policy)).into(), options).unwrap();
    let served = || ["two", "all", "some"].map(|name| server.versions(name));
    assert_eq!(served(), [vec![2, 3], vec![1, 2, 3], vec![1]]);
    eventually(|| log.take().contains(r#""some": the policy names version 5"#));
    assert_eq!(
        [answer(&server, "two"), answer(&server, "two/versions/2"), answer(&server, "two/versions/1")],
        [Ok(3), Ok(2), Err(404)]
    );

    publish_at_once(&folder, 4, &[("model.mlir", "func")]);
    versions(root.path(), "v", &[5]);
    eventually(|| served() == [vec![3, 5], vec![1, 2, 3, 5], vec![1, 5]]);
    eventually(|| states(&server, "two") == "5 AVAILABLE, 4 END INVALID_ARGUMENT, 3 AVAILABLE, 2 END");

    for number in 1..=5 {
        fs::rename(folder.join(number.to_string()), root.path().join(number.to_string())).unwrap();
    }
    eventually(|| served().iter().all(Vec::is_empty));
    assert_eq!((answer(&server, "some"), &*states(&server, "some")), (Err(404), "5 END, 1 END"));
}

#[test]
fn a_model_keeps_its_versions_until_those_of_its_new_config_are_available() {
    let root = tempfile::tempdir().unwrap();
    let [old, new, broken] =
        [("old", &[1, 2][..]), ("new", &[1]), ("broken", &[])].map(|(name, all)| versions(root.path(), name, all));
    publish_at_once(&broken, 9, &[("model.mlir", "")]);
    fs::write(new.join("1/model.mlir"), text(7)).unwrap();
    let server = Server::start(&old, watching(|options| options.poll_interval = Duration::ZERO).0).unwrap();
    server.reload(vec![with_policy(ModelConfig::new("m", &old), VersionPolicy::Specific(vec![1]))]).unwrap();
    assert_eq!((answer(&server, "m"), &*states(&server, "m")), (Ok(1), "2 END, 1 AVAILABLE"));
    let error = server.reload(vec![ModelConfig::new("m", &broken)]).unwrap_err();
    assert!(error.to_string().contains("no entry function") && answer(&server, "m") == Ok(1), "{error}");
    server.reload(vec![ModelConfig::new("m", &new)]).unwrap();
    assert_eq!(answer(&server, "m/versions/1"), Ok(7));
    server.reload(Vec::new()).unwrap();
    assert_eq!(answer(&server, "m"), Err(404));
    server.reload(vec![ModelConfig::new("m", &old)]).unwrap();
    assert_eq!(states(&server, "m"), "9 END DATA_LOSS, 2 AVAILABLE, 1 END");
}

#[test]
fn a_bad_config_file_keeps_the_old_one_and_says_where_it_is_wrong() {
    let root = tempfile::tempdir().unwrap();
    let folder = versions(root.path(), "v", &[1, 2]);
    let file = root.path().join("models.config");
    let config = |rest: &str| {
        let head = format!("  config {{\n    name: 'm'\n    base_path: {folder:?}\n    model_platform: 'tensorflow'");
        format!("model_config_list {{\n{head}\n    model_version_policy {{ all {{}} }}\n{rest}\n  }}\n}}\n")
    };
    let write = |text: &str| chainrt::write_atomically(&file, |out| out.write_all(text.as_bytes())).unwrap();
    let label = |version| format!("    version_labels {{ key: 'stable' value: {version} }}");
    write(&config(&label(1)));
    let error = Server::start_from_config(&file, watching(|_| ()).0).unwrap_err().to_string();
    assert!(error.contains("models.config:7:20") && error.contains("--allow_version_labels"), "{error}");
    let (options, log) = watching(|options| options.allow_labels_for_unavailable = true);
    let server = Server::start_from_config(&file, options).unwrap();

    let mut transcript = String::new();
    for wrong in [
        config(&label(3)),
        config("    version_label { key: 'a' value: 1 }"),
        config("  }\n  config { name: 'm' base_path: '/' model_platform: 'tensorflow'"),
        config("  }\n  config { name: 'n' base_path: 'v' model_platform: 'tensorflow'"),
        config("  }\n  config { name: 'n' base_path: '/'"),
        config("").replace("all {}", "all {} latest {}"),
        config("").replace("'m'", "m"),
        config("")[..30].to_owned(),
        String::new(),
    ] {
        write(&wrong);
        let mut said = String::new();
        eventually(|| {
            said += &log.take();
            said.contains("the config stays as it was")
        });
        transcript += said.lines().nth(1).unwrap().split_once("models.config").unwrap().1;
        transcript.push('\n');
        assert_eq!(answer(&server, "m/labels/stable"), Ok(1));
    }
    insta::assert_snapshot!(transcript);
    write(&format!("\u{feff}{}", config(&label(2)).replace('\n', "\r\n")));
    eventually(|| answer(&server, "m/labels/stable") == Ok(2));
}

#[test]
fn a_server_waits_for_its_first_version_with_its_ports_closed() {
    let root = tempfile::tempdir().unwrap();
    let (folder, address) = (versions(root.path(), "v", &[]), free_address());
    assert!(Server::start(&folder, watching(|_| ()).0).unwrap_err().to_string().contains("no numbered folder"));
    let (options, log) = watching(|options| {
        options.wait_for_version = true;
        options.rest_port = address.rsplit_once(':').unwrap().1.parse().unwrap();
    });
    std::thread::scope(|scope| {
        let starting = scope.spawn(|| Server::start(&folder, options).unwrap());
        eventually(|| log.take().contains("waiting for a numbered version"));
        assert!(TcpStream::connect(&address).is_err());
        versions(root.path(), "v", &[4]);
        assert_eq!(answer(&starting.join().unwrap(), "m"), Ok(4));
    });
}

/// A model whose initializer calls the callback `load`.
fn calling_back() -> String {
    expand(
        r#"func.func @main(%x: !T) -> !T {
      %y = const dense<1> : tensor<i64>
      tfrt.return %y : !T
    }
    func.func @init(%c: !C) -> !C attributes {chainrt.initializer} {
      %d = exec.seq(%c) "tf.PyFunc"() {token = "load"}
      tfrt.return %d : !C
    }"#,
    )
}

#[test]
fn a_load_that_hangs_or_fails_holds_up_no_other_model() {
    let root = tempfile::tempdir().unwrap();
    let models = [("good", &[1][..]), ("empty", &[]), ("broken", &[]), ("slow", &[])];
    let models = models.map(|(name, all)| ModelConfig::new(name, versions(root.path(), name, all)));
    publish_at_once(&models[2].base_path, 1, &[("model.mlir", "func")]);
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let hold = move |_| Ok(released.lock().recv().into_iter().flat_map(|()| None).collect());
    let server = Server::start_models(
        models.to_vec(),
        watching(|options| _ = options.session.callbacks.register("load", hold)).0,
    )
    .unwrap();
    assert_eq!((answer(&server, "good"), answer(&server, "broken")), (Ok(1), Err(404)));

    publish_at_once(&models[3].base_path, 1, &[("model.mlir", &calling_back())]);
    eventually(|| http(server.rest_address(), "GET /v1/models/slow", "").1.contains("LOADING"));
    versions(root.path(), "good", &[2]);
    versions(root.path(), "empty", &[3]);
    eventually(|| (answer(&server, "good"), answer(&server, "empty")) == (Ok(2), Ok(3)));
    server.reload(models[..2].iter().chain(&models[3..]).cloned().collect()).unwrap();
    assert_eq!(states(&server, "slow"), "1 LOADING");
    drop(release);
    eventually(|| answer(&server, "slow") == Ok(1));
}

#[test]
fn a_version_that_has_failed_is_tried_again() {
    let root = tempfile::tempdir().unwrap();
    let folder = versions(root.path(), "v", &[0]);
    let tries = Mutex::new(0);
    let fail_twice = move |_| {
        *tries.lock() += 1;
        if *tries.lock() > 2 { Ok(Vec::new()) } else { Err(chainrt::kernel::KernelError::new("not yet")) }
    };
    let (options, _) = watching(|options| {
        options.load_retry_interval = Duration::from_millis(1);
        options.session.callbacks.register("load", fail_twice);
    });
    let server = Server::start(&folder, options).unwrap();
    publish_at_once(&folder, 1, &[("model.mlir", &calling_back())]);
    eventually(|| answer(&server, "m") == Ok(1));
    assert_eq!(gauge(server.rest_address(), r#"chainrt_model_loads_total{outcome="failure"}"#), 2);
}

#[test]
fn a_flood_on_one_model_leaves_room_for_another() {
    let root = tempfile::tempdir().unwrap();
    let endless = root.path().join("endless.mlir");
    fs::write(&endless, expand(ENDLESS)).unwrap();
    let models = vec![ModelConfig::new("m", endless), ModelConfig::new("quiet", versions(root.path(), "v", &[1]))];
    let server = Server::start_models(
        models,
        watching(|options| {
            options.limits.queue_length = 16;
            options.warm_up = chainrt::serve::WarmUp::Off;
        })
        .0,
    )
    .unwrap();
    let address = server.rest_address();
    let mut flood = Vec::new();
    for count in 1..=12 {
        flood.push(send(address, "wait", "1"));
        eventually(|| gauge(address, "chainrt_requests_in_progress") == count);
    }
    assert_eq!((answer(&server, "m"), answer(&server, "quiet")), (Err(429), Ok(1)));
    let counted = |labels| gauge(address, &format!(":tensorflow:serving:request_count{{{labels}}}"));
    assert_eq!(
        [r#"model_name="m",status="RESOURCE_EXHAUSTED""#, r#"model_name="quiet",status="OK""#].map(counted),
        [1, 1]
    );
}
