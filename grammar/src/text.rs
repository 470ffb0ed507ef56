//! The text of a program, and excerpts of it for diagnostics.

use chainrt_dialect::Module;
use chainrt_dialect::diagnostic::{Diagnostic, Diagnostics, Excerpt};

/// MLIR text, with the name that diagnostics give it.
#[derive(Clone, Debug)]
pub struct Text {
    name: String,
    text: String,
    /// The line of the file at which `text` starts.
    first_line: u32,
}

impl Text {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        let mut text = text.into();
        if text.starts_with('\u{feff}') {
            text.drain(..'\u{feff}'.len_utf8());
        }
        // With lines that end in a lone CR, the first comment would swallow the file.
        if !text.contains('\n') && text.contains('\r') {
            text = text.replace('\r', "\n");
        }
        Self { name: name.into(), text, first_line: 1 }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text, without a byte-order mark.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether a line separates two parts of a file.
    pub fn is_split_marker(line: &str) -> bool {
        line.trim() == "// -----"
    }

    /// The parts between `// -----` lines. Their diagnostics keep the line numbers of the whole.
    pub fn split(&self) -> Vec<Self> {
        let mut parts = vec![Self { first_line: self.first_line, ..Self::new(&self.name, "") }];
        for (number, line) in (self.first_line..).zip(self.text.split_inclusive('\n')) {
            if Self::is_split_marker(line) {
                parts.push(Self { first_line: number + 1, ..Self::new(&self.name, "") });
            } else if let Some(part) = parts.last_mut() {
                part.text.push_str(line);
            }
        }
        parts
    }

    pub fn parse(&self, allow_unregistered_dialects: bool) -> Result<Module, Diagnostics> {
        crate::parse::parse(&self.name, &self.text, self.first_line, allow_unregistered_dialects)
            .map_err(|faults| self.annotate(faults))
    }

    pub fn parse_verified(&self, allow_unregistered_dialects: bool) -> Result<Module, Diagnostics> {
        let module = self.parse(allow_unregistered_dialects)?;
        crate::verify(&module, allow_unregistered_dialects, false).map_err(|faults| self.annotate(faults))?;
        Ok(module)
    }

    /// Each line with its number.
    pub fn lines(&self) -> impl Iterator<Item = (u32, &str)> {
        let mut start = 0;
        let ends = memchr::memchr_iter(b'\n', self.text.as_bytes()).chain([self.text.len()]);
        let lines = ends.map(move |end| &self.text[std::mem::replace(&mut start, end + 1)..end]);
        (self.first_line..=u32::MAX).zip(lines.map(|line| line.trim_end_matches('\r')))
    }

    /// A copy with long lines cut short: enough for excerpts, without the weights.
    pub fn abridged(&self) -> Self {
        const KEPT: usize = 400;
        let mut text = String::new();
        for (_, line) in self.lines() {
            text.push_str(&line[..line.floor_char_boundary(KEPT)]);
            text.push('\n');
        }
        Self { text, first_line: self.first_line, ..Self::new(&self.name, "") }
    }

    /// Gives each diagnostic, and each of its notes, the text at its position.
    pub fn annotate(&self, mut diagnostics: Vec<Diagnostic>) -> Diagnostics {
        let wanted = diagnostics.iter().flat_map(|found| found.notes().iter().chain([found]));
        let mut lines: foldhash::HashMap<u32, Option<&str>> = wanted.map(|found| (found.line(), None)).collect();
        let last = lines.keys().max().copied().unwrap_or(0);
        for (number, line) in self.lines().take_while(|line| line.0 <= last) {
            lines.entry(number).and_modify(|slot| *slot = Some(line));
        }
        for diagnostic in &mut diagnostics {
            diagnostic.set_excerpts(&|position| Excerpt::of(lines[&position.line]?, position.column));
        }
        diagnostics.into_iter().collect()
    }
}
