//! The library as a host program uses it: kernels and allocators of its own, threads, state and cancellation.

mod common;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, LazyLock};

use chainrt::kernel::{Args, Attrs, Context, Fact, Input, Kernel, KernelDef, KernelResult, Kernels, List, TensorType};
use chainrt::memory::{Allocator, Block};
use chainrt::{Cancellation, Error, LoadOptions, Program, RunOptions, Session, Tensor};
use common::{program, program_with, session, tensor, vector};

static BOTH_RUNNING: Barrier = Barrier::new(2);
static CANCELLATION: LazyLock<Cancellation> = LazyLock::new(Cancellation::default);

/// Gives its operand, after doing what its attribute `action` says.
struct Hook(String);

impl Kernel for Hook {
    const DEF: KernelDef = KernelDef::stateful("test.Hook", "").inputs(&[Input::main("x")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.get("action").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> KernelResult<List<TensorType>> {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, _: &Context<'_>, mut args: Args<'_>) -> KernelResult<List<Tensor>> {
        match &*self.0 {
            "nothing" => {}
            "meet" => drop(BOTH_RUNNING.wait()),
            "cancel" => CANCELLATION.cancel(),
            "forget" => return Ok(List::default()),
            "lie" => return Ok(Tensor::scalar(true).into()),
            other => panic!("{other}"),
        }
        Ok(args.take(0).into())
    }
}

fn with_hooks(text: &str) -> Program {
    let mut kernels = Kernels::default();
    kernels.register::<Hook>();
    program_with(text, kernels)
}

fn messages(error: &Error) -> Vec<&str> {
    error.diagnostics().unwrap().iter().map(|diagnostic| diagnostic.message()).collect()
}

const COUNTER: &str = r#"
func.func @_tfrt_resource_init(%ch: !C) -> !C {
  %v = exec "tf.VarHandleOp"() {shared_name = "count"} : 1
  %zeros = const dense<0> : tensor<100xi32>
  %done = exec.seq(%ch) "tf.AssignVariableOp"(%v, %zeros)
  tfrt.return %done : !C
}
func.func @add(%ch: !C, %delta: !T) -> !T {
  %v = exec "tf.VarHandleOp"() {shared_name = "count"} : 1
  %read, %before = exec.seq(%ch) "tf.ReadVariableOp"(%v) {dtype = i32} : 1
  %done = exec.seq(%read) "tf.AssignAddVariableOp"(%v, %delta)
  tfrt.return %before : !T
}"#;

#[test]
fn independent_ops_run_at_the_same_time() {
    let program = with_hooks(
        r#"func.func @main(%x: !T) -> (!T, !T) {
          %a = exec "test.Hook"(%x) {action = "meet"} : 1
          %b = exec "test.Hook"(%x) {action = "meet"} : 1
          tfrt.return %a, %b : !T, !T
        }"#,
    );
    assert_eq!(session(&program, 2).call("main", [Tensor::scalar(1)]).unwrap(), [1, 1].map(Tensor::scalar));
}

#[test]
fn a_read_is_a_snapshot_and_each_session_has_its_own_variables() {
    let (program, ones) = (program(COUNTER), vector(&[1; 100]));
    let first = session(&program, 2);
    let reads: Vec<Tensor> = (0..3).flat_map(|_| first.call("add", [ones.clone()]).unwrap()).collect();
    assert_eq!(reads, [0, 1, 2].map(|count| vector(&[count; 100])));
    assert_eq!(session(&program, 2).call("add", [ones]).unwrap(), [vector(&[0; 100])]);
}

#[test]
fn concurrent_calls_lose_no_update() {
    for threads in [1, 3] {
        let session = session(&program(COUNTER), threads);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..200).for_each(|_| drop(session.call("add", [vector(&[1; 100])]).unwrap())));
            }
        });
        assert_eq!(session.call("add", [vector(&[0; 100])]).unwrap(), [vector(&[800; 100])]);
    }
}

