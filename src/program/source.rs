//! Program text, and excerpts of it for diagnostics.

use std::path::Path;

use chainrt_core::error::{Diagnostic, Error, Result};
use chainrt_core::files;
use chainrt_core::memory::mapping;
use chainrt_dialect::{Blob, Position};
use chainrt_import::{ModelFile, recognize};
use chainrt_syntax::encoding::{escape_invalid, foreign_format};
use chainrt_syntax::{PrintOptions, Text, bytecode, crt, print};

/// The text or the compiled form of a program, or a TensorFlow model, with the name that diagnostics give it.
#[derive(Clone, Debug)]
pub struct Source {
    /// The source's name, and its text if the content is text.
    pub(crate) text: Text,
    pub(crate) content: Content,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Text,
    /// The bytes of a `.crt` file.
    Compiled(Blob),
    Model(ModelFile),
}

impl Source {
    /// Text that is already in memory.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::of_text(Text::new(name, text))
    }

    fn of_text(text: Text) -> Self {
        Self { text, content: Content::Text }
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
        Ok(model.map(|model| Self { content: Content::Model(model), ..Self::new(name, "") }))
    }

    fn of_bytecode(name: String, bytes: &[u8]) -> Result<Self> {
        let module =
            bytecode::read(&name, bytes).map_err(|error| refusal(&name, Position::default(), error.to_string()))?;
        let mut options = PrintOptions::default();
        options.generic = true;
        options.locations = true;
        let mut text = Vec::new();
        print(&module, &options, &mut text).expect("writing to memory cannot fail");
        Ok(Self::of_utf8(name, text))
    }

    fn of_utf8(name: String, bytes: Vec<u8>) -> Self {
        Self::new(name, String::from_utf8(bytes).unwrap_or_else(|error| escape_invalid(error.as_bytes(), "\\")))
    }

    fn of_compiled(name: String, blob: Blob) -> Self {
        Self { content: Content::Compiled(blob), ..Self::new(name, "") }
    }

    /// Takes a compiled program, a `GraphDef`, or UTF-8. As in MLIR, comments and strings may hold other bytes too.
    ///
    /// It also takes MLIR bytecode; the text is then its generic form, with locations.
    pub fn from_bytes(name: impl Into<String>, bytes: Vec<u8>) -> Result<Self> {
        let name = name.into();
        if crt::is_compiled(&bytes) {
            return Ok(Self::of_compiled(name, Blob::new(bytes)));
        }
        if bytecode::is_bytecode(&bytes) {
            return Self::of_bytecode(name, &bytes);
        }
        if let Some(message) = recognize::foreign_model(&name, &bytes) {
            return Err(refusal(&name, Position::default(), message));
        }
        if let Some(kind) = recognize::graph_def_kind(&name, &bytes).filter(|_| foreign_format(&bytes).is_none()) {
            return Ok(Self { content: Content::Model(kind(bytes.into())), ..Self::new(name, "") });
        }
        if let Some(message) = foreign_format(&bytes) {
            return Err(refusal(&name, Position { line: 1, column: 1 }, message));
        }
        Ok(Self::of_utf8(name, bytes))
    }

    /// The name that diagnostics show.
    pub fn name(&self) -> &str {
        self.text.name()
    }

    /// Whether this is MLIR, and neither a compiled program nor a SavedModel or `GraphDef`.
    pub fn is_text(&self) -> bool {
        matches!(self.content, Content::Text)
    }

    /// Whether this is StableHLO, which has to be imported before anything can be said of it.
    pub fn is_stablehlo(&self) -> bool {
        chainrt_import::is_stablehlo_text(self.text().as_bytes())
    }

    /// The text, without a byte-order mark.
    pub fn text(&self) -> &str {
        self.text.as_str()
    }

    /// The parts between `// -----` lines. Their diagnostics keep the line numbers of the whole.
    pub fn split(&self) -> Vec<Source> {
        match self.content {
            Content::Text => self.text.split().into_iter().map(Self::of_text).collect(),
            _ => vec![self.clone()],
        }
    }
}

/// The error of a program with these faults.
pub(crate) fn refuse(text: &Text, faults: Vec<Diagnostic>) -> Error {
    Error::Program(text.annotate(faults))
}

fn refusal(name: &str, position: Position, message: impl Into<String>) -> Error {
    Error::Program(Diagnostic::error(name, position, message).into())
}
