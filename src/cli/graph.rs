//! `chainrt graph`

use std::path::PathBuf;

use chainrt::{DrawOptions, LoadOptions, Module, Program};

use super::devices::Assumptions;
use super::formats::extension_of;
use super::loading::Importing;
use super::planning::Planning;
use super::{Failure, Outcome, entry, is_standard_stream, read_source, write_output};

#[derive(clap::Args)]
pub struct Graph {
    /// The program or TensorFlow model to draw; - is stdin
    file: PathBuf,
    /// The function to draw [default: the only entry, or serving_default]
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// The .svg or .dot file to write; - writes DOT to stdout
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Most boxes for ops in the picture; past that, ops whose names begin alike are folded into one box
    #[arg(long, value_name = "N", default_value_t = DrawOptions::default().max_nodes)]
    max_nodes: usize,
    /// Give each op whose name contains SCOPE a box of its own, even past --max-nodes
    #[arg(long, value_name = "SCOPE")]
    unfold: Vec<String>,
    /// Draw the kernels that the optimizer makes, under the names that `run --profile` and `opt --print-plan` give them
    #[arg(long)]
    plan: bool,
    #[command(flatten)]
    planning: Planning,
    #[command(flatten)]
    placement: Assumptions,
    #[command(flatten)]
    importing: Importing,
}

impl Graph {
    pub(super) fn execute(self) -> Outcome {
        let is_svg = match &*extension_of(&self.output) {
            "svg" => true,
            "dot" | "gv" => false,
            _ if is_standard_stream(&self.output) => false,
            _ => return Err(Failure::Usage(format!("{} must end in .svg or .dot", self.output.display()))),
        };
        let module = self.importing.module(read_source(&self.file)?, &[])?;
        let mut options = DrawOptions::default();
        options.max_nodes = self.max_nodes;
        options.unfolded = self.unfold;
        options.assumptions = self.placement.lint_options();
        let drawing = if self.plan {
            let planned = self.planning.prepare(module, self.entry.as_deref(), Some(options.assumptions.device))?;
            planned.program.draw_plan(&planned.entry, &planned.options, &options)?
        } else {
            module.draw(&function_to_draw(&module, self.entry.as_deref())?, &options)?
        };
        let text = if is_svg { drawing.to_svg()? } else { drawing.to_dot() };
        write_output(&self.output, |out| out.write_all(text.as_bytes()))
    }
}

fn function_to_draw(module: &Module, entry: Option<&str>) -> Outcome<String> {
    if let Some(name) = entry {
        return Ok(name.trim_start_matches('@').to_owned());
    }
    let mut options = LoadOptions::default();
    options.as_written = true;
    Ok(entry::default_entry(&Program::new(module.clone(), &options)?, &[])?.name().to_owned())
}
