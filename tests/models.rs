//! Models that TensorFlow exported give its answers. `tools/models.py fixtures` writes them, and
//! `tools/fixtures/jax_models.py` and `text_models.py` those from JAX and with TensorFlow Text.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use chainrt::eager::{self, EagerTensor};
use chainrt::npy::{self, Contents};
use chainrt::{DType, DTypes, ImportOptions, LintOptions, LoadOptions, Module, ParseOptions, PrintOptions, Program};
use chainrt::{Parameter, Session, SessionOptions, Source, Tensor};
use serde_json::Value;

/// Of the largest expected magnitude in a result. Only floats may differ at all.
const TOLERANCE: f64 = 1e-4;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/models")
}

fn arrays(file: PathBuf) -> Vec<(String, Tensor)> {
    let Contents::Archive(arrays) = npy::read(file).unwrap() else { panic!("it is not an archive") };
    arrays
}

fn strings(list: &Value) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap().to_owned()).collect()
}

fn is_close(got: &Tensor, want: &Tensor) -> bool {
    if !DTypes::FLOATS.contains(want.dtype()) || (got.dtype(), got.shape()) != (want.dtype(), want.shape()) {
        return got == want;
    }
    let [got, want] = [got, want].map(|tensor| tensor.cast(DType::F64).unwrap().as_slice::<f64>().unwrap().to_vec());
    let bound = TOLERANCE * want.iter().fold(0.0, |largest, value| value.abs().max(largest));
    got.iter().zip(&want).all(|(got, want)| (got - want).abs() <= bound)
}

/// Makes the calls in order, in one session.
fn assert_answers(program: &Program, threads: usize, folder: &Path, entries: &[String], form: &str) {
    let mut options = SessionOptions::default();
    options.threads = Some(threads);
    let session = Session::with_options(program, &options).unwrap_or_else(|error| panic!("{form}: {error}"));
    for (call, entry) in entries.iter().enumerate() {
        let [inputs, expected] = ["input", "expected"].map(|stem| arrays(folder.join(format!("{stem}{call}.npz"))));
        let named = |arrays: &[(String, Tensor)], name: &str| {
            arrays.iter().find(|array| array.0 == name).map(|array| array.1.clone())
        };
        let signature = program.function(entry).unwrap();
        let value = |input: &Parameter| {
            named(&inputs, input.name()).or_else(|| input.omitted()).unwrap_or_else(|| panic!("no {}", input.name()))
        };
        let results = session.call(entry, signature.inputs().iter().map(value));
        let results = results.unwrap_or_else(|error| panic!("{form}, call {call}: {error}"));
        assert_eq!(results.len(), expected.len());
        for (output, got) in signature.outputs().iter().zip(&results) {
            let name = output.name();
            let want = named(&expected, name).unwrap_or_else(|| panic!("no {name}"));
            assert!(is_close(got, &want), "{form}, call {call}: {name} is\n{got:?}\nbut TensorFlow gives\n{want:?}");
        }
    }
    assert_eq!(session.plan_fallbacks(), 0, "{form}");
}

/// The models whose first entry is proved to have independent rows.
const BATCHABLE: &[&str] = &[
    "bidirectional_keras2",
    "bidirectional_keras3",
    "jax_encoder",
    "jpeg_classifier",
    "keras3_saved_by_tensorflow",
    "keras_on_jax",
    "retoucher",
    "unet",
];

fn first_row(tensor: &Tensor) -> Tensor {
    let [rows, indices] = [tensor.clone(), Tensor::new(&[1], &[0]).unwrap()].map(EagerTensor::from);
    eager::call("Gather", &[&rows, &indices]).unwrap().value().clone()
}

