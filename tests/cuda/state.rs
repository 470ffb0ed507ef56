//! What stays on the GPU between ops and between calls: variables, constants and allocators.

use chainrt::transfer_guard::{self, Level};
use chainrt::{DType, Session, SessionOptions, Tensor};

use crate::common::{Captured, program, tensor, vector};
use crate::{GPU, call, command, strictly_on};

const VARIABLE: &str = r#"
func.func @assign(%ch: !C, %x: !T) -> !C {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %done = exec.seq(%ch) "tf.AssignVariableOp"(%v, %x)
  tfrt.return %done : !C
}
func.func @read(%ch: !C) -> (!C, !T) {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %done, %x = exec.seq(%ch) "tf.ReadVariableOp"(%v) {dtype = DTYPE} : 1
  tfrt.return %done, %x : !C, !T
}
func.func @add(%ch: !C, %x: !T) -> !C {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %done = exec.seq(%ch) "tf.AssignAddVariableOp"(%v, %x)
  tfrt.return %done : !C
}
func.func @scatter(%ch: !C, %at: !T, %x: !T) -> (!C, !T) {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %added = exec.seq(%ch) "tf.ResourceScatterAdd"(%v, %at, %x)
  %done, %rows = exec.seq(%added) "tf.ResourceGather"(%v, %at) {dtype = DTYPE} : 1
  tfrt.return %done, %rows : !C, !T
}"#;

#[test]
fn a_variable_stays_on_the_gpu_and_a_read_is_a_snapshot() {
    let session = strictly_on(GPU, &program(&VARIABLE.replace("DTYPE", "f32")));
    let _guard = transfer_guard::scope(None, Level::Disallow);
    let run = |function, inputs: &[Tensor]| call(&session, GPU, function, inputs);
    run("assign", &[vector(&[1_f32, 2.0, 3.0])]).unwrap();
    let snapshot = session.call("read", [] as [Tensor; 0]).unwrap().remove(0);
    assert_eq!(snapshot.device(), GPU);
    // From the second round on the update is in place, and must not leave the last round's copy on the host in use.
    for round in [1.0, 2.0, 3.0_f32] {
        run("add", &[vector(&[10_f32; 3])]).unwrap();
        assert_eq!(run("read", &[]).unwrap(), [vector(&[1.0, 2.0, 3.0].map(|start| start + 10.0 * round))]);
    }
    assert_eq!(snapshot.device_get().unwrap(), vector(&[1_f32, 2.0, 3.0]));

    let rows = run("scatter", &[vector(&[2, 0, 2]), vector(&[100_f32, 200.0, 400.0])]).unwrap();
    assert_eq!(rows, [vector(&[533_f32, 231.0, 533.0])]);
    let error = run("scatter", &[vector(&[0, 3, -1]), vector(&[1_f32; 3])]).unwrap_err().to_string();
    assert!(error.contains("tf.ResourceScatterAdd: indices[1] = 3 is not in [0, 3)"), "{error}");
    assert_eq!(run("read", &[]).unwrap(), [vector(&[231_f32, 32.0, 533.0])]);
}

#[test]
fn an_update_that_has_no_kernel_on_the_gpu_is_made_on_the_host() {
    let (mut options, log) = (SessionOptions::default(), Captured::default());
    options.device = GPU;
    let session =
        Session::with_options(&program(&VARIABLE.replace("DTYPE", "f64")), options.log_to(log.clone())).unwrap();
    call(&session, GPU, "assign", &[vector(&[1.0; 9])]).unwrap();
    for total in [3.0, 5.0, 7.0] {
        call(&session, GPU, "add", &[vector(&[2.0; 9])]).unwrap();
        assert_eq!(call(&session, GPU, "read", &[]).unwrap(), [vector(&[total; 9])]);
    }
    assert_eq!(log.take().matches("tf.AssignAddVariableOp has no kernel for f64 on GPU:0").count(), 1);
}

#[test]
fn a_bad_index_is_an_error_that_leaves_the_gpu_usable() {
    let text = r#"func.func @main(%x: !T, %at: !T) -> !T {
      %y = exec "tf.Gather"(%x, %at) : 1
      tfrt.return %y : !T
    }"#;
    let (session, _guard) = (strictly_on(GPU, &program(text)), transfer_guard::scope(None, Level::Disallow));
    let gather = |indices: &[i64]| call(&session, GPU, "main", &[vector(&[5_f32, 6.0]), tensor(&[2, 2], indices)]);
    let error = gather(&[0, 1, 1 << 40, -1]).unwrap_err().to_string();
    assert!(error.contains("indices[1,0] = 1099511627776 is not in [0, 2)"), "{error}");
    assert_eq!(gather(&[0, 1, 1, 1]).unwrap(), [tensor(&[2, 2], &[5_f32, 6.0, 6.0, 6.0])]);
}

