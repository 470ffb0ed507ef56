//! The ops that save and restore checkpoints. TensorFlow has written those under `crates/checkpoint/tests/data`.

mod common;

use std::fs;
use std::path::Path;

use chainrt::{ByteString, Code, DType, Session, SessionOptions, Tensor};
use common::{chainrt_in, tensor, vector};

const FIXTURES: &str = "crates/checkpoint/tests/data/bundles";

fn texts(texts: &[&str]) -> Tensor {
    vector(&texts.iter().map(|&text| ByteString::from(text)).collect::<Vec<_>>())
}

fn text(text: &str) -> Tensor {
    Tensor::scalar(ByteString::from(text))
}

/// Runs one op, which may keep checkpoints in `folder`.
fn run(
    folder: impl AsRef<Path>,
    op: &str,
    attributes: &str,
    inputs: Vec<Tensor>,
    count: usize,
) -> chainrt::Result<Vec<Tensor>> {
    let list = |count: usize, item: fn(usize) -> String| (0..count).map(item).collect::<String>();
    let program = common::program(&format!(
        "func.func @main(%ch: !C{}) -> (!C{types}) {{
           %done{results} = exec.seq(%ch) \"tf.{op}\"({}) {{{attributes}}} : {count}
           tfrt.return %done{results} : !C{types}
         }}",
        list(inputs.len(), |index| format!(", %in{index}: !T")),
        &list(inputs.len(), |index| format!(", %in{index}"))[2..],
        types = ", !T".repeat(count),
        results = list(count, |index| format!(", %out{index}")),
    ));
    let mut options = SessionOptions::default();
    options.checkpoints = Some(folder.as_ref().to_owned());
    Session::with_options(&program, &options)?.call("main", inputs)
}

fn restore(folder: impl AsRef<Path>, prefix: &str, name: &str, slice: &str, dtype: &str) -> chainrt::Result<Tensor> {
    let inputs = vec![text(prefix), texts(&[name]), texts(&[slice])];
    run(folder, "RestoreV2", &format!("dtypes = [{dtype}]"), inputs, 1).map(|mut results| results.remove(0))
}

fn save(folder: impl AsRef<Path>, op: &str, prefix: &str, saved: &[(&str, &str, Tensor)]) -> chainrt::Result<()> {
    let mut inputs = vec![text(prefix), texts(&saved.iter().map(|it| it.0).collect::<Vec<_>>())];
    inputs.extend((op != "Save").then(|| texts(&saved.iter().map(|it| it.1).collect::<Vec<_>>())));
    inputs.extend(saved.iter().map(|it| it.2.clone()));
    run(folder, op, "", inputs, 0).map(drop)
}

#[test]
fn tensorflow_s_checkpoints_of_both_formats_are_restored() {
    let corner = tensor::<i16>(&[2, 2], &[3, 4, 73, 74]);
    for prefix in ["sharded", "v1-?????-of-00002"] {
        assert_eq!(restore(FIXTURES, prefix, "rows", "4 70 0,2:3,2", "i16").unwrap(), corner, "{prefix}");
    }
    let inputs = vec![text("v1-*"), text("rows"), text("4 70 0,2:3,2")];
    assert_eq!(run(FIXTURES, "RestoreSlice", "dt = i16", inputs, 1).unwrap(), [corner]);
    assert_eq!(
        run(FIXTURES, "Restore", "dt = i1", vec![text("v1-*"), text("flags")], 1).unwrap(),
        [vector(&[true, false])]
    );
    let strings = ["dtypes", "v1-00000-of-00002"]
        .map(|prefix| restore(FIXTURES, prefix, "string", "", "!corert.string").unwrap());
    assert!(strings[0] == strings[1] && strings[0].len() == 3);

    let refusal = |prefix, name, dtype| restore(FIXTURES, prefix, name, "", dtype).unwrap_err().to_string();
    assert!(refusal("dtypes", "scalar", "i32").contains("holds \"scalar\" as f32, but it is restored as i32"));
    assert!(refusal("v1-*", "scalr", "f32").contains("did you mean 'scalar'"));
    assert!(refusal("v1-00000-of-00002", "rows", "i16").contains("leave a gap"));
    assert!(refusal("absent", "x", "f32").contains("there is no such checkpoint"));
}

#[test]
fn a_saved_shard_has_tensorflow_s_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let matrix = tensor(&[4, 10], &(0..40_u8).map(f32::from).collect::<Vec<_>>());
    let padding = |len| Tensor::zeros(DType::U8, &[len]).unwrap();
    let saved =
        [("a", "", padding(4)), ("b_at_4", "", matrix.clone()), ("c", "", padding(1)), ("d_at_165", "", matrix)];
    save(&folder, "SaveV2", "aligned", &saved).unwrap();
    let bytes = |folder: &Path| fs::read(folder.join("aligned.data-00000-of-00001")).unwrap();
    assert_eq!(bytes(folder.path()), bytes(FIXTURES.as_ref()));
}

