//! The flags that name passes, which run in the order that they are given.

use chainrt::Pass;
use clap::{Arg, ArgAction, ArgMatches, Command};

const PIPELINE: &str = "pass-pipeline";

pub struct Passes(pub Vec<Pass>);

impl clap::Args for Passes {
    fn augment_args(command: Command) -> Command {
        let passes = |name| {
            Arg::new(name).long(name).action(ArgAction::Append).value_parser(|text: &str| Pass::parse_pipeline(text))
        };
        let flag = |pass: Pass| passes(pass.name()).num_args(0).default_missing_value(pass.name()).help(pass.summary());
        let pipeline = passes(PIPELINE)
            .short('p')
            .value_name("PIPELINE")
            .help("Run a pipeline of passes in MLIR's syntax, such as builtin.module(func.func(canonicalize),cse)");
        command.args(Pass::all().map(flag)).arg(pipeline)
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
        let mut all: Vec<_> = Pass::all().map(Pass::name).chain([PIPELINE]).flat_map(given).collect();
        all.sort_by_key(|given| given.0);
        Ok(Self(all.into_iter().flat_map(|given| given.1).copied().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|passes| *self = passes)
    }
}
