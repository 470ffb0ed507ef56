//! The files are made by `tools/fixtures/text_protos.py`.

use chainrt_core::protobuf::signature_def::SignatureDef;
use prost::Message;

use super::*;
use crate::proto::{AssetFileDef, AttrKind, FunctionDef, GraphDef, ListValue, SavedModel};

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("tests/data/text_protos/{name}")).unwrap()
}

/// All that the importer reads of a model, in the one encoding that prost gives it.
fn canonical(bytes: Bytes) -> Vec<u8> {
    fn encode_again<T: Message + Default>(bytes: &mut Bytes) {
        *bytes = T::decode(bytes.clone()).unwrap().encode_to_vec().into();
    }
    let mut model = SavedModel::decode(bytes).unwrap();
    let meta_graph = &mut model.meta_graphs[0];
    let library = meta_graph.graph_def.as_mut().unwrap().library.as_mut().unwrap();
    library.function.iter_mut().for_each(encode_again::<FunctionDef>);
    let assets = meta_graph.collection_def.get_mut("saved_model_assets").unwrap().any_list.as_mut().unwrap();
    encode_again::<AssetFileDef>(&mut assets.value[0].value);
    for signature in meta_graph.signature_def.values_mut() {
        *signature = SignatureDef::decode(&**signature).unwrap().encode_to_vec();
    }
    model.encode_to_vec()
}

#[test]
fn a_model_reads_as_its_binary_form_does() {
    let wanted = canonical(fixture("model.pb").into());
    for name in ["model.pbtxt", "model_on_one_line.pbtxt"] {
        let text = String::from_utf8(fixture(name)).unwrap();
        for text in [format!("\u{feff}{}", text.replace('\n', "\r\n")), text] {
            assert!(canonical(to_binary::<SavedModel>(name, text.as_bytes()).unwrap()) == wanted, "{name}");
        }
    }
}

fn list(fields: &[u8]) -> ListValue {
    let text = [b"node { attr { key: 'a' value { list { ", fields, b" } } } }"].concat();
    let mut graph = GraphDef::decode(to_binary::<GraphDef>("g", &text).unwrap()).unwrap();
    let Some(AttrKind::List(list)) = graph.node[0].attr.remove("a").unwrap().value else { panic!("no list") };
    *list
}

#[test]
fn scalars_have_many_spellings() {
    assert_eq!(list(b"i: [0, -7, 0x1F, 017, - # why\n 3]; i: -9223372036854775808").i, [0, -7, 31, 15, -3, i64::MIN]);
    assert_eq!(list(b"b: [true, True, t, 1], b: [false, False, f, 0] b: []").b, [[true; 4], [false; 4]].concat());
    assert_eq!(list(b"type: [DT_FLOAT, DT_HALF_REF, DT_INT4, DT_INVALID, 9]").r#type, [1, 119, 29, 0, 9]);
    let floats = list(b"f: [1, -.5, 2.f, 1e+2, 25E-2F, inf, -Infinity, 1e99, NaN]").f;
    assert_eq!(format!("{floats:?}"), "[1.0, -0.5, 2.0, 100.0, 0.25, inf, -inf, inf, NaN]");
}

#[test]
fn strings_are_joined_and_unescaped() {
    let strings = list(br#"s: "a'#" 'b"' s: "\a\b\f\n\r\t\v\\\'\"\?" s: "\0\18\3777\x9\xfFF" s: ''"#).s;
    assert_eq!(strings, [&b"a'#b\""[..], b"\x07\x08\x0C\n\r\t\x0B\\'\"?", b"\0\x018\xFF7\t\xFFF", b""]);
    assert_eq!(list(br#"s: "\u00e9\U0001F600\ud83d\ude00""#).s, ["é😀😀"]);
    assert_eq!(list(b"s: '\xFF0' # \xFE\n").s, [&b"\xFF0"[..]]);
}

#[test]
fn unknown_fields_are_skipped_whatever_their_form() {
    let unknown = b"i: 1 x: -1e-3 y { i: 2 s: '}' z: [<a: B>, {}] } [some.extension]: 'a' 'b' [a.b/c.D] < i: 3 > i: 4";
    assert_eq!(list(unknown), ListValue { i: vec![1, 4], ..ListValue::default() });
}

#[test]
fn a_fault_is_located() {
    let refusal = |text: &str| to_binary::<GraphDef>("g", text.as_bytes()).unwrap_err().to_string();
    assert_eq!(
        refusal("node {\r\n  op: 3\r\n}"),
        "g:2:7: error: expected a string of UTF-8 for 'op'\n  op: 3\n      ^"
    );
    let value = |fields| format!("node {{ attr {{ value {{\n{fields}");
    for (text, wanted) in [
        ("node {\n op: 'A'", "1:6: error: the file ends before this '{' is closed"),
        ("node { op:", "1:11: error: expected a value, but the file ends"),
        ("node { op 'A' }", "1:11: error: expected ':' or '{'"),
        ("node { >", "1:8: error: a '{' cannot be closed by '>'"),
        ("node {} }", "1:9: error: this '}' closes nothing"),
        ("node { é }", "1:8: error: expected the name of a field"),
        ("node: 1", "1:7: error: expected '{' for 'node'"),
        ("node { input: ['a' 1] }", "1:20: error: expected ',' or ']'"),
        ("node { op: 'A' op: 'B' }", "1:16: error: 'op' can have only one value"),
        ("node { op: 'A\n' }", "1:12: error: the string is not closed on its line"),
        (r"node { op: 'A\400' }", "1:14: error: the escape is not valid"),
        (r"node { op: '\377' }", "1:12: error: expected a string of UTF-8 for 'op'"),
        (&value("type: DT_FLAOT"), "2:7: error: expected a dtype such as DT_FLOAT for 'type'"),
        (&value("i: 9223372036854775808"), "2:4: error: expected an integer of 64 bits for 'i'"),
        (&value("f: 1.2.3"), "2:4: error: expected a number for 'f'"),
        (&"a{".repeat(100_000), "1:514: error: nesting is deeper than the limit of 256 levels"),
        ("n\0o\0d\0e\0", "1:1: error: the file is UTF-16 text; save it as UTF-8"),
    ] {
        assert_eq!(refusal(text).lines().next().unwrap(), format!("g:{wanted}"));
    }
}
