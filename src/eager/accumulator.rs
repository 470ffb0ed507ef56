//! Forward mode: a tangent for each result, computed as its op runs.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::EagerTensor;
use super::op::Immediate;
use super::recording::{Recorder, Recording, Switch};
use super::tensor::Keeper;
use super::variable::type_of_value;
use crate::gradient::{Action, Step, backpropagate, carries_gradients, derive};
use crate::{Error, Result};

/// Computes Jacobian-vector products along with the ops, and keeps no trace of them.
///
/// ```
/// use chainrt::Tensor;
/// use chainrt::eager::{EagerTensor, ForwardAccumulator};
///
/// let [x, direction] = [3.0_f64, 10.0].map(|value| EagerTensor::from(Tensor::scalar(value)));
/// let accumulator = ForwardAccumulator::new(&[(&x, &direction)])?;
/// let _recording = accumulator.record()?;
/// assert_eq!(accumulator.jvp(&(&x * &x)?).unwrap().value(), &Tensor::scalar(60.0_f64));
/// # Ok::<(), chainrt::Error>(())
/// ```
pub struct ForwardAccumulator {
    tangents: Arc<Tangents>,
    switch: Switch,
}

/// The tangents by the id of their origin, each with the index of the result that it belongs to.
#[derive(Default)]
pub(super) struct Tangents(Mutex<HashMap<u64, Vec<(usize, EagerTensor)>>>);

impl Tangents {
    fn get(&self, tensor: &EagerTensor) -> Option<EagerTensor> {
        let all = self.0.lock();
        all.get(&tensor.origin.id)?.iter().find(|entry| entry.0 == tensor.index).map(|entry| entry.1.clone())
    }

    fn set(self: &Arc<Self>, tensor: &EagerTensor, tangent: EagerTensor) {
        self.0.lock().entry(tensor.origin.id).or_default().push((tensor.index, tangent));
        tensor.origin.add_keeper(self);
    }

    /// An op's reverse rule is a linear map of the outputs' gradients, and its tangents come from the transposed map.
    /// Going back through the rule itself gives just that, whatever gradients it was run on.
    pub fn push_forward(
        self: &Arc<Self>,
        action: &Action,
        inputs: &[&EagerTensor],
        outputs: &[EagerTensor],
    ) -> Result<()> {
        let tangents: Vec<_> = inputs.iter().map(|input| self.get(input)).collect();
        let wanted: Vec<bool> = tangents.iter().map(Option::is_some).collect();
        if !wanted.contains(&true) {
            return Ok(());
        }
        let stand_in = |output: &EagerTensor| EagerTensor::from(output.value.clone());
        let stand_ins: Vec<_> = outputs.iter().map(stand_in).collect();
        let incoming: Vec<_> =
            stand_ins.iter().map(|it| carries_gradients(it.value.dtype()).then(|| it.clone())).collect();
        let (inputs, mut rule) = (inputs.iter().copied().cloned().collect(), Immediate { log: Some(Vec::new()) });
        let step = Step { action: action.clone(), inputs, outputs: outputs.to_vec() };
        let gradients = derive(&mut rule, &step, &incoming, &wanted)?;
        let seeds =
            gradients.into_iter().zip(tangents).filter_map(|(gradient, tangent)| gradient.zip(tangent)).collect();
        let results = backpropagate(&mut Immediate::default(), &rule.log.unwrap_or_default(), seeds, &stand_ins);
        for (output, tangent) in outputs.iter().zip(results.map_err(|obstacle| obstacle.1)?) {
            tangent.into_iter().for_each(|tangent| self.set(output, tangent));
        }
        Ok(())
    }
}

impl Keeper for Tangents {
    fn forget(&self, origin: u64) -> Vec<EagerTensor> {
        let tangents = self.0.lock().remove(&origin);
        tangents.into_iter().flatten().map(|entry| entry.1).collect()
    }
}

impl ForwardAccumulator {
    /// Takes each primal with its tangent. For a variable, give its [handle](super::Variable::handle).
    pub fn new(primals: &[(&EagerTensor, &EagerTensor)]) -> Result<Self> {
        let tangents = Arc::<Tangents>::default();
        for (index, &(primal, tangent)) in primals.iter().enumerate() {
            let (wanted, given) = (type_of_value(primal), type_of_value(tangent));
            let fault = if tangents.get(primal).is_some() {
                "was specified as a primal multiple times".to_owned()
            } else if !carries_gradients(wanted.dtype()) {
                format!("is {wanted}, but must be a float")
            } else if wanted != given {
                format!("is {wanted}, but its tangent is {given}")
            } else {
                tangents.set(primal, tangent.clone());
                continue;
            };
            return Err(Error::Invalid(format!("primal {index} {fault}")));
        }
        Ok(Self { tangents, switch: Switch::default() })
    }

    /// Follows this thread's ops until the result is dropped. An op that has no derivative rule fails meanwhile, if
    /// it depends on a primal.
    pub fn record(&self) -> Result<Recording> {
        self.switch.turn_on(Recorder::Accumulator(Arc::clone(&self.tangents)), "Accumulator is already recording.")
    }

    /// The tangent of a tensor, or `None` if it depends on no primal.
    pub fn jvp(&self, tensor: &EagerTensor) -> Option<EagerTensor> {
        self.tangents.get(tensor)
    }
}

impl fmt::Debug for ForwardAccumulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ForwardAccumulator").finish_non_exhaustive()
    }
}
