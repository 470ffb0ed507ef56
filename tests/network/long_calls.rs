//! Calls that would take hours: they end when cancelled, and hold up no one else.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use chainrt::memory::{Allocator, Block};
use chainrt::{Error, RunOptions, Tensor};

use crate::clients::{ENDLESS, grpc, http};
use crate::common::{program, session};
use crate::eventually;
use crate::serving::{HEALTH, MODEL, ask, gauge, send, start};

/// Counts the blocks that calls hold, which shows whether a call has really ended.
#[derive(Default)]
pub struct Blocks(AtomicUsize);

impl Blocks {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    pub fn in_use(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Allocator for Blocks {
    fn name(&self) -> &str {
        "blocks"
    }

    fn allocate(&self, bytes: usize) -> Option<Block> {
        self.0.fetch_add(1, SeqCst);
        Block::zeroed(bytes)
    }

    fn release(&self, _: Block) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// One op takes time that is quadratic in a text of a's. The call holds a block of lengths meanwhile.
const QUADRATIC: &str = r#"
func.func @replace(%x: !T {chainrt.type = tensor<?x!corert.string>}) -> (!T, !T) {
  %lengths = exec "tf.StringLength"(%x) : 1
  %zeros = exec "tf.ZerosLike"(%lengths) : 1
  %whole = exec "tf.Substr"(%x, %zeros, %lengths) : 1
  %y = exec "tf.StaticRegexReplace"(%whole) {pattern = "a.*b|a", rewrite = ""} : 1
  tfrt.return %y, %lengths : !T, !T
}"#;

fn long_text() -> String {
    format!("[{:?}{}]", "a".repeat(2_000_000), r#", """#.repeat(31))
}

#[test]
fn long_ops_starve_no_one_and_stop_when_cancelled() {
    let blocks = Blocks::new();
    let (server, _) = start(&format!("{MODEL}{QUADRATIC}"), |options| {
        options.session.threads = Some(2);
        options.session.allocator = Some(blocks.clone());
        options.limits.timeout = None;
    });
    let address = server.rest_address();
    let callers = [(); 3].map(|()| send(address, "replace", &long_text()));
    eventually(|| gauge(address, "chainrt_requests_in_progress") == 3 && blocks.in_use() >= 3);
    assert_eq!((http(address, "GET /healthz", "").0, grpc(server.grpc_address(), HEALTH, ())), (200, Ok(1_i32)));
    assert_eq!(ask(address, "lookup", "[1]"), (200, r#"{"outputs":[11]}"#.into()));
    drop(callers);
    eventually(|| blocks.in_use() == 0);
}

#[test]
fn any_number_of_long_loops_starve_no_one() {
    let text = format!("{MODEL}{ENDLESS}").replace("tensor<f32>", "tensor<*xf32>");
    let (server, _) = start(&text, |options| options.limits.timeout = None);
    let address = server.rest_address();
    let callers = [(); 20].map(|()| send(address, "wait", "1"));
    eventually(|| gauge(address, "chainrt_requests_in_progress") == callers.len());
    assert_eq!(ask(address, "lookup", "[1]").0, 200);
}

#[test]
fn a_small_request_for_much_work_gets_its_timeout() {
    let text = r#"func.func @main(%x: !T {chainrt.type = tensor<f32>}) -> !T {
      %zero = const dense<0.0> : tensor<f32>
      %one = const dense<1.0> : tensor<f32>
      %axis = const dense<0> : tensor<i32>
      %range = exec "tf.Range"(%zero, %x, %one) : 1
      %sines = exec "tf.Sin"(%range) : 1
      %y = exec "tf.Sum"(%sines, %axis) : 1
      tfrt.return %y : !T
    }"#;
    let (server, _) = start(text, |options| options.limits.timeout = Some(Duration::from_millis(5)));
    assert_eq!(ask(server.rest_address(), "main", "5e7").0, 504);
}

#[test]
fn a_cancelled_call_leaves_nothing_half_done() {
    let program = program(
        r#"func.func @product(%x: !T) -> !T {
          %w = const dense<0.5> : tensor<1024x1024xf32>
          %y = exec "tf.MatMul"(%x, %w) {transpose_b = true} : 1
          tfrt.return %y : !T
        }
        func.func @init(%c: !C) -> !C attributes {chainrt.initializer} {
          %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
          %zeros = const dense<0.0> : tensor<1000000xf32>
          %d = exec.seq(%c) "tf.AssignVariableOp"(%v, %zeros) {dtype = f32}
          tfrt.return %d : !C
        }
        func.func @count(%c: !C) -> !C {
          %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
          %ones = const dense<1.0> : tensor<1000000xf32>
          %trips = tfrt.constant.i32 2000000000
          %d:3 = tfrt.repeat.i32 %trips, %c, %v, %ones : !C, !T, !T {
            %e = exec.seq(%c) "tf.AssignAddVariableOp"(%v, %ones) {dtype = f32}
            tfrt.return %e, %v, %ones : !C, !T, !T
          }
          tfrt.return %d#0 : !C
        }"#,
    );
    let session = session(&program, 2);
    let x = Tensor::new(&[64, 1024], &vec![2.0_f32; 64 * 1024]).unwrap();
    // The timeouts grow, so that one falls within each stage of the first call, such as the packing of the weights.
    for micros in (0..24).map(|step| 200 + 150 * step * step / 4) {
        let mut options = RunOptions::default();
        options.timeout = Some(Duration::from_micros(micros));
        let product = session.call_with("product", [x.clone()], &options);
        assert!(matches!(product, Ok(_) | Err(Error::TimedOut(_))), "{product:?}");
        assert!(matches!(session.call_with("count", [], &options), Err(Error::TimedOut(_))));
    }
    let is_all = |tensor: &Tensor, value: f32| tensor.as_slice::<f32>().unwrap().iter().all(|&found| found == value);
    assert!(is_all(&session.call("product", [x]).unwrap()[0], 1024.0));
    let counts = &session.variables().unwrap()[0].1;
    assert!(is_all(counts, counts.as_slice().unwrap()[0]));
}
