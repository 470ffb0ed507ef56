//! Which entries are batched, and what becomes of a batch.

use std::net::SocketAddr;
use std::time::Duration;

use chainrt::serve::{Batching, IndependentRows, Server};

use crate::clients::{self, Served, http};
use crate::common::Captured;
use crate::eventually;
use crate::long_calls::Blocks;
use crate::serving::{MODEL, ask, send, start};

/// Each entry gives the same results together and apart on small, tidy rows, but not on all.
const DECEPTIVE: &str = r#"
func.func @words(%x: !T {chainrt.type = tensor<?x!corert.string>}) -> !T {
  %space = tfrt_fallback_async.const_string_tensor {shape = [], value = [""]}
  %words:3 = exec "tf.StringSplitV2"(%x, %space) : 3
  tfrt.return %words#1 : !T
}
func.func @scaled(%x: !T {chainrt.type = tensor<?xf32>}) -> !T {
  %axis = const dense<0> : tensor<i32>
  %one = const dense<1.0> : tensor<f32>
  %top = exec "tf.Max"(%x, %axis) : 1
  %by = exec "tf.Maximum"(%top, %one) : 1
  %y = exec "tf.RealDiv"(%x, %by) : 1
  tfrt.return %y : !T
}"#;

/// The body of a loop that goes on while the largest element is 2.
const WHILE_TWO: &str = r#"
func.func private @while_two(%x: !T) -> (!T, i1) {
  %axes = const dense<[0, 1]> : tensor<2xi32>
  %two = const dense<2> : tensor<i32>
  %top = exec "tf.Max"(%x, %axes) : 1
  %is_two = exec "tf.Equal"(%top, %two) : 1
  %go = tfrt_fallback_async.predicate %is_two
  tfrt.return %x, %go : !T, i1
}"#;

/// Nothing but a full batch ends the wait.
fn waiting_for(rows: usize, independent_rows: IndependentRows) -> Option<Batching> {
    let mut batching = Batching::default();
    batching.max_batch_size = rows;
    batching.timeout = Duration::from_secs(3600);
    batching.independent_rows = independent_rows;
    Some(batching)
}

fn start_batching(text: &str, rows: usize, independent_rows: IndependentRows) -> (Server, Captured) {
    start(text, |options| options.batching = waiting_for(rows, independent_rows))
}

fn unbatched(log: &str) -> Vec<&str> {
    log.lines().filter(|line| line.contains("unbatched")).map(|line| line.split('"').nth(1).unwrap()).collect()
}

fn together(address: SocketAddr, entry: &str, inputs: [&str; 2]) -> [(u16, String); 2] {
    std::thread::scope(|scope| {
        inputs.map(|inputs| scope.spawn(move || ask(address, entry, inputs))).map(|asking| asking.join().unwrap())
    })
}

