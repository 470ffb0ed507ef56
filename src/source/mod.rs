//! Program text, and excerpts of it for diagnostics.

pub(crate) mod recognize;

use std::fmt::Write as _;
use std::path::Path;

use chainrt_dialect::{Blob, Module, Position};

use crate::error::{Diagnostic, Diagnostics, Error, Excerpt, Result};
use crate::memory::mapping;
use crate::verify::verify;
use crate::{crt, files, mlir, syntax};
use recognize::Found;

/// The text or the compiled form of a program, or a TensorFlow model, with the name that diagnostics give it.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    text: String,
    /// The line of the file at which `text` starts.
    first_line: u32,
    /// The bytes of a `.crt` file, which has no text.
    pub(crate) compiled: Option<Blob>,
    /// A SavedModel or a `GraphDef`, which has no text either.
    pub(crate) model: Option<Found>,
}

impl Source {
    /// Text that is already in memory.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        let mut text = text.into();
        if text.starts_with('\u{feff}') {
            text.drain(..'\u{feff}'.len_utf8());
        }
        // With lines that end in a lone CR, the first comment would swallow the file.
        if !text.contains('\n') && text.contains('\r') {
            text = text.replace('\r', "\n");
        }
        Self { name: name.into(), text, first_line: 1, compiled: None, model: None }
    }

    /// Reads a file: MLIR text, a compiled program or a `GraphDef`. They are told apart by content. It also takes a
    /// SavedModel's folder, or the `saved_model.pb` in it.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if let Some(source) = Self::of_saved_model(path, false)? {
            return Ok(source);
        }
        Self::from_bytes(path.display().to_string(), files::read(path)?)
    }

    /// As [`Self::read`], but a compiled program or a checkpoint is mapped, so that its weights are not copied.
    ///
    /// Writing the file afterwards changes nothing that was made from it. A mapped file is leased, so that Linux holds
    /// a writer up until the file has been copied into memory. One that cannot be leased is read: another user's, one
    /// on a network, or any on another system. If there is no memory for the copy, or the process is stopped for as
    /// long as a writer waits (45 seconds), the process ends with an error. A forked child must load its own.
    pub fn map(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if let Some(source) = Self::of_saved_model(path, true)? {
            return Ok(source);
        }
        match mapping::map(path).filter(|blob| crt::is_compiled(blob)) {
            Some(blob) => Ok(Self::of_compiled(path.display().to_string(), blob)),
            None => Self::read(path),
        }
    }

    /// Ends the process now if a file that [`Self::map`] has mapped was overwritten while the process was stopped. When
    /// it returns, every result so far comes from the right weights.
    pub fn check_mapped_files() {
        mapping::check_all();
    }

    fn of_saved_model(path: &Path, may_map: bool) -> Result<Option<Self>> {
        let name = path.display().to_string();
        let model =
            recognize::saved_model_at(path, may_map).map_err(|message| refusal(&name, Position::default(), message))?;
        Ok(model.is_some().then(|| Self { model, ..Self::new(name, "") }))
    }

    fn of_compiled(name: String, blob: Blob) -> Self {
        Self { compiled: Some(blob), ..Self::new(name, "") }
    }

    /// Takes a compiled program, a `GraphDef`, or UTF-8. As in MLIR, comments and strings may hold other bytes too.
    ///
    /// With the `mlir` feature it also takes MLIR bytecode; the text is then its generic form, with locations.
    pub fn from_bytes(name: impl Into<String>, bytes: Vec<u8>) -> Result<Self> {
        let name = name.into();
        if crt::is_compiled(&bytes) {
            return Ok(Self::of_compiled(name, Blob::new(bytes)));
        }
        if let Some(message) = recognize::foreign_model(&name, &bytes) {
            return Err(refusal(&name, Position::default(), message));
        }
        if let Some(kind) = recognize::graph_def_kind(&name, &bytes).filter(|_| foreign_format(&bytes).is_none()) {
            return Ok(Self { model: Some(kind(bytes.into())), ..Self::new(name, "") });
        }
        let bytes = if mlir::is_bytecode(&bytes) { mlir::text_of_bytecode(&name, &bytes)? } else { bytes };
        if let Some(message) = foreign_format(&bytes) {
            return Err(refusal(&name, Position { line: 1, column: 1 }, message));
        }
        Ok(Self::new(name, String::from_utf8(bytes).unwrap_or_else(|error| escape_invalid(error.as_bytes(), "\\"))))
    }

    /// The name that diagnostics show.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text, without a byte-order mark.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The parts between `// -----` lines. Their diagnostics keep the line numbers of the whole.
    pub fn split(&self) -> Vec<Source> {
        if self.compiled.is_some() || self.model.is_some() {
            return vec![self.clone()];
        }
        let mut parts = vec![Self { first_line: self.first_line, ..Self::new(&self.name, "") }];
        for (number, line) in (self.first_line..).zip(self.text.split_inclusive('\n')) {
            if line.trim() == "// -----" {
                parts.push(Self { first_line: number + 1, ..Self::new(&self.name, "") });
            } else if let Some(part) = parts.last_mut() {
                part.text.push_str(line);
            }
        }
        parts
    }

    pub(crate) fn parse(&self, allow_unregistered_dialects: bool) -> Result<Module> {
        syntax::parse(&self.name, &self.text, self.first_line, allow_unregistered_dialects)
            .map_err(|faults| self.refuse(faults))
    }

    pub(crate) fn parse_verified(&self, allow_unregistered_dialects: bool) -> Result<Module> {
        let module = self.parse(allow_unregistered_dialects)?;
        verify(&module, allow_unregistered_dialects, false).map_err(|faults| self.refuse(faults))?;
        Ok(module)
    }

    /// The error of a program with these faults.
    pub(crate) fn refuse(&self, faults: Vec<Diagnostic>) -> Error {
        Error::Program(self.annotate(faults))
    }

    /// Each line with its number.
    pub(crate) fn lines(&self) -> impl Iterator<Item = (u32, &str)> {
        let mut start = 0;
        let ends = memchr::memchr_iter(b'\n', self.text.as_bytes()).chain([self.text.len()]);
        let lines = ends.map(move |end| &self.text[std::mem::replace(&mut start, end + 1)..end]);
        (self.first_line..=u32::MAX).zip(lines.map(|line| line.trim_end_matches('\r')))
    }

    /// A copy with long lines cut short: enough for excerpts, without the weights.
    pub(crate) fn abridged(&self) -> Self {
        const KEPT: usize = 400;
        let mut text = String::new();
        for (_, line) in self.lines() {
            text.push_str(&line[..line.floor_char_boundary(KEPT)]);
            text.push('\n');
        }
        Self { text, first_line: self.first_line, ..Self::new(&self.name, "") }
    }

    /// Gives each diagnostic, and each of its notes, the text at its position.
    pub(crate) fn annotate(&self, mut diagnostics: Vec<Diagnostic>) -> Diagnostics {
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

fn refusal(name: &str, position: Position, message: impl Into<String>) -> Error {
    Error::Program(Diagnostic::error(name, position, message).into())
}

/// What to tell someone whose file is recognisably not UTF-8 text.
pub(crate) fn foreign_format(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [1..=127, 0, 1..=127, 0, ..] | [0, 1..=127, 0, 1..=127, ..] => {
            Some("the file is UTF-16 text; save it as UTF-8")
        }
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Some("the file is a NumPy array, not a program"),
        [b'P', b'K', 3, 4, ..] => Some("the file is a zip or .npz archive, not a program"),
        [0x1F, 0x8B, ..] => Some("the file is compressed with gzip; unpack it first"),
        _ => None,
    }
}

/// Writes each byte that is not UTF-8 in hexadecimal after `prefix`.
/// Inside a string the escape means the same byte, in a comment it is harmless, and elsewhere both are errors.
pub(crate) fn escape_invalid(bytes: &[u8], prefix: &str) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "{prefix}{byte:02X}");
        }
    }
    text
}
