//! `chainrt devices`, and the options that choose devices for other commands.

use chainrt::transfer_guard::{self, Direction, Level};
use chainrt::{Device, LintOptions, SessionOptions, Tensor};

use super::{Outcome, print};

#[derive(clap::Args)]
pub struct Devices {
    /// List N CPU devices, CPU:0 to CPU:N-1
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    cpu_devices: u8,
}

impl Devices {
    pub(super) fn execute(self) -> Outcome {
        let gpus = Device::gpus();
        let devices = (0..self.cpu_devices).map(Device::cpu).chain(gpus.iter().flatten().copied());
        let line = |device: Device| Ok(format!("{device:7}{}", device.description()?));
        let mut lines = devices.map(line).collect::<Outcome<Vec<_>>>()?;
        lines.extend(gpus.err().map(|reason| format!("GPU    unavailable: {reason}")));
        print(|out| lines.iter().try_for_each(|line| writeln!(out, "{line}")))
    }
}

#[derive(clap::Args)]
pub struct Placement {
    /// The device, such as GPU:0, that holds the inputs and runs the ops that the program places on CPU:0
    #[arg(long, value_name = "NAME", default_value = "CPU:0")]
    device: Device,
    /// Create N CPU devices, CPU:0 to CPU:N-1, each with memory of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    cpu_devices: u8,
    /// Fail an op whose device is absent or has no kernel for it, instead of running the op on the host
    #[arg(long)]
    strict_placement: bool,
    /// Let matmuls and convolutions of f32 on a GPU round their operands to TF32, and so run on tensor cores
    #[arg(long)]
    tf32: bool,
    /// Show on stderr where each op runs
    #[arg(long)]
    log_device_placement: bool,
    #[command(flatten)]
    guard: Guard,
}

#[derive(clap::Args)]
struct Guard {
    /// Log or refuse copies between devices. LEVEL is allow, log, disallow, log_explicit or disallow_explicit.
    /// DIRECTION is host_to_device, device_to_device or device_to_host
    #[arg(long, value_name = "[DIRECTION=]LEVEL", value_parser = parse_guard)]
    transfer_guard: Vec<(Option<Direction>, Level)>,
}

impl Guard {
    fn set(&self) {
        self.transfer_guard.iter().for_each(|&(direction, level)| transfer_guard::set_global(direction, level));
    }
}

/// How a program would be run, for the commands that only look at it.
#[derive(clap::Args)]
pub struct Assumptions {
    /// Analyze the program as if `run` were given this --device. Every device that the program names is taken to exist
    #[arg(long, value_name = "NAME", default_value = "CPU:0")]
    device: Device,
    /// Ignored; accepted so that one command line serves `run` too
    #[arg(long, hide = true)]
    cpu_devices: Option<u8>,
    #[command(flatten)]
    guard: Guard,
}

impl Assumptions {
    /// Gives the options of the lints, and sets the transfer guard's levels.
    pub(super) fn lint_options(&self) -> LintOptions {
        self.guard.set();
        let mut options = LintOptions::default();
        options.device = self.device;
        options
    }
}

fn parse_guard(text: &str) -> chainrt::Result<(Option<Direction>, Level)> {
    Ok(match text.split_once('=') {
        Some((direction, level)) => (Some(direction.parse()?), level.parse()?),
        None => (None, text.parse()?),
    })
}

impl Placement {
    /// Puts these choices in `options`, and sets the transfer guard's levels.
    pub(super) fn apply(&self, options: &mut SessionOptions) {
        self.guard.set();
        options.device = self.device;
        options.cpu_devices = Some(self.cpu_devices.into());
        options.strict_placement = self.strict_placement;
        options.allow_tf32 = self.tf32;
        options.log_placement = self.log_device_placement;
    }

    /// Puts a call's inputs on the device, unseen by the guard.
    pub(super) fn feed(&self, inputs: Vec<Tensor>) -> Outcome<Vec<Tensor>> {
        unguarded(inputs, |input| input.device_put(self.device))
    }

    /// Brings a call's outputs to the host, unseen by the guard.
    pub(super) fn fetch(outputs: Vec<Tensor>) -> Outcome<Vec<Tensor>> {
        unguarded(outputs, Tensor::device_get)
    }
}

fn unguarded(tensors: Vec<Tensor>, copy: impl Fn(&Tensor) -> chainrt::Result<Tensor>) -> Outcome<Vec<Tensor>> {
    let _scope = transfer_guard::scope(None, Level::Allow);
    Ok(tensors.iter().map(copy).collect::<Result<_, _>>()?)
}