/// TensorFlow's answer for a batch begins with the answer for its first row.
fn assert_first_row_alone(program: &Program, folder: &Path, entry: &str) {
    let [inputs, expected] = ["input0.npz", "expected0.npz"].map(|file| arrays(folder.join(file)));
    let row =
        |arrays: &[(String, Tensor)], name: &str| first_row(&arrays.iter().find(|array| array.0 == name).unwrap().1);
    let signature = program.function(entry).unwrap();
    let results =
        Session::new(program).unwrap().call(entry, signature.inputs().iter().map(|input| row(&inputs, input.name())));
    for (output, got) in signature.outputs().iter().zip(results.unwrap()) {
        assert!(is_close(&got, &row(&expected, output.name())), "{} differs when its row is alone", output.name());
    }
}

fn text_of(module: &Module) -> String {
    let (mut options, mut text) = (PrintOptions::default(), Vec::new());
    options.locations = true;
    module.print(&options, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn check(name: &str) {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, archive) = (scratch.path(), File::open(fixtures().join(format!("{name}.zip"))).unwrap());
    zip::ZipArchive::new(archive).unwrap().extract(folder).unwrap();
    let calls: Value = serde_json::from_slice(&fs::read(folder.join("calls.json")).unwrap()).unwrap();
    let (model, entries) = (folder.join(calls["file"].as_str().unwrap()), strings(&calls["entries"]));
    let mut options = ImportOptions::default();
    (options.tags, options.outputs) = (strings(&calls["tags"]), strings(&calls["outputs"]));
    let imported = Module::import(Source::read(&model).unwrap(), &options).unwrap_or_else(|error| panic!("{error}"));
    let load = |module| Program::new(module, &LoadOptions::default()).unwrap_or_else(|error| panic!("{error}"));

    let warnings = imported.lint(&LintOptions::default());
    // Two of the labeller's signatures cannot run, on purpose.
    let expected_count = if name == "labeller" { 2 } else { 0 };
    let all_lack_kernels = warnings.iter().all(|warning| warning.message().ends_with("[missing-kernel]"));
    assert!(warnings.len() == expected_count && all_lack_kernels, "{warnings}");
    let obstacle = imported.prove_independent_rows(&entries[0], &Default::default()).err();
    let obstacle = obstacle.map(|error| error.diagnostics().unwrap()[0].message().to_owned());
    let (text, program) = (text_of(&imported), load(imported));
    assert_eq!(obstacle.is_none(), BATCHABLE.contains(&name), "{obstacle:?}");
    if obstacle.is_none() {
        assert_first_row_alone(&program, folder, &entries[0]);
    }
    assert_answers(&program, 1, folder, &entries, "the model");

    // The other forms are self-contained.
    if model.is_dir() { fs::remove_dir_all(model) } else { fs::remove_file(model) }.unwrap();
    let parsed = Module::parse(Source::new("model.mlir", &text), &ParseOptions::default()).unwrap();
    assert!(text_of(&parsed) == text, "the text changes when it is printed again");
    assert_answers(&load(parsed), 4, folder, &entries, "its text");

    let compiled = folder.join("model.crt");
    program.write_compiled(File::create(&compiled).unwrap()).unwrap();
    assert_answers(&Program::load(compiled).unwrap(), 2, folder, &entries, "its compiled form");
}

macro_rules! models {
    ($($name:ident)*) => {
        $(#[test]
        fn $name() {
            check(stringify!($name));
        })*

        #[test]
        fn every_fixture_is_checked() {
            for file in fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path()) {
                assert!([$(stringify!($name)),*].iter().any(|name| file.file_stem().unwrap() == *name), "{file:?}");
            }
        }
    };
}

models! {
    jax_callback jax_encoder keras_on_jax
    text_splitters wordpieces sentencepieces
    unet detector jpeg_classifier retoucher
    bidirectional_keras2 bidirectional_keras3 keras3_saved_by_tensorflow
    audio_front_end speech_commands decoder frozen_loop
    text_vectorization tabular_keras3 string_mapper ragged_bags click_sequences labeller
    trainer tagged_trainer gaussian_process
    wide_and_deep dynamic_rnn sparse_lookup
}
