//! The step that stands for a [`Region`] of pure ops: by a plan if it can, and otherwise op by op.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use chainrt_core::memory::Metered;
use chainrt_core::tensor::Tensor;
use chainrt_dialect::{Module, Op, Value as IrValue};
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use smallvec::SmallVec;

use super::kernels::KernelSite;
use super::{Selected, Subject};
use crate::Device;
use crate::lower::{Constants, Lowering, Unit};
use crate::plan::{Observer, Plans, Region, Site, Source, Variation};
use crate::runtime::profile::Work;
use crate::runtime::{Instruction, Run, Slot, StepContext, StepResult, Value};

/// `ops` have been selected as plannable, and are in the order of the text.
pub(crate) fn join(
    lowering: &mut Lowering<'_>,
    ops: Vec<Op>,
    constants: &Constants,
    needed_outside: &HashSet<IrValue>,
) -> Unit {
    let module = lowering.module;
    let (mut inputs, mut made) = (IndexSet::<IrValue>::new(), HashMap::<IrValue, Source>::default());
    let (mut sites, mut kernels, mut results) = (Vec::new(), Vec::new(), SmallVec::new());
    for (index, &op) in ops.iter().enumerate() {
        let source = |value: &IrValue| match (made.get(value), constants.get(value)) {
            (Some(source), _) => source.clone(),
            (_, Some(constant)) => Source::Constant(constant.tensor().clone()),
            _ => Source::Input(inputs.insert_full(*value).0),
        };
        let operands = module[op].operands.iter().map(source).collect();
        let (site, kernel) = KernelSite::plannable(&mut lowering.tables, Subject { module, op, name: "" });
        sites.push(Site { op, kernel, operands, result_count: module[op].results.len() });
        kernels.push(site);
        made.extend(
            module[op].results.iter().enumerate().map(|(position, value)| (value, Source::Result(index, position))),
        );
        results.extend(module[op].results.iter().filter(|value| needed_outside.contains(value)));
    }
    let variation = |input: &IrValue| match lowering.from_shapes.contains(input) {
        _ if is_set_once(module, *input) => Variation::None,
        true => Variation::WithShapes,
        false => Variation::Any,
    };
    let region = Region {
        inputs: inputs.iter().map(variation).collect(),
        sites,
        outputs: results.iter().map(|result| made[result].clone()).collect(),
    };
    let instruction = Box::new(RegionStep { region, kernels, plans: lowering.tables.layout.add() });
    let selected = Selected { instruction, may_wait: false, is_plannable: false, shortcut: None };
    Unit { operands: inputs.into_iter().collect(), results, ops: ops.into(), selected }
}

fn is_set_once(module: &Module, value: IrValue) -> bool {
    module.defining_op(value).is_some_and(|op| module.is(op, "tfrt_fallback_async.get_resource"))
}

struct RegionStep {
    region: Region,
    /// One for each site.
    kernels: Vec<KernelSite>,
    plans: Slot<Plans>,
}

impl Instruction for RegionStep {
    fn execute(&self, cx: &mut StepContext<'_>) -> StepResult {
        let run = cx.run;
        let input = |index| if let Value::Tensor(tensor) = cx.operands.get(index) { Some(tensor) } else { None };
        let inputs: Option<SmallVec<[&Tensor; 16]>> = (0..cx.operands.len()).map(input).collect();
        let is_done = inputs.filter(|_| !run.state.uses_devices.load(Relaxed)).is_some_and(|inputs| {
            let (plans, observer) = (run.state.get_or_init(self.plans, Plans::default), Watching(run, &self.region));
            let environment = run.environment(Device::HOST, &run.state.host.memory.host, &|_| ());
            plans.run(&self.region, &inputs, environment, &observer, |output| cx.results.push(output.into()))
        });
        if !is_done {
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
    fn run_one_by_one(&self, cx: &mut StepContext<'_>) {
        let (Region { sites, outputs, .. }, run) = (&self.region, cx.run);
        // Each result, with how many times it is still to be read.
        let mut results: Vec<SmallVec<[(Value, usize); 1]>> =
            sites.iter().map(|site| SmallVec::from_elem((Value::Chain, 0), site.result_count)).collect();
        for source in sites.iter().flat_map(|site| &site.operands).chain(outputs) {
            if let Source::Result(site, index) = *source {
                results[site][index].1 += 1;
            }
        }
        let read = |results: &mut Vec<SmallVec<[(Value, usize); 1]>>, source: &Source| match *source {
            Source::Input(index) => cx.operands.get(index).clone(),
            Source::Constant(ref tensor) => tensor.clone().into(),
            Source::Result(site, index) => {
                let (value, reads_left) = &mut results[site][index];
                *reads_left -= 1;
                if *reads_left == 0 { std::mem::take(value) } else { value.clone() }
            }
        };
        for (index, (site, kernel)) in sites.iter().zip(&self.kernels).enumerate() {
            let operands: SmallVec<[Value; 4]> =
                site.operands.iter().map(|source| read(&mut results, source)).collect();
            let outcome =
                Value::last_fault(&operands).or_else(|| run.cancellation()).map_or(Ok(()), Err).and_then(|()| {
                    let tensors = operands.into_iter().map(|operand| Cow::Owned(operand.into_tensor())).collect();
                    kernel
                        .call(run, site.op, tensors, None, site.result_count)
                        .map_err(|error| run.report(site.op, error))
                });
            for (position, (value, _)) in results[index].iter_mut().enumerate().filter(|(_, result)| result.1 > 0) {
                *value = outcome
                    .as_ref()
                    .map_or_else(|fault| Value::Error(fault.clone()), |tensors| tensors[position].clone().into());
            }
        }
        cx.results.extend(outputs.iter().map(|source| read(&mut results, source)));
    }
}

struct Watching<'a>(&'a Run, &'a Region);

impl Observer for Watching<'_> {
    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    fn is_profiling(&self) -> bool {
        self.0.watch.profile.is_some()
    }

    fn packing_space(&self) -> Option<&Arc<Metered>> {
        self.0.state.host.packing_space.as_ref()
    }

    fn record(&self, name: &'static str, sites: &[usize], start: Instant, work: Work) {
        let (module, ops) = (&self.0.state.module.ir, (self.1.sites[sites[0]].op, sites.len()));
        self.0.watch.profile.iter().for_each(|profile| profile.record(module, ops, (name, Device::HOST), start, work));
    }
}
