//! Reverse mode: recording ops, and going back through them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use chainrt_core::kernel::TensorType;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::op::Immediate;
use super::recording::{Recorder, Recording, Switch};
use super::tensor::{Keeper, Origin};
use super::variable::Accessed;
use super::{EagerTensor, Variable, call};
use crate::gradient::{Action, Step, backpropagate, carries_gradients};
use crate::{Error, Result, Tensor};

/// Records the ops that depend on watched tensors, in order to differentiate them afterwards.
///
/// It keeps an op's operands and results only while one of those results is alive, or is the operand of another op
/// that it keeps. Tapes nest: the ops of [`Self::gradient`] are recorded by those that are active then.
pub struct GradientTape {
    records: Arc<Records>,
    switch: Switch,
    is_persistent: bool,
}

#[derive(Default)]
pub(super) struct Records {
    state: Mutex<State>,
    variables: Accessed,
}

#[derive(Default)]
struct State {
    /// The indices of the watched results, by the id of their origin. `ops` has the same keys.
    watched: HashMap<u64, Vec<usize>>,
    ops: HashMap<u64, Record>,
    ignores_variables: bool,
    is_spent: bool,
}

struct Record {
    action: Action,
    inputs: Vec<EagerTensor>,
    /// The outputs' values and origin. The origin is weak, or the record would keep its own outputs alive.
    outputs: (Vec<Tensor>, Weak<Origin>),
}

impl State {
    fn follows(&self, tensor: &EagerTensor) -> bool {
        let (origin, index) = tensor.key();
        carries_gradients(tensor.value.dtype())
            && (self.ops.contains_key(&origin) || self.watched.get(&origin).is_some_and(|all| all.contains(&index)))
    }

    /// The ops that led to `targets`, in the order in which they ran.
    fn history(&self, targets: &[&EagerTensor]) -> Vec<Step<EagerTensor>> {
        let (mut steps, mut pending) = (BTreeMap::new(), targets.iter().map(|it| it.origin.id).collect::<Vec<_>>());
        while let Some(id) = pending.pop() {
            if let Some(Record { action, inputs, outputs }) = self.ops.get(&id).filter(|_| !steps.contains_key(&id))
                && let Some(origin) = outputs.1.upgrade()
            {
                pending.extend(inputs.iter().map(|input| input.origin.id));
                let outputs = EagerTensor::results(outputs.0.iter().cloned(), &origin);
                steps.insert(id, Step { action: action.clone(), inputs: inputs.clone(), outputs });
            }
        }
        steps.into_values().collect()
    }
}

impl Records {
    pub fn add(self: &Arc<Self>, action: &Action, inputs: &[&EagerTensor], outputs: &[EagerTensor]) {
        let (origin, mut state) = (&outputs[0].origin, self.state.lock());
        if inputs.iter().any(|input| state.follows(input)) {
            let outputs = (outputs.iter().map(|output| output.value.clone()).collect(), Arc::downgrade(origin));
            let inputs = inputs.iter().copied().cloned().collect();
            state.ops.insert(origin.id, Record { action: action.clone(), inputs, outputs });
            origin.add_keeper(self);
        }
    }

    fn watch(self: &Arc<Self>, tensor: &EagerTensor) {
        let mut state = self.state.lock();
        if !state.is_spent && !state.follows(tensor) {
            state.watched.entry(tensor.origin.id).or_default().push(tensor.index);
            tensor.origin.add_keeper(self);
        }
    }

    pub fn notice(self: &Arc<Self>, variable: &Variable) {
        if !self.state.lock().ignores_variables {
            self.variables.add(variable);
            self.watch(variable.handle());
        }
    }
}

impl Keeper for Records {
    fn forget(&self, origin: u64) -> Vec<EagerTensor> {
        let mut state = self.state.lock();
        state.watched.remove(&origin);
        let record = state.ops.remove(&origin);
        drop(state);
        record.map(|record| record.inputs).unwrap_or_default()
    }
}

