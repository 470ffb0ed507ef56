//! Regions in sessions that use several devices: they are fused, and log and refuse what their ops would.

use chainrt::transfer_guard::{self, Level};
use chainrt::{Device, Profile, RunOptions, SessionOptions, Tensor};

use crate::common::{on_three_cpus, vector};
use crate::graph::load;

/// Three runs of ops, of which the second asks for `DEVICE`.
const TEXT: &str = r#"func.func @main(%x: !T) -> (!T, !T, !T) {
  %half = const dense<0.5> : tensor<f32>
  %a = exec "tf.Mul"(%x, %half) : 1
  %b = exec "tf.Tanh"(%a) : 1
  %shape = exec "tf.Shape"(%b) : 1 @ DEVICE
  %c = exec "tf.Reshape"(%b, %shape) : 1 @ DEVICE
  %d = exec "tf.AddV2"(%c, %half) : 1 @ DEVICE
  %e = exec "tf.Mul"(%d, %b) : 1 @ DEVICE
  %f = exec "tf.Neg"(%e) : 1
  %g = exec "tf.Exp"(%f) : 1
  tfrt.return %g, %e, %shape : !T, !T, !T
}"#;

#[derive(Debug, PartialEq)]
struct Observed {
    results: Result<Vec<(Device, Tensor)>, String>,
    log: Vec<String>,
}

/// Holds all that a call shows to `-O0`, and gives the kernels that ran with their devices.
fn kernels(device: &str, input_device: &str, level: Level, adjust: fn(&mut SessionOptions)) -> Vec<String> {
    let text = TEXT.replace("DEVICE", device);
    let input = vector(&[1.0_f32, 2.0, 3.0]).device_put(input_device.parse().unwrap()).unwrap();
    let profile = Profile::default();
    let [written, optimized] = [true, false].map(|as_written| {
        let (session, log) = on_three_cpus(&load(&text, as_written), adjust);
        let mut options = RunOptions::default();
        options.profile = (!as_written).then(|| profile.clone());
        let guarded = transfer_guard::scope(None, level);
        let results = session.call_with("main", [input.clone()], &options);
        drop(guarded);
        assert_eq!(session.plan_fallbacks(), 0);
        let fetch = |result: Tensor| (result.device(), result.device_get().unwrap());
        let mut log: Vec<String> = log.take().lines().map(str::to_owned).collect();
        log.sort();
        Observed { results: results.map(|all| all.into_iter().map(fetch).collect()).map_err(|it| it.to_string()), log }
    });
    assert_eq!(optimized, written);
    profile.take_events().iter().map(|event| format!("{} {}", event.kernel, event.device)).collect()
}

fn fused_on(devices: &[&str]) -> Vec<String> {
    devices.iter().map(|device| format!("plan.elementwise {device}")).collect()
}

#[test]
fn logging_placement_changes_no_region() {
    let logged = kernels("CPU:0", "CPU:0", Level::Allow, |options| options.log_placement = true);
    assert_eq!(logged, kernels("CPU:0", "CPU:0", Level::Allow, |_| {}));
    assert_eq!(logged, fused_on(&["CPU:0", "CPU:0"]));
}

#[test]
fn each_device_has_its_own_regions() {
    for input_device in ["CPU:0", "CPU:2"] {
        let ran = kernels("CPU:1", input_device, Level::Log, |options| options.log_placement = true);
        assert_eq!(ran, fused_on(&["CPU:0", "CPU:1", "CPU:0"]));
    }
    let moved = kernels("CPU:1", "CPU:2", Level::Log, |options| options.device = "CPU:2".parse().unwrap());
    assert_eq!(moved, fused_on(&["CPU:2", "CPU:1", "CPU:2"]));
}

#[test]
fn ops_whose_device_is_absent_are_fused_on_the_host() {
    assert_eq!(kernels("CPU:9", "CPU:0", Level::Disallow, |_| {}), fused_on(&["CPU:0"; 3]));
    assert_eq!(
        kernels("CPU:9", "CPU:0", Level::Allow, |options| options.strict_placement = true)[..1],
        fused_on(&["CPU:0"])
    );
}

#[test]
fn a_refused_transfer_fails_the_op_that_needs_it() {
    assert_eq!(kernels("CPU:1", "CPU:0", Level::Disallow, |_| {}), ["plan.elementwise CPU:0", "tf.Shape CPU:0"]);
}
