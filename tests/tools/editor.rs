//! What an editor asks of a document.

use std::fs;

use chainrt::document::{Document, Edit};

use crate::{document, examples};

const PROGRAM: &str = r#"!T = !tfrt_fallback.tf_tensor
func.func private @twice(%x: !T) -> !T {
  %sum = tfrt_fallback_async.executeop key(0) cost(1) device("CPU:0") "tf.AddV2"(%x, %x) : 1
  tfrt.return %sum : !T
}
func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}, %n: i32) -> !T {
  %y = tfrt.call @twice(%x) : (!T) -> !T  // Calls @twice on %x.
  %pair:2 = tfrt.repeat.i32 %n, %y, %x : !T, !T {
    %inner = tfrt.call @twice(%y) : (!T) -> !T
    tfrt.return %inner, %x : !T, !T
  }
  %z = tfrt_fallback_async.executeop key(1) cost(1) device("CPU:0") "tf.Identity"(%pair#1) {name = "twice"} {f = "twice"} : 1
  tfrt.return %pair#0 : !T
}
module @inner attributes {outer = @inner} {
  func.func private @twice()
}
"#;

/// The offset just inside the first `text`.
fn at(text: &str) -> usize {
    PROGRAM.find(text).unwrap() + 1
}

fn line_of(offset: usize) -> usize {
    PROGRAM[..offset].matches('\n').count() + 1
}

fn edited(edits: &[Edit]) -> String {
    let mut text = PROGRAM.to_owned();
    edits.iter().rev().for_each(|edit| text.replace_range(edit.span.clone(), &edit.text));
    text
}

#[test]
fn names_lead_to_their_definitions_and_uses() {
    let document = document(PROGRAM);
    let defined_on = |text| document.definition(at(text)).map(|span| (line_of(span.start), &PROGRAM[span]));
    assert_eq!(defined_on("%sum :"), Some((3, "%sum")));
    assert_eq!(defined_on("%y, %x"), Some((7, "%y")));
    assert_eq!(defined_on("%pair#0"), Some((8, "%pair")));
    assert_eq!(defined_on("@twice(%y)"), Some((2, "@twice")));
    assert_eq!(defined_on("!T {"), Some((1, "!T")));
    assert_eq!(defined_on("@twice on"), None);

    let used_on =
        |text, all| document.references(at(text), all).iter().map(|span| line_of(span.start)).collect::<Vec<_>>();
    assert_eq!(used_on("%x: !T {", true), [6, 7, 8, 10]);
    assert_eq!(used_on("%y)", false), [8, 9]);
    assert_eq!(used_on("@twice", false), [7, 9, 12]);
    assert_eq!(used_on("@twice()", true), [16]);
    let symbols: Vec<_> =
        document.symbols().into_iter().map(|it| (it.name, line_of(it.span.start), it.signature.is_some())).collect();
    assert_eq!(
        symbols,
        [("twice".into(), 2, true), ("main".into(), 6, true), ("inner".into(), 15, false), ("twice".into(), 16, true)]
    );
}

#[test]
fn renaming_changes_every_use_and_nothing_else() {
    let document = document(PROGRAM);
    let renamed = |text, name| edited(&document.rename(at(text), name).unwrap());
    assert_eq!(renamed("%y)", "%doubled"), PROGRAM.replace("%y", "%doubled"));
    assert_eq!(renamed("%pair#1", "both"), PROGRAM.replace("%pair", "%both"));
    let wanted = PROGRAM.replace("@twice(%", "@\"a b\"(%").replace("f = \"twice\"", "f = \"a b\"");
    assert_eq!(renamed("@twice(%y)", "a b"), wanted);
    for (text, name) in [
        ("%y)", "inner"),
        ("%y)", "n"),
        ("%y)", "a b"),
        ("%y)", "1a"),
        ("@twice", "main"),
        ("@twice", ""),
        ("i32)", "x"),
    ] {
        assert!(document.rename(at(text), name).is_err(), "{text} to {name}");
    }
    let broken = crate::document(PROGRAM.replace("(%y) :", "(%y"));
    assert!(broken.rename(at("%y ="), "other").unwrap_err().to_string().contains("syntax errors"));
}

#[test]
fn hovering_gives_references_and_inferred_types() {
    let document = document(PROGRAM);
    let said = |text| document.hover(at(text)).map(|hover| hover.markdown).unwrap_or_default();
    let all = ["%sum", "%pair:2", "%n", "@twice(%x) :", "!T", "\"tf.AddV2", "tfrt.call", "key"].map(said);
    insta::assert_snapshot!(all.join("\n-----\n"));
}

/// The completions at the `|` of a line, which is typed at the end of `@main`, and the text that they replace.
fn completed(line: &str) -> (Vec<String>, String) {
    let text = PROGRAM.replace("  tfrt.return %pair#0", &format!("  {line}\n  tfrt.return %pair#0"));
    let (cursor, text) = (text.find('|').unwrap(), text.replace('|', ""));
    let completions = document(&text).completions(cursor);
    (completions.items.into_iter().map(|item| item.text).collect(), text[completions.span].to_owned())
}

#[test]
fn completion_follows_the_place_in_a_half_typed_op() {
    const OP: &str = r#"%w = tfrt_fallback_async.executeop key(2) cost(1) device("CPU:0")"#;
    for (line, offered, left_out, replaced) in [
        ("|".to_owned(), "tfrt.merge.chains", "tfrt.alias.value", ""),
        ("%w = tfrt.me|".to_owned(), "tfrt.merge.chains", "tf.AddV2", "tfrt.me"),
        ("%w = \"tfrt.al|".to_owned(), "tfrt.alias.value", "tf.AddV2", "tfrt.al"),
        (format!("{OP} \"tf.Mat|"), "tf.MatMul", "tfrt.call", "tf.Mat"),
        (format!("{OP}\n \"tf.M|at\"(%x) : 1"), "tf.MatMul", "tfrt.call", "tf.Mat"),
        (format!("{OP} \"tf.MatMul\"(%x, %x) {{transpose_a = true, tr|}}"), "transpose_b", "transpose_a", "tr"),
        (format!("{OP} \"tf.Cast\"(%x) {{DstT = |"), "f32", "DstT", ""),
        (format!("{OP} \"tf.Neg\"(%|"), "%pair#1", "%inner", "%"),
        (format!("{OP} \"tf.Neg\"(%|"), "%n", "%sum", "%"),
        ("%w = \"chainrt.allocator\"() {|".to_owned(), "capacity", "device", ""),
        ("%w = tfrt.call @tw|".to_owned(), "@twice", "@inner", "@tw"),
        ("%w = tfrt.merge.chains %x : !|".to_owned(), "!T", "f32", "!"),
        ("%w = tfrt_fallback_async.executeop key(2) cost(1) device(\"|".to_owned(), "GPU:0", "tf.AddV2", ""),
    ] {
        let (items, old) = completed(&line);
        let has = |text: &str| items.iter().any(|item| item == text);
        assert!(has(offered) && !has(left_out) && old == replaced, "{line}: {old:?} {items:?}");
    }
    assert_eq!(completed("// %|").0, [""; 0]);
}

/// Asks everything at one place.
fn ask_all(document: &Document, offset: usize) {
    let is_in_text = |span: &std::ops::Range<usize>| document.text().get(span.clone()).is_some();
    let mut spans = document.references(offset, true);
    spans.extend(document.definition(offset));
    spans.extend(document.hover(offset).map(|hover| hover.span));
    spans.push(document.completions(offset).span);
    spans.extend(document.rename(offset, "other").into_iter().flatten().map(|edit| edit.span));
    spans.extend(document.symbols().into_iter().flat_map(|symbol| [symbol.span, symbol.name_span]));
    spans.extend(document.fixes().iter().flat_map(|fix| fix.edits()).map(|edit| edit.span.clone()));
    assert!(spans.iter().all(is_in_text), "{spans:?} at {offset} in {:?}", document.text());
}

#[test]
fn any_question_can_be_asked_of_a_damaged_text() {
    let files = [
        "tests/files/round_trip/control_flow.mlir",
        "tests/files/round_trip/devices.mlir",
        "tests/files/fixes/chains.mlir",
    ];
    let mut texts: Vec<String> = files.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    texts.extend(
        examples().into_iter().map(|(_, text)| text).filter(|text| text.len() < 5000).chain([PROGRAM.to_owned()]),
    );
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..600 {
        let mut text = texts[rng.usize(..texts.len())].clone();
        let start = rng.usize(..text.len());
        let inserted =
            ["", "é", "\"", "<", "{", "}", "%", "@", "\r", "\n// -----\n", "\u{feff}", "\\"][rng.usize(..12)];
        text.replace_range(start..text.len().min(start + rng.usize(..6)), inserted);
        let document = document(&text);
        for offset in [start, start + 1, rng.usize(..=text.len())] {
            ask_all(&document, offset);
        }
        if let Ok(formatted) = document.formatted() {
            assert_eq!(crate::document(&formatted).formatted().unwrap(), formatted);
        }
        assert!(document.diagnostics().iter().all(|diagnostic| text.get(document.span_of(diagnostic)).is_some()));
        document.fixed();
    }
}
