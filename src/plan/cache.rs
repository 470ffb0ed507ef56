//! A session's plans for one region, by the types of its inputs.

use std::sync::Arc;

use chainrt_core::kernel::Environment;
use chainrt_core::memory::Metered;
use chainrt_core::tensor::{DType, Shape, Tensor};
use parking_lot::Mutex;

use super::build::{Folded, build};
use super::schedule::{Plan, schedule};
use super::{Observer, Region, Variation, fuse};

/// Past either, the plan that was used longest ago is dropped. Packed and folded weights are not a plan's own.
const MAX_PLANS: usize = 64;
const MAX_BYTES: usize = 32 << 20;

struct Entry {
    /// The type of each input that varies, and the bytes of its value if the plan relies on that.
    types: Vec<(DType, Shape, Option<Vec<u8>>)>,
    /// `None` if an op fails on these types.
    plan: Option<Arc<Plan>>,
}

#[derive(Default)]
pub(crate) struct Plans {
    /// The most recently used comes last.
    entries: Mutex<Vec<Entry>>,
    /// Locked while a plan is made, so that calls with other shapes go on meanwhile, and none is made twice.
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
        let all =
            || inputs.iter().copied().zip(region.inputs.iter().copied()).filter(|input| input.1 != Variation::None);
        let varying = || all().map(|input| input.0);
        let plan = self.find(varying).unwrap_or_else(|| {
            let mut folded = self.folded.lock();
            self.find(varying).unwrap_or_else(|| {
                let plan = make(region, inputs, environment, &mut folded).map(Arc::new);
                let key = |(input, variation): (&Tensor, Variation)| {
                    (input.dtype(), input.shape().into(), variation.fixes_value(input).then(|| input.bytes().to_vec()))
                };
                let types = all().map(key).collect();
                self.insert(Entry { types, plan: plan.clone() });
                plan
            })
        });
        plan.is_some_and(|plan| plan.execute(inputs, environment, observer, give).is_ok())
    }

    fn find<'a, I: Iterator<Item = &'a Tensor>>(&self, inputs: impl Fn() -> I) -> Option<Option<Arc<Plan>>> {
        let matches = |entry: &Entry| {
            inputs().zip(&entry.types).all(|(input, (dtype, shape, value))| {
                input.dtype() == *dtype
                    && input.shape().iter().eq(shape)
                    && value.as_ref().is_none_or(|value| input.bytes() == value)
            })
        };
        let mut entries = self.entries.lock();
        let index = entries.iter().rposition(matches)?;
        entries[index..].rotate_left(1);
        entries.last().map(|entry| entry.plan.clone())
    }

    fn insert(&self, entry: Entry) {
        let mut entries = self.entries.lock();
        entries.push(entry);
        let bytes =
            |entries: &[Entry]| entries.iter().flat_map(|entry| &entry.plan).map(|plan| plan.bytes).sum::<usize>();
        while entries.len() > MAX_PLANS || entries.len() > 1 && bytes(&entries) > MAX_BYTES {
            entries.remove(0);
        }
    }
}

fn make(region: &Region, inputs: &[&Tensor], environment: Environment<'_>, folded: &mut Folded) -> Option<Plan> {
    // What a plan keeps is no temporary, and so does not come from the session's allocator.
    let environment = Environment { allocator: Metered::system(), ..environment };
    let mut graph = build(region, inputs, environment, folded)?;
    fuse::fuse(&mut graph);
    Some(schedule(graph, inputs.len()))
}