#[test]
fn constants_of_any_size_are_uploaded_once_and_the_host_waits_only_at_the_end() {
    let text = r#"func.func @step(%x: !T) -> !T {
      %small = const dense<2.0> : tensor<f32>
      %large = const dense<0.5> : tensor<100xf32>
      %y = exec "tf.Mul"(%x, %small) : 1
      %z = exec "tf.Mul"(%y, %large) : 1
      tfrt.return %z : !T
    }
    func.func @main(%x: !T) -> !T {
      %a = tfrt.call @step(%x) : (!T) -> !T
      %b = tfrt.call @step(%a) : (!T) -> !T
      %c = tfrt.call @step(%b) : (!T) -> !T
      tfrt.return %c : !T
    }"#;
    let variables = [("CUDA_DOUBLE_TRACE", "1"), ("CHAINRT_CUDA_EXACT_MEMORY", "0")];
    for (level, kernel, launches) in [("-O0", "binary_f32", 6), ("-O1", "fused", 3)] {
        let run = command(&variables, &format!("run - {level} --entry main --device GPU:0 --input x=[3.0]"), text);
        let (queued, _) = run.stderr.split_once("wait").unwrap();
        // A fused kernel has its scalars in its source.
        let uploads = if level == "-O0" { 3 } else { 2 };
        let counts = [queued.matches("upload").count(), queued.matches(kernel).count()];
        assert_eq!(counts, [uploads, launches], "{}", run.stderr);
    }
}

#[test]
fn every_kind_of_allocator_serves_results_and_temporaries() {
    for kind in ["system", "pool", "arena", "pinned"] {
        let sum_within = |capacity: usize| -> chainrt::Result<_> {
            let text = format!(
                r#"func.func @main(%x: !T) -> !T {{
                  %own = "chainrt.allocator"() {{kind = "{kind}", capacity = {capacity} : i64, name = "own"}} : () -> !A
                  %axis = const dense<0> : tensor<i32>
                  %y = exec.allocator(%own) "tf.Neg"(%x) : 1
                  %sum = exec.allocator(%own) "tf.Sum"(%y, %axis) : 1
                  tfrt.return %sum : !T
                }}"#
            );
            let session = strictly_on(GPU, &program(&text));
            let sum = call(&session, GPU, "main", &[vector(&[1_f32; 50_000])])?.remove(0);
            let stats = session.memory_stats().into_iter().find(|stats| stats.name == "own").unwrap();
            Ok((sum, stats.count))
        };
        assert_eq!(sum_within(201_000).unwrap(), (Tensor::scalar(-50_000_f32), 3), "{kind}");
        // The second has room for both results, but not for the partial sums.
        for (capacity, op) in [(199_999, "tf.Neg"), (200_004, "tf.Sum")] {
            let error = sum_within(capacity).unwrap_err().to_string();
            assert!(error.contains(&format!("{op}: out of memory: allocator 'own'")), "{error}");
        }
    }
}

/// The double faults if page-locked memory changes before its upload has run.
#[test]
fn pinned_memory_is_uploaded_where_it_lies_and_may_be_reused_at_once() {
    let text = r#"func.func @main(%x: !T) -> !T {
      %own = "chainrt.allocator"() {kind = "KIND"} : () -> !A
      %shape = const dense<1500000> : tensor<1xi32>
      %axis = const dense<0> : tensor<i32>
      %many = exec.allocator(%own) "tf.Fill"(%shape, %x) : 1
      %most = exec "tf.Max"(%many, %axis) : 1 @ GPU:0
      tfrt.return %most : !T
    }"#;
    let uploads = |kind| {
        let run = command(&[("CUDA_DOUBLE_TRACE", "1")], "run - --input x=1.0", &text.replace("KIND", kind));
        (run.stderr.matches("upload").count(), run.success())
    };
    let (pinned, staged) = (uploads("pinned"), uploads("pool"));
    assert_eq!((pinned.0, staged.0, pinned.1), (1, 3, staged.1));
    let session = Session::new(&program(&text.replace("KIND", "pinned"))).unwrap();
    for value in [1_f32, 2.0].map(Tensor::scalar) {
        assert_eq!(session.call("main", [value.clone()]).unwrap()[0].device_get().unwrap(), value);
    }
}

#[test]
fn a_transfer_that_is_longer_than_the_staging_ring_arrives_whole() {
    let numbers = vector(&(0..3_000_000).collect::<Vec<i32>>());
    let on_gpu = numbers.device_put(GPU).unwrap();
    assert!(on_gpu.as_slice::<i32>().is_none() && on_gpu.cast(DType::F32).is_err());
    assert!(on_gpu.device_get().unwrap() == numbers);
}
