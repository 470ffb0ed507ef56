//! `// expected-error {{...}}` comments, as MLIR's test files use them.

use chainrt_core::error::{Diagnostic, Result, Severity};
use chainrt_dialect::Position;
use chainrt_syntax::Text;
use regex::Regex;

use super::source::refuse;
use crate::program::source::Source;

#[derive(Debug)]
struct Expectation {
    kind: &'static str,
    /// `None` for `@unknown`: a diagnostic without a place.
    line: Option<u32>,
    text: String,
    pattern: Option<Regex>,
    comment: Position,
}

/// The diagnostics that a file says it causes.
///
/// A comment is `expected-error`, `-warning`, `-note` or `-remark`; then perhaps `-re`; then perhaps `@+N`, `@-N`,
/// `@above`, `@below` or `@unknown`; then `{{TEXT}}`. TEXT is a part of the message; with `-re`, the parts of it in
/// further double braces are regular expressions.
#[derive(Debug)]
pub struct Expectations {
    expected: Vec<Expectation>,
    /// Comments that could not be understood.
    faults: Vec<Diagnostic>,
    text: Text,
}

impl Expectations {
    /// Finds the `expected-` comments in a source.
    pub fn of(source: &Source) -> Self {
        let (mut expected, mut faults) = (Vec::<Expectation>::new(), Vec::new());
        // `@above` and `@below` pass over other lines with expectations.
        let (mut last_plain_line, mut waiting_for_below) = (None, Vec::<usize>::new());
        let finder = memchr::memmem::Finder::new("expected-");
        for (number, line) in source.text.lines() {
            let found = finder
                .find_iter(line.as_bytes())
                .filter(|&at| line[..at].contains("//"))
                .find_map(|at| Some((at, parse_comment(&line[at..])?)));
            let Some((at, (kind, is_regex, offset, text))) = found else {
                waiting_for_below.drain(..).for_each(|index| expected[index].line = Some(number));
                last_plain_line = Some(number);
                continue;
            };
            let comment = Position { line: number, column: at as u32 + 1 };
            let line = match offset {
                "" => Some(number),
                "@unknown" => None,
                "@above" => last_plain_line.or(Some(number)),
                "@below" => {
                    waiting_for_below.push(expected.len());
                    Some(number)
                }
                _ => Some(offset[1..].parse().map_or(number, |offset| number.saturating_add_signed(offset))),
            };
            let pattern = is_regex.then(|| pattern(text)).transpose().unwrap_or_else(|error| {
                faults.push(Diagnostic::error(source.name(), comment, format!("invalid regex: {error}")));
                None
            });
            expected.push(Expectation { kind, line, text: text.to_owned(), pattern, comment });
        }
        Self { expected, faults, text: source.text.abridged() }
    }

    /// Whether the file has no such comment.
    pub fn is_empty(&self) -> bool {
        self.expected.is_empty()
    }

    /// Succeeds if every diagnostic was expected and every expectation met. A note need not be expected.
    pub fn check(&self, diagnostics: &[Diagnostic]) -> Result<()> {
        let (mut is_met, mut faults) = (vec![false; self.expected.len()], self.faults.clone());
        for diagnostic in diagnostics.iter().flat_map(|diagnostic| [diagnostic].into_iter().chain(diagnostic.notes())) {
            let matching: Vec<usize> =
                (0..is_met.len()).filter(|&index| self.expected[index].matches(diagnostic)).collect();
            match matching.iter().find(|&&index| !is_met[index]).or(matching.first()) {
                Some(&index) => is_met[index] = true,
                None if diagnostic.severity() == Severity::Note => {}
                None => faults.push(diagnostic.unexpected()),
            }
        }
        for (unmet, _) in self.expected.iter().zip(is_met).filter(|pair| !pair.1) {
            faults.push(Diagnostic::error(
                self.text.name(),
                unmet.comment,
                format!("expected {} \"{}\" was not produced", unmet.kind, unmet.text),
            ));
        }
        if faults.is_empty() { Ok(()) } else { Err(refuse(&self.text, faults)) }
    }
}

impl Expectation {
    fn matches(&self, diagnostic: &Diagnostic) -> bool {
        let message = diagnostic.message();
        self.line.unwrap_or(0) == diagnostic.line()
            && self.kind == diagnostic.severity().to_string()
            && self.pattern.as_ref().map_or_else(|| message.contains(&self.text), |pattern| pattern.is_match(message))
    }
}

/// The kind, whether it is `-re`, the `@` part and the text.
fn parse_comment(comment: &str) -> Option<(&'static str, bool, &str, &str)> {
    let rest = comment.strip_prefix("expected-")?;
    let (kind, rest) =
        ["error", "warning", "note", "remark"].into_iter().find_map(|kind| Some((kind, rest.strip_prefix(kind)?)))?;
    let (is_regex, rest) = rest.strip_prefix("-re").map_or((false, rest), |rest| (true, rest));
    let (offset, rest) = rest.split_once("{{")?;
    let offset = Some(offset.trim()).filter(|offset| offset.is_empty() || offset.starts_with('@'))?;
    Some((kind, is_regex, offset, rest.rsplit_once("}}")?.0))
}

fn pattern(mut text: &str) -> Result<Regex, regex::Error> {
    let mut pattern = String::new();
    while let Some((literal, (expression, rest))) =
        text.split_once("{{").and_then(|(literal, rest)| Some((literal, rest.split_once("}}")?)))
    {
        pattern += &format!("{}({expression})", regex::escape(literal));
        text = rest;
    }
    Regex::new(&(pattern + &regex::escape(text)))
}
