//! On random programs, `fmt` and `--fix` keep comments, names and meaning, and `--fix` leaves no race.

use std::collections::BTreeSet;

use chainrt::{LoadOptions, Module, ParseOptions, PrintOptions, Program, Session, SessionOptions, Source, Tensor};
use regex::Regex;

use crate::common::Captured;
use crate::generator::{Pair, generate};
use crate::{document, messages};

const SEEDS: u64 = 150;

fn parse(text: &str) -> Module {
    Module::parse(Source::new("test.mlir", text), &ParseOptions::default())
        .unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// The module with the names of its values.
fn printed(text: &str) -> String {
    let (mut options, mut out) = (PrintOptions::default(), Vec::new());
    options.source_names = true;
    parse(text).print(&options, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn comments(text: &str) -> Vec<&str> {
    text.lines().filter_map(|line| Some(line[line.find("//")?..].trim_end())).collect()
}

/// The results, the variables and the printed lines, for each of some orders.
fn outcomes(text: &str) -> BTreeSet<String> {
    let program = Program::new(parse(text), &LoadOptions::default()).unwrap();
    let outcome = |seed| {
        let (mut options, output) = (SessionOptions::default(), Captured::default());
        options.print_to(output.clone()).shuffle = Some(seed);
        let session = Session::with_options(&program, &options).unwrap();
        let results = session.call("main", [Tensor::scalar(true)]).ok();
        format!("{results:?} {:?} {}", session.variables().ok(), output.take())
    };
    (0..6).map(outcome).collect()
}

fn has_one_kind_of_line_end(text: &str) -> bool {
    [0, text.matches('\n').count()].contains(&text.matches("\r\n").count())
}

#[test]
fn formatting_changes_only_white_space_and_only_once() {
    let without_space = |text: &str| text.replace(char::is_whitespace, "");
    for seed in 0..SEEDS {
        let text = generate(seed, 12).careless;
        let formatted = document(&text).formatted().unwrap();
        assert_ne!(formatted, text, "seed {seed}");
        assert_eq!(without_space(&formatted), without_space(&text), "seed {seed}");
        assert_eq!(comments(&formatted), comments(&text), "seed {seed}");
        assert_eq!(printed(&formatted), printed(&text), "seed {seed}");
        assert_eq!(document(&formatted).formatted().unwrap(), formatted, "seed {seed}");
        assert!(has_one_kind_of_line_end(&formatted) && formatted.contains('\r') == text.contains('\r'), "seed {seed}");
    }
}

#[test]
fn fixing_gives_the_order_of_the_text_and_keeps_what_was_written() {
    let name = Regex::new(r"[%@!]\w+").unwrap();
    let names = |text: &str| name.find_iter(text).map(|found| found.as_str().to_owned()).collect::<BTreeSet<_>>();
    let mut shown_by_a_shuffle = 0;
    for seed in 0..SEEDS {
        let Pair { ordered, careless } = generate(seed, 12);
        let wanted = outcomes(&ordered);
        assert_eq!(wanted.len(), 1, "seed {seed}");
        assert_eq!(document(&ordered).fixed().0.text(), ordered, "seed {seed}");
        shown_by_a_shuffle += u64::from(outcomes(&careless) != wanted);

        let (fixed, notes) = document(&careless).fixed();
        let text = fixed.text();
        assert_eq!(messages(&fixed), [""; 0], "seed {seed}:\n{text}");
        assert_eq!(outcomes(text), wanted, "seed {seed}:\n{text}");
        assert_eq!(comments(text), comments(&careless), "seed {seed}");
        assert!(names(text).is_superset(&names(&careless)) && has_one_kind_of_line_end(text), "seed {seed}");
        assert!(!notes.is_empty() && document(text).fixed().1.is_empty(), "seed {seed}");
    }
    assert!(shown_by_a_shuffle > SEEDS * 9 / 10, "{shown_by_a_shuffle}");
}

#[test]
fn each_fix_can_be_made_alone() {
    for seed in 0..SEEDS / 5 {
        let text = generate(seed, 10).careless;
        for fix in document(&text).fixes() {
            let mut edited = text.clone();
            fix.edits().iter().rev().for_each(|edit| edited.replace_range(edit.span.clone(), &edit.text));
            let is_offered_again = document(&edited).fixes().iter().any(|again| again.edits() == fix.edits());
            assert!(printed(&edited) != printed(&text) && !is_offered_again, "seed {seed}: {}", fix.title());
        }
    }
}
