//! `chainrt ops`

use chainrt::DType;
use chainrt::kernel::{KernelDef, Kernels};
use serde_json::{Value, json};

use super::{Outcome, print};

#[derive(clap::Args)]
pub struct Ops {
    /// Print the ops as a JSON array
    #[arg(long)]
    json: bool,
}

fn describe(def: &KernelDef) -> Value {
    let [dtypes, gpu_dtypes] =
        [def.main_dtypes(), def.cuda_dtypes()].map(|set| set.iter().map(DType::name).collect::<Vec<_>>());
    let devices = if gpu_dtypes.is_empty() { &["CPU"][..] } else { &["CPU", "GPU"] };
    json!({
        "name": def.name(), "summary": def.summary(), "devices": devices, "dtypes": dtypes, "gpu_dtypes": gpu_dtypes,
        "pure": def.is_pure(),
    })
}

impl Ops {
    pub(super) fn execute(self) -> Outcome {
        let kernels = Kernels::default();
        let width = kernels.iter().map(|def| def.name().len()).max().unwrap_or(0);
        print(|out| match self.json {
            true => writeln!(out, "{:#}", kernels.iter().map(describe).collect::<Value>()),
            false => kernels.iter().try_for_each(|def| {
                let gpu = if def.cuda_dtypes().is_empty() {
                    String::new()
                } else {
                    format!("; on GPU: {}", def.cuda_dtypes())
                };
                writeln!(out, "{:width$}  {} [{}{gpu}]", def.name(), def.summary(), def.main_dtypes())
            }),
        })
    }
}