impl GradientTape {
    /// A tape that gives gradients once, and then lets go of all that it holds.
    pub fn new() -> Self {
        Self { records: Arc::default(), switch: Switch::default(), is_persistent: false }
    }

    /// A tape that gives gradients any number of times.
    pub fn persistent() -> Self {
        Self { is_persistent: true, ..Self::new() }
    }

    /// Makes the tape stop watching each trainable variable that is read.
    pub fn ignoring_variables(self) -> Self {
        self.records.state.lock().ignores_variables = true;
        self
    }

    /// Records this thread's ops until the result is dropped. It may be started again afterwards.
    pub fn record(&self) -> Result<Recording> {
        const ACTIVE: &str = "Tape is still recording, This can happen if you try to re-enter an already-active tape.";
        self.switch.turn_on(Recorder::Tape(Arc::clone(&self.records)), ACTIVE)
    }

    /// Follows a tensor from now on.
    pub fn watch(&self, tensor: &EagerTensor) {
        self.records.watch(tensor);
    }

    /// Follows a variable from now on, also one that is not trainable.
    pub fn watch_variable(&self, variable: &Variable) {
        self.records.variables.add(variable);
        self.watch(variable.handle());
    }

    /// The variables that the tape watches, in the order in which they were made.
    pub fn watched_variables(&self) -> Vec<Variable> {
        self.records.variables.all()
    }

    /// How many ops the tape holds.
    pub fn recorded_ops(&self) -> usize {
        self.records.state.lock().ops.len()
    }

    /// The gradient of the sum of all the elements of `targets`, for each source. It is `None` if the source is not
    /// watched, is no float, or has no bearing on the targets. For a variable, give its [handle](Variable::handle).
    pub fn gradient(&self, targets: &[&EagerTensor], sources: &[&EagerTensor]) -> Result<Vec<Option<EagerTensor>>> {
        let floats = targets.iter().filter(|target| carries_gradients(target.value.dtype()));
        let ones = floats.map(|&target| Ok((target, call("OnesLike", &[target])?))).collect::<Result<Vec<_>>>()?;
        self.weighted_gradient(&ones.iter().map(|(target, ones)| (*target, ones)).collect::<Vec<_>>(), sources)
    }

    /// As [`Self::gradient`], with a weight for each element of each target: a vector-Jacobian product.
    pub fn weighted_gradient(
        &self,
        targets: &[(&EagerTensor, &EagerTensor)],
        sources: &[&EagerTensor],
    ) -> Result<Vec<Option<EagerTensor>>> {
        for (target, weights) in targets {
            let [wanted, given] = [target, weights].map(|tensor| TensorType::of(&tensor.value));
            if wanted != given {
                return Err(Error::Invalid(format!("a target is {wanted}, but its weights are {given}")));
            }
        }
        let mut state = self.records.state.lock();
        if state.is_spent {
            return Err(Error::Invalid(
                "A non-persistent GradientTape can only be used to compute one set of gradients (or jacobians)".into(),
            ));
        }
        let steps = state.history(&targets.iter().map(|target| target.0).collect::<Vec<_>>());
        let is_followed: Vec<bool> = sources.iter().map(|source| state.follows(source)).collect();
        let spent = State { is_spent: true, ignores_variables: true, ..State::default() };
        let released = (!self.is_persistent).then(|| std::mem::replace(&mut *state, spent));
        drop(state);
        drop(released);
        let seeds = targets.iter().map(|&(target, weights)| (target.clone(), weights.clone())).collect();
        let followed: Vec<_> = sources.iter().zip(&is_followed).filter(|it| *it.1).map(|it| (*it.0).clone()).collect();
        let gradients = backpropagate(&mut Immediate::default(), &steps, seeds, &followed);
        let mut gradients = gradients.map_err(|obstacle| obstacle.1)?.into_iter();
        Ok(is_followed.into_iter().map(|is_followed| is_followed.then(|| gradients.next()?)?).collect())
    }
}

impl Default for GradientTape {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for GradientTape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GradientTape").field("recorded_ops", &self.recorded_ops()).finish_non_exhaustive()
    }
}
