//! What needs a GPU. Run it under the test double: `.ci/cuda cargo test --test cuda`.

#[expect(dead_code, reason = "the tests of the network use the rest")]
#[path = "../network/clients.rs"]
mod clients;
#[path = "../common/mod.rs"]
mod common;
#[path = "../optimizer/elementwise.rs"]
mod elementwise;
mod failures;
#[expect(dead_code, reason = "the tests of the optimiser use the rest")]
#[path = "../optimizer/graph.rs"]
mod graph;
mod installation;
mod kernels;
mod lists;
mod models;
mod ops;
mod plans;
mod replay;
#[path = "../common/sample.rs"]
mod sample;
mod state;

use std::ffi::OsStr;

use ::chainrt::{self, Device, Program, Session, SessionOptions, Tensor};
use common::{Finished, expand};

const GPU: Device = Device::gpu(0);

/// A session in which an op that cannot run on `device` is an error.
fn strictly_on(device: Device, program: &Program) -> Session {
    let mut options = SessionOptions::default();
    (options.device, options.strict_placement) = (device, true);
    Session::with_options(program, &options).unwrap_or_else(|error| panic!("{error}"))
}

/// Calls a function with its inputs on `device`, and brings its outputs to the host.
fn call(session: &Session, device: Device, function: &str, inputs: &[Tensor]) -> chainrt::Result<Vec<Tensor>> {
    let inputs: Vec<_> = inputs.iter().map(|input| input.device_put(device).unwrap()).collect();
    session.call(function, inputs)?.iter().map(Tensor::device_get).collect()
}

/// Runs the command with more variables, and a program in shorthand on its standard input.
fn command<V: AsRef<OsStr>>(variables: &[(&str, V)], arguments: &str, program: &str) -> Finished {
    let mut command = common::command(&arguments.split(' ').collect::<Vec<_>>());
    common::finish(command.envs(variables.iter().map(|(name, value)| (name, value))), expand(program))
}

/// What the double has been given between two waits of the host.
struct Queued(Vec<String>);

impl Queued {
    /// The last call of `bench`, with these further arguments. It fails unless that call waits once, at its end.
    #[track_caller]
    fn by_a_steady_call(arguments: &str, program: &str) -> Self {
        let trace = |iterations: usize| {
            let variables = [("CUDA_DOUBLE_TRACE", "1"), ("CHAINRT_CUDA_EXACT_MEMORY", "0")];
            let arguments = format!("bench - --device GPU:0 --json --warm-up 4 --iterations {iterations} {arguments}");
            let run = command(&variables, arguments.trim_end(), program);
            assert!(run.stdout.contains("\"plan_fallbacks\":0"), "{}", run.transcript());
            run.stderr
        };
        let [shorter, longer] = [1, 2].map(trace);
        let mut lines: Vec<String> = longer.strip_prefix(&shorter).unwrap().lines().map(str::to_owned).collect();
        let last = lines.pop().unwrap();
        let queued = Self(lines);
        assert!(last.contains("the host waits") && queued.count("the host waits") == 0, "{:#?}", queued.0);
        queued
    }

    fn count(&self, words: &str) -> usize {
        self.0.iter().filter(|line| line.contains(words)).count()
    }

    fn kernels(&self) -> usize {
        self.count("queues kernel") + self.count("queues a product")
    }

    /// Fails unless all the kernels are in one graph.
    #[track_caller]
    fn assert_is_one_graph(&self) {
        let graphs: Vec<usize> =
            self.0.iter().filter_map(|line| line.split_once("a graph of ")?.1.parse().ok()).collect();
        let start =
            self.0.iter().position(|line| line.contains("a graph of")).unwrap_or_else(|| panic!("{:#?}", self.0));
        let inside = Self(self.0[start + 1..][..graphs[0]].to_vec());
        assert_eq!((graphs.len(), inside.kernels()), (1, self.kernels()), "{:#?}", self.0);
    }
}

#[test]
fn every_op_agrees_with_tensorflow() {
    sample::assert_all_agree_on(GPU);
}

#[test]
fn no_op_panics_or_faults_on_spoiled_inputs() {
    sample::assert_spoiled_inputs_are_handled_on(GPU);
}
