//! A session's fused graphs of one region, and their schedules by the types of its inputs.
//!
//! Nothing is compiled under a lock, so no call waits for another's plan. Two calls may then make the same one.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use chainrt_core::kernel::placement::Policy;
use chainrt_core::kernel::{Environment, KernelResult};
use chainrt_core::memory::Metered;
use chainrt_core::tensor::{DType, Shape, Tensor};
use parking_lot::Mutex;

use super::back_end::{Compiled, Executable};
use super::build::{Folded, ResultDTypes, on_host};
use super::graph::Graph;
use super::placement::{Assignment, Placed, place};
use super::{Observer, Region, Variation};
use crate::Device;
use crate::analysis::shapes::Binding;

/// With more schedules than this, the one that was used longest ago is dropped.
const MAX_SCHEDULES: usize = 64;

/// The same happens if the schedules hold more than this. Packed and folded weights are shared, and do not count.
const MAX_BYTES: usize = 32 << 20;

/// With more graphs than this, the oldest is dropped.
const MAX_GRAPHS: usize = 16;

/// What a schedule has assumed about one input.
struct Guard {
    input: usize,
    dtype: DType,
    shape: Shape,
    /// The input's bytes, if the schedule relies on its value.
    value: Option<Vec<u8>>,
    device: Device,
    is_from_constants: bool,
}

impl Guard {
    /// Gives a guard for each input that can vary.
    fn all(region: &Region, inputs: &[&Tensor]) -> Vec<Self> {
        let guard = |(input, (tensor, variation)): (usize, (&&Tensor, &Variation))| {
            (*variation != Variation::None).then(|| Self {
                input,
                dtype: tensor.dtype(),
                shape: tensor.shape().into(),
                value: (variation.of(tensor) == Variation::WithShapes).then(|| tensor.bytes().to_vec()),
                device: tensor.device(),
                is_from_constants: tensor.is_from_constants(),
            })
        };
        inputs.iter().zip(&region.inputs).enumerate().filter_map(guard).collect()
    }

    fn holds(&self, inputs: &[&Tensor], is_placed: bool) -> bool {
        let input = inputs[self.input];
        input.dtype() == self.dtype
            && input.shape().iter().eq(&self.shape)
            && input.device() == self.device
            && (!is_placed || input.is_from_constants() == self.is_from_constants)
            && self.value.as_ref().is_none_or(|value| input.bytes() == value)
    }
}

/// How a region runs on some inputs.
#[expect(clippy::large_enum_variant, reason = "it is always behind an `Arc`, and nearly always a plan")]
pub(crate) enum Prepared {
    Planned(Plan),
    /// No back end runs the ops where they are placed, or on tensors of these sizes.
    Declined,
    /// An op is sure to fail.
    Failed,
}

pub(crate) struct Plan {
    executable: Executable,
    /// `None` in a session that uses only the host.
    pub placed: Option<Placed>,
    /// Whether the notes and warnings on the placement have been given.
    pub is_announced: AtomicBool,
}

impl Plan {
    /// Runs the steps and gives each output in turn. The inputs stay as they are, also after a failure.
    pub fn run(
        &self,
        inputs: &[&Tensor],
        environment: Environment<'_>,
        observer: &impl Observer,
        mut give: impl FnMut(Tensor),
    ) -> KernelResult<()> {
        let mut places = self.placed.iter().flat_map(|placed| &placed.outputs);
        let mut next_place = || places.next().expect("each output has a place");
        match &self.executable {
            Executable::Cpu(executable) if self.placed.is_none() => {
                executable.execute(inputs, environment, observer, give)
            }
            Executable::Cpu(executable) => {
                // All CPU devices share one address space, so the kernels run as if on the host.
                let as_host = |&input: &&Tensor| if input.device().is_gpu() { input.clone() } else { on_host(input) };
                let inputs: Vec<Tensor> = inputs.iter().map(as_host).collect();
                executable.execute(&inputs.iter().collect::<Vec<_>>(), environment, observer, |output| {
                    let place = next_place();
                    give(output.with_residence(place.device(), place.is_from_constants()));
                })
            }
            Executable::Cuda(executable) => {
                for mut output in executable.execute(inputs, environment, observer)? {
                    output.set_from_constants(next_place().is_from_constants());
                    give(output);
                }
                Ok(())
            }
        }
    }
}

struct Entry {
    guards: Vec<Guard>,
    /// Whether the entry was made for a session that uses devices.
    is_placed: bool,
    prepared: Arc<Prepared>,
}

