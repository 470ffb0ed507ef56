//! Compiling a region's graph for the back end that its placement calls for.

use std::sync::Arc;
use std::time::Instant;

use chainrt_core::kernel::{Environment, Work};
use chainrt_core::memory::Metered;

use super::build::{Folded, ResultDTypes, build};
use super::graph::{Fused, Graph};
use super::placement::Assignment;
use super::{Region, cpu, cuda, rewrites};
use crate::Device;
use crate::analysis::shapes::Binding;

/// The run that a plan is part of.
pub(crate) trait Observer {
    fn is_cancelled(&self) -> bool;
    fn is_profiling(&self) -> bool;
    /// Where weights are packed for their first use, if they are not to be kept until their second.
    fn packing_space(&self) -> Option<&Arc<Metered>>;
    /// Notes that a step, which stands for some of the region's sites, has just ended.
    fn record(&self, name: &'static str, sites: &[usize], device: Device, start: Instant, work: Work);
}

/// A fused graph, and what placing its region needs.
pub(super) struct Compiled {
    pub template: Template,
    pub dtypes: ResultDTypes,
}

/// What all the schedules of a graph have in common.
pub(super) enum Template {
    Cpu(Arc<cpu::Template>),
    Cuda(Arc<cuda::Template>),
}

pub(super) enum Executable {
    Cpu(cpu::Executable),
    Cuda(cuda::Executable),
}

impl Compiled {
    /// Builds and rewrites a graph that has its inputs. It gives `None` if an op is sure to fail on those.
    ///
    /// `assign` is given the dtypes of the ops' results, and says where everything is if any op runs on a GPU.
    pub fn new(
        region: &Region,
        mut graph: Graph,
        environment: Environment<'_>,
        folded: &Folded,
        assign: impl FnOnce(&ResultDTypes) -> Option<Assignment>,
    ) -> Option<Self> {
        let dtypes = build(region, &mut graph, environment, folded)?;
        let assignment = assign(&dtypes);
        if let Some(assignment) = &assignment {
            cuda::retarget(&mut graph, assignment);
        }
        if region.has_rewrites() {
            rewrites::apply(region, &mut graph);
        }
        let template = match assignment {
            Some(assignment) => Template::Cuda(Arc::new(cuda::Template::new(graph, assignment)?)),
            None => Template::Cpu(Arc::new(cpu::Template::new(graph.finish(region.inputs.len()))?)),
        };
        Some(Self { template, dtypes })
    }
}

impl Template {
    pub fn graph(&self) -> &Fused {
        match self {
            Self::Cpu(template) => &template.graph,
            Self::Cuda(template) => &template.graph,
        }
    }

    pub fn assignment(&self) -> Option<&Assignment> {
        if let Self::Cuda(template) = self { Some(&template.assignment) } else { None }
    }

    /// `binding` has the sizes of inputs that meet the graph's contract.
    pub fn schedule(&self, binding: &Binding, environment: Environment<'_>) -> Option<Executable> {
        match self {
            Self::Cpu(template) => {
                cpu::Executable::new(Arc::clone(template), binding, environment).map(Executable::Cpu)
            }
            Self::Cuda(template) => {
                cuda::Executable::new(Arc::clone(template), binding, environment).map(Executable::Cuda)
            }
        }
    }
}

impl Executable {
    /// Roughly the memory of the host that this holds and no other does.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Cpu(executable) => executable.schedule.bytes,
            Self::Cuda(executable) => executable.schedule.bytes,
        }
    }
}