#[test]
fn a_weight_that_is_updated_in_place_is_packed_again() {
    let program = program(
        r#"func.func @set(%ch: !C, %w: !T) {
          %v = exec "tf.VarHandleOp"() {shared_name = "w"} : 1
          %done = exec.seq(%ch) "tf.AssignVariableOp"(%v, %w)
          tfrt.return
        }
        func.func @step(%ch: !C, %x: !T, %delta: !T) -> !T {
          %v = exec "tf.VarHandleOp"() {shared_name = "w"} : 1
          %added = exec.seq(%ch) "tf.AssignAddVariableOp"(%v, %delta)
          %done, %w = exec.seq(%added) "tf.ReadVariableOp"(%v) {dtype = f32} : 1
          %y = exec "tf.MatMul"(%x, %w) : 1
          tfrt.return %y : !T
        }"#,
    );
    let (session, ones) = (session(&program, 1), || tensor(&[4, 4], &[1.0_f32; 16]));
    session.call("set", [ones()]).unwrap();
    for sum in [8.0_f32, 12.0, 16.0] {
        assert_eq!(session.call("step", [ones(), ones()]).unwrap(), [tensor(&[4, 4], &[sum; 16])]);
    }
}

#[test]
fn an_input_that_the_caller_holds_is_never_overwritten() {
    let program = program("func.func @main(%x: !T) -> !T {\n %y = exec \"tf.Neg\"(%x) : 1\n tfrt.return %y : !T }");
    let input = vector(&[1.0_f32; 100]);
    assert_eq!(session(&program, 1).call("main", [input.clone()]).unwrap(), [vector(&[-1.0_f32; 100])]);
    assert_eq!(input, vector(&[1.0_f32; 100]));
}

#[test]
fn cancellation_lets_the_running_op_finish_and_starts_no_other() {
    let program = with_hooks(&format!(
        r#"{COUNTER}
        func.func @cancelled(%ch: !C, %x: !T) {{
          %y = exec "test.Hook"(%x) {{action = "cancel"}} : 1
          %z = tfrt.call @add(%ch, %y) : (!C, !T) -> !T
          tfrt.return
        }}"#
    ));
    let (session, mut options) = (session(&program, 2), RunOptions::default());
    options.cancellation = Some(CANCELLATION.clone());
    assert!(matches!(session.call_with("cancelled", [vector(&[1; 100])], &options), Err(Error::Cancelled)));
    assert_eq!(session.call("add", [vector(&[0; 100])]).unwrap(), [vector(&[0; 100])]);
}

#[test]
fn a_faulty_kernel_fails_only_its_own_op() {
    let program = with_hooks(
        r#"func.func @main(%x: !T) {
          %a = exec "test.Hook"(%x) {action = "boom"} : 1
          %b = exec "test.Hook"(%x) {action = "forget"} : 1
          %c = exec "test.Hook"(%x) {action = "lie"} : 1
          %d = exec "test.Hook"(%a) {action = "never reached"} : 1
          tfrt.return
        }"#,
    );
    let error = session(&program, 3).call("main", [Tensor::scalar(1)]).unwrap_err();
    let wanted = [
        "runtime error: the kernel panicked: boom",
        "runtime error: test.Hook: the kernel gave 0 results, but its shape rule gave 1",
        "runtime error: test.Hook: the kernel gave bool[], but its shape rule gave i32[]",
    ];
    assert_eq!(messages(&error), wanted);
}

#[test]
fn all_missing_kernels_are_reported_before_anything_runs() {
    let program = program(
        r#"func.func @main(%x: !T) {
          %a = exec "tf.Softmx"(%x) : 1
          %b = exec "tf.Softmx"(%x) : 1
          %c = exec "my.Absent"(%x) : 1
          tfrt.return
        }"#,
    );
    let wanted = [
        "there is no kernel for 'tf.Softmx'; did you mean 'tf.Softmax'? (used 2 times)",
        "there is no kernel for 'my.Absent'",
    ];
    assert_eq!(messages(&Session::new(&program).unwrap_err()), wanted);
}

#[derive(Default)]
struct Counting {
    given: AtomicUsize,
    returned: AtomicUsize,
}

impl Allocator for Counting {
    fn name(&self) -> &str {
        "counting"
    }

    fn allocate(&self, bytes: usize) -> Option<Block> {
        self.given.fetch_add(1, SeqCst);
        Block::zeroed(bytes)
    }

    fn release(&self, _: Block) {
        self.returned.fetch_add(1, SeqCst);
    }
}