#[test]
fn what_is_saved_is_restored() {
    let folder = tempfile::tempdir().unwrap();
    let words = texts(&["", "é", &"x".repeat(300)]);
    let empty = Tensor::zeros(DType::F64, &[0, 3]).unwrap();
    let whole = [("words", "", words.clone()), ("empty", "", empty.clone()), ("scalar", "", Tensor::scalar(7_i64))];
    let slices = [("parts", "3 2,1", vector(&[3.0_f32])), ("parts", "3 0,2", vector(&[1.0_f32, 2.0]))];
    for op in ["SaveV2", "SaveSlices", "Save"] {
        let prefix = format!("new/{op}");
        save(&folder, op, &prefix, &[&whole[..], if op == "Save" { &[] } else { &slices }].concat()).unwrap();
        assert_eq!(restore(&folder, &prefix, "words", "", "!corert.string").unwrap(), words);
        assert_eq!(restore(&folder, &prefix, "empty", "", "f64").unwrap(), empty);
        assert_eq!(restore(&folder, &prefix, "scalar", "", "i64").unwrap(), Tensor::scalar(7_i64));
        assert_eq!(
            restore(&folder, &prefix, "parts", "3 1,2", "f32").ok(),
            (op != "Save").then(|| vector(&[2.0_f32, 3.0]))
        );
    }

    // So many entries take several blocks of the index.
    let names: Vec<String> = (0..600).map(|index| format!("{index:0500}")).collect();
    let many: Vec<_> = names.iter().zip(0_i32..).map(|(name, number)| (&**name, "", Tensor::scalar(number))).collect();
    save(&folder, "SaveV2", "many", &many).unwrap();
    assert_eq!(restore(&folder, "many", &names[599], "", "i32").unwrap(), Tensor::scalar(599));

    for wrong in
        [[slices[0].clone(), slices[0].clone()], [slices[0].clone(), ("parts", "3 0,1", vector(&[1.0_f32, 2.0]))]]
    {
        assert_eq!(save(&folder, "SaveV2", "many", &wrong).unwrap_err().code(), Code::InvalidArgument);
    }
    assert_eq!(restore(&folder, "many", &names[1], "", "i32").unwrap(), Tensor::scalar(1));
}

#[test]
fn shards_are_named_and_merged() {
    let folder = tempfile::tempdir().unwrap();
    let mut prefixes = Vec::new();
    for shard in 0..2 {
        let inputs = vec![text("model_temp/part"), Tensor::scalar(shard), Tensor::scalar(2)];
        prefixes.push(format!("model_temp/part-0000{shard}-of-00002"));
        assert_eq!(run(&folder, "ShardedFilename", "", inputs, 1).unwrap(), [text(&prefixes[shard as usize])]);
        let saved = [
            ("v", &*format!("2 {shard},1"), vector(&[shard])),
            (["a", "b"][shard as usize], "", Tensor::scalar(shard)),
        ];
        save(&folder, "SaveV2", &prefixes[shard as usize], &saved).unwrap();
    }
    assert_eq!(
        run(&folder, "ShardedFilespec", "", vec![text("m"), Tensor::scalar(2)], 1).unwrap(),
        [text("m-?????-of-00002")]
    );
    run(&folder, "MergeV2Checkpoints", "", vec![texts(&[&prefixes[0], &prefixes[1]]), text("model")], 0).unwrap();
    assert_eq!(restore(&folder, "model", "v", "", "i32").unwrap(), vector(&[0, 1]));
    assert_eq!(restore(&folder, "model", "b", "", "i32").unwrap(), Tensor::scalar(1));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}

#[test]
fn nothing_is_written_outside_the_folder_or_over_another_kind_of_file() {
    let outer = tempfile::tempdir().unwrap();
    let folder = outer.path().join("inner");
    let saved = [("x", "", Tensor::scalar(1))];
    save(&folder, "SaveV2", folder.join("absolute").to_str().unwrap(), &saved).unwrap();
    fs::write(folder.join("program.mlir"), "module {}").unwrap();
    let outside = outer.path().join("outside");
    let mut names = vec!["../outside", outside.to_str().unwrap(), "a/../../outside", "", "."];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(outer.path(), folder.join("link")).unwrap();
        names.extend(["link/outside", "link/new/outside"]);
    }
    for (op, name) in ["SaveV2", "Save"].into_iter().flat_map(|op| names.iter().map(move |name| (op, name))) {
        assert_eq!(save(&folder, op, name, &saved).unwrap_err().code(), Code::PermissionDenied, "{op} {name}");
    }
    assert!(save(&folder, "Save", "program.mlir", &saved).unwrap_err().to_string().contains("is no checkpoint"));
    assert_eq!(restore(&folder, "../inner/absolute", "x", "", "i32").unwrap_err().code(), Code::PermissionDenied);
    assert_eq!(fs::read_dir(&outer).unwrap().count(), 1);
}

#[test]
fn the_command_keeps_checkpoints_beside_the_program_unless_it_is_told_otherwise() {
    let text = common::expand(
        r#"func.func @main(%ch: !C, %x: !T) -> !T {
          %prefix = tfrt_fallback_async.const_string_tensor {shape = [], value = ["state"]}
          %names = tfrt_fallback_async.const_string_tensor {shape = [1], value = ["x"]}
          %slices = tfrt_fallback_async.const_string_tensor {shape = [1], value = [""]}
          %saved = exec.seq(%ch) "tf.SaveV2"(%prefix, %names, %slices, %x) {dtypes = [i32]}
          %done, %y = exec.seq(%saved) "tf.RestoreV2"(%prefix, %names, %slices) {dtypes = [i32]} : 1
          tfrt.return %y : !T
        }"#,
    );
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("program.mlir"), &text).unwrap();
    let run = |arguments: &[&str]| chainrt_in(folder.path(), &[&["run", "--input", "x=4"], arguments].concat(), &text);
    run(&["-"]).assert_fails(1, "no folder for checkpoints was given");
    assert_eq!(run(&["program.mlir"]).success(), "arr_0 = i32[] 4\n");
    run(&["-", "--checkpoint-dir", "elsewhere"]).success();
    assert!(folder.path().join("state.index").exists() && folder.path().join("elsewhere/state.index").exists());
}
