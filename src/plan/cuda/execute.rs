//! Running a schedule on a GPU.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use chainrt_core::kernel::{Environment, Extent, KernelError, KernelResult};
use chainrt_core::tensor::{DType, Tensor};
use chainrt_kernels::cuda::{self, Flag, Gpu, Unit};
use foldhash::HashMap;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::kernels::{self, Kernel, Step};
use super::segments::{self, Segment};
use super::template::{Template, lasting_copy};
use crate::Device;
use crate::analysis::shapes::Binding;
use crate::plan::Observer;
use crate::plan::graph::ValueId;
use crate::plan::schedule::{Operand, Place, Schedule, Scheduler};

/// The generated kernels count elements in 31 bits.
const MAX_LEN: usize = i32::MAX as usize;

/// A graph's steps for the sizes of one call.
pub(in crate::plan) struct Executable {
    template: Arc<Template>,
    pub schedule: Schedule<Kernel>,
    segments: Vec<Segment>,
    /// The values that are the same in every call, on the other devices that have needed them.
    fixed_copies: Mutex<HashMap<(ValueId, Device), Tensor>>,
}

impl Executable {
    /// It needs no GPU yet. It gives `None` if a node is beyond what the kernels can do.
    pub fn new(template: Arc<Template>, binding: &Binding, environment: Environment<'_>) -> Option<Self> {
        let graph = &template.graph;
        let scheduler = Scheduler::new(graph, binding, environment);
        let mut shapes = graph.values.iter().filter_map(|value| scheduler.bound.shape(value.dims()?));
        if shapes.any(|shape| shape.iter().copied().fold(1, usize::saturating_mul) > MAX_LEN) {
            return None;
        }
        let unit = Unit::default();
        let schedule = scheduler.run(|scheduler, id, node| Kernel::new(scheduler, &unit, node, &template.nodes[id]))?;
        let segments = segments::split(&template, &schedule.steps);
        Some(Self { template, schedule, segments, fixed_copies: Mutex::default() })
    }

    /// Queues the steps and gives the outputs. The inputs stay as they are, also after a failure. `host` is the
    /// environment of the steps on the host.
    pub fn execute(
        &self,
        inputs: &[&Tensor],
        host: Environment<'_>,
        observer: &impl Observer,
    ) -> KernelResult<Vec<Tensor>> {
        let device = self.template.assignment.gpu;
        let allocator = host.devices.allocator(device);
        let mut machine = Machine {
            executable: self,
            gpu: device.open_gpu().ok().flatten().expect("placement has opened the GPU"),
            host,
            on_gpu: Environment { device, allocator: &allocator, ..host },
            inputs: inputs.iter().map(|&input| Cow::Borrowed(input)).collect(),
            registers: vec![Tensor::placeholder(); self.schedule.register_count],
        };
        let mut flags = Vec::new();
        for Segment { steps, replay } in &self.segments {
            flags.extend(match replay.as_ref().filter(|_| !observer.is_profiling()) {
                Some(replay) => replay.run(&mut machine, steps, observer)?,
                None => machine.run(steps, observer)?,
            });
        }
        let places = self.schedule.outputs.iter().zip(&self.template.assignment.outputs);
        let outputs = places.map(|(output, &device)| machine.read(output, device).map(Cow::into_owned));
        let outputs: Vec<Tensor> = outputs.collect::<KernelResult<_>>()?;
        read_verdicts(machine.gpu, &flags, &outputs)?;
        Ok(outputs)
    }
}

/// Fails if a check has. The same wait fetches the outputs that are single bools, since an assertion or a branch is
/// about to ask for those.
fn read_verdicts(gpu: &Gpu, flags: &[Flag], outputs: &[Tensor]) -> KernelResult<()> {
    let is_condition = |output: &&Tensor| output.dtype() == DType::Bool && output.len() == 1 && !output.is_weight();
    let conditions: Vec<&Tensor> = outputs.iter().filter(is_condition).filter(|it| it.device().is_gpu()).collect();
    let spans: Vec<_> = conditions.iter().map(|it| it.span()).chain(flags.iter().map(Flag::span)).collect();
    if spans.is_empty() {
        return Ok(());
    }
    let bytes = gpu.download_all(&spans)?;
    let (truths, failures) = bytes.split_at(conditions.len());
    if failures.iter().any(|&byte| byte != 0) {
        return Err(KernelError::new("a check on the GPU has failed"));
    }
    for (condition, &truth) in conditions.iter().zip(truths) {
        condition.keep_host_copy(Tensor::scalar(truth != 0));
    }
    Ok(())
}

