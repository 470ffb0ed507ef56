//! StableHLO as text and as bytecode. `tools/fixtures/stablehlo_cases.py` stores the cases, with XLA's answers.

mod common;

use std::fs::{self, File};
use std::path::Path;

use chainrt::npy::{self, Contents};
use chainrt::{DType, DTypes, ImportOptions, LoadOptions, Module, Program, Session, Source, Tensor};
use common::{chainrt, chainrt_in, tensor, vector};
use tempfile::TempDir;

fn unpacked(archive: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    zip::ZipArchive::new(File::open(format!("tests/data/{archive}.zip")).unwrap()).unwrap().extract(&folder).unwrap();
    folder
}

fn arrays(file: &Path) -> Vec<Tensor> {
    let Contents::Archive(arrays) = npy::read(file).unwrap() else { panic!("it is not an archive") };
    arrays.into_iter().map(|array| array.1).collect()
}

fn is_close(got: &Tensor, want: &Tensor) -> bool {
    if !DTypes::FLOATS.contains(want.dtype()) || (got.dtype(), got.shape()) != (want.dtype(), want.shape()) {
        return got == want;
    }
    let [got, want] = [got, want].map(|tensor| tensor.cast(DType::F64).unwrap().as_slice::<f64>().unwrap().to_vec());
    let is_near = |got: f64, want: f64| want.is_finite() && (got - want).abs() <= 2e-5 * want.abs().max(1.0);
    got.into_iter().zip(want).all(|(got, want)| got == want || (got.is_nan() && want.is_nan()) || is_near(got, want))
}

fn import(source: Source) -> chainrt::Result<Module> {
    Module::import(source, &ImportOptions::default())
}

fn run(module: &Module, as_written: bool, inputs: &[Tensor]) -> chainrt::Result<Vec<Tensor>> {
    let mut options = LoadOptions::default();
    options.as_written = as_written;
    let session = Session::new(&Program::new(module.clone(), &options)?)?;
    let results = session.call("main", inputs.to_vec())?;
    assert_eq!(session.plan_fallbacks(), 0);
    Ok(results)
}

