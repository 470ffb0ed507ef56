//! The step that stands for a [`Region`] of pure ops: by a plan if it can, and otherwise op by op.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use chainrt_core::kernel::{List, Work};
use chainrt_core::memory::Metered;
use chainrt_core::tensor::Tensor;
use chainrt_dialect::Op;
use smallvec::SmallVec;

use super::kernels::{Invocation, KernelSite};
use crate::Device;
use crate::plan::{Observer, Plans, Region, Site, Source};
use crate::runtime::profile::Subject;
use crate::runtime::step::Operands;
use crate::runtime::{Fault, Instruction, Run, Slot, StepContext, StepResult, Tensors, Value};

pub(crate) struct RegionStep {
    pub region: Region,
    /// The kernel of each site, for when they run one by one.
    pub kernels: Vec<KernelSite>,
    pub plans: Slot<Plans>,
}

impl Instruction for RegionStep {
    fn execute(&self, cx: &mut StepContext<'_>) -> StepResult {
        if !self.run_by_plan(cx) {
            cx.results.clear();
            self.run_one_by_one(cx);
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

impl RegionStep {
    /// On `false`, the step may have been given some results, and its operands are as they were.
    fn run_by_plan(&self, cx: &mut StepContext<'_>) -> bool {
        let run = cx.run;
        if run.state.uses_devices.load(Relaxed) {
            return false;
        }
        let mut inputs = SmallVec::<[&Tensor; 16]>::new();
        for index in 0..cx.operands.len() {
            let Value::Tensor(tensor) = cx.operands.get(index) else { return false };
            inputs.push(tensor);
        }
        let plans = run.state.get_or_init(self.plans, Plans::default);
        let observer = RunObserver { run, region: &self.region };
        let environment = run.environment(Device::HOST, &run.state.host.memory.host, &|_| ());
        plans.run(&self.region, &inputs, environment, &observer, |output| cx.results.push(output.into()))
    }

    /// Runs the ops as they would run without the optimiser, errors included.
    fn run_one_by_one(&self, cx: &mut StepContext<'_>) {
        let mut values = SiteResults::new(&self.region, &cx.operands);
        for (index, (site, kernel)) in self.region.sites.iter().zip(&self.kernels).enumerate() {
            let operands = site.operands.iter().map(|source| values.read(source)).collect();
            values.store(index, run_site(cx.run, site, kernel, operands));
        }
        cx.results.extend(self.region.outputs.iter().map(|source| values.read(source)));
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

    fn record(&self, kernel: &'static str, sites: &[usize], start: Instant, work: Work) {
        let Some(profile) = &self.run.watch.profile else { return };
        let first_op = self.region.sites[sites[0]].op;
        let subject = Subject { kernel, first_op, op_count: sites.len(), device: Device::HOST };
        profile.record(&self.run.state.module.ir, subject, start, work);
    }
}
