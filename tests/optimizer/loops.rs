//! What the optimiser does across the iterations of a loop.

use chainrt::{Profile, RunOptions, Session, Tensor};
use fastrand::Rng;

use crate::common::{self, session, vector};
use crate::graph::load;

#[test]
fn a_loop_does_its_invariant_work_on_the_first_iteration_alone() {
    let text = r#"func.func private @body(%i: !T, %n: !T, %sum: !T, %keys: !T, %at: !T) -> (!T, !T, !T, !T, !T, i1) {
          %zero = const dense<0> : tensor<i32>
          %one = const dense<1> : tensor<i32>
          %key = exec "tf.GatherV2"(%keys, %at, %zero) : 1
          %shape = const dense<[1]> : tensor<1xi32>
          %noise = exec "tf.RandomUniform"(%shape) {dtype = f32, seed = 1 : i64, seed2 = 2 : i64} : 1
          %turned = exec "tf.Sin"(%sum) : 1
          %total = exec "tf.AddN"(%turned, %key, %noise) : 1
          %next = exec "tf.AddV2"(%i, %one) : 1
          %less = exec "tf.Less"(%next, %n) : 1
          %again = tfrt_fallback_async.predicate %less
          tfrt.return %next, %n, %total, %keys, %at, %again : !T, !T, !T, !T, !T, i1
        }
        func.func @main(%n: !T, %keys: !T, %at: !T) -> !T {
          %zero = const dense<0> : tensor<i32>
          %start = const dense<[0.5]> : tensor<1xf32>
          %less = exec "tf.Less"(%zero, %n) : 1
          %go = tfrt_fallback_async.predicate %less
          %end:5 = tfrt.while %go @body(%zero, %n, %start, %keys, %at) parallel_iterations(1)
              : (!T, !T, !T, !T, !T) -> (!T, !T, !T, !T, !T)
          tfrt.return %end#2 : !T
        }"#;
    let sessions = [true, false].map(|as_written| session(&load(text, as_written), 1));
    for (iterations, at, gathers) in [(4, 1, [4, 1]), (1, 0, [1, 1]), (0, 9, [0, 0]), (3, 9, [0, 0]), (2, 0, [2, 1])] {
        let [written, optimized] = sessions.each_ref().map(|session| {
            outcome_and_count(
                session,
                vec![Tensor::scalar(iterations), vector(&[3.0_f32, 4.0]), vector(&[at])],
                "tf.GatherV2",
            )
        });
        assert_eq!(written.0.is_err(), iterations > 0 && at == 9);
        assert_eq!((optimized.0, [written.1, optimized.1]), (written.0, gathers));
    }
}

#[test]
fn a_loop_multiplies_the_items_of_its_list_ahead() {
    let text = r#"func.func private @body(%i: !T, %n: !T, %step: !T, %sum: !T, %list: !T, %w: !T) -> (!T, !T, !T, !T, !T, !T, i1) {
          %any = const dense<-1> : tensor<i32>
          %item = exec "tf.TensorListGetItem"(%list, %i, %any) {element_dtype = f32} : 1
          %product = exec "tf.MatMul"(%item, %w) : 1
          %turned = exec "tf.Neg"(%sum) : 1
          %total = exec "tf.AddV2"(%turned, %product) : 1
          %next = exec "tf.AddV2"(%i, %step) : 1
          %more = exec "tf.NotEqual"(%next, %n) : 1
          %again = tfrt_fallback_async.predicate %more
          tfrt.return %next, %n, %step, %total, %list, %w, %again : !T, !T, !T, !T, !T, !T, i1
        }
        func.func @main(%i: !T, %n: !T, %step: !T, %x: !T, %w: !T) -> !T {
          %any = const dense<-1> : tensor<i32>
          %zero = const dense<0.0> : tensor<f32>
          %list = exec "tf.TensorListFromTensor"(%x, %any) {element_dtype = f32} : 1
          %go = tfrt.constant.i1 true
          %end:6 = tfrt.while %go @body(%i, %n, %step, %zero, %list, %w) parallel_iterations(1)
              : (!T, !T, !T, !T, !T, !T) -> (!T, !T, !T, !T, !T, !T)
          tfrt.return %end#3 : !T
        }"#;
    let (sessions, mut rng) = ([true, false].map(|as_written| session(&load(text, as_written), 2)), Rng::with_seed(18));
    // The values are small integers, so that every order of summation gives the same.
    let mut random = |shape: &[usize]| {
        common::tensor(shape, &(0..shape.iter().product()).map(|_| f32::from(rng.i8(-3..4))).collect::<Vec<_>>())
    };
    let cases = [
        ([0, 70, 1], 64, [70, 3]),
        ([30, 40, 1], 64, [10, 3]),
        ([33, 29, -1], 64, [4, 4]),
        ([0, 71, 1], 64, [70, 3]),
        ([0, 5, 1], 65, [0, 0]),
    ];
    for (range, depth, products) in cases {
        let inputs: Vec<_> =
            range.map(Tensor::scalar).into_iter().chain([random(&[70, 2, 64]), random(&[depth, 130])]).collect();
        let [written, optimized] =
            sessions.each_ref().map(|session| outcome_and_count(session, inputs.clone(), "tf.MatMul"));
        assert_eq!((optimized.0, [written.1, optimized.1]), (written.0, products));
    }
}

/// What `main` gives, and how often a kernel ran for it.
fn outcome_and_count(session: &Session, inputs: Vec<Tensor>, kernel: &str) -> (Result<Vec<Tensor>, String>, usize) {
    let (profile, mut options) = (Profile::default(), RunOptions::default());
    options.profile = Some(profile.clone());
    let outcome = session.call_with("main", inputs, &options).map_err(|error| error.to_string());
    (outcome, profile.take_events().iter().filter(|event| event.kernel == kernel).count())
}
