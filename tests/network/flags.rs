//! TensorFlow Serving's flags and files of settings, and the entry point of the image.

use std::fs;
use std::path::Path;

use crate::clients::{self, ENDLESS, Served, http};
use crate::common::{chainrt, expand};
use crate::serving::{MODEL, PREDICT, ask, gauge};
use crate::versions::publish_at_once;

/// Every flag of release 2.20 but `version`, with its default.
const DEFAULTS: &str = "port=0 rest_api_port=0 model_name=default model_base_path= model_config_file= \
    model_config_file_poll_wait_seconds=0 allow_version_labels_for_unavailable_models=false file_system_poll_wait_seconds=1 \
    saved_model_tags=serve enable_batching=false batching_parameters_file= enable_per_model_batching_parameters=false \
    enable_model_warmup=true num_request_iterations_for_warmup=0 monitoring_config_file= ssl_config_file= \
    use_alts_credentials=false grpc_socket_path= grpc_channel_arguments= grpc_max_threads=8 rest_api_num_threads=8 \
    rest_api_timeout_in_ms=30000 rest_api_enable_cors_support=false enable_grpc_healthcheck_service=false \
    enable_serialization_as_tensor_content=false enable_signature_method_name_check=false tensorflow_intra_op_parallelism=0 \
    tensorflow_inter_op_parallelism=0 tensorflow_session_parallelism=0 max_num_load_retries=5 \
    load_retry_interval_micros=60000000 num_load_threads=0 num_unload_threads=0 per_process_gpu_memory_fraction=0.0 \
    tensorflow_session_config_file= platform_config_file= thread_pool_factory_config_file= flush_filesystem_caches=true \
    remove_unused_fields_from_bundle_metagraph=true enable_profiler=true xla_cpu_compilation_enabled=false \
    xla_gpu_compilation_enabled=false skip_initialize_tpu=false mixed_precision= prefer_tflite_model=false num_tflite_pools=2 \
    num_tflite_interpreters_per_pool=1";

fn file(folder: &Path, name: &str, text: &str) -> String {
    fs::write(folder.join(name), text).unwrap();
    folder.join(name).display().to_string()
}