#[test]
fn results_and_temporaries_come_from_the_allocator_and_keep_it_alive() {
    let program = program(
        r#"func.func @main(%al: !A, %x: !T) -> !T {
          %y = exec.allocator(%al) "tf.MatMul"(%x, %x) : 1
          tfrt.return %y : !T
        }"#,
    );
    let (allocator, mut options) = (Arc::new(Counting::default()), RunOptions::default());
    options.allocator = Some(allocator.clone());
    let session = session(&program, 1);
    let outputs = session.call_with("main", [tensor(&[32, 32], &[1.0_f32; 1024])], &options).unwrap();
    let stats: Vec<_> = session.memory_stats().into_iter().map(|stats| (stats.name, stats.count)).collect();
    assert_eq!(stats, [("default".to_owned(), 0), ("counting".to_owned(), 2)]);

    // The packed right operand has gone back. The result has not, and outlives everything else.
    assert_eq!((allocator.given.load(SeqCst), allocator.returned.load(SeqCst)), (2, 1));
    let watcher = Arc::downgrade(&allocator);
    drop((session, program, options, allocator));
    assert_eq!((watcher.strong_count(), &outputs[0]), (1, &tensor(&[32, 32], &[32.0_f32; 1024])));
    drop(outputs);
    assert_eq!(watcher.strong_count(), 0);
}

#[test]
fn an_op_that_moves_no_element_makes_no_copy() {
    let ops =
        [("Pack", "%x"), ("ConcatV2", "%x, %axis"), ("Concat", "%axis, %x"), ("Tile", "%x, %ones"), ("AddN", "%x")];
    for (op, operands) in ops {
        let program = program(&format!(
            "func.func @main(%x: !T) -> !T {{\n%axis = const dense<1> : tensor<i32>\n\
             %ones = const dense<1> : tensor<2xi32>\n%y = exec \"tf.{op}\"({operands}) : 1\ntfrt.return %y : !T\n}}"
        ));
        let x = tensor(&[8, 8], &[0.5_f32; 64]);
        let y = session(&program, 1).call("main", [x.clone()]).unwrap().remove(0);
        assert!(std::ptr::eq(x.as_slice::<f32>().unwrap(), y.as_slice().unwrap()), "{op}");
    }
}

#[test]
fn exhausting_an_allocator_fails_the_op_that_asked() {
    for kind in ["system", "pool", "arena"] {
        let program = program(&format!(
            r#"func.func @main(%x: !T) -> !T {{
              %al = "chainrt.allocator"() {{kind = "{kind}", capacity = 800, name = "tight"}} : () -> !A
              %a = exec.allocator(%al) "tf.Neg"(%x) : 1
              %b = exec.allocator(%al) "tf.Neg"(%a) : 1
              %c = exec.allocator(%al) "tf.Neg"(%b) : 1
              tfrt.return %c : !T
            }}"#
        ));
        let session = session(&program, 1);
        assert_eq!(session.call("main", [vector(&[1; 96])]).unwrap(), [vector(&[-1; 96])]);
        let error = session.call("main", [vector(&[1; 101])]).unwrap_err();
        let wanted = "runtime error: tf.Neg: out of memory: allocator 'tight' cannot give 404 bytes, with 404 of its 800 bytes in use";
        assert_eq!((messages(&error), error.diagnostics().unwrap()[0].line()), (vec![wanted], 4));
    }
}

#[test]
fn a_kernel_of_ones_own_runs_the_custom_op_of_a_model() {
    let graph = r#"
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "y" op: "test.Hook" input: "x" attr { key: "action" value { s: "nothing" } } }"#;
    let (folder, mut options) = (tempfile::tempdir().unwrap(), LoadOptions::default());
    let path = folder.path().join("graph.pbtxt");
    std::fs::write(&path, graph).unwrap();
    assert!(Session::new(&Program::load(&path).unwrap()).is_err());
    options.kernels.register::<Hook>();
    let session = Session::new(&Program::load_with(&path, &options).unwrap()).unwrap();
    assert_eq!(session.call("main", [Tensor::scalar(2.0_f32)]).unwrap(), [Tensor::scalar(2.0_f32)]);
}
