//! Telling a model from a program, and from the many things that look like a model.

use std::path::{Path, PathBuf};

use chainrt_syntax::Text;
use prost::bytes::Bytes;

/// The names of the file that holds the graphs, the usual one first.
pub const GRAPH_FILES: [&str; 2] = ["saved_model.pb", "saved_model.pbtxt"];

/// A model that has been recognised, but not read.
#[derive(Clone, Debug)]
pub enum ModelFile {
    SavedModel {
        /// The path of the model's graph, which is one of the [`GRAPH_FILES`].
        file: PathBuf,
        /// Whether the weights may stay in their files.
        may_map: bool,
    },
    GraphDef(Bytes),
    GraphDefText(Bytes),
    /// Text in TensorFlow's dialects, or StableHLO.
    Mlir(Text),
}

const EXPORT_FROM_KERAS: &str = "load it in Keras and call `model.export(\"folder\")`, which writes a SavedModel";

/// The SavedModel at `path`, which is its folder or its graph file. The error says what a folder holds instead.
pub fn saved_model_at(path: &Path, may_map: bool) -> Result<Option<ModelFile>, String> {
    let found = |file| Ok(Some(ModelFile::SavedModel { file, may_map }));
    if !path.is_dir() {
        let is_graph_file = path.file_name().is_some_and(|name| GRAPH_FILES.iter().any(|known| name == *known));
        return if is_graph_file { found(path.to_owned()) } else { Ok(None) };
    }
    let graph_file = |folder: &Path| GRAPH_FILES.iter().map(|name| folder.join(name)).find(|file| file.is_file());
    if let Some(file) = graph_file(path) {
        return found(file);
    }
    let children = path.read_dir().map_err(|error| format!("the folder cannot be read: {error}"))?;
    let mut children: Vec<PathBuf> = children.flatten().map(|child| child.path()).collect();
    children.sort();
    let has = |extensions: &[&str]| {
        children
            .iter()
            .any(|child| child.extension().is_some_and(|found| extensions.iter().any(|known| found == *known)))
    };
    let advice = if let Some(inner) = children.iter().rfind(|child| graph_file(child).is_some()) {
        format!("; there is one in {}", inner.display())
    } else if has(&["index", "ckpt"]) {
        "; it holds a checkpoint, which has weights but no graph: restore it in TensorFlow and call `tf.saved_model.save`".to_owned()
    } else if has(&["h5", "keras", "safetensors"]) {
        format!("; it holds weights without a TensorFlow graph: {EXPORT_FROM_KERAS}")
    } else {
        String::new()
    };
    Err(format!("the folder has no {}, so it is no SavedModel{advice}", GRAPH_FILES[0]))
}

/// Which kind of `GraphDef` a file is, if any.
pub fn graph_def_kind(name: &str, bytes: &[u8]) -> Option<fn(Bytes) -> ModelFile> {
    let start = &bytes[..bytes.len().min(4096)];
    let text = start.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(start);
    let is_code = |line: &&[u8]| !line.is_empty() && !line.starts_with(b"#");
    let first_line = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).find(is_code).unwrap_or_default();
    let opens = |field: &str| {
        let rest = first_line.strip_prefix(field.as_bytes()).map(<[u8]>::trim_ascii_start);
        matches!(rest, Some([b'{' | b'<' | b':', ..]))
    };
    // A binary graph starts with its first node, which starts with its name and then its op.
    let is_binary = || -> Option<bool> {
        let mut rest = start.strip_prefix(b"\x0A")?;
        prost::decode_length_delimiter(&mut rest).ok()?;
        rest = rest.strip_prefix(b"\x0A")?;
        let name_len = prost::decode_length_delimiter(&mut rest).ok()?;
        Some(*rest.get(name_len)? == 0x12)
    };
    if ["node", "library", "versions"].into_iter().any(opens) || name.ends_with(".pbtxt") {
        Some(ModelFile::GraphDefText)
    } else if is_binary() == Some(true) || name.ends_with(".pb") {
        Some(ModelFile::GraphDef)
    } else {
        None
    }
}

/// What to tell someone whose file is a model of another kind.
pub fn foreign_model(name: &str, bytes: &[u8]) -> Option<String> {
    let holds = |text: &str| memchr::memmem::find(&bytes[..bytes.len().min(1024)], text.as_bytes()).is_some();
    let (kind, advice) = match bytes {
        [0x89, b'H', b'D', b'F', ..] => {
            ("a Keras HDF5 model or its weights, with no TensorFlow graph", EXPORT_FROM_KERAS)
        }
        [b'P', b'K', 3, 4, ..] if name.ends_with(".keras") || holds("metadata.json") => {
            ("a Keras model, which holds layers and no TensorFlow graph", EXPORT_FROM_KERAS)
        }
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => {
            ("a TensorFlow Lite model", "run it with LiteRT, or give chainrt the SavedModel that it was converted from")
        }
        [8, 1, 0x12, ..] if !name.ends_with(".onnx") => {
            ("the graph of a SavedModel", "name it saved_model.pb, beside its folders `variables` and `assets`")
        }
        _ if name.ends_with(".onnx") || matches!(bytes, [8, 2..=31, 0x12 | 0x3A | 0x42, ..]) => {
            ("an ONNX model", "run it with ONNX Runtime, or give chainrt a SavedModel of it")
        }
        [0x0A, ..] if name.ends_with(".meta") => (
            "the MetaGraphDef of a checkpoint, which names no inputs or outputs",
            "restore it with `tf.compat.v1.train.import_meta_graph`, and call `tf.compat.v1.saved_model.simple_save`",
        ),
        _ if bytes.starts_with(b"version https://git-lfs") => {
            ("a Git LFS pointer", "fetch the real file with `git lfs pull`")
        }
        _ => return None,
    };
    Some(format!("the file is {kind}; {advice}"))
}
