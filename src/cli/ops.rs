//! `chainrt ops`

use chainrt::DType;
use chainrt::kernel::{KernelDef, Kernels};
use serde_json::{Value, json};

use super::{Outcome, print};

#[derive(clap::Args)]
pub struct Ops {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

fn describe(def: &KernelDef) -> Value {
    let dtypes: Vec<_> = def.main_dtypes().iter().map(DType::name).collect();
    json!({ "name": def.name(), "summary": def.summary(), "devices": ["CPU"], "dtypes": dtypes, "pure": def.is_pure() })
}

impl Ops {
    pub(super) fn execute(self) -> Outcome {
        let kernels = Kernels::default();
        let width = kernels.iter().map(|def| def.name().len()).max().unwrap_or(0);
        print(|out| match self.json {
            true => writeln!(out, "{:#}", kernels.iter().map(describe).collect::<Value>()),
            false => kernels
                .iter()
                .try_for_each(|def| writeln!(out, "{:width$}  {} [{}]", def.name(), def.summary(), def.main_dtypes())),
        })
    }
}
