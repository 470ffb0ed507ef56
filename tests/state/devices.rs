//! That each device has its own variables and tables, and how they are saved.

use chainrt::{Device, Session, Tensor};

use crate::common::{on_three_cpus, program, vector};
use crate::{named, names, saved};

const TWINS: &str = r#"
func.func @set(%c: !C, %x: !T, %y: !T) -> !C {
  %here = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %there = exec "tf.VarHandleOp"() {shared_name = "v"} : 1 @ CPU:1
  %only = exec "tf.VarHandleOp"() {shared_name = "w"} : 1 @ CPU:1
  %c1 = exec.seq(%c) "tf.AssignVariableOp"(%here, %x)
  %c2 = exec.seq(%c1) "tf.AssignVariableOp"(%there, %y)
  %c3 = exec.seq(%c2) "tf.AssignVariableOp"(%only, %y)
  tfrt.return %c3 : !C
}
func.func @get(%c: !C) -> (!C, !T, !T) {
  %here = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %there = exec "tf.VarHandleOp"() {shared_name = "v"} : 1 @ /device:CPU:1
  %c1, %x = exec.seq(%c) "tf.ReadVariableOp"(%here) {dtype = i32} : 1
  %c2, %y = exec.seq(%c1) "tf.ReadVariableOp"(%there) {dtype = i32} : 1
  tfrt.return %c2, %x, %y : !C, !T, !T
}"#;

fn twins(cpu_devices: usize, device: Device) -> Session {
    on_three_cpus(&program(TWINS), |options| {
        options.cpu_devices = Some(cpu_devices);
        options.device = device;
    })
    .0
}

fn set(session: &Session) {
    session.call("set", [1, 2].map(Tensor::scalar)).unwrap();
}

fn get(session: &Session) -> Vec<(i32, Device)> {
    let read = |value: &Tensor| (value.device_get().unwrap().as_slice::<i32>().unwrap()[0], value.device());
    session.call("get", []).unwrap().iter().map(read).collect()
}

#[test]
fn one_name_on_two_devices_is_two_variables_that_are_saved_apart() {
    let session = twins(3, Device::HOST);
    set(&session);
    assert_eq!(get(&session), [(1, Device::HOST), (2, Device::cpu(1))]);
    assert_eq!(names(&session), ["v@CPU:0", "v@CPU:1", "w"]);

    let moved = twins(3, Device::cpu(2));
    moved.set_variables(saved(&session)).unwrap();
    assert_eq!(get(&moved), [(1, Device::cpu(2)), (2, Device::cpu(1))]);
    assert_eq!(saved(&moved), saved(&session));
}

#[test]
fn a_name_without_a_device_restores_every_device_that_is_not_named() {
    let session = twins(3, Device::HOST);
    session.set_variables(named([("v", Tensor::scalar(7))])).unwrap();
    assert_eq!(get(&session), [(7, Device::HOST), (7, Device::cpu(1))]);
    session.set_variables(named([("v", Tensor::scalar(8)), ("v@CPU:1", Tensor::scalar(9))])).unwrap();
    assert_eq!(get(&session), [(8, Device::HOST), (9, Device::cpu(1))]);
}

#[test]
fn variables_that_placement_brings_together_are_one() {
    let apart = twins(3, Device::HOST);
    set(&apart);
    for session in [twins(1, Device::HOST), twins(3, Device::cpu(1))] {
        set(&session);
        assert_eq!(saved(&session), named([("v", Tensor::scalar(2)), ("w", Tensor::scalar(2))]));
        let refusal = session.set_variables(saved(&apart)).unwrap_err().to_string();
        assert!(refusal.starts_with(r#""v@CPU:0" and "v@CPU:1" cannot both be restored"#), "{refusal}");
    }
}

#[test]
fn one_name_on_two_devices_is_two_tables() {
    let text = r#"
    func.func @main(%c: !C, %x: !T) -> !C {
      %here = exec "tf.MutableHashTableV2"() {key_dtype = i32, value_dtype = i32, shared_name = "t"} : 1
      %there = exec "tf.MutableHashTableV2"() {key_dtype = i32, value_dtype = i32, shared_name = "t"} : 1 @ CPU:1
      %c1 = exec.seq(%c) "tf.LookupTableInsertV2"(%there, %x, %x)
      tfrt.return %c1 : !C
    }"#;
    let session = on_three_cpus(&program(text), |_| ()).0;
    session.call("main", [vector(&[5])]).unwrap();
    let expected = named([
        ("t@CPU:0#keys", vector::<i32>(&[])),
        ("t@CPU:0#values", vector::<i32>(&[])),
        ("t@CPU:1#keys", vector(&[5])),
        ("t@CPU:1#values", vector(&[5])),
    ]);
    assert_eq!(saved(&session), expected);
    let restored = on_three_cpus(&program(text), |_| ()).0;
    restored.set_variables(expected.clone()).unwrap();
    assert_eq!(saved(&restored), expected);
}
