//! `chainrt bench`

use std::time::{Duration, Instant};

use chainrt::{Session, Tensor};
use serde_json::json;

use super::entry::Target;
use super::{Outcome, print, read_source};

/// The first calls pack weights and fill the caches. Warming up stops at the first of these limits.
const WARM_UP_CALLS: u32 = 10;
const WARM_UP_TIME: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Bench {
    #[command(flatten)]
    target: Target,
    /// How many calls to time
    #[arg(long, default_value_t = 100, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    iterations: u32,
    /// How many calls to make before those [default: 10, or as many as fit in half a second]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    warm_up: Option<u32>,
    /// The shape of an input that --input does not give; such an input is filled with random values
    #[arg(long, value_name = "NAME=1x224x224x3")]
    shape: Vec<String>,
    /// Print the timings as one JSON object
    #[arg(long)]
    json: bool,
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

impl Bench {
    pub(super) fn execute(self) -> Outcome {
        let start = Instant::now();
        let program = self.target.loading.load(read_source(&self.target.file)?)?;
        let entry = self.target.entry(&program)?;
        let session = Session::with_options(&program, self.target.session_options().print_to(std::io::stderr()))?;
        let load_ms = milliseconds(start.elapsed());
        let (inputs, options) = (self.target.inputs.read_or_make_up(entry, &self.shape)?, self.target.run_options());
        let inputs = self.target.setup.placement.feed(inputs)?;
        let time_call = |_| -> Outcome<f64> {
            let start = Instant::now();
            session.call_with(entry.name(), inputs.iter().map(Tensor::clone), &options)?;
            Ok(milliseconds(start.elapsed()))
        };
        let (first_ms, warm_up) = (time_call(0)?, Instant::now());
        (1..self.warm_up.unwrap_or(WARM_UP_CALLS))
            .take_while(|_| self.warm_up.is_some() || warm_up.elapsed() < WARM_UP_TIME)
            .try_for_each(|call| time_call(call).map(drop))?;
        let mut times: Vec<f64> = (0..self.iterations).map(time_call).collect::<Outcome<_>>()?;
        times.sort_by(f64::total_cmp);
        self.target.show_memory(&session.memory_stats());

        let (count, threads) = (times.len(), session.threads());
        let (median_ms, min_ms, p99_ms) =
            ((times[(count - 1) / 2] + times[count / 2]) / 2.0, times[0], times[(count * 99).div_ceil(100) - 1]);
        print(|out| match self.json {
            true => {
                let report = json!({
                    "median_ms": median_ms, "min_ms": min_ms, "p99_ms": p99_ms, "load_ms": load_ms, "first_ms": first_ms,
                    "iterations": count, "threads": threads, "plan_fallbacks": session.plan_fallbacks(),
                });
                writeln!(out, "{report}")
            }
            false => {
                writeln!(
                    out,
                    "median {median_ms:.4} ms, min {min_ms:.4} ms, p99 {p99_ms:.4} ms ({count} calls, {threads} threads)"
                )?;
                writeln!(out, "load {load_ms:.1} ms, first call {first_ms:.1} ms")
            }
        })
    }
}
