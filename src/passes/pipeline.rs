//! The names of the passes, and MLIR's spelling of a list of passes: `builtin.module(func.func(canonicalize), cse)`.

use chainrt_core::error::{Error, Result};
use chainrt_dialect::suggest;

use super::Pass;

/// Each pass with its name and its summary, in the order of the enum.
const PASSES: [(Pass, &str, &str); 9] = [
    (
        Pass::Canonicalize,
        "canonicalize",
        "Remove needless conversions and unused pure ops, and move constants to the top",
    ),
    (Pass::Cse, "cse", "Eliminate common subexpressions: equal pure ops become one"),
    (Pass::Inline, "inline", "Replace each tfrt.call by its callee's ops"),
    (Pass::SymbolDce, "symbol-dce", "Drop unused private functions"),
    (Pass::RepairChains, "repair-chains", "Add the fewest chain edges that order racing ops as the text does"),
    (
        Pass::RelaxChains,
        "relax-chains",
        "Split one long chain into a chain for each resource, so that more ops can run at once",
    ),
    (
        Pass::HoistInvariants,
        "hoist-invariants",
        "Move the ops that every iteration of a loop repeats to a preheader, as the optimizer does",
    ),
    (
        Pass::OutlineRegions,
        "outline-regions",
        "Gather the ops that the optimizer compiles together into chainrt.region ops",
    ),
    (Pass::StripDebuginfo, "strip-debuginfo", "Make the location of every op unknown"),
];

impl Pass {
    /// Every pass.
    pub fn all() -> impl Iterator<Item = Self> {
        PASSES.iter().map(|&(pass, ..)| pass)
    }

    /// The pass's name in a pipeline, such as `symbol-dce`.
    pub fn name(self) -> &'static str {
        PASSES[self as usize].1
    }

    /// One line on what the pass does.
    pub fn summary(self) -> &'static str {
        PASSES[self as usize].2
    }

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
    if let Some(pass) = Pass::all().find(|pass| pass.name() == name.trim_end_matches("{}")) {
        return Ok(pass);
    }
    if name.contains('{') {
        return Err(format!("'{name}' has options, and no pass here takes any"));
    }
    let hint = suggest::hint(name, Pass::all().map(Pass::name));
    Err(format!("'{name}' does not refer to a registered pass{hint}"))
}
