//! `PyFunc` and its kin.

use std::sync::{Arc, Barrier, Mutex, OnceLock, mpsc};
use std::time::Duration;

use chainrt::kernel::{KernelError, KernelResult};
use chainrt::transfer_guard::{self, Level};
use chainrt::{Callbacks, Code, Device, Error, Invocation, RunOptions, Session, Tensor};

use crate::common::{on_three_cpus, program};

const CPU_1: Device = Device::cpu(1);

fn calling(op: &str, device: Device) -> String {
    format!(
        "func.func @main(%c: !C, %x: !T) -> (!C, !T) {{
           %d, %y = exec.seq(%c) \"tf.{op}\"(%x) {{token = \"f\", Tout = [f32]}} : 1 @ {device}
           tfrt.return %d, %y : !C, !T
         }}"
    )
}

fn session(text: &str, register: impl FnOnce(&mut Callbacks) -> &mut Callbacks) -> Session {
    let adjust = |options: &mut chainrt::SessionOptions| {
        options.threads = Some(1);
        register(&mut options.callbacks);
    };
    on_three_cpus(&program(text), adjust).0
}

fn call(session: &Session) -> chainrt::Result<Tensor> {
    Ok(session.call("main", [Tensor::scalar(1.0_f32)])?.remove(0))
}

fn giving_on(device: Device) -> impl Fn(Invocation) -> KernelResult<Vec<Tensor>> {
    move |_| Ok(vec![Tensor::scalar(7.0_f32).device_put(device)?])
}

#[track_caller]
fn assert_fails(outcome: chainrt::Result<Tensor>, code: Code, message: &str) {
    let error = outcome.unwrap_err();
    assert!(error.code() == code && error.to_string().contains(message), "{}: {error}", error.code());
}

#[test]
fn results_are_copied_to_the_ops_device_and_without_the_copy_refused() {
    for op in ["PyFunc", "PyFuncStateless", "EagerPyFunc"] {
        for (placed, returned, message) in [
            (
                CPU_1,
                Device::HOST,
                "backed by memory in CPU:1, but is actually backed by local host memory. This is a bug.",
            ),
            (Device::HOST, CPU_1, "backed by memory in CPU:0, but is actually in CPU:1. This is a bug."),
            (Device::cpu(2), CPU_1, "backed by memory in CPU:2, but is actually in CPU:1. This is a bug."),
        ] {
            let result = call(&session(&calling(op, placed), |all| all.register("f", giving_on(returned)))).unwrap();
            assert_eq!((result.device(), result), (placed, Tensor::scalar(7.0_f32)));
            let bypassing = session(&calling(op, placed), |all| all.register_without_copies("f", giving_on(returned)));
            assert_fails(call(&bypassing), Code::Internal, message);
        }
    }
}

#[test]
fn only_an_eager_callback_gets_tensors_on_its_device() {
    for (op, expected) in [("PyFunc", Device::HOST), ("EagerPyFunc", CPU_1)] {
        let check = move |call: Invocation| {
            assert_eq!((call.inputs[0].device(), call.device), (expected, CPU_1));
            Ok(call.inputs)
        };
        call(&session(&calling(op, CPU_1), |all| all.register("f", check))).unwrap();
    }
}

#[test]
fn the_callers_guard_sees_the_copy_and_the_callback() {
    let session = session(&calling("PyFunc", Device::HOST), |all| all.register("f", giving_on(CPU_1)));
    for (level, message) in
        [(Level::Disallow, "Disallowed device-to-host"), (Level::DisallowExplicit, "Disallowed host-to-device")]
    {
        let _guard = transfer_guard::scope(None, level);
        assert_fails(call(&session), Code::InvalidArgument, message);
    }
}

#[test]
fn each_failure_has_its_code_and_its_message() {
    let with = |function: fn(Invocation) -> KernelResult<Vec<Tensor>>| {
        call(&session(&calling("PyFunc", Device::HOST), |all| all.register("f", function)))
    };
    assert_fails(with(|_| Ok(vec![])), Code::InvalidArgument, "f returns 0 values, but expects to see 1 values.");
    assert_fails(
        with(|_| Ok(vec![Tensor::scalar(1)])),
        Code::InvalidArgument,
        "0-th value returned by f is int32, but expects float",
    );
    assert_fails(
        with(|_| panic!("oh")),
        Code::Internal,
        "test.mlir:2:21: error: runtime error: tf.PyFunc: the callback panicked: oh",
    );
    let failing = |_| Err(KernelError::new("no").with_code(Code::OutOfRange).with_details("one\ntwo"));
    assert_fails(with(failing), Code::OutOfRange, "^\n  | one\n  | two");
    let unknown = call(&session(&calling("PyFunc", Device::HOST), |all| all));
    assert_fails(
        unknown,
        Code::InvalidArgument,
        "Could not find callback with key=f in the registry. Register one with",
    );
}

#[test]
fn callbacks_overlap_on_one_thread_unless_a_chain_orders_them() {
    let text = r#"func.func @main(%c: !C, %x: !T) -> (!C, !T) {
        %a = exec.seq(%c) "tf.PyFunc"() {token = "meet"}
        %b = exec.seq(%c) "tf.PyFunc"() {token = "meet"}
        %both = tfrt.merge.chains %a, %b : !C, !C
        %d = exec.seq(%both) "tf.PyFunc"() {token = "last"}
        tfrt.return %d, %x : !C, !T
    }"#;
    let (order, barrier) = (Arc::new(Mutex::new(Vec::new())), Barrier::new(2));
    let (first, second) = (Arc::clone(&order), Arc::clone(&order));
    let meet = move |_| {
        barrier.wait();
        first.lock().unwrap().push("meet");
        Ok(vec![])
    };
    let last = move |_| {
        second.lock().unwrap().push("last");
        Ok(vec![])
    };
    call(&session(text, |all| all.register("meet", meet).register("last", last))).unwrap();
    assert_eq!(*order.lock().unwrap(), ["meet", "meet", "last"]);
}

#[test]
fn a_callback_may_call_its_own_session() {
    static SESSION: OnceLock<Session> = OnceLock::new();
    let count_down = |call: Invocation| match call.inputs[0].as_slice::<f32>().unwrap()[0] {
        0.0 => Ok(vec![Tensor::scalar(42.0_f32)]),
        left => Ok(SESSION.wait().call("main", [Tensor::scalar(left - 1.0)])?),
    };
    let session =
        SESSION.get_or_init(|| session(&calling("PyFunc", Device::HOST), |all| all.register("f", count_down)));
    assert_eq!(session.call("main", [Tensor::scalar(20.0_f32)]).unwrap(), [Tensor::scalar(42.0_f32)]);
}

#[test]
fn a_timeout_does_not_wait_for_a_callback() {
    let (release, held) = mpsc::channel::<()>();
    let held = Mutex::new(held);
    let stuck = move |call: Invocation| Ok(held.lock().unwrap().recv().map_or(call.inputs, |()| vec![]));
    let (session, mut options) =
        (session(&calling("PyFunc", Device::HOST), |all| all.register("f", stuck)), RunOptions::default());
    options.timeout = Some(Duration::from_millis(30));
    assert!(matches!(session.call_with("main", [Tensor::scalar(1.0_f32)], &options), Err(Error::TimedOut(_))));
    drop(release);
}
