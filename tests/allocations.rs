//! Properties of the heap, seen through a counting global allocator. One test, so that no other disturbs the count.

mod common;
#[path = "common/counting.rs"]
mod counting;

use std::sync::atomic::Ordering::Relaxed;

use chainrt::Tensor;
use common::{program, session, session_for_one_call};
use counting::{COUNT, IN_USE, PEAK};

#[test]
fn the_heap_is_left_alone() {
    a_loop_runs_in_constant_memory();
    a_repeated_call_allocates_only_its_results();
    a_single_call_keeps_only_the_weights_that_it_uses_again();
    small_ops_and_iterations_do_not_allocate();
}

fn small_ops_and_iterations_do_not_allocate() {
    let program = program(
        r#"module attributes {tfrt.cost_threshold = 1000000000 : i64} {
          func.func private @double(%c: !C, %v: !T) -> !C {
            %read, %x = exec.seq(%c) "tf.ReadVariableOp"(%v) {dtype = i64} : 1
            %y = exec "tf.AddV2"(%x, %x) : 1
            %done = exec.seq(%read) "tf.AssignVariableOp"(%v, %y)
            tfrt.return %done : !C
          }
          func.func @main(%start: !C, %iterations: i32) -> !C {
            %x = const dense<1> : tensor<50xi64>
            %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
            %set = exec.seq(%start) "tf.AssignVariableOp"(%v, %x)
            %end:2 = tfrt.repeat.i32 %iterations, %set, %v : !C, !T {
              %next = tfrt.call @double(%set, %v) : (!C, !T) -> !C
              tfrt.return %next, %v : !C, !T
            }
            tfrt.return %end#0 : !C
          }
        }"#,
    );
    let session = session(&program, 1);
    let allocations = |iterations: i32| {
        let before = COUNT.load(Relaxed);
        session.call("main", [Tensor::scalar(iterations)]).unwrap();
        COUNT.load(Relaxed) - before
    };
    let [_, few, many] = [10, 10, 1000].map(allocations);
    // A loop queues a task when it gives other work a turn, which is less than once in a hundred iterations.
    assert!(many < few + 10, "{few} and {many}");
}

fn a_single_call_keeps_only_the_weights_that_it_uses_again() {
    const WEIGHT: usize = 256 * 256 * size_of::<f32>();
    let layer = |n: usize| {
        let product = format!("%x{} = exec \"tf.MatMul\"(%x{n}, %w{n}) : 1", n + 1);
        format!("%w{n} = const dense<0.00{}> : tensor<256x256xf32>\n{product}\n", n + 11)
    };
    let body: String = (0..20).map(layer).collect();
    let program = program(&format!("func.func @main(%x0: !T) -> !T {{\n{body}tfrt.return %x20 : !T\n}}"));
    // With fewer rows, such plain weights would be kept as bytes.
    let (session, x) = (session_for_one_call(&program, 1), Tensor::zeros(chainrt::DType::F32, &[9, 256]).unwrap());
    let weights_kept = || {
        let before = IN_USE.load(Relaxed);
        session.call("main", [x.clone()]).unwrap();
        IN_USE.load(Relaxed).saturating_sub(before) / WEIGHT
    };
    // The one is the space that the layers share.
    assert_eq!([(); 3].map(|()| weights_kept()), [1, 20, 0]);
}

fn a_repeated_call_allocates_only_its_results() {
    let allocations = |layers: usize| {
        let layer = |n: usize| {
            format!(
                "%p{n} = exec \"tf.MatMul\"(%x{n}, %w) : 1\n%q{n} = exec \"tf.Sin\"(%p{n}) : 1\n\
                 %s{n} = exec \"tf.Softmax\"(%q{n}) : 1\n%x{} = exec \"tf.AddV2\"(%s{n}, %x{n}) : 1\n",
                n + 1
            )
        };
        let body: String = (0..layers).map(layer).collect();
        let text = format!(
            "func.func @main(%x0: !T) -> !T {{\n%w = const dense<0.5> : tensor<64x64xf32>\n{body}tfrt.return %x{layers} : !T\n}}"
        );
        let (session, x) = (session(&program(&text), 1), Tensor::zeros(chainrt::DType::F32, &[9, 64]).unwrap());
        let count_of_call = || {
            let before = COUNT.load(Relaxed);
            session.call("main", [x.clone()]).unwrap();
            COUNT.load(Relaxed) - before
        };
        [(); 3].map(|()| count_of_call())[2]
    };
    // That is the list of them. Their buffers have come back to the pool.
    assert_eq!([allocations(2), allocations(40)], [1, 1]);
}

fn a_loop_runs_in_constant_memory() {
    // Nothing waits for the body's tensor op, so it must not pile up behind the loop.
    let program = program(
        r#"func.func @main(%trips: i32) -> i32 {
          %count = tfrt.constant.i32 0
          %total = tfrt.repeat.i32 %trips, %count : i32 {
            %x = const dense<1.0> : tensor<100xf32>
            %unused = exec "tf.Neg"(%x) : 1
            %one = tfrt.constant.i32 1
            %next = tfrt.add.i32 %count, %one
            tfrt.return %next : i32
          }
          tfrt.return %total : i32
        }"#,
    );
    for threads in [1, 2] {
        let session = session(&program, threads);
        let before = IN_USE.load(Relaxed);
        PEAK.store(before, Relaxed);
        assert_eq!(session.call("main", [Tensor::scalar(30_000)]).unwrap(), [Tensor::scalar(30_000)]);
        assert!(PEAK.load(Relaxed) - before < 30_000, "{} bytes", PEAK.load(Relaxed) - before);
    }
}
