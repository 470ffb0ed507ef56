//! The step that stands for a [`Region`] of pure ops: by a plan if it can, and otherwise op by op.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use chainrt_core::device::guard::Verdict;
use chainrt_core::device::transfer::{Intent, Transfers};
use chainrt_core::error::Severity;
use chainrt_core::kernel::{List, Work};
use chainrt_core::memory::Metered;
use chainrt_core::tensor::Tensor;
use chainrt_dialect::Op;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::devices;
use super::kernels::{Invocation, KernelSite};
use crate::Device;
use crate::plan::{Crossing, Observer, Plan, Plans, Prepared, Region, Site, Source};
use crate::runtime::profile::Subject;
use crate::runtime::step::Operands;
use crate::runtime::{Fault, Instruction, Run, Slot, StepContext, StepResult, Tensors, Value};

pub(crate) struct RegionStep {
    pub region: Arc<Region>,
    /// The kernel of each site, for when they run one by one.
    pub kernels: Vec<KernelSite>,
    /// `None` if the ops are to run as they are written.
    pub plans: Option<Slot<Plans>>,
}

impl Instruction for RegionStep {
    fn execute(&self, cx: &mut StepContext<'_>) -> StepResult {
        let attempt = self.run_by_plan(cx);
        if attempt != Attempt::Ran {
            cx.results.clear();
            let has_succeeded = self.run_one_by_one(cx);
            if attempt == Attempt::Failed && has_succeeded {
                cx.run.state.plan_counts.fallbacks.fetch_add(1, Relaxed);
            }
        }
        Ok(())
    }

    /// An error poisons only those of its ops that depend on it.
    fn takes_errors(&self) -> bool {
        true
    }

    fn ops(&self) -> Vec<Op> {
        self.region.sites.iter().map(|site| site.op).collect()
    }
}

/// What has come of running a region by its plan.
#[derive(PartialEq)]
enum Attempt {
    Ran,
    /// The call is not one for a plan.
    Declined,
    /// The plan has failed, which is a bug unless one of the ops fails too.
    Failed,
}

impl RegionStep {
    /// Unless the plan has run, the step may have been given some results, and its operands are as they were.
    fn run_by_plan(&self, cx: &mut StepContext<'_>) -> Attempt {
        let run = cx.run;
        let Some(plans) = self.plans else { return Attempt::Declined };
        let mut inputs = SmallVec::<[&Tensor; 16]>::new();
        for index in 0..cx.operands.len() {
            let Value::Tensor(tensor) = cx.operands.get(index) else { return Attempt::Declined };
            inputs.push(tensor);
        }
        let state = &run.state;
        let policy = state.uses_devices.load(Relaxed).then_some(&state.host.placement);
        let environment = run.environment(Device::HOST, &state.host.memory.host, &|_| ());
        let on_fusion = || _ = state.plan_counts.fusions.fetch_add(1, Relaxed);
        let prepared =
            state.get_or_init(plans, Plans::default).prepare(&self.region, &inputs, environment, policy, on_fusion);
        let give = |output: Tensor| cx.results.push(output.into());
        match &*prepared {
            Prepared::Planned(plan) if plan.placed.is_some() => self.run_placed(run, plan, &inputs, give),
            Prepared::Planned(plan) => {
                let observer = RunObserver { run, region: &self.region, cpu: Device::HOST };
                if plan.run(&inputs, environment, &observer, give).is_ok() { Attempt::Ran } else { Attempt::Failed }
            }
            Prepared::Declined => Attempt::Declined,
            Prepared::Failed => Attempt::Failed,
        }
    }

    /// Runs a plan in a session that uses devices. What the ops would log is logged only once it has succeeded.
    fn run_placed(&self, run: &Run, plan: &Plan, inputs: &[&Tensor], give: impl FnMut(Tensor)) -> Attempt {
        let Some(placed) = &plan.placed else { return Attempt::Declined };
        if placed.inner_directions.iter().any(|&direction| run.guard.verdict(direction, false) != Verdict::Allow) {
            return Attempt::Declined;
        }
        let _streams = run.enter_gpu_streams();
        let memory = &run.state.host.memory;
        let warnings = Mutex::new(Vec::new());
        let mut brought: Vec<Tensor> = inputs.iter().map(|&input| input.clone()).collect();
        for crossing in &placed.crossings {
            let op = self.region.sites[crossing.site].op;
            let transfers =
                Transfers { levels: run.guard, warn: &|message| warnings.lock().push((op, message.to_owned())) };
            let Crossing { input, to, .. } = *crossing;
            // A plan for a GPU makes its own copies.
            let outcome = if placed.device.is_gpu() {
                transfers.ask_guard(inputs[input], to, Intent::Implicit)
            } else {
                transfers
                    .copy(inputs[input], to, Intent::Implicit, &memory.allocator(to))
                    .map(|copy| brought[input] = copy)
            };
            if outcome.is_err() {
                return Attempt::Declined;
            }
        }
        if let Some(last) = placed.sites.iter().rposition(|site| site.device == placed.device) {
            run.uses(placed.device, self.region.sites[last].op);
        }
        let cpu = if placed.device.is_gpu() { Device::HOST } else { placed.device };
        let allocator = memory.allocator(cpu);
        let environment = run.environment(Device::HOST, &allocator, &|_| ());
        let observer = RunObserver { run, region: &self.region, cpu };
        if plan.run(&brought.iter().collect::<Vec<_>>(), environment, &observer, give).is_err() {
            return Attempt::Failed;
        }
        if !plan.is_announced.swap(true, Relaxed) {
            for (site, placement) in self.region.sites.iter().zip(&placed.sites) {
                devices::announce(run, site.op, site.kernel.def, placement);
            }
        }
        warnings.into_inner().iter().for_each(|(op, message)| run.log(*op, Severity::Warning, message));
        Attempt::Ran
    }

