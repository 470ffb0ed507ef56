//! Threads that exit while their thread-locals hold tensors, open tapes and guard scopes.

#[path = "common/counting.rs"]
mod counting;

use std::any::Any;
use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use chainrt::Tensor;
use chainrt::eager::{EagerTensor, ForwardAccumulator, GradientTape, Variable, VariableWatcher};
use chainrt::transfer_guard::{self, Level};

thread_local! {
    /// Destroyed after the library's own, since it is used before them; and the next one before them.
    static EARLY: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
    static LATE: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

struct ComputesWhenDropped(EagerTensor);

impl Drop for ComputesWhenDropped {
    fn drop(&mut self) {
        let _scopes = (GradientTape::new().record(), transfer_guard::scope(None, Level::Log));
        assert_eq!((&self.0 + &self.0).unwrap().value().len(), 1000);
    }
}

fn exit_holding_everything(seed: u64, shared: &Variable) {
    EARLY.with(|_| ());
    let x = EagerTensor::from(Tensor::new(&[1000], &[1.0_f32; 1000]).unwrap());
    let (tape, watcher) = (GradientTape::persistent(), VariableWatcher::new());
    let accumulator = ForwardAccumulator::new(&[(&x, &x)]).unwrap();
    tape.watch(&x);
    let recordings =
        [tape.record(), accumulator.record(), watcher.record()].map(|it| Box::new(it.unwrap()) as Box<dyn Any>);
    let y = (&(&x * &x).unwrap() * &shared.read().unwrap()).unwrap();
    assert!(tape.recorded_ops() >= 3);
    let mut held = Vec::from(recordings);
    held.extend([Box::new(tape) as Box<dyn Any>, Box::new(watcher), Box::new(accumulator), Box::new(x)]);
    held.extend([
        Box::new(ComputesWhenDropped(y)) as Box<dyn Any>,
        Box::new(transfer_guard::scope(None, Level::Disallow)),
    ]);
    let mut random = fastrand::Rng::with_seed(seed);
    random.shuffle(&mut held);
    held.into_iter()
        .for_each(|thing| if random.bool() { &EARLY } else { &LATE }.with_borrow_mut(|all| all.push(thing)));
}

#[test]
fn a_thousand_threads_neither_panic_nor_leak() {
    let shared = Variable::new(Tensor::scalar(2.0_f32), true).unwrap();
    let live_after = |seeds: std::ops::Range<u64>| {
        for seed in seeds {
            let shared = shared.clone();
            std::thread::spawn(move || exit_holding_everything(seed, &shared)).join().unwrap();
        }
        counting::IN_USE.load(Relaxed)
    };
    // The first ones fill the pool of buffers. After that, even a few bytes for each thread would show.
    let (before, after) = (live_after(0..100), live_after(100..1100));
    assert!(after < before + 1000, "{before} bytes became {after}");
}