/// The state of one run of a plan.
#[derive(Clone)]
pub(super) struct Machine<'a> {
    executable: &'a Executable,
    pub gpu: &'static Gpu,
    host: Environment<'a>,
    pub on_gpu: Environment<'a>,
    inputs: Vec<Cow<'a, Tensor>>,
    pub registers: Vec<Tensor>,
}

impl Machine<'_> {
    pub fn tensor(&self, place: &Place) -> &Tensor {
        let Executable { template, schedule, .. } = self.executable;
        match *place {
            Place::Input(index) => &self.inputs[index],
            Place::Constant(value) => template.graph.values[value].constant.as_ref().expect("the value is a constant"),
            Place::Computed(index) => &schedule.computed[index],
            Place::Register(register) => &self.registers[register],
            Place::Arena(_) => unreachable!("every value has a register"),
        }
    }

    /// Puts a tensor in the place of an input or in a register.
    pub fn set(&mut self, place: &Place, tensor: Tensor) {
        match *place {
            Place::Input(index) => self.inputs[index] = Cow::Owned(tensor),
            Place::Register(register) => self.registers[register] = tensor,
            Place::Constant(_) | Place::Computed(_) | Place::Arena(_) => unreachable!("no call writes those"),
        }
    }

    pub fn take(&mut self, register: usize) -> Tensor {
        std::mem::replace(&mut self.registers[register], Tensor::placeholder())
    }

    /// An operand on a device. It is there already unless it is the same in every call.
    fn read(&self, operand: &Operand, device: Device) -> KernelResult<Cow<'_, Tensor>> {
        let tensor = self.tensor(&operand.place);
        if tensor.device() == device || tensor.dtype().size().is_none() {
            return operand.view(Cow::Borrowed(tensor));
        }
        if !self.executable.template.graph.values[operand.value].is_fixed() {
            return Err(KernelError::new("a value is not on the device that the plan has for it"));
        }
        let copies = &self.executable.fixed_copies;
        let known = copies.lock().get(&(operand.value, device)).cloned();
        let copy = match known {
            Some(copy) => copy,
            None => {
                let copy = lasting_copy(tensor, device, self.host)?;
                copies.lock().entry((operand.value, device)).or_insert(copy).clone()
            }
        };
        operand.view(Cow::Owned(copy))
    }

    /// Queues some steps one by one, and gives the flag of their checks if they have any.
    pub fn run(&mut self, steps: &Range<usize>, observer: &impl Observer) -> KernelResult<Option<Flag>> {
        let (outcome, flag) = self.gpu.deferring_checks(|| {
            self.executable.schedule.steps[steps.clone()].iter().try_for_each(|step| {
                // A graph is recorded whole, since the next calls need it.
                if observer.is_cancelled() && !cuda::is_recording() {
                    return Err(KernelError::new("cancelled"));
                }
                self.run_step(step, observer)
            })
        });
        outcome.map(|()| flag)
    }

    fn run_step(&mut self, step: &Step, observer: &impl Observer) -> KernelResult<()> {
        let template = &self.executable.template;
        let placed = &template.nodes[step.node];
        let take_if_last = |(operand, &device): (&Operand, &Device)| match operand.place {
            Place::Register(register) if operand.is_last && self.registers[register].device() == device => {
                Some(self.take(register))
            }
            _ => None,
        };
        let taken: SmallVec<[_; 4]> = step.operands.iter().zip(&placed.destinations).map(take_if_last).collect();
        let mut operands = SmallVec::<[_; 4]>::new();
        for ((operand, &device), taken) in step.operands.iter().zip(&placed.destinations).zip(taken) {
            operands.push(match taken {
                Some(tensor) => operand.view(Cow::Owned(tensor))?,
                None => self.read(operand, device)?,
            });
        }
        let extents = || operands.iter().map(|operand| Extent::of(operand)).collect::<Vec<_>>();
        let before = observer.is_profiling().then(|| (extents(), Instant::now()));
        let environment = if placed.device.is_gpu() { self.on_gpu } else { self.host };
        let results = kernels::run(step, Environment { device: placed.device, ..environment }, &mut operands)?;
        drop(operands);
        if results.len() != step.results.len() {
            return Err(KernelError::new("the op has another number of results"));
        }
        if let Some((operands, start)) = before {
            self.gpu.synchronize()?;
            let work = kernels::work(step, &operands, &results.iter().map(Extent::of).collect::<Vec<_>>());
            let node = &template.graph.nodes[step.node];
            observer.record(node.action.name(), &node.sites, placed.device, start, work);
        }
        for (result, place) in results.0.into_iter().zip(&step.results) {
            self.set(place, result);
        }
        step.released.iter().for_each(|&register| drop(self.take(register)));
        Ok(())
    }
}
