//! `tfrt_test.benchmark`: timing a region, and printing the lines that TFRT's scripts read.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;

use super::loops::call_then;
use crate::runtime::code::FunctionId;
use crate::runtime::{Deferred, Scheduler, StepContext, StepResult, Value};

/// The most runs that are timed, since the times of each are kept.
const MAX_RUNS: u64 = 10_000_000;

pub(crate) struct Settings {
    pub name: String,
    pub body: FunctionId,
    /// No run is begun once the timed ones have taken this long.
    pub duration: Duration,
    pub max_runs: u64,
    pub warm_up_runs: u64,
}

/// A benchmark in progress.
struct Benchmark {
    settings: Arc<Settings>,
    arguments: Vec<Value>,
    warm_up_runs_left: u64,
    wall_times: Vec<Duration>,
    cpu_times: Vec<Duration>,
    total: Duration,
}

/// Makes the step pending until the last run has ended.
pub(crate) fn start(cx: &mut StepContext<'_>, settings: Arc<Settings>) -> StepResult {
    let benchmark = Benchmark {
        arguments: cx.operands.take_from(0),
        warm_up_runs_left: settings.warm_up_runs,
        settings,
        wall_times: Vec::new(),
        cpu_times: Vec::new(),
        total: Duration::ZERO,
    };
    let deferred = cx.defer();
    cx.scheduler.later(move |scheduler| benchmark.run_once(deferred, scheduler));
    Ok(())
}

impl Benchmark {
    fn run_once(mut self, deferred: Deferred, scheduler: &mut Scheduler) {
        let (wall, cpu) = (Instant::now(), ProcessTime::now());
        call_then(
            deferred,
            self.settings.body,
            self.arguments.clone(),
            scheduler,
            move |deferred, results, scheduler| {
                if let Some(Value::Error(fault)) = results.into_iter().next() {
                    return deferred.poison(fault, scheduler);
                }
                if self.warm_up_runs_left > 0 {
                    self.warm_up_runs_left -= 1;
                    return self.run_once(deferred, scheduler);
                }
                let elapsed = wall.elapsed();
                self.cpu_times.push(cpu.elapsed());
                self.wall_times.push(elapsed);
                self.total += elapsed;
                let has_runs_left = (self.wall_times.len() as u64) < self.settings.max_runs.min(MAX_RUNS);
                if has_runs_left && self.total < self.settings.duration {
                    return self.run_once(deferred, scheduler);
                }
                deferred.run().state.host.print(self.report());
                deferred.resolve([Value::Chain], scheduler);
            },
        );
    }

    fn report(mut self) -> String {
        let total_cpu: Duration = self.cpu_times.iter().sum();
        let mut figures = vec![
            ("Duration(ns)".to_owned(), self.total.as_nanos()),
            ("Count".to_owned(), self.wall_times.len() as u128),
        ];
        for (clock, times) in [("Time", &mut self.wall_times), ("CPU", &mut self.cpu_times)] {
            times.sort_unstable();
            for (label, percent) in [("Min", 0), ("50%", 50), ("95%", 95), ("99%", 99)] {
                figures.push((format!("{clock} {label}(ns)"), times[times.len() * percent / 100].as_nanos()));
            }
        }
        figures
            .push(("CPU utilization(percent)".to_owned(), 100 * total_cpu.as_nanos() / self.total.as_nanos().max(1)));
        let lines = figures.iter().map(|(label, figure)| format!("BM:{}:{label}: {figure}", self.settings.name));
        lines.collect::<Vec<_>>().join("\n")
    }
}
