//! The flags that name passes, which run in the order that they are given.

use chainrt::Pass;
use clap::{Arg, ArgAction, ArgMatches, Command};

const FLAGS: [(&str, &str); 8] = [
    ("canonicalize", "Remove needless conversions and unused pure ops, and move constants to the top"),
    ("cse", "Eliminate common subexpressions: equal pure ops become one"),
    ("inline", "Replace each tfrt.call by its callee's ops"),
    ("symbol-dce", "Drop unused private functions"),
    ("repair-chains", "Add the fewest chain edges that order racing ops as the text does"),
    ("relax-chains", "Split one long chain into a chain for each resource, so that more ops can run at once"),
    ("hoist-invariants", "Move the ops that every iteration of a loop repeats to a preheader, as the optimizer does"),
    ("outline-regions", "Gather the ops that the optimizer compiles together into chainrt.region ops"),
];
const PIPELINE: &str = "pass-pipeline";

pub struct Passes(pub Vec<Pass>);

impl clap::Args for Passes {
    fn augment_args(command: Command) -> Command {
        let passes = |name| {
            Arg::new(name).long(name).action(ArgAction::Append).value_parser(|text: &str| Pass::parse_pipeline(text))
        };
        let flags = FLAGS.map(|(name, help)| passes(name).num_args(0).default_missing_value(name).help(help));
        let pipeline = passes(PIPELINE)
            .value_name("PIPELINE")
            .help("Run a pipeline of passes in MLIR's syntax, such as builtin.module(func.func(canonicalize),cse)");
        command.args(flags).arg(pipeline)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Passes {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |name| {
            matches
                .indices_of(name)
                .into_iter()
                .flatten()
                .zip(matches.get_many::<Vec<Pass>>(name).into_iter().flatten())
        };
        let mut all: Vec<_> = FLAGS.iter().map(|flag| flag.0).chain([PIPELINE]).flat_map(given).collect();
        all.sort_by_key(|given| given.0);
        Ok(Self(all.into_iter().flat_map(|given| given.1).copied().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|passes| *self = passes)
    }
}
