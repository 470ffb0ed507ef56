//! Text in TensorFlow's own dialects. The texts and TensorFlow's answers are made by `tools/fixtures/tf_dialect.py`.

use chainrt::npy::{self, Contents};
use chainrt::{ImportOptions, Module, Parameter, ParseOptions, Program, Session, Source, Tensor};
use chainrt_import::is_model_text;

const FOLDER: &str = "tests/data/tf_dialect";

fn path(text: &str) -> String {
    format!("{FOLDER}/{text}.mlir")
}

/// Checks the only entry of each form against TensorFlow, and gives its signature in each.
fn check(model: &str, forms: &[&str]) -> Vec<String> {
    let Contents::Archive(arrays) = npy::read(format!("{FOLDER}/{model}.npz")).unwrap() else { panic!("no archive") };
    let named = |prefix| arrays.iter().filter(move |array| array.0.starts_with(prefix)).map(|array| array.1.clone());
    let check = |form| {
        let program = Program::load(path(&format!("{model}.{form}"))).unwrap_or_else(|error| panic!("{error}"));
        let [entry] = program.entries()[..] else { panic!("{form} has not exactly one entry") };
        let outputs = Session::new(&program).unwrap().call(entry.name(), named("input")).unwrap();
        assert_eq!(outputs, named("output").collect::<Vec<Tensor>>(), "{form}");
        let names = |all: &[Parameter]| all.iter().map(|one| one.name()).collect::<Vec<_>>().join(", ");
        format!("({}) -> ({})", names(entry.inputs()), names(entry.outputs()))
    };
    forms.iter().map(check).collect()
}

#[test]
fn a_graph_with_frames_runs_from_its_placeholders() {
    assert_eq!(check("graph", &["debug", "islands"]), ["(x) -> (y)"; 2]);
    assert!(check("graph", &["plain"])[0].starts_with("(Placeholder) -> (Identity_"));
}

#[test]
fn control_flow_runs_as_calls_and_as_regions() {
    assert_eq!(check("flow", &["plain", "standard", "regions", "unshaped"]), ["(x, k) -> (identity_RetVal)"; 4]);
}

#[test]
fn attributes_are_derived_from_types() {
    check("derived", &["plain"]);
}

#[test]
fn global_tensors_are_variables() {
    assert_eq!(check("module", &["debug", "regions"]), ["(x, add) -> (after, before)"; 2]);
}

#[test]
fn initializers_fill_tables_from_assets() {
    assert_eq!(check("table", &["lifted", "initialized"]), ["(words) -> (weights)"; 2]);
}

#[test]
fn the_generic_form_gives_the_same_program() {
    let imported = |text: &str| Module::import(Source::new("t", text), &ImportOptions::default()).unwrap().to_string();
    for name in ["graph.plain", "flow.plain"] {
        let source = Source::read(path(name)).unwrap();
        let mut options = ParseOptions::default();
        options.allow_unregistered_dialects = true;
        let generic = Module::parse(source.clone(), &options).unwrap().to_string();
        assert!(generic.contains("\"tf_executor.island\"("));
        assert_eq!(imported(&generic), imported(source.text()));
    }
}

#[test]
fn only_tensorflow_s_text_is_recognised() {
    assert!(is_model_text(&std::fs::read(path("flow.standard")).unwrap()));
    assert!(is_model_text("\u{feff}// tfrt.return\nfunc.func @f() { \"tf.NoOp\"() {a = \"tfrt.x\"}".as_bytes()));
    assert!(!is_model_text(&std::fs::read("examples/executeop.mlir").unwrap()));
    assert!(!is_model_text(b"func.func @f() { \"tf.NoOp\"() : () -> () \"tfrt.return\"() : () -> () }"));
    assert!(!is_model_text(b"module { // tf_executor.graph\n }"));
    assert!(!is_model_text(b"node { op: \"tf.NoOp\"( }") && !is_model_text(b""));
}

#[test]
fn the_regions_of_tf_device_run_here() {
    let text = r#"
    func.func private @negate(%x: tensor<i32>) -> tensor<i32> {
      %y = "tf.Neg"(%x) : (tensor<i32>) -> tensor<i32>
      return %y : tensor<i32>
    }
    func.func @f(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<i32>) -> (tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) {
      %r:4 = tf_device.replicate(%c as %shared: tensor<i32>, [%a, %b] as %own: tensor<i32>) {n = 2 : i32} {
        %both:2 = "tf_device.parallel_execute"() ({
          %sum = "tf_device.cluster"() ({
            %s = "tf.AddV2"(%own, %shared) : (tensor<i32>, tensor<i32>) -> tensor<i32>
            tf_device.return %s : tensor<i32>
          }) : () -> tensor<i32>
          tf_device.return %sum : tensor<i32>
        }, {
          %n = "tf_device.launch_func"(%own) <{device = "TPU:0", func = @negate}> : (tensor<i32>) -> tensor<i32>
          tf_device.return %n : tensor<i32>
        }) : () -> (tensor<i32>, tensor<i32>)
        tf_device.return %both#0, %both#1 : tensor<i32>, tensor<i32>
      }
      return %r#0, %r#1, %r#2, %r#3 : tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>
    }"#;
    let import = |text: &str| Module::import(Source::new("t", text), &ImportOptions::default());
    let program = Program::new(import(text).unwrap(), &Default::default()).unwrap();
    let results = Session::new(&program).unwrap().call("f", [1, 2, 10].map(Tensor::scalar)).unwrap();
    assert_eq!(results, [11, 12, -1, -2].map(Tensor::scalar));

    let refusal = |op: &str| import(&format!("func.func @f() {{\n{op}\nreturn }}")).unwrap_err().to_string();
    assert!(
        refusal(r#"%x = tf_device.receive "k" "h" : tensor<f32>"#)
            .starts_with("t:2:6: error: 'tf_device.receive' joins")
    );
    assert!(refusal("tf_device.replicate {n = 2000000000 : i32} {}").contains("more than the limit"));
}
