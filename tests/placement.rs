//! Which device an op runs on. These need no GPU; `tests/cuda/` has those that do.

mod common;

use chainrt::kernel::{Args, Attrs, Context, Fact, Input, Kernel, KernelDef, KernelResult, Kernels, List, TensorType};
use chainrt::{ByteString, DType, DTypes, Device, Tensor};
use common::{chainrt, expand, on_three_cpus, program, program_with, vector};

fn negation_on(device: &str) -> String {
    format!(
        "func.func @main(%x: !T) -> !T {{
          %y = exec \"tf.Neg\"(%x) {{T = f32}} : 1 @ {device}
          %z = exec \"tf.Square\"(%y) {{T = f32}} : 1 @ {device}
          tfrt.return %z : !T
        }}"
    )
}

#[test]
fn an_absent_device_is_one_warning_or_under_strict_placement_an_error() {
    for device in ["/device:CPU:3", "/TPU:0", "GPU:200", "/job:worker/task:1/device:CPU:0"] {
        let program = program(&negation_on(device));
        let (session, log) = on_three_cpus(&program, |_| ());
        for _ in 0..2 {
            let output = session.call("main", [vector(&[3.0_f32])]).unwrap().remove(0);
            assert_eq!((output.device(), output), (Device::HOST, vector(&[9.0_f32])));
        }
        let log = log.take();
        assert!(log.starts_with("test.mlir:2:16: warning: there is no device") && log.lines().count() == 1, "{log}");
        let (session, _) = on_three_cpus(&program, |options| options.strict_placement = true);
        assert!(session.call("main", [vector(&[3.0_f32])]).unwrap_err().to_string().contains("there is no device"));
    }
}

#[test]
fn the_default_device_takes_everything_but_shape_arithmetic_and_strings() {
    let text = r#"func.func @main(%x: !T, %text: !T) -> (!T, !T, !T) {
      %shape = exec "tf.Shape"(%x) {T = f32} : 1
      %twice = exec "tf.AddV2"(%shape, %shape) {T = i32} : 1
      %y = exec "tf.Neg"(%x) {T = f32} : 1
      %same = exec "tf.Identity"(%text) : 1
      tfrt.return %twice, %y, %same : !T, !T, !T
    }"#;
    let (session, log) =
        on_three_cpus(&program(text), |options| (options.device, options.log_placement) = (Device::cpu(2), true));
    for _ in 0..2 {
        let outputs = session.call("main", [vector(&[1.0_f32; 500]), Tensor::scalar(ByteString::from("a"))]).unwrap();
        assert_eq!(outputs.iter().map(Tensor::device).collect::<Vec<_>>(), [0, 2, 0].map(Device::cpu));
    }
    let log = log.take();
    assert!(
        log.contains("test.mlir:3:16: note: tf.AddV2 runs on CPU:0\n") && log.contains("tf.Neg runs on CPU:2"),
        "{log}"
    );
    assert_eq!(log.lines().count(), 4);
    assert!(session.memory_stats().iter().any(|stats| stats.name == "CPU:2" && stats.peak >= 2000));
}

#[test]
fn the_device_of_a_createop_decides() {
    let text = r#"func.func @_tfrt_fallback_init(%ch: !C) -> !C {
      %made = tfrt_fallback_async.createop(%ch) key(5) device("/cpu:1") "tf.Neg"() {T = f32} num_args(1)
      tfrt.return %made : !C
    }
    func.func @main(%x: !T) -> !T {
      %y = exec "tf.Neg"(%x) {T = f32} : 1 @ CPU:2
      tfrt.return %y : !T
    }"#;
    let (session, _) = on_three_cpus(&program(text), |_| ());
    assert_eq!(session.call("main", [vector(&[1.0_f32])]).unwrap()[0].device(), Device::cpu(1));
}

/// Takes resources, and gives a tensor that it keeps on the host, fetched or not.
struct Keeps<const IS_EXEMPT: bool> {
    fetches: bool,
}

