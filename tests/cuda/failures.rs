//! Failures that the double injects. Each needs a process of its own.

use crate::clients::{Served, grpc, http, model};
use crate::command;
use crate::common::{self, Finished};

/// Three launches, and a print that waits for the last of them.
const PROGRAM: &str = r#"func.func @main(%ch: !C, %x: !T) -> (!C, !T) {
  %ch1, %y = exec.seq(%ch) "tf.Neg"(%x) {T = f32} : 1
  %ch2, %z = exec.seq(%ch1) "tf.MatMul"(%y, %y) {T = f32} : 1
  %ch3, %w = exec.seq(%ch2) "tf.Softmax"(%z) {T = f32} : 1
  %ch4 = "tfrt_fallback_async.print_tensor"(%w, %ch3) : (!T, !C) -> !C
  tfrt.return %ch4, %w : !C, !T
}"#;

fn run_with(variable: &str, value: &str, program: &str) -> Finished {
    let variables = [(variable, value), ("CHAINRT_CUDA_EXACT_MEMORY", "0")];
    command(&variables, "run - --device GPU:0 --input x=[[1.0,2.0],[3.0,4.0]]", program)
}

#[track_caller]
fn assert_stopped(run: &Finished, message: &str) {
    run.assert_fails(1, message);
    assert_eq!(run.stdout, "", "what came later on the chain ran");
}

#[test]
fn a_refused_launch_fails_its_op_and_the_rest_of_the_chain() {
    assert_ne!(run_with("CUDA_DOUBLE_FAIL_LAUNCH", "4", PROGRAM).success(), "");
    let launches =
        [("1", "tf.Neg: cuLaunchKernel"), ("2+", "tf.MatMul: cublasLtMatmul"), ("3", "tf.Softmax: cuLaunchKernel")];
    for (launch, blamed) in launches {
        assert_stopped(&run_with("CUDA_DOUBLE_FAIL_LAUNCH", launch, PROGRAM), &format!("error: {blamed} failed"));
    }
}

#[test]
fn a_fault_reaches_the_first_op_that_waits() {
    let run = run_with("CUDA_DOUBLE_FAULT_LAUNCH", "1", PROGRAM);
    assert_stopped(&run, "error: the copy from GPU:0 to CPU:0 failed");
    assert!(run.stderr.contains("<stdin>:5:"), "{}", run.stderr);
}

#[test]
fn a_fault_that_no_op_waits_for_still_fails_the_call() {
    let program = r#"func.func @main(%ch: !C, %x: !T) -> !C {
      %ch1, %y = exec.seq(%ch) "tf.Neg"(%x) {T = f32} : 1
      tfrt.return %ch1 : !C
    }"#;
    run_with("CUDA_DOUBLE_FAULT_LAUNCH", "1", program).assert_fails(1, "GPU:0 failed in this op or an earlier one");
}

/// Serves a negation, with the double set as given, until a request fails. It gives the status of that request.
fn serve_until_a_failure(variable: &str) -> (Served, u16) {
    let program = r#"func.func @main(%x: !T {chainrt.type = tensor<?xf32>}) -> !T {
      %y = exec "tf.Neg"(%x) {T = f32} : 1
      tfrt.return %y : !T
    }"#;
    let (_folder, file) = model(program);
    let mut command = common::command(&Served::COMMON);
    let served = Served::spawn(command.arg(file).args(["--device=GPU:0", "--poll-interval=1000s"]).env(variable, "5"));
    let failure = (0..5).map(|_| predict(&served).0).find(|&status| status != 200).unwrap();
    (served, failure)
}

fn predict(served: &Served) -> (u16, String) {
    http(served.rest, "POST /v1/models/m:predict", r#"{"instances": [1.5]}"#)
}

#[test]
fn a_server_that_has_lost_its_gpu_is_unhealthy() {
    let (served, failure) = serve_until_a_failure("CUDA_DOUBLE_FAULT_LAUNCH");
    assert_eq!(failure, 500);
    let checks = ["GET /healthz", "GET /readyz", "GET /v1/models/m"].map(|head| http(served.rest, head, ""));
    for (status, body) in checks.into_iter().chain([predict(&served)]) {
        assert!(status == 503 && body.contains("the process must be restarted"), "{status} {body}");
    }
    const NOT_SERVING: i32 = 2;
    assert!((0..1000).any(|_| grpc(served.grpc, "/grpc.health.v1.Health/Check", ()) == Ok(NOT_SERVING)));
}

#[test]
fn a_server_outlives_a_refused_launch() {
    let (served, failure) = serve_until_a_failure("CUDA_DOUBLE_FAIL_LAUNCH");
    assert_eq!([failure, predict(&served).0, http(served.rest, "GET /healthz", "").0], [500, 200, 200]);
}

#[test]
fn running_out_of_memory_at_any_point_is_an_error() {
    let expected = run_with("CUDA_DOUBLE_FAIL_ALLOCATION", "100", PROGRAM).success();
    let runs = (1..100).map(|first| run_with("CUDA_DOUBLE_FAIL_ALLOCATION", &format!("{first}+"), PROGRAM));
    let failed: Vec<_> = runs.take_while(|run| run.status != 0).collect();
    failed.iter().for_each(|run| assert_stopped(run, "out of"));
    assert!(failed.iter().any(|run| run.stderr.contains("tf.MatMul: out of memory: allocator 'GPU:0'")));
    // One refusal alone is retried, after the idle blocks have been freed.
    for only in 1..=failed.len() {
        assert_eq!(run_with("CUDA_DOUBLE_FAIL_ALLOCATION", &only.to_string(), PROGRAM).success(), expected);
    }
}

#[test]
fn idle_blocks_are_given_up_before_a_full_gpu_refuses() {
    let program = r#"func.func @main(%ch: !C, %x: !T) -> !C {
      %first = const dense<[100000, 2]> : tensor<2xi32>
      %second = const dense<[150000, 2]> : tensor<2xi32>
      %axes = const dense<[0, 1]> : tensor<2xi32>
      %ch1, %a = exec.seq(%ch) "tf.Tile"(%x, %first) : 1
      %ch2, %sum = exec.seq(%ch1) "tf.Sum"(%a, %axes) : 1
      %ch3, %b = exec.seq(%ch2) "tf.Tile"(%x, %second) : 1
      tfrt.return %ch3 : !C
    }"#;
    run_with("CUDA_DOUBLE_MEMORY", "6000000", program).success();
    run_with("CUDA_DOUBLE_MEMORY", "4000000", program).assert_fails(1, "cannot give 4800000 bytes");
}
