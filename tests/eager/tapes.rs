//! What tapes, accumulators and watchers see, keep and refuse.

use chainrt::eager::{self, EagerTensor, ForwardAccumulator, GradientTape, Variable, VariableWatcher};
use chainrt::transfer_guard::{self, Level};
use chainrt::{Device, Program, Result, RunOptions, Session, Tensor};

use crate::{doubles, values};

fn number(value: f64) -> EagerTensor {
    doubles(&[], &[value])
}

fn watching(tape: GradientTape, tensor: &EagerTensor) -> GradientTape {
    tape.watch(tensor);
    tape
}

fn slope(tape: &GradientTape, y: &EagerTensor, x: &EagerTensor) -> Option<f64> {
    tape.gradient(&[y], &[x]).unwrap().remove(0).map(|gradient| values(&gradient.device_get().unwrap())[0])
}

fn cube(x: &EagerTensor) -> Result<EagerTensor> {
    &(x * x)? * x
}

#[test]
fn only_a_persistent_tape_answers_twice() -> Result<()> {
    let x = number(2.0);
    let [once, often] = [GradientTape::new(), GradientTape::persistent()].map(|tape| watching(tape, &x));
    let recordings = (once.record()?, often.record()?);
    assert!(once.record().unwrap_err().to_string().starts_with("Tape is still recording"));
    let y = cube(&x)?;
    drop(recordings);
    assert_eq!([slope(&once, &y, &x), slope(&often, &y, &x), slope(&often, &y, &x)], [Some(12.0); 3]);
    assert!(once.gradient(&[&y], &[&x]).unwrap_err().to_string().starts_with("A non-persistent GradientTape"));
    assert_eq!((once.recorded_ops(), often.recorded_ops()), (0, 2));
    Ok(())
}

#[test]
fn what_is_unwatched_whole_stopped_or_on_another_thread_has_no_gradient() -> Result<()> {
    let (x, other, whole) = (number(2.0), number(3.0), EagerTensor::from(Tensor::scalar(2)));
    let tape = watching(watching(GradientTape::persistent(), &x), &whole);
    let _recording = tape.record()?;
    let (y, stopped) = ((&x * &other)?, eager::call("StopGradient", &[&x])?);
    let elsewhere = std::thread::scope(|scope| scope.spawn(|| cube(&x)).join().unwrap())?;
    assert_eq!([slope(&tape, &y, &x), slope(&tape, &x, &x)], [Some(3.0), Some(1.0)]);
    assert_eq!([slope(&tape, &y, &other), slope(&tape, &stopped, &x), slope(&tape, &elsewhere, &x)], [None; 3]);
    assert_eq!(slope(&tape, &cube(&whole)?, &whole), None);
    Ok(())
}

#[test]
fn accumulators_nest_with_each_other_and_within_tapes() -> Result<()> {
    let (x, one) = (number(2.0), number(1.0));
    let [outer, inner] = [(); 2].map(|()| ForwardAccumulator::new(&[(&x, &one)]).unwrap());
    let tape = watching(GradientTape::new(), &x);
    let _recordings = (tape.record()?, outer.record()?, inner.record()?);
    let first = inner.jvp(&cube(&x)?).unwrap();
    let second = outer.jvp(&first).unwrap();
    assert_eq!((values(&first), values(&second), slope(&tape, &second, &x)), (vec![12.0], vec![12.0], Some(6.0)));
    assert!(inner.jvp(&first).is_none() && inner.jvp(&cube(&one)?).is_none());
    let twice = ForwardAccumulator::new(&[(&x, &one), (&x, &one)]);
    assert!(twice.unwrap_err().to_string().contains("multiple times"));
    Ok(())
}

