//! A session's plans for one region, by the types of its inputs.

use std::sync::Arc;

use chainrt_core::kernel::Environment;
use chainrt_core::memory::Metered;
use chainrt_core::tensor::{DType, Shape, Tensor};
use parking_lot::Mutex;

use super::build::{Folded, build};
use super::fuse::fuse;
use super::schedule::{Plan, schedule};
use super::{Observer, Region, Variation};

/// With more plans than this, the one that was used longest ago is dropped.
const MAX_PLANS: usize = 64;

/// The same happens if the plans hold more than this. Packed and folded weights are shared, and do not count.
const MAX_BYTES: usize = 32 << 20;

/// What a plan has assumed about one input.
struct Guard {
    input: usize,
    dtype: DType,
    shape: Shape,
    /// The input's bytes, if the plan relies on its value.
    value: Option<Vec<u8>>,
}

impl Guard {
    /// Gives a guard for each input that can vary.
    fn all(region: &Region, inputs: &[&Tensor]) -> Vec<Self> {
        let guard = |(input, (tensor, variation)): (usize, (&&Tensor, &Variation))| {
            (*variation != Variation::None).then(|| Self {
                input,
                dtype: tensor.dtype(),
                shape: tensor.shape().into(),
                value: variation.fixes_value(tensor).then(|| tensor.bytes().to_vec()),
            })
        };
        inputs.iter().zip(&region.inputs).enumerate().filter_map(guard).collect()
    }

    fn holds(&self, inputs: &[&Tensor]) -> bool {
        let input = inputs[self.input];
        input.dtype() == self.dtype
            && input.shape().iter().eq(&self.shape)
            && self.value.as_ref().is_none_or(|value| input.bytes() == value)
    }
}

/// A plan, or `None` if an op is sure to fail on such inputs.
type Outcome = Option<Arc<Plan>>;

struct Entry {
    guards: Vec<Guard>,
    outcome: Outcome,
}

#[derive(Default)]
pub(crate) struct Plans {
    /// The most recently used entry comes last.
    entries: Mutex<Vec<Entry>>,
    /// This lock is held while a plan is made, so that none is made twice while calls with known shapes go on.
    folded: Mutex<Folded>,
}

impl Plans {
    /// Runs the region and gives its outputs. On `false` it may have given some, and the ops must run one by one.
    pub fn run(
        &self,
        region: &Region,
        inputs: &[&Tensor],
        environment: Environment<'_>,
        observer: &impl Observer,
        give: impl FnMut(Tensor),
    ) -> bool {
        let outcome = self.find(inputs).unwrap_or_else(|| self.add(region, inputs, environment));
        outcome.is_some_and(|plan| plan.execute(inputs, environment, observer, give).is_ok())
    }

    fn find(&self, inputs: &[&Tensor]) -> Option<Outcome> {
        let mut entries = self.entries.lock();
        let index = entries.iter().rposition(|entry| entry.guards.iter().all(|guard| guard.holds(inputs)))?;
        entries[index..].rotate_left(1);
        entries.last().map(|entry| entry.outcome.clone())
    }

    fn add(&self, region: &Region, inputs: &[&Tensor], environment: Environment<'_>) -> Outcome {
        let mut folded = self.folded.lock();
        if let Some(made_meanwhile) = self.find(inputs) {
            return made_meanwhile;
        }
        let outcome = make(region, inputs, environment, &mut folded).map(Arc::new);
        let mut entries = self.entries.lock();
        entries.push(Entry { guards: Guard::all(region, inputs), outcome: outcome.clone() });
        while entries.len() > MAX_PLANS || (entries.len() > 1 && total_bytes(&entries) > MAX_BYTES) {
            entries.remove(0);
        }
        outcome
    }
}

fn total_bytes(entries: &[Entry]) -> usize {
    entries.iter().flat_map(|entry| &entry.outcome).map(|plan| plan.bytes).sum()
}

fn make(region: &Region, inputs: &[&Tensor], environment: Environment<'_>, folded: &mut Folded) -> Option<Plan> {
    // What a plan keeps is no temporary, and so does not come from the session's allocator.
    let environment = Environment { allocator: Metered::system(), ..environment };
    let mut graph = build(region, inputs, environment, folded)?;
    fuse(&mut graph);
    Some(schedule(graph, inputs.len(), environment))
}
