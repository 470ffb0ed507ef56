//! The RPC ops.

use std::time::Duration;

use chainrt::{ByteString, Cancellation, Code, Error, Program, Result, RunOptions, Session, Tensor};

use crate::clients::{self, Call, ENDLESS, Served, floats};
use crate::common::{self, on_three_cpus, program};
use crate::{eventually, free_address};

const SERVER: &str = r#"
func.func private @add(%c: !C, %x: !T, %v: !T, %w: !T) -> (!C, !T) {
  %c1, %a = exec.seq(%c) "tf.ReadVariableOp"(%v) {dtype = f32} : 1
  %c2, %b = exec.seq(%c1) "tf.ReadVariableOp"(%w) {dtype = f32} : 1
  %sum = exec "tf.AddN"(%x, %a, %b) : 1
  tfrt.return %c2, %sum : !C, !T
}
func.func @register(%c: !C, %address: !T, %name: !T) -> !C {
  %ten = const dense<10.0> : tensor<f32>
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1 @ CPU:1
  %w = exec "tf.VarHandleOp"() {shared_name = "w"} : 1 @ CPU:2
  %c1 = exec.seq(%c) "tf.AssignVariableOp"(%v, %ten)
  %c2 = exec.seq(%c1) "tf.AssignVariableOp"(%w, %ten)
  %server = exec "tf.RpcServer"(%address) : 1
  %c3 = exec.seq(%c2) "tf.RpcServerRegister"(%server, %name, %v, %w) {} {f = "add"}
  tfrt.return %c3 : !C
}
func.func @start(%c: !C, %address: !T) -> !C {
  %server = exec "tf.RpcServer"(%address) : 1
  %c1 = exec.seq(%c) "tf.RpcServerStart"(%server)
  tfrt.return %c1 : !C
}"#;

