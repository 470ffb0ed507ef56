//! The flags that choose the optimiser's rewrites, and those that say what to plan for.

use chainrt::{Device, LoadOptions, Module, PlanOptions, Program, Rewrite};

use super::inputs::parse_shape;
use super::{Outcome, entry};

#[derive(clap::Args)]
pub struct Rewrites {
    /// Leave out one of the optimizer's rewrites, which `opt --list-rewrites` lists; repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = |name: &str| name.parse::<Rewrite>())]
    disable_rewrite: Vec<Rewrite>,
}

impl Rewrites {
    pub(super) fn load_options(&self) -> LoadOptions {
        let mut options = LoadOptions::default();
        options.disabled_rewrites.clone_from(&self.disable_rewrite);
        options
    }
}

#[derive(clap::Args)]
pub struct Planning {
    /// The shape of an input of the plan; the sizes of the other inputs stay symbolic
    #[arg(long, value_name = "NAME=1x224x224x3", requires = "plan", value_parser = named_shape)]
    shape: Vec<(String, Vec<usize>)>,
    #[command(flatten)]
    pub rewrites: Rewrites,
}

fn named_shape(spec: &str) -> Result<(String, Vec<usize>), &'static str> {
    parse_shape(spec).map(|(name, shape)| (name.to_owned(), shape)).map_err(|_| "expected NAME=1x224x224x3")
}

/// A program, and what to plan of it.
pub(super) struct Planned {
    pub program: Program,
    pub entry: String,
    pub options: PlanOptions,
}

impl Planning {
    pub(super) fn prepare(&self, module: Module, entry: Option<&str>, device: Option<Device>) -> Outcome<Planned> {
        let program = Program::new(module, &self.rewrites.load_options())?;
        let signature = match entry {
            Some(name) => program.function(name.trim_start_matches('@'))?,
            None => entry::default_entry(&program, &[])?,
        };
        let mut options = PlanOptions::default();
        options.device = device;
        options.shapes.clone_from(&self.shape);
        Ok(Planned { entry: signature.name().to_owned(), program, options })
    }
}
