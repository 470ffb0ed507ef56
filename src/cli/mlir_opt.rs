//! The flags of `mlir-opt` and `tf-tfrt-opt` that `opt` has no work of its own for, so that none is merely unknown.

use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Command};

/// Flags that ask for what `opt` does anyway, or that tune something which it does not have.
const WITHOUT_EFFECT: [&str; 7] = [
    "mlir-disable-threading",
    "mlir-print-ir-module-scope",
    "mlir-print-assume-verified",
    "mlir-print-op-on-diagnostic",
    "mlir-print-stacktrace-on-diagnostic",
    "mlir-disable-diagnostic-notes",
    "verify-region-info",
];

const PRINT_WITH_MLIR: &str = "pipe `opt --mlir-print-op-generic` into `mlir-opt --allow-unregistered-dialect` for it";
const RUN_WITH_MLIR: &str = "with the `mlir` feature, --mlir-pipeline runs MLIR's own passes";

/// Flags that are refused, each with what to do instead.
const REFUSED: [(&str, &str); 17] = [
    ("view-op-graph", "`chainrt graph` draws a function"),
    ("loop-invariant-code-motion", "--hoist-invariants does that for tfrt.while"),
    ("sccp", "constants are folded by the optimizer, whose result --print-plan shows"),
    ("remove-dead-values", "--canonicalize drops unused ops, and --symbol-dce unused functions"),
    ("symbol-privatize", RUN_WITH_MLIR),
    ("control-flow-sink", RUN_WITH_MLIR),
    ("topological-sort", RUN_WITH_MLIR),
    ("mlir-pass-pipeline-crash-reproducer", "`chainrt reduce` makes a small program that shows a fault"),
    ("mlir-print-ir-tree-dir", "--mlir-print-ir-after-all prints the same on stderr"),
    ("mlir-use-nameloc-as-prefix", "--keep-names prints the names that values have in the input"),
    ("no-implicit-module", "a program is always a builtin.module"),
    ("mlir-pretty-debuginfo", PRINT_WITH_MLIR),
    ("mlir-print-value-users", PRINT_WITH_MLIR),
    ("mlir-print-unique-ssa-ids", PRINT_WITH_MLIR),
    ("mlir-print-skip-regions", PRINT_WITH_MLIR),
    ("mlir-print-elementsattrs-with-hex-if-larger", PRINT_WITH_MLIR),
    ("mlir-elide-resource-strings-if-larger", PRINT_WITH_MLIR),
];

pub struct OtherFlags;

impl clap::Args for OtherFlags {
    fn augment_args(command: Command) -> Command {
        let names = WITHOUT_EFFECT.into_iter().chain(REFUSED.map(|(name, _)| name));
        let hidden =
            |name| Arg::new(name).long(name).hide(true).num_args(0..=1).require_equals(true).default_missing_value("");
        command.args(names.map(hidden))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for OtherFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        match REFUSED.iter().find(|(name, _)| matches.contains_id(name)) {
            Some((name, advice)) => {
                Err(clap::Error::raw(ErrorKind::InvalidValue, format!("--{name} is not supported; {advice}")))
            }
            None => Ok(Self),
        }
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(drop)
    }
}
