//! MLIR's spelling of a list of passes: `builtin.module(func.func(canonicalize), cse)`.

use chainrt_core::error::{Error, Result};
use chainrt_dialect::suggest;

use super::Pass;

const NAMES: [(&str, Pass); 8] = [
    ("canonicalize", Pass::Canonicalize),
    ("cse", Pass::Cse),
    ("inline", Pass::Inline),
    ("symbol-dce", Pass::SymbolDce),
    ("repair-chains", Pass::RepairChains),
    ("relax-chains", Pass::RelaxChains),
    ("hoist-invariants", Pass::HoistInvariants),
    ("outline-regions", Pass::OutlineRegions),
];

impl Pass {
    /// The passes of a `--pass-pipeline`, in order. The anchors `builtin.module`, `func.func` and `any` are known.
    pub fn parse_pipeline(pipeline: &str) -> Result<Vec<Self>> {
        parse(pipeline).map_err(|reason| Error::Invalid(format!("in the pass pipeline {pipeline:?}: {reason}")))
    }
}

fn parse(pipeline: &str) -> Result<Vec<Pass>, String> {
    const DELIMITERS: [char; 3] = ['(', ')', ','];
    let mut open_anchors = Vec::new();
    let mut passes = Vec::new();
    // Each piece is a name, perhaps empty, with the delimiter after it.
    for piece in pipeline.split_inclusive(DELIMITERS) {
        let name = piece.trim_end_matches(DELIMITERS).trim();
        if piece.ends_with('(') {
            if !["builtin.module", "func.func", "any"].contains(&name) {
                return Err(format!("'{name}' is not builtin.module, func.func or any"));
            }
            open_anchors.push(name);
        } else if !name.is_empty() {
            let pass = pass_named(name)?;
            if matches!(pass, Pass::Inline | Pass::SymbolDce) && open_anchors.contains(&"func.func") {
                return Err(format!("'{name}' runs on a module, not on a function"));
            }
            passes.push(pass);
        }
        if piece.ends_with(')') && open_anchors.pop().is_none() {
            return Err("there is a ')' too many".to_owned());
        }
    }
    if open_anchors.is_empty() { Ok(passes) } else { Err("a ')' is missing".to_owned()) }
}

/// The name may be followed by an empty list of options.
fn pass_named(name: &str) -> Result<Pass, String> {
    if let Some(&(_, pass)) = NAMES.iter().find(|&&(known, _)| known == name.trim_end_matches("{}")) {
        return Ok(pass);
    }
    if name.contains('{') {
        return Err(format!("'{name}' has options, and no pass here takes any"));
    }
    let hint = suggest::hint(name, NAMES.map(|(known, _)| known));
    Err(format!("'{name}' does not refer to a registered pass{hint}"))
}
