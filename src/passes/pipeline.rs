//! MLIR's spelling of a list of passes: `builtin.module(func.func(canonicalize), cse)`.

use chainrt_core::error::{Error, Result};
use chainrt_dialect::suggest;

use super::Pass;

const NAMES: [(&str, Pass); 6] = [
    ("canonicalize", Pass::Canonicalize),
    ("cse", Pass::Cse),
    ("inline", Pass::Inline),
    ("symbol-dce", Pass::SymbolDce),
    ("repair-chains", Pass::RepairChains),
    ("relax-chains", Pass::RelaxChains),
];

impl Pass {
    /// The passes of a `--pass-pipeline`, in order. The anchors `builtin.module`, `func.func` and `any` are known.
    pub fn parse_pipeline(pipeline: &str) -> Result<Vec<Self>> {
        let refuse = |reason: String| Error::Invalid(format!("in the pass pipeline {pipeline:?}: {reason}"));
        let (mut anchors, mut passes) = (Vec::new(), Vec::new());
        for piece in pipeline.split_inclusive(['(', ')', ',']) {
            let name = piece.trim_end_matches(['(', ')', ',']).trim();
            if piece.ends_with('(') {
                if !["builtin.module", "func.func", "any"].contains(&name) {
                    return Err(refuse(format!("'{name}' is not builtin.module, func.func or any")));
                }
                anchors.push(name);
                continue;
            }
            match NAMES.iter().find(|known| known.0 == name.trim_end_matches("{}")) {
                Some((_, Self::Inline | Self::SymbolDce)) if anchors.contains(&"func.func") => {
                    return Err(refuse(format!("'{name}' runs on a module, not on a function")));
                }
                Some(known) => passes.push(known.1),
                None if name.is_empty() => {}
                None if name.contains('{') => {
                    return Err(refuse(format!("'{name}' has options, and no pass here takes any")));
                }
                None => {
                    return Err(refuse(format!(
                        "'{name}' does not refer to a registered pass{}",
                        suggest::hint(name, NAMES.map(|known| known.0))
                    )));
                }
            }
            if piece.ends_with(')') && anchors.pop().is_none() {
                return Err(refuse("there is a ')' too many".to_owned()));
            }
        }
        if anchors.is_empty() { Ok(passes) } else { Err(refuse("a ')' is missing".to_owned())) }
    }
}