#[test]
fn every_form_of_every_case_gives_the_answers_of_xla() {
    let cases = unpacked("stablehlo");
    let mut wrong = Vec::new();
    for case in fs::read_dir(&cases).unwrap().map(|entry| entry.unwrap().path()) {
        let [inputs, expected] = ["inputs.npz", "expected.npz"].map(|file| arrays(&case.join(file)));
        let forms = ["custom.mlir", "generic.mlir", "lowered.mlir", "latest.mlirbc", "old.mlirbc"];
        for file in forms.map(|form| case.join(form)).into_iter().filter(|file| file.exists()) {
            for as_written in [false, true] {
                match Source::read(&file).and_then(import).and_then(|module| run(&module, as_written, &inputs)) {
                    Err(error) => wrong.push(format!("{file:?}: {error}")),
                    Ok(results) => {
                        assert_eq!(results.len(), expected.len());
                        let pairs = results.iter().zip(&expected).enumerate().filter(|(_, it)| !is_close(it.0, it.1));
                        wrong.extend(
                            pairs.map(|(index, (got, want))| format!("{file:?}, {index}: {got:?}, not {want:?}")),
                        );
                    }
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn count_of(op: &str, module: &Module) -> usize {
    module.to_string().lines().filter(|line| line.contains("executeop") && line.contains(&format!("\"{op}\""))).count()
}

#[test]
fn idioms_are_recognised_and_their_near_misses_are_not() {
    let text = fs::read_to_string(unpacked("stablehlo").path().join("idioms/custom.mlir")).unwrap();
    let module = import(Source::new("idioms.mlir", &text)).unwrap();
    for op in ["tf.Softmax", "tf.Mean", "tf.Sigmoid", "tf.Erfc"] {
        assert_eq!(count_of(op, &module), 1, "{op}");
    }
    assert_eq!(count_of("tf.BroadcastTo", &module), 0);
    let altered = text.replace("0.112835854", "0.112835869");
    assert_eq!(count_of("tf.Erfc", &import(Source::new("idioms.mlir", altered)).unwrap()), 0);
}

#[test]
fn what_keras_writes_back_is_a_constant() {
    let module = import(Source::read(unpacked("models/keras_on_jax").path().join("model")).unwrap()).unwrap();
    assert!(!module.to_string().contains("VariableOp"));
}

#[test]
fn a_shape_assertion_fails_with_its_sizes() {
    let module = import(Source::read(unpacked("stablehlo").path().join("polymorphic_shapes/latest.mlirbc")).unwrap());
    let error = run(&module.unwrap(), false, &[tensor(&[3, 1], &[0.0_f32; 3])]).unwrap_err().to_string();
    assert!(error.contains("Division had remainder 1 when computing the value of 'b'"), "{error}");
}

#[test]
fn damaged_bytecode_is_an_error_or_another_program() {
    let cases = unpacked("stablehlo");
    let mut random = fastrand::Rng::with_seed(1);
    for file in ["integers/old.mlirbc", "indexing/latest.mlirbc", "control_flow/latest.mlirbc"] {
        let whole = fs::read(cases.path().join(file)).unwrap();
        for length in (4..whole.len()).step_by(61) {
            let error = Source::from_bytes("cut", whole[..length].to_vec()).unwrap_err().to_string();
            assert!(error.starts_with("cut: error: cannot read the bytecode: "), "{error}");
        }
        let is_refused = |_: &usize| {
            let mut damaged = whole.clone();
            damaged[random.usize(4..whole.len())] = random.u8(..);
            Source::from_bytes("damaged", damaged).and_then(import).is_err()
        };
        assert!((0..100).filter(is_refused).count() > 25);
    }
}

#[test]
fn the_commands_take_bytecode() {
    let cases = unpacked("stablehlo");
    let folder = cases.path().join("control_flow");
    let output = |arguments: &str| chainrt_in(&folder, &arguments.split(' ').collect::<Vec<_>>(), "").success();
    assert!(output("opt --allow-unregistered-dialect latest.mlirbc").contains("\"stablehlo.while\""));
    assert!(output("show latest.mlirbc").contains("input  arg0: f32[batch, 3]"));
    assert!(output("import latest.mlirbc").contains("tfrt.while"));
    output("check latest.mlirbc");
    output("graph latest.mlirbc");
    output("compile latest.mlirbc -o model.crt");
    let run = |file: &str| output(&format!("run {file} --input arg0=[[1,2,3]] --input arg1=2"));
    assert_eq!(run("model.crt"), run("old.mlirbc"));
}

/// JAX writes none of these.
#[test]
fn tuples_maps_comparators_and_initial_values() {
    let text = r#"func.func @main(%x: tensor<4xi32>, %m: tensor<i32>) -> (tensor<4xi32>, tensor<4xi32>, tensor<i32>) {
      %token = stablehlo.create_token : !stablehlo.token
      %pair = stablehlo.tuple %token, %x : tuple<!stablehlo.token, tensor<4xi32>>
      %y = stablehlo.get_tuple_element %pair[1] : (tuple<!stablehlo.token, tensor<4xi32>>) -> tensor<4xi32>
      %sorted = "stablehlo.sort"(%y) ({
      ^bb0(%a: tensor<i32>, %b: tensor<i32>):
        %gap = stablehlo.subtract %a, %b : tensor<i32>
        %zero = stablehlo.subtract %m, %m : tensor<i32>
        %first = stablehlo.compare GT, %gap, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %first : tensor<i1>
      }) : (tensor<4xi32>) -> tensor<4xi32>
      %mapped = "stablehlo.map"(%x) ({
      ^bb0(%a: tensor<i32>):
        %rest = stablehlo.remainder %a, %m : tensor<i32>
        stablehlo.return %rest : tensor<i32>
      }) {dimensions = array<i64: 0>} : (tensor<4xi32>) -> tensor<4xi32>
      %sum = stablehlo.reduce(%x init: %m) applies stablehlo.add across dimensions = [0]
        : (tensor<4xi32>, tensor<i32>) -> tensor<i32>
      return %sorted, %mapped, %sum : tensor<4xi32>, tensor<4xi32>, tensor<i32>
    }"#;
    let results =
        run(&import(Source::new("m.mlir", text)).unwrap(), false, &[vector(&[5, 9, -1, 7]), Tensor::scalar(4)]);
    assert_eq!(results.unwrap(), [vector(&[9, 7, 5, -1]), vector(&[1, 1, -1, 3]), Tensor::scalar(24)]);
}

#[test]
fn an_integer_to_a_negative_power_is_rounded_toward_zero() {
    let text = "func.func @main(%x: tensor<5xi32>, %y: tensor<5xi32>) -> tensor<5xi32> {
      %0 = stablehlo.power %x, %y : tensor<5xi32>
      return %0 : tensor<5xi32>
    }";
    let inputs = [vector(&[2, 1, -1, 0, -3]), vector(&[-1, -5, -3, -1, 3])];
    assert_eq!(
        run(&import(Source::new("m.mlir", text)).unwrap(), false, &inputs).unwrap(),
        [vector(&[0, 1, -1, 0, -27])]
    );
}

#[test]
fn all_that_cannot_run_is_named_at_once() {
    let text = r#"func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %0 = stablehlo.custom_call @lapack_spotrf_ffi(%x) : (tensor<2xf32>) -> tensor<2xf32>
      %1 = "stablehlo.collective_permute"(%0) : (tensor<2xf32>) -> tensor<2xf32>
      return %1 : tensor<2xf32>
    }"#;
    let finished = chainrt(&["run", "-", "--input", "x=[1,2]"], text);
    finished.assert_fails(1, "the model calls 'lapack_spotrf_ffi'");
    finished.assert_fails(1, "there is no kernel for 'stablehlo.collective_permute'");
}

#[test]
fn a_malformed_op_is_a_located_error() {
    for (op, message) in [
        ("stablehlo.transpose %x, dims = [1, 1] : (tensor<2x3xf32>) -> tensor<3x2xf32>", "'permutation' must be"),
        ("stablehlo.transpose %x, dims = [0, 1] : (tensor<2x3xf32>) -> tensor<3x2xf32>", "is declared as f32[3,2]"),
        ("stablehlo.slice %x [0:3, 0:2] : (tensor<2x3xf32>) -> tensor<3x2xf32>", "not within its operand"),
        ("stablehlo.convert %x : (tensor<2x3xf32>) -> tensor<2x3xf8E5M2>", "the dtype f8E5M2 is not supported"),
        ("stablehlo.reverse %x, axes = [0] : tensor<2x3xf32>", "has no setting 'axes'"),
    ] {
        let text = format!("func.func @main(%x: tensor<2x3xf32>) {{\n  %0 = {op}\n  return\n}}");
        let error = import(Source::new("m.mlir", text)).unwrap_err().to_string();
        assert!(error.starts_with("m.mlir:2:") && error.contains(message), "{error}");
    }
}
