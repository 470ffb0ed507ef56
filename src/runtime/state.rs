//! What outlives a call: the threads and memory of a host, and the tables of a session.

use std::any::Any;
use std::io::Write;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use chainrt_core::device::transfer::Transfers;
use chainrt_core::kernel::placement::Policy;
use chainrt_core::kernel::{Access, Environment, Resources};
use chainrt_core::memory::{Allocators, Metered};
use chainrt_dialect::Op;
use chainrt_kernels::{Cpu, Lane, Level};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::code::{Code, FunctionId};
use super::memos::Memos;
use super::threads::Threads;
use super::{Log, Shuffle};
use crate::program::module::Module;
use crate::{Device, Profile};

/// The machine, as programs see it.
pub(crate) struct Host {
    pub threads: Arc<Threads>,
    pub lane: Lane,
    pub level: Level,
    pub memory: Allocators,
    /// For packed weights that may not be needed again. Without it, all are kept.
    pub packing_space: Option<Arc<Metered>>,
    pub placement: Policy,
    pub allows_tf32: bool,
    /// What instructions keep for longer than a session.
    pub resources: Resources,
    pub output: Arc<Mutex<dyn Write + Send>>,
    pub log: Log,
    pub access: Access,
    pub shuffle: Option<Shuffle>,
    pub trace: Option<Profile>,
}

impl Host {
    /// What a kernel is lent.
    #[inline]
    pub fn environment<'a>(
        &'a self,
        device: Device,
        allocator: &'a Arc<Metered>,
        transfers: Transfers<'a>,
        resources: &'a Resources,
    ) -> Environment<'a> {
        let (cpu, devices, printer) = (Cpu::new(&self.threads.pool, self.level), &self.memory, &*self.output);
        Environment { cpu, device, allocator, devices, transfers, resources, printer, allows_tf32: self.allows_tf32 }
    }

    /// Writes one whole line of the program's output. A reader that has gone away does not fail the program.
    pub fn print(&self, line: impl AsRef<[u8]>) {
        let _ = self.output.lock().write_all(&[line.as_ref(), b"\n"].concat());
    }
}

/// A place in every session of a program, for a `T` that is set once. Lowering hands them out, so that a step finds
/// its kernel or its resource without a search.
pub(crate) struct Slot<T>(usize, PhantomData<fn() -> T>);

impl<T> Clone for Slot<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Slot<T> {}

/// What a slot holds the state of. The name is the same in a program and in its pruned forms.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum SlotName {
    /// The kernel that a `createop` has made under this key.
    Kernel(i64),
    /// What `set_resource` has stored at this index.
    Resource(i64),
    /// The results of a function that `tfrt.once` calls.
    Once(FunctionId),
    /// An op's own state, however often the op is lowered.
    Op(Op),
}

#[derive(Default)]
pub(crate) struct SlotLayout {
    count: usize,
    named: HashMap<SlotName, usize>,
}

impl SlotLayout {
    pub fn add<T>(&mut self) -> Slot<T> {
        self.count += 1;
        Slot(self.count - 1, PhantomData)
    }

    pub fn named<T>(&mut self, name: SlotName) -> Slot<T> {
        let index = *self.named.entry(name).or_insert(self.count);
        self.count = self.count.max(index + 1);
        Slot(index, PhantomData)
    }
}

/// What the optimiser has done in a session.
#[derive(Default)]
pub(crate) struct PlanCounts {
    pub fusions: AtomicU64,
    pub fallbacks: AtomicU64,
}

/// One session of a program.
pub(crate) struct State {
    module: Arc<Module>,
    pub code: Arc<Code>,
    pub host: Arc<Host>,
    pub resources: Arc<Resources>,
    /// The queues of `batch_function`, whose calls wait in the frames of this code.
    pub queues: Resources,
    /// Until this is set, every tensor is on the host, and ops skip placement.
    pub uses_devices: Arc<AtomicBool>,
    pub plan_counts: PlanCounts,
    pub(super) memos: Memos,
    slots: Box<[SlotCell]>,
}

type SlotCell = Arc<OnceLock<Box<dyn Any + Send + Sync>>>;

impl State {
    pub fn new(module: Arc<Module>, code: Arc<Code>, host: Arc<Host>) -> Self {
        let uses_devices = code.names_devices || host.placement.default != Device::HOST || host.placement.is_logged;
        Self {
            resources: Arc::new(Resources::new(host.access.clone(), host.placement.default)),
            queues: Resources::default(),
            uses_devices: Arc::new(uses_devices.into()),
            plan_counts: PlanCounts::default(),
            memos: Memos::new(code.stream_count, host.threads.pool.threads()),
            slots: std::iter::repeat_with(Arc::default).take(code.layout.count).collect(),
            module,
            code,
            host,
        }
    }

    /// The state of a module that is this one less some ops. All but the optimiser's plans is shared with it.
    pub fn for_pruned(&self, module: Arc<Module>, code: Arc<Code>) -> Self {
        // An op that the optimiser has added may have the id of another such op here.
        let written: HashSet<Op> = module.ir.walk(module.ir.root).collect();
        let mut pruned = Self::new(module, Arc::clone(&code), Arc::clone(&self.host));
        pruned.resources = Arc::clone(&self.resources);
        pruned.uses_devices = Arc::clone(&self.uses_devices);
        for (name, &index) in &code.layout.named {
            let is_added = matches!(name, SlotName::Op(op) if !written.contains(op));
            if let Some(&own) = self.code.layout.named.get(name).filter(|_| !is_added) {
                pruned.slots[index] = Arc::clone(&self.slots[own]);
            }
        }
        pruned
    }

    /// The IR that the code was lowered from.
    pub fn ir(&self) -> &chainrt_dialect::Module {
        self.code.ir(&self.module)
    }

    #[inline]
    pub fn get<T: Any>(&self, slot: Slot<T>) -> Option<&T> {
        self.slots[slot.0].get()?.downcast_ref()
    }

    /// `false` if the slot has a value already.
    pub fn set<T: Any + Send + Sync>(&self, slot: Slot<T>, value: T) -> bool {
        self.slots[slot.0].set(Box::new(value)).is_ok()
    }

    pub fn get_or_init<T: Any + Send + Sync>(&self, slot: Slot<T>, make: impl FnOnce() -> T) -> &T {
        self.slots[slot.0].get_or_init(|| Box::new(make())).downcast_ref().expect("a slot has one type")
    }
}
