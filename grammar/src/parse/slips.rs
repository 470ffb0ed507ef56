//! Hints for what people write by habit from Python or from TensorFlow's text format, and the edits that mend it.

use chainrt_dialect::Op;
use chainrt_dialect::ops::Syntax;

use super::{Parser, SyntaxError, error_at};
use crate::spans::Edit;
use crate::tokens::{self, Kind};

/// The error for a word at `offset` that stands where a type or an attribute's value was `expected`.
pub(super) fn bare_word(text: &str, offset: usize, expected: &str) -> Option<Box<SyntaxError>> {
    let wants_value = expected.contains("an attribute value");
    if !wants_value && !expected.contains("a type") {
        return None;
    }
    let word = tokens::within(text, offset..text.len()).next()?;
    let follows_equals = text[..offset].trim_end_matches([' ', '\t']).ends_with('=');
    let right = match word.text {
        "True" if wants_value => Some("true".to_owned()),
        "False" if wants_value => Some("false".to_owned()),
        name => dtype_spelling(name),
    };
    match right {
        Some(right) => {
            let error = error_at(offset, format!("{expected}; '{}' is written '{right}'", word.text));
            Some(error.with_fix(Some(Edit::replace(word.span(), right))))
        }
        None if wants_value && follows_equals && (word.kind == Kind::Word || word.text == "'") => {
            Some(error_at(offset, format!("{expected}; a string is written in double quotes")))
        }
        None => None,
    }
}

/// How the dialect writes the dtype that Python calls `tf.float32`, and a `GraphDef` calls `DT_FLOAT`.
fn dtype_spelling(word: &str) -> Option<String> {
    let lowercase = word.get(..32).unwrap_or(word).to_ascii_lowercase();
    let name = ["tf.", "np.", "dt_"].iter().find_map(|prefix| lowercase.strip_prefix(prefix)).unwrap_or(&lowercase);
    Some(match name {
        "float" | "float32" => "f32".to_owned(),
        "double" | "float64" => "f64".to_owned(),
        "half" | "float16" => "f16".to_owned(),
        "bfloat16" => "bf16".to_owned(),
        "bool" => "i1".to_owned(),
        "complex64" => "complex<f32>".to_owned(),
        "complex128" => "complex<f64>".to_owned(),
        "int8" | "int16" | "int32" | "int64" | "uint8" | "uint16" | "uint32" | "uint64" => name.replace("int", "i"),
        "u8" | "u16" | "u32" | "u64" => name.replace('u', "ui"),
        "string" | "resource" | "variant" | "qint8" | "qint16" | "qint32" | "quint8" | "quint16" => {
            format!("!corert.{name}")
        }
        _ => return None,
    })
}

impl Parser<'_> {
    /// The error for an op that is given `provided` names for another number of results. The op starts at `start`, and
    /// has just been read.
    pub(super) fn wrong_result_count(&self, start: usize, op: Op, provided: usize) -> Box<SyntaxError> {
        let defined = self.module[op].results.len();
        let message = format!("operation defines {defined} results but was provided {provided} to bind");
        let tokens: Vec<_> = tokens::within(self.text, start..self.cursor).collect();
        let is_generic =
            tokens.windows(2).find(|pair| pair[0].text == "=").is_some_and(|pair| pair[1].kind == Kind::String);
        let counts_results = |syntax| matches!(syntax, Syntax::Execute | Syntax::CoreExecute | Syntax::BatchFunction);
        let Some(def) = self.module[op].def.filter(|def| !is_generic && counts_results(def.syntax)) else {
            return error_at(start, message);
        };
        let chains = def.fixed_results();
        if chains > 0 && provided + chains == defined {
            return error_at(start, format!("{message}; its first result is a chain, which needs a name too"));
        }
        let count = provided.saturating_sub(chains);
        let hint = format!("{message}; the number of tensors that it gives is written at its end, as ': {count}'");
        // Only a count that is missing is surely the slip. One that is written may be right, and the names wrong.
        let end = tokens.last().filter(|last| last.closes() && self.module[op].location.stated.is_none());
        error_at(start, hint).with_fix(end.map(|last| Edit::insert(last.end(), format!(" : {count}"))))
    }
}
