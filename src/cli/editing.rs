//! What the commands that change a file in place share.

use std::path::Path;

use chainrt::document::{Document, DocumentOptions};
use chainrt::{Error, Source};

use super::{Failure, Outcome, is_standard_stream, read_stdin, write_output};

/// Reads MLIR text with every byte kept. Other files get the message that any command would give for them.
pub(super) fn read_document(path: &Path, options: &DocumentOptions) -> Outcome<Document> {
    let (name, bytes) = if is_standard_stream(path) {
        ("<stdin>".to_owned(), read_stdin()?)
    } else {
        (path.display().to_string(), std::fs::read(path).map_err(Error::reading(path))?)
    };
    if !Source::from_bytes(&name, bytes.clone())?.is_text() {
        return Err(Failure::Input(format!("{name} is not MLIR text, so it cannot be edited")));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let line =
            1 + error.as_bytes()[..error.utf8_error().valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        Failure::Input(format!("{name} is not UTF-8 on line {line}; save it as UTF-8 to have it edited"))
    })?;
    Ok(Document::new(name, text, options))
}

/// Writes the new text where the old came from. A file that would not change is not touched.
pub(super) fn write_back(path: &Path, old: &str, new: &str) -> Outcome {
    if old == new && !is_standard_stream(path) {
        Ok(())
    } else {
        write_output(path, |out| out.write_all(new.as_bytes()))
    }
}
