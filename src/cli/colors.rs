//! Colour for the severity of a diagnostic, on a terminal alone.

use std::io::{self, IsTerminal};

/// The word for each severity, with its ANSI colour.
const SEVERITIES: [(&str, u8); 3] = [("error:", 31), ("warning:", 33), ("note:", 36)];

pub fn for_stderr(text: String) -> String {
    let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || std::env::var_os("TERM").is_some_and(|terminal| terminal == "dumb");
    if io::stderr().is_terminal() && !is_refused { text.split_inclusive('\n').map(paint).collect() } else { text }
}

/// Colours the severity of a line, which begins the line or follows its location.
fn paint(line: &str) -> String {
    let after_location = line.find(": ").map(|end| end + 2).filter(|_| !line.starts_with(' '));
    let paint_at = |start: usize| {
        let (word, color) = SEVERITIES.iter().find(|severity| line[start..].starts_with(severity.0))?;
        Some(format!("{}\x1b[1;{color}m{word}\x1b[0m{}", &line[..start], &line[start + word.len()..]))
    };
    paint_at(0).or_else(|| paint_at(after_location?)).unwrap_or_else(|| line.to_owned())
}

#[test]
fn only_a_severity_is_painted() {
    assert_eq!(paint("a.mlir:1:2: note: error: x"), "a.mlir:1:2: \x1b[1;36mnote:\x1b[0m error: x");
    assert_eq!(paint("error: no"), "\x1b[1;31merror:\x1b[0m no");
    assert_eq!(paint("  // as in: error: x"), "  // as in: error: x");
}