    /// Runs the ops as they would run without the optimiser, errors included. It says whether they all succeeded.
    fn run_one_by_one(&self, cx: &mut StepContext<'_>) -> bool {
        let mut values = SiteResults::new(&self.region, &cx.operands);
        let mut has_succeeded = true;
        for (index, (site, kernel)) in self.region.sites.iter().zip(&self.kernels).enumerate() {
            let operands = site.operands.iter().map(|source| values.read(source)).collect();
            let outcome = run_site(cx.run, site, kernel, operands);
            has_succeeded &= outcome.is_ok();
            values.store(index, outcome);
        }
        cx.results.extend(self.region.outputs.iter().map(|source| values.read(source)));
        has_succeeded
    }
}

fn run_site(
    run: &Run,
    site: &Site,
    kernel: &KernelSite,
    operands: SmallVec<[Value; 4]>,
) -> Result<List<Tensor>, Fault> {
    if let Some(fault) = Value::last_fault(&operands).or_else(|| run.cancellation()) {
        return Err(fault);
    }
    let mut tensors: Tensors<'_> = operands.into_iter().map(|operand| Cow::Owned(operand.into_tensor())).collect();
    let invocation = Invocation::plain(run, site.op, site.result_count);
    kernel.call(invocation, &mut tensors).map_err(|error| run.report(site.op, error))
}

/// The results of a region's sites. Each is moved at its last use, so that its memory is freed or written over.
struct SiteResults<'a> {
    inputs: &'a Operands<'a>,
    by_site: Vec<SmallVec<[Counted; 1]>>,
}

#[derive(Clone, Default)]
struct Counted {
    value: Value,
    reads_left: usize,
}

impl<'a> SiteResults<'a> {
    fn new(region: &Region, inputs: &'a Operands<'a>) -> Self {
        let mut by_site: Vec<SmallVec<[Counted; 1]>> =
            region.sites.iter().map(|site| SmallVec::from_elem(Counted::default(), site.result_count)).collect();
        for source in region.sites.iter().flat_map(|site| &site.operands).chain(&region.outputs) {
            if let Source::Result { site, index } = *source {
                by_site[site][index].reads_left += 1;
            }
        }
        Self { inputs, by_site }
    }

    fn read(&mut self, source: &Source) -> Value {
        match *source {
            Source::Input(index) => self.inputs.get(index).clone(),
            Source::Constant(ref tensor) => tensor.clone().into(),
            Source::Result { site, index } => {
                let result = &mut self.by_site[site][index];
                result.reads_left -= 1;
                if result.reads_left == 0 { std::mem::take(&mut result.value) } else { result.value.clone() }
            }
        }
    }

    fn store(&mut self, site: usize, outcome: Result<List<Tensor>, Fault>) {
        for (index, result) in self.by_site[site].iter_mut().enumerate().filter(|(_, result)| result.reads_left > 0) {
            result.value = match &outcome {
                Ok(tensors) => tensors[index].clone().into(),
                Err(fault) => Value::Error(fault.clone()),
            };
        }
    }
}

/// What a plan sees of the run that it is part of.
struct RunObserver<'a> {
    run: &'a Run,
    region: &'a Region,
    /// The device of the steps that the plan runs as the host's.
    cpu: Device,
}

impl Observer for RunObserver<'_> {
    fn is_cancelled(&self) -> bool {
        self.run.is_cancelled()
    }

    fn is_profiling(&self) -> bool {
        self.run.watch.profile.is_some()
    }

    fn packing_space(&self) -> Option<&Arc<Metered>> {
        self.run.state.host.packing_space.as_ref()
    }

    fn record(&self, kernel: &'static str, sites: &[usize], device: Device, start: Instant, work: Work) {
        let Some(profile) = &self.run.watch.profile else { return };
        let first_op = self.region.sites[sites[0]].op;
        let device = if device == Device::HOST { self.cpu } else { device };
        let subject = Subject { kernel, first_op, op_count: sites.len(), device };
        profile.record(self.run.state.ir(), subject, start, work);
    }
}
