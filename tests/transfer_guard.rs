//! The transfer guard, on logical CPUs.

mod common;

use std::cell::RefCell;

use chainrt::transfer_guard::{self, Direction, Level, Scope};
use chainrt::{Device, Session, Tensor};
use common::{chainrt, expand, on_three_cpus, program, vector};

const COPIES: &str = r#"
func.func @negate_on_0(%x: !T) -> !T {
  %y = exec "tf.Neg"(%x) {T = f32} : 1
  tfrt.return %y : !T
}
func.func @negate_on_2(%x: !T) -> !T {
  %y = exec "tf.Neg"(%x) {T = f32} : 1 @ CPU:2
  tfrt.return %y : !T
}
func.func @put_on_0(%x: !T) -> !T {
  %y = "chainrt.device_put"(%x) {device = "CPU:0"} : (!T) -> !T
  tfrt.return %y : !T
}
func.func @put_on_2(%x: !T) -> !T {
  %y = "chainrt.device_put"(%x) {device = "CPU:2"} : (!T) -> !T
  tfrt.return %y : !T
}
func.func @get(%x: !T) -> !T {
  %y = "chainrt.device_get"(%x) : (!T) -> !T
  tfrt.return %y : !T
}"#;

fn on(device: u8) -> Tensor {
    let _scope = transfer_guard::scope(None, Level::Allow);
    vector(&[1.0_f32, 2.0, 3.0]).device_put(Device::cpu(device)).unwrap()
}

fn is_refused(session: &Session, function: &str, input: Tensor) -> bool {
    session
        .call(function, [input])
        .inspect_err(|error| assert!(error.to_string().contains("Disallowed"), "{error}"))
        .is_err()
}

#[test]
fn every_level_direction_and_explicitness() {
    let (session, log) = on_three_cpus(&program(COPIES), |_| ());
    let directions = [
        (Direction::HostToDevice, "host-to-device", 0, 2, ["negate_on_2", "put_on_2"]),
        (Direction::DeviceToDevice, "device-to-device", 1, 2, ["negate_on_2", "put_on_2"]),
        (Direction::DeviceToHost, "device-to-host", 1, 0, ["negate_on_0", "get"]),
    ];
    let levels = [
        ("allow", ["allow", "allow"]),
        ("log", ["log", "allow"]),
        ("disallow", ["refuse", "allow"]),
        ("log_explicit", ["log", "log"]),
        ("disallow_explicit", ["refuse", "refuse"]),
    ];
    for (direction, words, from, to, functions) in directions {
        let detail = format!("{words} transfer: shape=(3), dtype=F32, device=CPU:{from}, dst_device=CPU:{to}");
        for ((level, verdicts), is_explicit) in levels.iter().flat_map(|level| [(level, 0), (level, 1)]) {
            // The other directions have the opposite level, and must not matter.
            let others = if verdicts[is_explicit] == "refuse" { Level::Allow } else { Level::DisallowExplicit };
            let _outer = transfer_guard::scope(None, others);
            let _inner = transfer_guard::scope(Some(direction), level.parse().unwrap());
            let verdict = match (session.call(functions[is_explicit], [on(from)]), log.take()) {
                (Ok(outputs), _) if outputs[0].device() != Device::cpu(to) => "misplaced",
                (Ok(_), logged) if logged.is_empty() => "allow",
                (Ok(_), logged)
                    if logged.starts_with("test.mlir:") && logged.ends_with(&format!(": warning: {detail}\n")) =>
                {
                    "log"
                }
                (Err(error), _)
                    if error.diagnostics().unwrap()[0].message().ends_with(&format!("Disallowed {detail}")) =>
                {
                    "refuse"
                }
                other => panic!("{other:?}"),
            };
            assert_eq!(verdict, verdicts[is_explicit], "{level}, {words}, explicit: {is_explicit}");
        }
    }
}

#[test]
fn a_put_does_not_excuse_a_copy_to_the_host_and_no_copy_is_no_transfer() {
    let (session, _) = on_three_cpus(&program(COPIES), |_| ());
    let scope = transfer_guard::scope(None, Level::Disallow);
    assert!(is_refused(&session, "put_on_0", on(1)));
    drop(scope);
    let _scope = transfer_guard::scope(None, Level::DisallowExplicit);
    assert!(!is_refused(&session, "put_on_2", on(2)) && !is_refused(&session, "get", on(0)));
}

#[test]
fn the_innermost_scope_wins_in_whatever_order_they_end() {
    let may_put = || vector(&[1_i32]).device_put(Device::cpu(1)).is_ok();
    let outer = transfer_guard::scope(None, Level::DisallowExplicit);
    let inner = transfer_guard::scope(Some(Direction::HostToDevice), Level::Allow);
    assert!(may_put() && on(1).device_get().is_err());
    drop(inner);
    assert!(!may_put());
    let inner = transfer_guard::scope(None, Level::DisallowExplicit);
    drop(outer);
    assert!(!may_put());
    drop(inner);
    assert!(may_put());
}