#[test]
fn rows_that_only_look_independent_are_not_batched() {
    let (server, log) = start_batching(DECEPTIVE, 2, IndependentRows::Proved);
    let log = log.take();
    assert_eq!(unbatched(&log), ["words", "scaled"]);
    assert!(log.contains("on line 10, tf.Max may combine different rows"), "{log}");
    let answers = |entry, inputs| together(server.rest_address(), entry, inputs).map(|answer| answer.1);
    assert_eq!(
        answers("words", [r#"["private words"]"#, r#"[""]"#]),
        [r#"{"outputs":["private","words"]}"#, r#"{"outputs":[]}"#]
    );
    assert_eq!(answers("scaled", ["[0.5]", "[255]"]), [r#"{"outputs":[0.5]}"#, r#"{"outputs":[1.0]}"#]);
}

#[test]
fn an_entry_is_batched_on_the_operators_word_and_shares_no_failure() {
    let names = ["lookup", "untyped", "lookop"].map(str::to_owned).into();
    let (server, log) = start_batching(MODEL, 3, IndependentRows::AssumedOf(names));
    let (address, log) = (server.rest_address(), log.take());
    assert_eq!(unbatched(&log), ["untyped", "running_sum"]);
    assert!(log.contains(r#"no entry "lookop""#), "{log}");
    let answers = together(address, "lookup", ["[2]", "[1, 0]"]).map(|answer| answer.1);
    assert_eq!(answers, [r#"{"outputs":[12]}"#, r#"{"outputs":[11,10]}"#]);
    assert_eq!(together(address, "lookup", ["[9]", "[1, 0]"]).map(|answer| answer.0), [400, 200]);
    assert_eq!((ask(address, "lookup", "[0, 0, 0, 0]").0, ask(address, "running_sum", "[1]").0), (200, 200));
}

#[test]
fn an_entry_whose_rows_are_proved_independent_is_batched() {
    let (server, log) = start_batching(MODEL, 3, IndependentRows::Proved);
    assert_eq!(unbatched(&log.take()), ["untyped", "running_sum"]);
    // Neither request is answered until the other has filled their batch.
    let answers = together(server.rest_address(), "lookup", ["[2]", "[1, 0]"]).map(|answer| answer.1);
    assert_eq!(answers, [r#"{"outputs":[12]}"#, r#"{"outputs":[11,10]}"#]);
}

#[test]
fn the_flag_names_some_entries_or_all() {
    let (_folder, path) = clients::model(DECEPTIVE);
    for (flag, expected) in [
        ("--batching", &["words", "scaled"][..]),
        ("--assume-independent-rows=scaled", &["words"]),
        ("--assume-independent-rows=scaled,words", &[]),
        ("--assume-independent-rows", &[]),
    ] {
        assert_eq!(unbatched(&Served::start(&[flag, &path]).log), expected, "{flag}");
    }
}

#[test]
fn a_batch_ends_when_its_last_caller_has_gone() {
    // The widened rows are the only block that the batch holds, for as long as the loop goes round.
    let text = r#"func.func @main(%x: !T {chainrt.type = tensor<?x32xi32>}) -> !T {
      %go = tfrt.constant.i1 true
      %axis = const dense<1> : tensor<i32>
      %wide = exec "tf.ConcatV2"(%x, %x, %axis) : 1
      %y = tfrt.while %go @while_two(%wide) parallel_iterations(1) : (!T) -> (!T)
      tfrt.return %y : !T
    }"#;
    let blocks = Blocks::new();
    let (server, _) = start(&format!("{text}{WHILE_TWO}"), |options| {
        options.batching = waiting_for(2, IndependentRows::AssumedOfAll);
        options.session.allocator = Some(blocks.clone());
    });
    let callers = [(); 2].map(|()| send(server.rest_address(), "main", &format!("{:?}", [[2; 32]])));
    eventually(|| blocks.in_use() > 0);
    drop(callers);
    eventually(|| blocks.in_use() == 0);
}

#[test]
fn a_batch_fills_while_it_waits_for_its_turn_and_the_queue_of_batches_is_bounded() {
    let text = r#"func.func @main(%x: !T {chainrt.type = tensor<?xi32>}) -> !T {
      %go = tfrt.constant.i1 true
      %y = tfrt.while %go @while_two(%x) parallel_iterations(1) : (!T) -> (!T)
      %rows = exec "tf.Size"(%y) : 1
      %z = exec "tf.AddV2"(%y, %rows) : 1
      tfrt.return %z : !T
    }"#;
    let (server, _) =
        start(&format!("{text}{}", WHILE_TWO.replace("[0, 1]> : tensor<2x", "[0]> : tensor<1x")), |options| {
            let batching = options.batching.insert(waiting_for(2, IndependentRows::AssumedOfAll).unwrap());
            batching.timeout = Duration::ZERO;
            (batching.max_running_batches, batching.max_waiting_batches) = (Some(1), Some(1));
        });
    let address = server.rest_address();
    let endless = send(address, "main", "[2]");
    eventually(|| http(address, "GET /metrics", "").1.contains("wrapped_run_count 1"));
    std::thread::scope(|scope| {
        let asking = [(); 3].map(|()| scope.spawn(|| ask(address, "main", "[10]")));
        eventually(|| asking.iter().any(|asking| asking.is_finished()));
        drop(endless);
        let mut answers = asking.map(|asking| asking.join().unwrap());
        answers.sort();
        assert_eq!([&*answers[0].1, &*answers[1].1], [r#"{"outputs":[12]}"#; 2]);
        assert_eq!(answers[2].0, 503);
    });
}
