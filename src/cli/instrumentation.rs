//! Watching `opt`'s passes as in `mlir-opt`: the IR around each, their times, and what they change. All goes to stderr.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use chainrt::{Module, Pass, PrintOptions};
use clap::builder::BoolishValueParser;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Display {
    /// A line for each name, the largest first
    List,
    /// A line for each step, in order
    #[value(alias = "pipeline")]
    Tree,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ReportFormat {
    Text,
    Json,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Watching the passes, on stderr")]
pub struct Instrumentation {
    /// Print the IR before each pass
    #[arg(long)]
    mlir_print_ir_before_all: bool,
    /// Print the IR after each pass
    #[arg(long)]
    mlir_print_ir_after_all: bool,
    /// Print the IR before the passes that are named
    #[arg(long, value_name = "PASS,...", value_parser = |names: &str| Pass::parse_pipeline(names))]
    mlir_print_ir_before: Vec<Vec<Pass>>,
    /// Print the IR after the passes that are named
    #[arg(long, value_name = "PASS,...", value_parser = |names: &str| Pass::parse_pipeline(names))]
    mlir_print_ir_after: Vec<Vec<Pass>>,
    /// Print the IR after a pass only if the pass has changed it
    #[arg(long)]
    mlir_print_ir_after_change: bool,
    /// Print the IR after a pass only if it then fails to verify
    #[arg(long)]
    mlir_print_ir_after_failure: bool,
    /// Run the verifier after each pass
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true", action = clap::ArgAction::Set, value_parser = BoolishValueParser::new())]
    verify_each: bool,
    /// Print the pipeline before it runs
    #[arg(long)]
    dump_pass_pipeline: bool,
    /// Report the time of parsing, of each pass and of printing
    #[arg(long)]
    mlir_timing: bool,
    /// How the times are listed
    #[arg(long, value_name = "STYLE", default_value = "tree")]
    mlir_timing_display: Display,
    /// How the times are written
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    mlir_output_format: ReportFormat,
    /// Report how many ops of each name each pass has added or removed
    #[arg(long)]
    mlir_pass_statistics: bool,
    /// How the statistics are listed
    #[arg(long, value_name = "STYLE", default_value = "tree")]
    mlir_pass_statistics_display: Display,
    /// Report how many ops of each name there are after the passes
    #[arg(long)]
    print_op_stats: bool,
}

/// By how many ops of each name a module has grown.
type Growth = BTreeMap<String, isize>;

/// What has been measured of one command.
pub(super) struct Measurements {
    start: Instant,
    times: Vec<(&'static str, Duration)>,
    growths: Vec<(&'static str, Growth)>,
}

impl Measurements {
    pub fn start() -> Self {
        Self { start: Instant::now(), times: Vec::new(), growths: Vec::new() }
    }

    pub fn timed<T>(&mut self, name: &'static str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = work();
        self.times.push((name, start.elapsed()));
        outcome
    }
}

/// Reports go to stderr as they are, since a colour for `error:` has no place in IR.
fn emit(text: &[u8]) {
    let _ = io::stderr().write_all(text);
}

fn printed(module: &Module, options: &PrintOptions) -> Vec<u8> {
    let mut text = Vec::new();
    module.print(options, &mut text).expect("writing to memory succeeds");
    text
}

fn dump(when: &str, pass: Pass, outcome: &str, ir: &[u8]) {
    emit(format!("// -----// IR Dump {when} {pass:?}{outcome} ({}) //----- //\n", pass.name()).as_bytes());
    emit(ir);
    emit(b"\n");
}

fn heading(title: &str) -> String {
    let rule = format!("==={}===", "-".repeat(73));
    format!("{rule}\n{}\n{rule}\n", format!("{:^79}", format!("... {title} ...")).trim_end())
}

impl Instrumentation {
    pub(super) fn run(
        &self,
        passes: &[Pass],
        module: &mut Module,
        printing: &PrintOptions,
        measurements: &mut Measurements,
    ) -> chainrt::Result<()> {
        if self.dump_pass_pipeline {
            let names: Vec<_> = passes.iter().map(|pass| pass.name()).collect();
            emit(
                format!("Pass Manager with {} passes:\nbuiltin.module({})\n", names.len(), names.join(",")).as_bytes(),
            );
        }
        passes.iter().try_for_each(|&pass| self.run_one(pass, module, printing, measurements))?;
        if self.print_op_stats {
            let lines: String = module
                .op_counts()
                .iter()
                .map(|(name, count)| format!("  {} , {count}\n", name.escape_debug()))
                .collect();
            emit(format!("Operations encountered:\n-----------------------\n{lines}").as_bytes());
        }
        Ok(())
    }

    fn run_one(
        &self,
        pass: Pass,
        module: &mut Module,
        printing: &PrintOptions,
        measurements: &mut Measurements,
    ) -> chainrt::Result<()> {
        let is_named = |lists: &[Vec<Pass>]| lists.iter().any(|list| list.contains(&pass));
        if self.mlir_print_ir_before_all || is_named(&self.mlir_print_ir_before) {
            dump("Before", pass, "", &printed(module, printing));
        }
        let text_before = self.mlir_print_ir_after_change.then(|| printed(module, printing));
        let counts_before = self.mlir_pass_statistics.then(|| module.op_counts());
        measurements.timed(pass.name(), || module.run_pass(pass));
        measurements.growths.extend(counts_before.map(|before| (pass.name(), growth(&before, &module.op_counts()))));

        // Unlike in `mlir-opt`, asking only for changes is enough to see them.
        let wants_all =
            self.mlir_print_ir_after_all || (self.mlir_print_ir_after_change && self.mlir_print_ir_after.is_empty());
        let is_wanted = wants_all || is_named(&self.mlir_print_ir_after);
        if self.verify_each
            && let Err(error) = measurements.timed("Verifier", || module.verify())
        {
            if is_wanted || self.mlir_print_ir_after_failure {
                // Only the generic form can show any module.
                let mut generic = printing.clone();
                generic.generic = true;
                dump("After", pass, " Failed", &printed(module, &generic));
            }
            return Err(error);
        }
        if is_wanted && !self.mlir_print_ir_after_failure {
            let text = printed(module, printing);
            if text_before.is_none_or(|before| before != text) {
                dump("After", pass, "", &text);
            }
        }
        Ok(())
    }

    pub(super) fn report(&self, measurements: Measurements) {
        let total = measurements.start.elapsed();
        if self.mlir_pass_statistics {
            emit(self.statistics(measurements.growths).as_bytes());
        }
        if self.mlir_timing {
            emit(self.timing(measurements.times, total).as_bytes());
        }
    }

    fn statistics(&self, mut growths: Vec<(&str, Growth)>) -> String {
        if self.mlir_pass_statistics_display == Display::List {
            let mut by_pass = BTreeMap::<&str, Growth>::new();
            for (pass, growth) in growths {
                let sum = by_pass.entry(pass).or_default();
                growth.into_iter().for_each(|(op, change)| *sum.entry(op).or_default() += change);
            }
            growths = by_pass.into_iter().collect();
        }
        let mut report = heading("Pass statistics report");
        for (pass, growth) in growths {
            let _ = writeln!(report, "{pass}");
            for (op, change) in growth {
                let verb = if change > 0 { "added" } else { "removed" };
                let _ =
                    writeln!(report, "  (S) {} {} - Number of ops {verb}", change.unsigned_abs(), op.escape_debug());
            }
        }
        report + "\n"
    }

    fn timing(&self, mut times: Vec<(&str, Duration)>, total: Duration) -> String {
        times.push(("Rest", total.saturating_sub(times.iter().map(|(_, time)| *time).sum())));
        if self.mlir_timing_display == Display::List {
            let mut by_name = BTreeMap::<&str, Duration>::new();
            times.into_iter().for_each(|(name, time)| *by_name.entry(name).or_default() += time);
            times = by_name.into_iter().collect();
            times.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
        }
        times.push(("Total", total));
        let rows = times.iter().map(|(name, time)| (name, time.as_secs_f64(), 100.0 * time.div_duration_f64(total)));
        if self.mlir_output_format == ReportFormat::Json {
            let row =
                |(name, seconds, percent)| json!({"wall": {"duration": seconds, "percentage": percent}, "name": name});
            return format!("{:#}\n", rows.map(row).collect::<Value>());
        }
        let rows: String =
            rows.map(|(name, seconds, percent)| format!("  {seconds:8.4} ({percent:5.1}%)  {name}\n")).collect();
        let (heading, seconds) = (heading("Execution time report"), total.as_secs_f64());
        format!("{heading}  Total Execution Time: {seconds:.4} seconds\n\n  ----Wall Time----  ----Name----\n{rows}")
    }
}

fn growth(before: &BTreeMap<String, usize>, after: &BTreeMap<String, usize>) -> Growth {
    let count = |counts: &BTreeMap<String, usize>, name| counts.get(name).map_or(0, |&count| count as isize);
    let names: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let changes = names.into_iter().map(|name| (name.clone(), count(after, name) - count(before, name)));
    changes.filter(|&(_, change)| change != 0).collect()
}
