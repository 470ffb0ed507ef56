//! The tools for people who write the dialect: `fmt`, `check --fix`, `lsp`, `reduce`, and the flags of `mlir-opt`.

#[path = "../common/mod.rs"]
mod common;
mod editor;
mod fixes;
mod formatting;
mod generator;
mod opt;
mod properties;
mod reduce;
mod server;

use chainrt::document::{Document, DocumentOptions};

fn document(text: impl Into<String>) -> Document {
    Document::new("test.mlir", text, &DocumentOptions::default())
}

/// The messages of a document's errors and warnings.
fn messages(document: &Document) -> Vec<String> {
    document.diagnostics().iter().map(|diagnostic| diagnostic.message().to_owned()).collect()
}

/// The short programs under `examples/`, each with its path.
fn examples() -> Vec<(String, String)> {
    let folders = ["examples", "examples/parameter_server"].map(|folder| std::fs::read_dir(folder).unwrap());
    let paths = folders.into_iter().flatten().map(|entry| entry.unwrap().path().display().to_string());
    let programs = paths.filter(|path| path.ends_with(".mlir"));
    programs
        .chain(["examples/digits/model.mlir".to_owned()])
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}