impl<const IS_EXEMPT: bool> Kernel for Keeps<IS_EXEMPT> {
    const DEF: KernelDef = {
        const HANDLES: &[Input] = &[Input::of("handles", DTypes::of(&[DType::Resource])).list()];
        let def = KernelDef::stateful(if IS_EXEMPT { "my.Exempt" } else { "my.Keeps" }, "").inputs(HANDLES);
        if IS_EXEMPT { def.exempt_from_colocation() } else { def }
    };

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { fetches: attrs.get_or("fetches", true)? })
    }

    fn shapes(&self, _: &[Fact<'_>]) -> KernelResult<List<TensorType>> {
        Ok(TensorType::unranked(DType::F32).into())
    }

    fn cpu(&self, cx: &Context<'_>, _: Args<'_>) -> KernelResult<List<Tensor>> {
        let kept = Tensor::scalar(1.0_f32);
        Ok(if self.fetches { cx.fetch(&kept)? } else { kept }.into())
    }
}

/// The device of the op's result, with variables `%one` and `%two` on those CPUs.
fn device_of(op: &str) -> Result<Device, String> {
    let text = format!(
        r#"func.func @main() -> !T {{
          %one = exec "tf.VarHandleOp"() {{shared_name = "a"}} : 1 @ CPU:1
          %two = exec "tf.VarHandleOp"() {{shared_name = "b"}} : 1 @ CPU:2
          %y = exec {op}
          tfrt.return %y : !T
        }}"#
    );
    let mut kernels = Kernels::default();
    kernels.register::<Keeps<true>>().register::<Keeps<false>>();
    let (session, _) = on_three_cpus(&program_with(&text, kernels), |_| ());
    session.call("main", []).map(|outputs| outputs[0].device()).map_err(|error| error.to_string())
}

#[test]
fn an_op_goes_to_its_resources_unless_it_is_exempt() {
    assert_eq!(device_of(r#""my.Keeps"(%one) : 1 @ CPU:2"#), Ok(Device::cpu(1)));
    assert_eq!(device_of(r#""tf.VarIsInitializedOp"(%two) : 1"#), Ok(Device::cpu(2)));
    let conflict = device_of(r#""my.Keeps"(%one, %two) : 1"#).unwrap_err();
    assert!(conflict.contains("my.Keeps: its resources are on CPU:1 and on CPU:2"), "{conflict}");
    assert_eq!(device_of(r#""my.Exempt"(%one, %two) : 1"#), Ok(Device::HOST));
}

#[test]
fn a_result_that_is_missing_or_on_another_device_is_an_error() {
    let misplaced = device_of(r#""my.Keeps"() {fetches = false} : 1 @ CPU:1"#).unwrap_err();
    assert!(misplaced.contains("my.Keeps: result 0 is on CPU:0, but the op runs on CPU:1"), "{misplaced}");
    let missing = device_of(r#""tf.AssignVariableOp"(%one, %one) : 1"#).unwrap_err();
    assert!(missing.contains("tf.AssignVariableOp has 0 results"), "{missing}");
}

#[test]
fn an_allocator_counts_on_any_device_and_a_pinned_one_needs_no_gpu() {
    let text = |kind: &str, capacity: usize| {
        format!(
            r#"func.func @main(%x: !T) -> !T {{
              %a = "chainrt.allocator"() {{kind = "{kind}", capacity = {capacity} : i64}} : () -> !A
              %y = exec.allocator(%a) "tf.Neg"(%x) {{T = f32}} : 1 @ CPU:1
              tfrt.return %y : !T
            }}"#
        )
    };
    for kind in ["arena", "pinned"] {
        let call =
            |capacity| on_three_cpus(&program(&text(kind, capacity)), |_| ()).0.call("main", [vector(&[1.0_f32; 32])]);
        assert_eq!(call(128).unwrap(), [vector(&[-1.0_f32; 32])]);
        assert!(call(64).unwrap_err().to_string().contains(&format!("out of memory: allocator '{kind}'")));
    }
}

#[test]
fn the_command_says_what_an_absent_device_needs() {
    let run = |device| chainrt(&["run", "-", "--input", "x=1", "--device", device], expand(&negation_on("CPU:0")));
    run("CPU:1").assert_fails(1, "there is no device CPU:1: it needs --cpu-devices 2");
    run("GPU:200").assert_fails(1, "there is no device GPU:200: ");
    run("TPU:0").assert_fails(2, "a name is CPU:N or GPU:N");
    assert_eq!(run("/cpu:0").transcript(), "status: 0\n--- stdout\narr_0 = f32[] 1.0\n--- stderr\n");
    let listed = chainrt(&["devices"], "").success();
    assert!(listed.starts_with("CPU:0  the host") && listed.contains("\nGPU"), "{listed}");
}
