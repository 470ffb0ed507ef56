//! The kernels that ops name, each created once, and a way to run one before the program runs.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use chainrt_core::device::transfer::Transfers;
use chainrt_core::kernel::{Attrs, Entry, Environment, Instance, KernelResult, List, Resources};
use chainrt_core::memory::{Allocators, Metered};
use chainrt_dialect::Module;
use chainrt_dialect::views::{KernelOp, KernelSpec};
use chainrt_kernels::denormals::Flush;
use chainrt_kernels::{Cpu, Level};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::program::Kernels;
use crate::{Device, Tensor};

/// The kernel that an op names, or why there is none.
pub(crate) struct NamedKernel {
    pub name: String,
    pub entry: KernelResult<Entry>,
    pub instance: KernelResult<Arc<Instance>>,
}

pub(crate) struct Catalog<'a> {
    kernels: &'a Kernels,
    created: HashMap<KernelSpec, Rc<NamedKernel>>,
    allocators: Allocators,
}

impl<'a> Catalog<'a> {
    pub fn new(kernels: &'a Kernels) -> Self {
        Self { kernels, created: HashMap::default(), allocators: Allocators::new(None) }
    }

    pub fn kernels(&self) -> &'a Kernels {
        self.kernels
    }

    /// The kernel that an op names itself, whatever its key stands for.
    pub fn kernel_named_by(&mut self, module: &Module, op: &KernelOp<'_>) -> Rc<NamedKernel> {
        let spec = op.spec();
        let create = || {
            let name = op.name().into_owned();
            let attrs = Attrs::from_ir(module, spec.attr_lists());
            let entry = self.kernels.for_op(&name, &attrs);
            let instance = entry.clone().and_then(|entry| entry.instantiate(&attrs)).map(Arc::new);
            Rc::new(NamedKernel { name, entry, instance })
        };
        Rc::clone(self.created.entry(spec).or_insert_with(create))
    }

    /// Runs a pure kernel on this thread.
    pub fn run(&self, kernel: &Instance, operands: &[Tensor], allocator: &Arc<Metered>) -> KernelResult<List<Tensor>> {
        let mut operands: Vec<_> = operands.iter().map(Cow::Borrowed).collect();
        self.with_environment(allocator, |environment| kernel.run(environment, &mut operands))
    }

    /// Lends an environment in which pure kernels run on this thread.
    pub fn with_environment<R>(&self, allocator: &Arc<Metered>, work: impl FnOnce(Environment<'_>) -> R) -> R {
        let _flush = Flush::begin();
        let environment = Environment {
            cpu: Cpu::serial(Level::best()),
            device: Device::HOST,
            allocator,
            devices: &self.allocators,
            transfers: Transfers { levels: Default::default(), warn: &|_| () },
            resources: &Resources::default(),
            printer: &Mutex::new(std::io::sink()),
            allows_tf32: false,
        };
        work(environment)
    }
}
