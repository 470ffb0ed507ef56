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
use chainrt_kernels::{Cpu, Level, Pool};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::code::Code;
use super::memos::Memos;
use super::{Fairness, Log, Shuffle};
use crate::program::module::Module;
use crate::{Device, Profile};

/// The machine, as programs see it.
pub(crate) struct Host {
    pub pool: Pool,
    pub fairness: Fairness,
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
        let (cpu, devices, printer) = (Cpu::new(&self.pool, self.level), &self.memory, &*self.output);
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

#[derive(Default)]
pub(crate) struct SlotLayout {
    count: usize,
    owned: HashMap<Op, usize>,
}

impl SlotLayout {
    pub fn add<T>(&mut self) -> Slot<T> {
        self.count += 1;
        Slot(self.count - 1, PhantomData)
    }

    /// The one slot of an op's own state, however often the op is lowered.
    pub fn owned_by<T>(&mut self, op: Op) -> Slot<T> {
        let index = *self.owned.entry(op).or_insert(self.count);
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
    pub resources: Resources,
    /// Until this is set, every tensor is on the host, and ops skip placement.
    pub uses_devices: AtomicBool,
    pub plan_counts: PlanCounts,
    pub(super) memos: Memos,
    slots: Box<[OnceLock<Box<dyn Any + Send + Sync>>]>,
}

impl State {
    pub fn new(module: Arc<Module>, code: Arc<Code>, host: Arc<Host>) -> Arc<Self> {
        let slots = std::iter::repeat_with(OnceLock::new).take(code.layout.count).collect();
        let uses_devices =
            (code.names_devices || host.placement.default != Device::HOST || host.placement.is_logged).into();
        let resources = Resources::new(host.access.clone(), host.placement.default);
        let memos = Memos::new(code.stream_count, host.pool.threads());
        Arc::new(Self { module, code, host, resources, uses_devices, plan_counts: PlanCounts::default(), memos, slots })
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
