//! The formats that commands write, so that none is written under the extension of another.

use std::path::Path;

use super::{Failure, Outcome};

/// The extensions that tell people and programs what a file holds. Any other, such as `.tmp` or `.ckpt`, says nothing.
const KNOWN_EXTENSIONS: &str = "\
    crt mlir mlirbc npy npz svg dot gv json txt zip \
    csv tsv jsonl ndjson xml yaml yml toml md html htm xls xlsx ods parquet arrow feather avro orc tfrecord sqlite db \
    pb pbtxt textproto bef onnx tflite keras h5 hdf5 safetensors gguf pt pth pkl pickle mat rds nc \
    png jpg jpeg gif bmp tif tiff webp pdf ps eps wav mp3 flac ogg mp4 gz tgz bz2 xz zst tar 7z \
    py rs c cc cpp h ll bc so wasm";

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Array,
    Archive,
    Compiled,
    MlirText,
    MlirBytecode,
    Listing,
    Trace,
    Json,
}

impl Format {
    /// What a message calls the format, and its extensions, the usual one first.
    fn description(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Array => ("a NumPy array", &["npy"]),
            Self::Archive => ("a NumPy archive", &["npz", "zip"]),
            Self::Compiled => ("a compiled program", &["crt"]),
            Self::MlirText => ("MLIR text", &["mlir", "txt"]),
            Self::MlirBytecode => ("MLIR bytecode", &["mlirbc", "bc"]),
            Self::Listing => ("a listing", &["txt"]),
            Self::Trace => ("a trace in JSON", &["json"]),
            Self::Json => ("JSON", &["json"]),
        }
    }

    /// The format that the extension of `path` names, or the first of `formats` if it names no format at all.
    pub(super) fn choose(path: &Path, formats: &[Self]) -> Outcome<Self> {
        let extension = extension_of(path);
        if !KNOWN_EXTENSIONS.split(' ').any(|known| known == extension) {
            return Ok(formats[0]);
        }
        if let Some(&format) = formats.iter().find(|format| format.description().1.contains(&&*extension)) {
            return Ok(format);
        }
        let describe = |format: &Self| format!("{} (.{})", format.description().0, format.description().1[0]);
        let offered = formats.iter().map(describe).collect::<Vec<_>>().join(" or ");
        Err(Failure::Usage(format!("{} names a .{extension} file, but what is written is {offered}", path.display())))
    }

    /// Refuses a `path` whose extension names another format.
    pub(super) fn check(self, path: &Path) -> Outcome {
        Self::choose(path, &[self]).map(drop)
    }
}

/// The extension in lower case, or nothing.
pub(super) fn extension_of(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}
