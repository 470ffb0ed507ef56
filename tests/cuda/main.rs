//! What needs a GPU. Run it under the test double: `.ci/cuda cargo test --test cuda`.

#[expect(dead_code, reason = "the tests of the network use the rest")]
#[path = "../network/clients.rs"]
mod clients;
#[path = "../common/mod.rs"]
mod common;
mod failures;
mod installation;
mod kernels;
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

#[test]
fn every_op_agrees_with_tensorflow() {
    sample::assert_all_agree_on(GPU);
}

#[test]
fn no_op_panics_or_faults_on_spoiled_inputs() {
    sample::assert_spoiled_inputs_are_handled_on(GPU);
}