impl Entry {
    fn bytes(&self) -> usize {
        if let Prepared::Planned(plan) = &*self.prepared { plan.executable.bytes() } else { 0 }
    }
}

#[derive(Default)]
pub(crate) struct Plans {
    /// The most recently used entry comes last.
    entries: Mutex<Vec<Entry>>,
    graphs: Mutex<Vec<Arc<Compiled>>>,
    folded: Folded,
}

impl Plans {
    /// `policy` is that of a session that uses devices. `on_fusion` is called if a new graph has to be made.
    pub fn prepare(
        &self,
        region: &Region,
        inputs: &[&Tensor],
        environment: Environment<'_>,
        policy: Option<&Policy>,
        on_fusion: impl FnOnce(),
    ) -> Arc<Prepared> {
        let is_placed = policy.is_some();
        if let Some(found) = self.find(inputs, is_placed) {
            return found;
        }
        // What a plan keeps is no temporary, and so does not come from the session's allocator.
        let environment = Environment { allocator: Metered::system(), ..environment };
        let place = |dtypes: &ResultDTypes| policy.map(|policy| place(region, inputs, dtypes, policy));
        let assign = |dtypes: &ResultDTypes| place(dtypes)??.assignment(inputs);
        let bound = self.find_graph(inputs, assign).or_else(|| {
            on_fusion();
            self.add_graph(region, inputs, environment, assign)
        });
        let prepared = Arc::new(bound.map_or(Prepared::Failed, |(compiled, binding)| {
            let placed = match place(&compiled.dtypes) {
                Some(None) => return Prepared::Declined,
                placed => placed.flatten(),
            };
            match compiled.template.schedule(&binding, environment) {
                Some(executable) => Prepared::Planned(Plan { executable, placed, is_announced: false.into() }),
                // The kernels that are generated for a GPU have limits that the ops' own have not.
                None if compiled.template.assignment().is_some() => Prepared::Declined,
                None => Prepared::Failed,
            }
        }));
        let dropped =
            self.remember(Entry { guards: Guard::all(region, inputs), is_placed, prepared: Arc::clone(&prepared) });
        // The entries are freed here, outside the lock.
        drop(dropped);
        prepared
    }

    fn find(&self, inputs: &[&Tensor], is_placed: bool) -> Option<Arc<Prepared>> {
        let mut entries = self.entries.lock();
        let suits =
            |entry: &Entry| entry.is_placed == is_placed && entry.guards.iter().all(|it| it.holds(inputs, is_placed));
        let index = entries.iter().rposition(suits)?;
        entries[index..].rotate_left(1);
        entries.last().map(|entry| Arc::clone(&entry.prepared))
    }

    /// Adds an entry, and gives those that no longer fit.
    fn remember(&self, entry: Entry) -> Vec<Entry> {
        let mut entries = self.entries.lock();
        entries.push(entry);
        let mut bytes: usize = entries.iter().map(Entry::bytes).sum();
        let mut dropped = Vec::new();
        while entries.len() > MAX_SCHEDULES || (entries.len() > 1 && bytes > MAX_BYTES) {
            bytes -= entries[0].bytes();
            dropped.push(entries.remove(0));
        }
        dropped
    }

    fn find_graph(
        &self,
        inputs: &[&Tensor],
        assign: impl Fn(&ResultDTypes) -> Option<Assignment>,
    ) -> Option<(Arc<Compiled>, Binding)> {
        let graphs = self.graphs.lock().clone();
        graphs.into_iter().rev().find_map(|compiled| {
            let binding = compiled.template.graph().contract.bind(inputs)?;
            (assign(&compiled.dtypes).as_ref() == compiled.template.assignment()).then_some((compiled, binding))
        })
    }

    fn add_graph(
        &self,
        region: &Region,
        inputs: &[&Tensor],
        environment: Environment<'_>,
        assign: impl Fn(&ResultDTypes) -> Option<Assignment>,
    ) -> Option<(Arc<Compiled>, Binding)> {
        let graph = Graph::for_call(region, inputs);
        let compiled = Arc::new(Compiled::new(region, graph, environment, &self.folded, assign)?);
        let binding = compiled.template.graph().contract.bind(inputs)?;
        let mut graphs = self.graphs.lock();
        if graphs.len() == MAX_GRAPHS {
            graphs.remove(0);
        }
        graphs.push(Arc::clone(&compiled));
        Some((compiled, binding))
    }
}
