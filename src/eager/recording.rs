//! The tapes, accumulators and watchers that are active on each thread.
//!
//! A thread refers to them weakly, and a [`Recording`] ends by being dropped. So nothing that is dropped touches a
//! thread-local, and the order in which an exiting thread destroys those does not matter.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::accumulator::Tangents;
use super::tape::Records;
use super::variable::Accessed;
use super::{EagerTensor, Variable};
use crate::gradient::{Action, carries_gradients};
use crate::{Error, Result};

pub(super) enum Recorder {
    Tape(Arc<Records>),
    Accumulator(Arc<Tangents>),
    Watcher(Arc<Accessed>),
}

thread_local! {
    /// This thread's recorders, in the order in which they were entered.
    static ACTIVE: RefCell<Vec<Weak<Recorder>>> = const { RefCell::new(Vec::new()) };
    /// While an accumulator computes tangents, only those that were entered before it see the ops.
    static VISIBLE_ACCUMULATORS: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Keeps a tape, an accumulator or a watcher active on the thread that started it, until it is dropped.
#[must_use = "the recording ends when this is dropped"]
pub struct Recording {
    _recorder: Arc<Recorder>,
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Recording")
    }
}

/// Lets a recorder be active only once at a time.
#[derive(Default)]
pub(super) struct Switch(Mutex<Weak<Recorder>>);

impl Switch {
    pub fn turn_on(&self, recorder: Recorder, if_active: &str) -> Result<Recording> {
        let (recorder, mut current) = (Arc::new(recorder), self.0.lock());
        if current.strong_count() > 0 {
            return Err(Error::Invalid(if_active.to_owned()));
        }
        *current = Arc::downgrade(&recorder);
        let enter = |active: &RefCell<Vec<Weak<Recorder>>>| {
            let mut active = active.borrow_mut();
            active.retain(|recorder| recorder.strong_count() > 0);
            active.push(Arc::downgrade(&recorder));
        };
        ACTIVE
            .try_with(enter)
            .map_err(|_| Error::Invalid("nothing can be recorded on a thread that is exiting".into()))?;
        Ok(Recording { _recorder: recorder })
    }
}

fn active() -> Vec<Arc<Recorder>> {
    ACTIVE.try_with(|active| active.borrow().iter().filter_map(Weak::upgrade).collect()).unwrap_or_default()
}

/// Tells this thread's tapes and accumulators of an op that has run.
pub(super) fn announce(
    action: impl FnOnce() -> Action,
    inputs: &[&EagerTensor],
    outputs: &[EagerTensor],
) -> Result<()> {
    let active = active();
    if active.is_empty() || !outputs.iter().any(|output| carries_gradients(output.value.dtype())) {
        return Ok(());
    }
    let action = action();
    if action.stops_gradients() {
        return Ok(());
    }
    // Tapes come first, so that they can follow the outputs into the tangents.
    let mut accumulators = Vec::new();
    for recorder in &active {
        match &**recorder {
            Recorder::Tape(records) => records.add(&action, inputs, outputs),
            Recorder::Accumulator(tangents) => accumulators.push(tangents),
            Recorder::Watcher(_) => {}
        }
    }
    let visible = VISIBLE_ACCUMULATORS.get();
    let outcome = accumulators.into_iter().take(visible).enumerate().try_for_each(|(position, tangents)| {
        VISIBLE_ACCUMULATORS.set(position);
        tangents.push_forward(&action, inputs, outputs)
    });
    VISIBLE_ACCUMULATORS.set(visible);
    outcome
}

/// Tells this thread's tapes and watchers that a trainable variable is used.
pub(super) fn announce_access(variable: &Variable) {
    for recorder in active() {
        match &*recorder {
            Recorder::Tape(records) => records.notice(variable),
            Recorder::Watcher(accessed) => accessed.add(variable),
            Recorder::Accumulator(_) => {}
        }
    }
}