#[test]
fn trainable_variables_are_watched_when_they_are_read() -> Result<()> {
    let [weight, frozen, unused] = [true, false, true].map(|it| Variable::new(Tensor::scalar(3.0_f64), it).unwrap());
    let (tape, blind, watcher) =
        (GradientTape::persistent(), GradientTape::new().ignoring_variables(), VariableWatcher::new());
    let accumulator = ForwardAccumulator::new(&[(weight.handle(), &number(2.0))])?;
    let _recordings = (tape.record()?, blind.record()?, watcher.record()?, accumulator.record()?);
    let y = (&(&weight.read()? * &weight.read()?)? * &frozen.read()?)?;
    weight.assign(&number(100.0))?;
    assert_eq!([&weight, &frozen, &unused].map(|it| slope(&tape, &y, it.handle())), [Some(18.0), None, None]);
    assert_eq!((slope(&blind, &y, weight.handle()), values(&accumulator.jvp(&y).unwrap())), (None, vec![36.0]));
    assert_eq!([tape.watched_variables(), watcher.watched_variables()], [[weight.clone()], [weight.clone()]]);
    assert!(weight.assign(&doubles(&[2], &[1.0, 2.0])).unwrap_err().to_string().contains("wrong shape"));
    Ok(())
}

#[test]
fn an_op_without_a_rule_is_named_only_if_it_is_in_the_way() -> Result<()> {
    let (x, side) = (EagerTensor::from(Tensor::new(&[1, 1], &[4.0_f32])?), EagerTensor::from(Tensor::scalar(2.0_f32)));
    let session = Session::new(&Program::load("examples/executeop.mlir")?)?;
    let tape = watching(watching(GradientTape::persistent(), &x), &side);
    let _recording = tape.record()?;
    let y = (&eager::call("Cholesky", &[&x])? * &side)?;
    assert!(tape.gradient(&[&y], &[&x]).unwrap_err().to_string().contains("no derivative rule for tf.Cholesky"));
    assert_eq!(tape.gradient(&[&y], &[&side])?[0].as_ref().unwrap().value(), &Tensor::scalar(2.0_f32));
    let called = eager::call_function(&session, "hypotenuse", &[&x, &x], &RunOptions::default())?;
    assert!(tape.gradient(&[&called[0]], &[&x]).unwrap_err().to_string().contains("a call of @hypotenuse"));
    Ok(())
}

#[test]
fn dropping_the_last_result_frees_a_long_tape_on_any_thread() -> Result<()> {
    let x = number(1.0);
    let tape = watching(GradientTape::persistent(), &x);
    let recording = tape.record()?;
    let y = (0..100_000).try_fold(x.clone(), |y, _| -&y)?;
    drop(recording);
    assert_eq!((tape.recorded_ops(), slope(&tape, &y, &x)), (100_000, Some(1.0)));
    std::thread::Builder::new().stack_size(64 << 10).spawn(|| drop(y)).unwrap().join().unwrap();
    assert_eq!(tape.recorded_ops(), 0);
    Ok(())
}

#[test]
fn ops_and_gradients_stay_on_their_device() -> Result<()> {
    let (host, _guard) = (doubles(&[2], &[1.0, 3.0]), transfer_guard::scope(None, Level::Disallow));
    let tape = watching(GradientTape::new(), &host);
    let _recording = tape.record()?;
    let x = host.device_put(Device::cpu(1))?;
    assert!((&x + &host).unwrap_err().to_string().contains("Disallowed host-to-device transfer"));
    let y = eager::call("Log", &[&eager::call("Square", &[&x])?])?;
    assert_eq!((y.value().device(), slope(&tape, &y, &host)), (Device::cpu(1), Some(2.0)));
    assert!(y.to_host().unwrap_err().to_string().contains("Disallowed device-to-host transfer"));
    Ok(())
}

#[test]
fn a_borrowed_buffer_is_read_in_place_and_never_kept() -> Result<()> {
    let program = crate::common::program(
        r#"func.func @same(%x: !T) -> !T { tfrt.return %x : !T }
           func.func @keep(%c: !C, %x: !T) -> !C {
             %kept = tfrt_fallback_async.set_resource %c, %x {device = "", index = 0}
             tfrt.return %kept : !C
           }"#,
    );
    let (session, bytes) = (Session::new(&program)?, std::sync::Arc::<[u8]>::from(vec![1; 4096]));
    let lent = || Tensor::borrowing(chainrt::DType::U8, &[4096], bytes.clone()).unwrap();
    assert_eq!(lent().as_bytes().unwrap().as_ptr(), bytes.as_ptr());
    let outputs = (session.call("same", [lent()])?, session.call("keep", [lent()])?);
    assert_eq!((outputs.0[0].as_bytes(), std::sync::Arc::strong_count(&bytes)), (Some(&*bytes), 1));
    Ok(())
}
