//! The kernels that ops name, each created once, and a way to run one during the analysis.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use chainrt_core::device::transfer::Transfers;
use chainrt_core::kernel::{Attrs, Entry, Environment, Instance, KernelResult, List, Resources};
use chainrt_core::memory::{Allocators, Metered};
use chainrt_dialect::views::{CreateOp, ExecuteOp, KernelOp, KernelSpec};
use chainrt_dialect::{Module, NamedAttr};
use chainrt_kernels::denormals::Flush;
use chainrt_kernels::{Cpu, Level};
use chainrt_syntax::spell_attr;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::walk::requested_device;
use crate::program::Kernels;
use crate::{Device, Tensor};

/// The kernel that an op names, or why there is none.
pub(super) struct NamedKernel {
    pub name: String,
    pub entry: KernelResult<Entry>,
    pub instance: KernelResult<Instance>,
}

pub(super) struct Catalog<'a> {
    module: &'a Module,
    kernels: &'a Kernels,
    created: HashMap<KernelSpec, Rc<NamedKernel>>,
    allocators: Allocators,
}

impl<'a> Catalog<'a> {
    pub fn new(module: &'a Module, kernels: &'a Kernels) -> Self {
        Self { module, kernels, created: HashMap::default(), allocators: Allocators::new(None) }
    }

    /// The kernel that an op names itself, whatever its key stands for.
    pub fn kernel_named_by(&mut self, op: &KernelOp<'_>) -> Rc<NamedKernel> {
        let spec = op.spec();
        let create = || {
            let name = op.name().into_owned();
            let attrs = Attrs::from_ir(self.module, spec.attr_lists());
            let entry = self.kernels.for_op(&name, &attrs);
            let instance = entry.clone().and_then(|entry| entry.instantiate(&attrs));
            Rc::new(NamedKernel { name, entry, instance })
        };
        Rc::clone(self.created.entry(spec).or_insert_with(create))
    }

    /// Runs a pure kernel on this thread.
    pub fn run(&self, kernel: &Instance, operands: &[Tensor], allocator: &Arc<Metered>) -> KernelResult<List<Tensor>> {
        let _flush = Flush::begin();
        let environment = Environment {
            cpu: Cpu::serial(Level::best()),
            device: Device::HOST,
            allocator,
            devices: &self.allocators,
            transfers: Transfers { levels: Default::default(), warn: &|_| () },
            resources: &Resources::default(),
            printer: &Mutex::new(std::io::sink()),
        };
        kernel.run(environment, &mut operands.iter().map(Cow::Borrowed).collect::<Vec<_>>())
    }
}

/// Describes the first thing in which an `executeop` contradicts its `createop`. Leaving an attribute out does not.
pub(super) fn first_difference(module: &Module, execute: ExecuteOp<'_>, create: CreateOp<'_>) -> Option<String> {
    if !execute.has_same_name(&create) {
        return Some(format!("it says {}, but runs {}", execute.name(), create.name()));
    }
    let input_count = execute.inputs().len();
    if create.num_args() != input_count as i64 {
        return Some(format!("it has {input_count} operands, but num_args is {}", create.num_args()));
    }
    let stated_device = requested_device(module, execute.op());
    let actual_device = requested_device(module, create.op());
    if stated_device != actual_device {
        return Some(format!("it says the device {stated_device}, but runs on {actual_device}"));
    }
    let created: Vec<NamedAttr> = create.attributes().collect();
    let differs = |&(name, value): &NamedAttr| !created.contains(&(name, value)) && !module[name].starts_with(b"_");
    let (name, stated) = execute.attributes().find(differs)?;
    let actual = match created.iter().find(|&&(other, _)| other == name) {
        Some(&(_, value)) => format!("with {}", spell_attr(module, value)),
        None => "without it".to_owned(),
    };
    Some(format!("it says {} = {}, but runs {actual}", module.text(name), spell_attr(module, stated)))
}
