//! Rewrites of the IR, with the names and the effects of MLIR's passes.

mod canonicalize;
mod cse;
mod gradient;
mod hoist;
mod inline;
mod outline;
mod pipeline;
mod prune;
mod pure_kernels;
mod quantize;
mod relax_chains;
pub(crate) mod repair_chains;
pub(crate) mod rewrite;

use chainrt_dialect::conventions::initialization_rank;
use chainrt_dialect::views::is_private;
use chainrt_dialect::{AttrData, LocationData, Module, Op};

use crate::analysis::calls::{CallGraph, scopes};
use crate::program::Kernels;
use crate::{LoadOptions, Rewrite};

pub(crate) use gradient::add_gradient;
pub(crate) use prune::prune;
pub use quantize::{Precision, QuantizeOptions, QuantizeReport};

/// A rewrite of a [`Module`](crate::Module).
///
/// Every result, variable and printed line that a program can give after a pass, it could give before. As in MLIR,
/// the first three drop ops that change nothing and whose results are not used, and with them any error that such an
/// op would have reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pass {
    /// Removes needless conversions and merges, shares equal constants, and moves them to the top.
    Canonicalize,
    /// Shares equal pure ops.
    Cse,
    /// Replaces each `tfrt.call` by its callee's ops, canonicalizes, and drops private functions that are left unused.
    Inline,
    /// Drops the private functions that neither a public function nor an initializer leads to.
    SymbolDce,
    /// Adds the fewest chain edges that order racing ops as the text does, and that make the returned chain wait.
    RepairChains,
    /// Turns one long chain into a chain for each resource. Prints and unknown effects keep their order.
    RelaxChains,
    /// Moves the pure ops that are the same on every iteration of a loop to a preheader.
    HoistInvariants,
    /// Gathers the pure ops that the optimiser compiles together into `chainrt.region`s.
    OutlineRegions,
    /// Makes the location of every op and argument unknown.
    StripDebuginfo,
}

impl Pass {
    pub(crate) fn run(self, module: &mut Module) {
        match self {
            Self::Canonicalize => canonicalize::run(module),
            Self::Cse => cse::run(module),
            Self::Inline => {
                inline::run(module);
                Self::Canonicalize.run(module);
                Self::SymbolDce.run(module);
            }
            Self::RepairChains => in_each_scope(module, repair_chains::run),
            Self::RelaxChains => in_each_scope(module, relax_chains::run),
            Self::HoistInvariants => hoist::run(module, Kernels::built_in()),
            Self::OutlineRegions => outline::run(module, Kernels::built_in()),
            Self::StripDebuginfo => strip_locations(module),
            Self::SymbolDce => in_each_scope(module, drop_unused_symbols),
        }
    }
}

/// Runs the passes that prepare a module for the optimiser.
pub(crate) fn optimize(module: &mut Module, options: &LoadOptions) {
    let allows = |rewrite| !options.disabled_rewrites.contains(&rewrite);
    if allows(Rewrite::LOOK_AHEAD) {
        hoist::mark_look_aheads(module, &options.kernels);
    }
    if allows(Rewrite::HOIST_INVARIANTS) {
        hoist::run(module, &options.kernels);
    }
    outline::run(module, &options.kernels);
}

fn in_each_scope(module: &mut Module, pass: fn(&mut Module, Op)) {
    for scope in scopes(module) {
        pass(module, scope);
    }
}

fn drop_unused_symbols(module: &mut Module, scope: Op) {
    let is_root =
        |op| !is_private(module, op) || !module[op].results.is_empty() || initialization_rank(module, op).is_some();
    let live = CallGraph::of(module, scope).reachable(is_root);
    if let Some(body) = module.body(scope) {
        module[body].ops.retain(|op| live.contains(op));
    }
}

/// Positions in the text stay, so that later diagnostics can still be found.
fn strip_locations(module: &mut Module) {
    let unknown = Some(module.intern_attr(AttrData::Location(LocationData::Unknown)));
    for op in module.walk(module.root).collect::<Vec<_>>() {
        module[op].location.stated = unknown;
    }
    for block in rewrite::blocks(module, module.root) {
        module[block].argument_locations.iter_mut().for_each(|location| location.stated = unknown);
    }
}