const CLIENT: &str = r#"
func.func private @send(%c: !C, %address: !T, %name: !T, %x: !T, %timeout: !T) -> (!C, !T, !T) {
  %client:2 = exec "tf.RpcClient"(%address, %timeout) : 2
  %zero = const dense<0> : tensor<i64>
  %c1, %call:2 = exec.seq(%c) "tf.RpcCall"(%client#0, %name, %x, %zero) : 2
  tfrt.return %c1, %call#0, %call#1 : !C, !T, !T
}
func.func @value(%c: !C, %address: !T, %name: !T, %x: !T, %timeout: !T) -> (!C, !T) {
  %call:3 = tfrt.call @send(%c, %address, %name, %x, %timeout) : (!C, !T, !T, !T, !T) -> (!C, !T, !T)
  %c1, %y = exec.seq(%call#0) "tf.RpcGetValue"(%call#1) {Tout = [f32]} : 1
  tfrt.return %c1, %y : !C, !T
}
func.func @status(%c: !C, %address: !T, %name: !T, %x: !T, %timeout: !T) -> (!C, !T, !T) {
  %call:3 = tfrt.call @send(%c, %address, %name, %x, %timeout) : (!C, !T, !T, !T, !T) -> (!C, !T, !T)
  %c1, %first:2 = exec.seq(%call#0) "tf.RpcCheckStatus"(%call#1) : 2
  %c2, %again:2 = exec.seq(%c1) "tf.RpcCheckStatus"(%call#1) : 2
  tfrt.return %c2, %first#0, %again#1 : !C, !T, !T
}
func.func @two(%c: !C, %address: !T, %name: !T, %x: !T, %timeout: !T) -> !C {
  %call:3 = tfrt.call @send(%c, %address, %name, %x, %timeout) : (!C, !T, !T, !T, !T) -> (!C, !T, !T)
  %c1, %y:2 = exec.seq(%call#0) "tf.RpcGetValue"(%call#1) {Tout = [f32, f32]} : 2
  tfrt.return %c1 : !C
}
func.func @deleted(%c: !C, %address: !T, %name: !T, %x: !T, %timeout: !T) -> !C {
  %call:3 = tfrt.call @send(%c, %address, %name, %x, %timeout) : (!C, !T, !T, !T, !T) -> (!C, !T, !T)
  %c1 = exec.seq(%call#0) "tf.DeleteRpcFutureResource"(%call#1, %call#2)
  %c2, %status:2 = exec.seq(%c1) "tf.RpcCheckStatus"(%call#1) : 2
  tfrt.return %c2 : !C
}
func.func @specs(%address: !T, %name: !T, %x: !T, %timeout: !T) -> (!T, !T) {
  %plain:2 = exec "tf.RpcClient"(%address, %timeout) : 2
  %listing:2 = exec "tf.RpcClient"(%address, %timeout) {list_registered_methods = true} : 2
  tfrt.return %plain#1, %listing#1 : !T, !T
}"#;

/// With one thread, a call that held it would hang.
fn networked(program: &Program) -> Session {
    on_three_cpus(program, |options| (options.allow_network, options.threads) = (true, Some(1))).0
}

fn text(text: &str) -> Tensor {
    Tensor::scalar(ByteString::from(text))
}

fn serve(session: &Session, address: &str) {
    session.call("register", [text(address), text("add")]).unwrap();
    session.call("start", [text(address)]).unwrap();
}

fn inputs(address: &str, method: &str, timeout: i64) -> [Tensor; 4] {
    [text(address), text(method), Tensor::scalar(1.0_f32), Tensor::scalar(timeout)]
}

#[track_caller]
fn assert_fails(outcome: Result<Vec<Tensor>>, code: Code, message: &str) {
    let error = outcome.unwrap_err();
    assert!(error.code() == code && error.to_string().contains(message), "{}: {error}", error.code());
}

#[test]
fn one_thread_serves_its_own_calls_and_variables_stay_on_their_devices() {
    let (session, address) = (networked(&program(&format!("{SERVER}{CLIENT}"))), free_address());
    serve(&session, &address);
    let call = |entry, method| session.call(entry, inputs(&address, method, 0));
    assert_eq!(call("value", "add").unwrap(), [Tensor::scalar(21.0_f32)]);
    assert_eq!(call("status", "add").unwrap(), [Tensor::scalar(0_i64), text("")]);
    assert_eq!(call("status", "zzz").unwrap(), [Tensor::scalar(3_i64), text("zzz is not registered.")]);
    let specs = call("specs", "").unwrap();
    assert_eq!((&specs[0], specs[1].shape()), (&text(""), &[1][..]));
    assert_fails(call("value", "zzz"), Code::InvalidArgument, "zzz is not registered.");
    assert_fails(call("two", "add"), Code::InvalidArgument, "Incorrect number of output types specified.2 1");
    assert_fails(call("deleted", "add"), Code::NotFound, "Future resource no longer exists.");
    let late = session.call("register", [text(&address), text("other")]);
    assert_fails(late, Code::FailedPrecondition, "All methods must be registered before starting the server.");
    drop(session);
    eventually(|| std::net::TcpListener::bind(&address).is_ok());
}

#[test]
fn mistakes_of_a_server_are_errors() {
    let (session, taken) = (networked(&program(SERVER)), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let address = text(&taken.local_addr().unwrap().to_string());
    let register = || session.call("register", [address.clone(), text("add")]);
    assert_fails(register().and_then(|_| register()), Code::InvalidArgument, "add is already registered.");
    assert_fails(session.call("start", [address.clone()]), Code::Unavailable, "cannot listen on 127.0.0.1:");
}

#[test]
fn the_network_must_be_allowed() {
    let (session, address) = (common::session(&program(&format!("{SERVER}{CLIENT}")), 1), free_address());
    assert_fails(session.call("start", [text(&address)]), Code::PermissionDenied, "--allow-network");
    assert_fails(session.call("value", inputs(&address, "add", 1)), Code::PermissionDenied, "--allow-network");
}

#[test]
fn a_call_waits_for_its_server_until_the_deadline() {
    let ((client, server), address) = ((networked(&program(CLIENT)), networked(&program(SERVER))), free_address());
    assert_fails(client.call("value", inputs(&address, "add", 50)), Code::DeadlineExceeded, "Deadline Exceeded");
    assert_fails(client.call("value", inputs("no port", "add", 50)), Code::InvalidArgument, "is not HOST:PORT");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| client.call("value", inputs(&address, "add", 0)));
        std::thread::sleep(Duration::from_millis(50));
        serve(&server, &address);
        assert_eq!(waiting.join().unwrap().unwrap(), [Tensor::scalar(21.0_f32)]);
    });
}

#[test]
fn a_malformed_tensor_is_an_invalid_argument() {
    let (server, address) = (networked(&program(SERVER)), free_address());
    serve(&server, &address);
    let torn = Call { method: "add".into(), inputs: vec![clients::Proto { content: vec![0; 3], ..floats(&[], &[]) }] };
    let (code, message) =
        clients::grpc::<_, ()>(address.parse().unwrap(), "/tensorflow.rpc.RpcService/Call", torn).unwrap_err();
    assert!(code == tonic::Code::InvalidArgument && message.starts_with("Failed to parse input tensor from proto."));
}

#[test]
fn deadlines_and_cancellation_reach_the_server_and_its_death_the_client() {
    let (_folder, path) = clients::model(ENDLESS);
    let (mut server, client) = (Served::start(&[&path, "--threads=1", "--timeout=600"]), networked(&program(CLIENT)));
    let (address, cancellation, mut options) =
        (server.grpc.to_string(), Cancellation::default(), RunOptions::default());
    options.cancellation = Some(cancellation.clone());
    assert_fails(client.call("value", inputs(&address, "wait", 100)), Code::DeadlineExceeded, "Deadline Exceeded");
    eventually(|| !server.is_busy());
    std::thread::scope(|scope| {
        let cancelled = scope.spawn(|| client.call_with("value", inputs(&address, "wait", 0), &options));
        eventually(|| server.is_busy());
        cancellation.cancel();
        assert!(matches!(cancelled.join().unwrap(), Err(Error::Cancelled)));
        eventually(|| !server.is_busy());
        let orphaned = scope.spawn(|| client.call("value", inputs(&address, "wait", 0)));
        eventually(|| server.is_busy());
        server.child.kill().unwrap();
        assert_fails(orphaned.join().unwrap(), Code::Unavailable, "broke");
    });
}

#[cfg(unix)]
#[test]
fn two_workers_train_the_parameter_server() {
    let mut command = std::process::Command::new("examples/parameter_server/run.sh");
    command.arg(free_address().rsplit(':').next().unwrap()).env("CHAINRT", env!("CARGO_BIN_EXE_chainrt"));
    let output = command.output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let weights: Vec<f32> =
        text.split(['[', ']']).filter(|part| part.contains('.')).map(|part| part.parse().unwrap()).collect();
    assert!(output.status.success() && weights.len() == 4, "{text}{}", String::from_utf8_lossy(&output.stderr));
    assert!(weights.iter().zip([2.0, -3.0, 2.0, -3.0]).all(|(found, wanted)| (found - wanted).abs() < 1e-3), "{text}");
}
