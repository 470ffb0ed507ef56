//! `chainrt score` gives one result for a file however it is saved, and names a bad record.

mod common;

use std::fs;
use std::io::Write;
use std::path::Path;

use chainrt::npy::{self, Contents};
use chainrt::{ByteString, Tensor};
use common::{Finished, chainrt_in, expand, tensor, vector};
use flate2::write::GzEncoder;
use tempfile::TempDir;

const PROGRAM: &str = r#"
    func.func @pairs(%x: !T {chainrt.type = tensor<?x2xf32>}, %count: !T {chainrt.type = tensor<?xi32>}) -> (!T, !T) {
      %y = exec "tf.AddV2"(%x, %x) : 1
      %table = const dense<[10, 20, 30]> : tensor<3xi32>
      %z = exec "tf.Gather"(%table, %count) : 1
      tfrt.return %y, %z : !T, !T
    }
    func.func @running_sum(%x: !T {chainrt.type = tensor<?xf32>}) -> !T {
      %axis = const dense<0> : tensor<i32>
      %y = exec "tf.Cumsum"(%x, %axis) : 1
      tfrt.return %y : !T
    }
    func.func @echo(%text: !T {chainrt.type = tensor<?x!corert.string>}) -> !T {
      tfrt.return %text : !T
    }
    func.func @lists(%ids: !T {chainrt.type = tensor<?x?xi32>}) -> !T {
      tfrt.return %ids : !T
    }
    func.func @parse(%examples: !T {chainrt.type = tensor<?x!corert.string>}) -> (!T, !T) {
      %none = tfrt_fallback_async.const_string_tensor {shape = [0], value = []}
      %keys = tfrt_fallback_async.const_string_tensor {shape = [2], value = ["age", "weight"]}
      %no_age = const dense<-1> : tensor<i64>
      %no_weight = const dense<0.5> : tensor<f32>
      %y:2 = exec "tf.ParseExampleV2"(%examples, %none, %none, %keys, %none, %no_age, %no_weight)
        {Tdense = [i64, f32], dense_shapes = [#corert.shape<>, #corert.shape<>], num_sparse = 0 : i64} : 2
      tfrt.return %y#0, %y#1 : !T, !T
    }"#;

const CLEAN: &str = "id,x_0,x_1,count\na,1.5,1200,1\nb,-0.25,3,2\n";
const SCORED: &str = "\
{\"id\":\"a\",\"arr_0\":[3.0,2400.0],\"arr_1\":20}
{\"id\":\"b\",\"arr_0\":[-0.5,6.0],\"arr_1\":30}
";

struct Folder(TempDir);

impl Folder {
    fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("p.mlir", expand(PROGRAM));
        folder.write(name, content);
        folder
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn score(&self, arguments: &str) -> Finished {
        let arguments: Vec<_> = ["score", "p.mlir", "--entry"].into_iter().chain(arguments.split(' ')).collect();
        chainrt_in(self.0.path(), &arguments, "")
    }
}

/// What `arguments`, which begin with the entry, write for a file.
fn scored(name: &str, content: impl AsRef<[u8]>, arguments: &str, output: &str) -> String {
    let folder = Folder::with(name, content);
    folder.score(&format!("{arguments} -i {name} -o {output}")).success();
    folder.read(output)
}

fn arrays(file: &Path) -> Vec<Tensor> {
    let Contents::Archive(arrays) = npy::read(file).unwrap() else { panic!("it is not an archive") };
    arrays.into_iter().map(|array| array.1).collect()
}

#[test]
fn a_file_gives_one_result_however_it_is_saved() {
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut compressed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    compressed.write_all(CLEAN.as_bytes()).unwrap();
    let lines =
        "{\"id\":\"a\",\"x\":[1.5,1200],\"count\":1.0}\r\n\r\n{\"Count\":\"2\",\"id\":\"b\",\"x\":[-0.25,3],\"y\":{}}";
    let files: [(&str, Vec<u8>); 14] = [
        ("in.csv", CLEAN.into()),
        ("IN.CSV", CLEAN.trim_end().replace('\n', "\r\n").into()),
        ("in.csv", CLEAN.replace('\n', "\r").into()),
        ("in.csv", format!("\u{feff}{CLEAN}").into()),
        ("in.csv", utf16),
        ("in.csv.gz", compressed.finish().unwrap()),
        ("in.tsv", CLEAN.replace(',', "\t").into()),
        ("in.csv", CLEAN.replace(',', ", ").into()),
        ("in.csv", "Counts of May;;;\n\n ID ;X 1;X 2;Count\na;1,5;1.200;1,0\n;;;\nb;-0,25;3;2\n\n".into()),
        ("in.csv", "count,id,x[0],x[1],\n1.0,a,1.5,\"1,200\",\n2,b,-2.5e-1,3,\n".into()),
        ("in.csv", "id,x,count\na,\"[1.5, 1200]\",1\nb,\"[-0.25, 3]\",2\n".into()),
        ("in.csv", "sep=|\nid|x0|x1|count\na|1.5|1200|1\nb|-0.25|3|2\n".into()),
        ("in.jsonl", lines.into()),
        ("in.jsonl", format!("\u{feff}{lines}").into()),
    ];
    for (name, content) in files {
        assert_eq!(scored(name, &content, "pairs --keep id", "out.jsonl"), SCORED, "{}", content.escape_ascii());
    }
    let renamed = "id,width,height,count\na,1200,1.5,1\nb,3,-0.25,2\n";
    assert_eq!(scored("in.csv", renamed, "pairs --keep id --columns x=height,width", "out.jsonl"), SCORED);
}

#[test]
fn a_bad_record_is_named_and_the_old_output_stays() {
    let after = |row: &str| format!("{CLEAN}\n{row}\n");
    for (name, content, message) in [
        ("in.csv", after("c,1,two,0"), "line 5: column \"x_1\": \"two\" is not a value of f32"),
        ("in.csv", after("c,1,2,0.5").replace('\n', "\r\n"), "line 5: column \"count\": \"0.5\" is not a value of i32"),
        ("in.csv", after("c,1,,0"), "line 5: column \"x_1\": it is empty"),
        ("in.csv", after("c,1,2,5,0"), "line 5: it has 5 cells, but the header has 4"),
        ("in.csv", after("c,1,2,3"), "line 5: "),
        ("in.csv", after("\"c,1,2,0\nd,1,2,0"), "line 5: a quote is not closed"),
        ("in.csv", after("c,\"1,5\",2,0"), "another decimal mark"),
        (
            "in.csv",
            "x_0;x_1;count\n1.234;1;0\n".into(),
            "line 2: column \"x_0\": \"1.234\" may have a fraction or thousands",
        ),
        ("in.csv", "x_0,x_1,cuont\n".into(), "line 1: there is no column \"count\""),
        ("in.csv", "x_0,x_1,count,count\n".into(), "the columns 3 and 4 are both named"),
        (
            "in.jsonl",
            "{\"x\":[1,2,3],\"count\":0}".into(),
            "line 1: the value of \"x\" has the shape [3], but must have [2]",
        ),
        ("in.jsonl", "{\"x\":[1,2],\"count\":0}\n{\"x\":[1,2]}".into(), "line 2: column \"count\": it is missing"),
        ("in.jsonl", "[{\"x\":[1,2],\"count\":0}]".into(), "line 1: it is not an object"),
    ] {
        let folder = Folder::with(name, content);
        for output in ["out.csv", "out.npz"] {
            folder.write(output, "old");
            folder.score(&format!("pairs -i {name} -o {output}")).assert_fails(1, message);
            assert_eq!(folder.read(output), "old");
        }
    }
    Folder::with("in.csv", CLEAN).score("pairs -i in.csv -o ./in.csv").assert_fails(1, "would replace the input");
}

#[test]
fn bad_records_can_be_skipped() {
    let folder = Folder::with("in.csv", CLEAN.replace("b,", "unread,1,?,1\nunrun,1,1,9\nb,"));
    let finished = folder.score("pairs -i in.csv -o out.jsonl --keep id --skip-bad-records").transcript();
    assert!(["line 3: ", "line 4: ", "2 scored, 2 skipped"].iter().all(|part| finished.contains(part)), "{finished}");
    assert_eq!(folder.read("out.jsonl"), SCORED);
}

#[test]
fn rows_that_depend_on_each_other_are_not_batched() {
    assert_eq!(scored("in.csv", "x\n1\n2\n3\n", "running_sum", "out.csv"), "arr_0\n1.0\n2.0\n3.0\n");
}

#[test]
fn many_records_keep_their_order() {
    let rows: String = (0..1000).map(|row| format!("row {row},{row},0,{}\n", row % 3)).collect();
    let folder = Folder::with("in.csv", format!("id,x0,x1,count\n{rows}"));
    folder.score("pairs -i in.csv -o out.npz --keep id").success();
    let ids: Vec<_> = (0..1000).map(|row| ByteString::from(&*format!("row {row}"))).collect();
    let doubled: Vec<f32> = (0..1000_u16).flat_map(|row| [2.0 * f32::from(row), 0.0]).collect();
    let gathered: Vec<i32> = (0..1000).map(|row| 10 + 10 * (row % 3)).collect();
    assert_eq!(
        arrays(&folder.0.path().join("out.npz")),
        [vector(&ids), tensor(&[1000, 2], &doubled), vector(&gathered)]
    );
}

#[test]
fn records_may_differ_in_shape_except_in_an_array() {
    let lines = "{\"ids\":[1,2]}\n{\"ids\":[]}\n{\"ids\":[3]}\n";
    assert_eq!(scored("in.jsonl", lines, "lists", "out.jsonl"), lines.replace("ids", "arr_0"));
    Folder::with("in.jsonl", lines).score("lists -i in.jsonl -o out.npz").assert_fails(1, "the shape [0] for line 2");
}

#[test]
fn text_stays_text() {
    let table = "text\n=1+1\n\"two\nlines, \"\"quoted\"\"\"\n\"\"\n-3\n[a]\n";
    assert_eq!(scored("in.csv", table, "echo", "out.csv"), table.replace("text\n=", "arr_0\n'="));
    let bytes = "{\"text\":{\"b64\":\"/wA=\"}}\n";
    assert_eq!(scored("in.jsonl", bytes, "echo", "out.jsonl"), bytes.replace("text", "arr_0"));
}

#[test]
fn columns_become_examples_with_the_dtypes_that_are_parsed() {
    let expected = "arr_0,arr_1\n1200,70.0\n-1,0.5\n";
    assert_eq!(scored("in.csv", "name,Weight,Age\na,70,1200.0\nb,,\n", "parse", "out.csv"), expected);
    assert_eq!(scored("in.jsonl", "{\"weight\":70,\"age\":1200}\n{\"age\":null}\n", "parse", "out.csv"), expected);
}

#[test]
fn files_and_tfrecords_are_bytes() {
    let folder = Folder::with("files/b/c.txt", "second\0");
    folder.write("files/a.txt", "first");
    folder.write("files/.DS_Store", "litter");
    folder.score("echo -i files -o out.npz").success();
    let expected = [["a.txt", "b/c.txt"], ["first", "second\0"]].map(|strings| vector(&strings.map(ByteString::from)));
    assert_eq!(arrays(&folder.0.path().join("out.npz")), expected);

    let checked = |bytes: &[u8]| {
        [bytes, &crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xA282_EAD8).to_le_bytes()].concat()
    };
    let record = [checked(&2_u64.to_le_bytes()), checked(b"hi")].concat();
    assert_eq!(scored("in.tfrecord", record.repeat(2), "echo", "out.csv"), "arr_0\nhi\nhi\n");
    let cut = Folder::with("in.tfrecord", &record.repeat(2)[..30]);
    cut.score("echo -i in.tfrecord -o out.csv").assert_fails(1, "record 2: the file ends within it");
}

#[test]
fn run_takes_bytes_and_writes_json() {
    let folder = Folder::with("in.json", r#"{"text": [{"b64": "/wA="}]}"#);
    folder.write("one.txt", "hi");
    for (input, expected) in [("in.json", r#"[{"b64":"/wA="}]"#), ("text=@one.txt", r#"["hi"]"#)] {
        chainrt_in(folder.0.path(), &["run", "p.mlir", "--entry", "echo", "-i", input, "-o", "out.json"], "").success();
        assert_eq!(folder.read("out.json"), format!("{{\"arr_0\":{expected}}}\n"));
    }
}