#[test]
fn every_flag_works_or_says_why_not() {
    let (_folder, path) = clients::model(MODEL);
    let flags: Vec<String> = DEFAULTS.split(' ').map(|flag| format!("--{flag}")).collect();
    assert_eq!(flags.len(), 47);
    let last = ["--model_base_path", &path];
    let server = Served::start(&flags.iter().map(String::as_str).chain(last).collect::<Vec<_>>());
    assert_eq!(http(server.rest, "POST /v1/models/default:predict", r#"{"instances": [1]}"#).0, 200);
    insta::assert_snapshot!(server.log.rsplit_once("serving \"default\"").unwrap().0);

    assert!(chainrt(&["serve", "--version"], "").success().contains(env!("CARGO_PKG_VERSION")));
    for (flag, message) in [
        ("--use_alts_credentials", "is refused: ALTS"),
        ("--prefer_tflite_model=1", "is refused: TFLite"),
        ("--batching_parameters_file=x", "needs --enable_batching"),
        ("--grpc_channel_arguments=grpc.max_connection_age_ms=soon", "is not KEY=INTEGER"),
        ("--model_config_file=x", "either a FILE"),
    ] {
        chainrt(&[&Served::COMMON[..], &[&path, flag]].concat(), "").assert_fails(2, message);
    }
    chainrt(&[&Served::COMMON[..], &["--model_base_path=absent"]].concat(), "").assert_fails(1, "cannot read absent");
}

#[test]
fn rest_has_its_own_timeout_and_the_metrics_their_own_route() {
    let (folder, path) = clients::model(&format!("{MODEL}{ENDLESS}"));
    let monitoring = file(folder.path(), "monitoring", "prometheus_config { enable: true, path: '/scrape' }");
    let flags =
        ["--rest_api_timeout_in_ms=500", "--enable_model_warmup=0", "--monitoring_config_file", &monitoring, &path];
    let server = Served::start(&flags);
    assert_eq!([ask(server.rest, "wait", "1").0, ask(server.rest, "untyped", "1").0], [504, 200]);
    let metrics = http(server.rest, "GET /scrape", "").1;
    for line in [
        r#"request_count{model_name="m",status="DEADLINE_EXCEEDED"} 1"#,
        r#"request_latency_count{API="predict",entrypoint="REST",model_name="m"} 1"#,
        r#"runtime_latency_bucket{API="predict",model_name="m",runtime="TF1",le="18"}"#,
    ] {
        assert!(metrics.contains(&format!("\n:tensorflow:serving:{line}")), "{line}: {metrics}");
    }
}

/// It gives each row the number of rows in its batch, which shows how calls were joined.
const COUNTING: &str = r#"func.func @main(%x: !T {chainrt.type = tensor<?xi32>}) -> !T {
  %rows = exec "tf.Size"(%x) : 1
  %y = exec "tf.AddV2"(%x, %rows) : 1
  tfrt.return %y : !T
}"#;

#[test]
fn the_batching_file_pads_and_splits() {
    let (folder, path) = clients::model(COUNTING);
    let start = |text| {
        [
            "--enable_batching",
            "--assume-independent-rows",
            "--batching_parameters_file",
            &file(folder.path(), "batching", text),
            &path,
        ]
        .map(str::to_owned)
    };
    let flags = start(
        "max_batch_size { value: 8 } max_execution_batch_size { value: 4 } enable_large_batch_splitting { value: true }
         allowed_batch_sizes: [2, 4] thread_pool_name { value: 'mine' } pad_variable_length_inputs: true",
    );
    let server = Served::start(&flags.each_ref().map(String::as_str));
    assert!(server.log.contains("pad_variable_length_inputs has no effect"), "{}", server.log);
    for (inputs, outputs) in [
        ("[10]", "[12]"),
        ("[10,20,30]", "[14,24,34]"),
        ("[10,20,30,40,50]", "[14,24,34,44,52]"),
        ("[0,0,0,0,0,0,0,0,0]", "[9,9,9,9,9,9,9,9,9]"),
    ] {
        assert_eq!(ask(server.rest, "main", inputs).1, format!(r#"{{"outputs":{outputs}}}"#));
    }
    assert_eq!(
        gauge(server.rest, r#":tensorflow:serving:batching_session:queuing_latency_count{thread_pool_name="mine"}"#),
        4
    );

    for (text, message) in [
        ("max_batch_size { value: 8 }\nallowed_batch_sizes: [2, 4]", "batching:2:26: error: allowed_batch_sizes must"),
        ("max_batch_size { value: -1 }", "batching:1:16: error: max_batch_size must be from 1"),
        ("max_batch_size: 8", "batching:1:17: error: expected '{'"),
        ("batch_timeout_micro { value: 1 }", "did you mean 'batch_timeout_micros'"),
    ] {
        let flags = start(text);
        chainrt(&[&Served::COMMON[..], &flags.each_ref().map(String::as_str)].concat(), "").assert_fails(1, message);
    }
}

#[test]
fn a_version_may_have_its_own_batching_file() {
    let folder = tempfile::tempdir().unwrap();
    let model = expand(COUNTING);
    publish_at_once(folder.path(), 1, &[("model.mlir", &model)]);
    let flags = [
        "--assume-independent-rows",
        "--enable_per_model_batching_parameters",
        "--poll-interval=5ms",
        folder.path().to_str().unwrap(),
    ];
    let server = Served::start(&flags);
    assert!(server.log.contains("unbatched: its version has no batching_params.pbtxt"), "{}", server.log);
    let parameters = "max_batch_size { value: 5 } allowed_batch_sizes: 5";
    publish_at_once(folder.path(), 2, &[("model.mlir", &model), ("batching_params.pbtxt", parameters)]);
    crate::eventually(|| ask(server.rest, "main", "[0]").1 == r#"{"outputs":[5]}"#);
}

#[cfg(unix)]
#[test]
fn the_images_entry_point_reads_its_variables_and_takes_more_flags() {
    let root = tempfile::tempdir().unwrap();
    let base = root.path().join("my models");
    fs::create_dir_all(base.join("m")).unwrap();
    publish_at_once(&base.join("m"), 3, &[("model.mlir", &expand(MODEL))]);
    let scripts = std::path::absolute("tools/docker").unwrap();
    let path = std::env::join_paths([&scripts, Path::new(env!("CARGO_BIN_EXE_chainrt")).parent().unwrap()]).unwrap();
    let mut command = std::process::Command::new(scripts.join("tf_serving_entrypoint.sh"));
    command.env("PATH", path).env("MODEL_NAME", "m").env("MODEL_BASE_PATH", base).stderr(std::process::Stdio::piped());
    let mut server = Served::spawn(command.args(["--host=127.0.0.1", "--port=0", "--rest_api_port=0"]));
    assert_eq!(http(server.rest, PREDICT, r#"{"instances": [1.0, 2.0]}"#).1, r#"{"predictions":[-1.0,-2.0]}"#);
    let kill = std::process::Command::new("sh").args(["-c", "kill $0", &server.child.id().to_string()]).status();
    assert!(kill.unwrap().success() && server.child.wait().unwrap().success(), "the server itself gets the signal");
}