#[test]
fn each_thread_has_its_own_level_on_whichever_worker_its_ops_land() {
    let branches: String = (0..8).map(|n| format!("%y{n} = exec \"tf.Neg\"(%x) {{T = f32}} : 1 @ CPU:1\n")).collect();
    let text = format!("func.func @main(%x: !T) -> !T {{\n{branches} tfrt.return %y0 : !T }}");
    let (session, _) = on_three_cpus(&program(&text), |_| ());
    let _parents = transfer_guard::scope(None, Level::Disallow);
    std::thread::scope(|threads| {
        for (level, refusals) in [(Some(Level::Disallow), 8), (None, 0)] {
            let session = &session;
            threads.spawn(move || {
                let _scope = level.map(|level| transfer_guard::scope(None, level));
                for _ in 0..200 {
                    let error = session.call("main", [vector(&[1.0_f32; 2000])]).err();
                    assert_eq!(error.map_or(0, |error| error.diagnostics().unwrap().len()), refusals);
                }
            });
        }
    });
}

#[test]
fn a_scope_may_outlive_its_thread_s_other_state() {
    thread_local!(static HELD: RefCell<Vec<Scope>> = const { RefCell::new(Vec::new()) });
    // Thread-locals are destroyed in the reverse order of their first use; this tries both orders.
    for holder_comes_first in [true, false] {
        let exits = std::thread::spawn(move || {
            if holder_comes_first {
                HELD.with_borrow_mut(Vec::clear);
            }
            let scope = transfer_guard::scope(None, Level::Log);
            HELD.with_borrow_mut(|held| held.push(scope));
        });
        assert!(exits.join().is_ok());
    }
}

#[test]
fn constants_shapes_and_assertions_are_not_guarded() {
    let text = r#"
    func.func @main(%ch: !C, %x: !T) -> (!C, !T) {
      %two = const dense<2.0> : tensor<f32>
      %shape = exec "tf.Shape"(%x) {T = f32} : 1
      %size = exec "tf.Cast"(%shape) {SrcT = i32, DstT = f32} : 1 @ CPU:2
      %scale = exec "tf.Mul"(%size, %two) {T = f32} : 1
      %scaled = exec "tf.Mul"(%x, %scale) {T = f32} : 1 @ CPU:1
      %y = exec "tf.Reshape"(%scaled, %shape) {T = f32} : 1 @ CPU:1
      %axis = const dense<0> : tensor<i32>
      %sum = exec "tf.Sum"(%y, %axis) {T = f32} : 1 @ CPU:1
      %holds = exec "tf.Less"(%two, %sum) {T = f32} : 1 @ CPU:1
      %done = exec.seq(%ch) "tf.Assert"(%holds, %sum) {T = [f32]}
      tfrt.return %done, %y : !C, !T
    }"#;
    let (session, log) = on_three_cpus(&program(text), |_| ());
    let negative = vector(&[-1.0_f32]).device_put(Device::cpu(1)).unwrap();
    let _scope = transfer_guard::scope(None, Level::DisallowExplicit);
    assert_eq!(session.call("main", [on(1)]).unwrap(), [vector(&[6.0_f32, 12.0, 18.0])]);
    assert!(session.call("main", [negative]).unwrap_err().to_string().contains("assertion failed: [-2]"));
    assert_eq!(log.take(), "");
}

#[test]
fn a_copy_that_is_kept_is_no_exemption_and_a_returned_constant_is_data() {
    let text = r#"
    func.func @_tfrt_resource_init(%ch: !C) -> !C {
      %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
      %value = const dense<1.0> : tensor<100xf32>
      %done = exec.seq(%ch) "tf.AssignVariableOp"(%v, %value) {dtype = f32}
      tfrt.return %done : !C
    }
    func.func @main(%ch: !C, %x: !T) -> !T {
      %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
      %read, %value = exec.seq(%ch) "tf.ReadVariableOp"(%v) {dtype = f32} : 1
      %y = exec "tf.Neg"(%value) {T = f32} : 1 @ CPU:1
      tfrt.return %y : !T
    }
    func.func @constant() -> !T {
      %value = const dense<1.0> : tensor<f32>
      tfrt.return %value : !T
    }"#;
    let (session, _) = on_three_cpus(&program(&format!("{text}{COPIES}")), |_| ());
    assert!(!is_refused(&session, "main", on(0)));
    let _scope = transfer_guard::scope(None, Level::Disallow);
    assert!(is_refused(&session, "main", on(0)));
    assert!(is_refused(&session, "negate_on_2", session.call("constant", []).unwrap().remove(0)));
}

#[test]
fn the_command_sets_the_global_levels_but_feeds_and_fetches_unseen() {
    let run = |flags: &str| {
        let line = format!("run - --input x=[1,2] --cpu-devices 3 {flags}");
        chainrt(&line.split(' ').collect::<Vec<_>>(), expand(COPIES))
    };
    let strict = "--device CPU:1 --transfer-guard disallow_explicit";
    assert_eq!(run(&format!("--entry negate_on_0 {strict}")).success(), "arr_0 = f32[2] [-1.0, -2.0]\n");
    run(&format!("--entry negate_on_2 {strict}")).assert_fails(1, "Disallowed device-to-device transfer");
    let logged = run(&format!("--entry negate_on_2 {strict} --transfer-guard device_to_device=log"));
    logged.assert_fails(0, "<stdin>:7:8: warning: device-to-device transfer: shape=(2), dtype=F32");
    run("--transfer-guard sideways=log").assert_fails(2, "host_to_device");
}
