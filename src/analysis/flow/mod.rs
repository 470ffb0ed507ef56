//! Following a program from its entries without running it: types, constants, devices, and what its effects touch.
//!
//! A block is followed once for each thing that is known of its arguments, so a function is judged by the handles and
//! shapes that each caller gives it. What comes of that is a [`Summary`], which is all that the caller looks at.

mod bodies;
mod capacity;
mod catalog;
mod cells;
mod failures;
mod kernels;
mod known;
mod races;
mod state;
mod stored;
mod summary;
mod walk;

use std::rc::Rc;

use chainrt_core::ir::signature;
use chainrt_core::kernel::placement::Policy;
use chainrt_dialect::conventions::initialization_rank;
use chainrt_dialect::keys::{KernelOwners, KeyTable};
use chainrt_dialect::views::FuncOp;
use chainrt_dialect::{Block, Module, Op};
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use self::catalog::Catalog;
use self::known::Place;
use self::stored::StoredHandles;
use super::calls::CallGraph;
use super::control::Functions;
use crate::Device;
use crate::program::Kernels;

pub(crate) use cells::CellAccess;
pub(crate) use failures::Failures;
pub(crate) use known::{Known, Resource, ResourceId};
pub(crate) use summary::{Problem, Site, Summary, Touch, Transfer};

/// Beyond some passes over the module, this many ops and effects are looked at before calls are no longer followed.
const EXTRA_WORK: usize = 1 << 21;
/// The most passes over a program. Each follows handles through one more variable that is read before it is written.
const MAX_PASSES: usize = 4;

pub(crate) struct Analysis {
    /// The functions that nothing calls, and whatever could not be followed from them.
    pub roots: Vec<Rc<Summary>>,
    pub resources: IndexSet<Resource, foldhash::fast::RandomState>,
}

/// A [`Summary`], and how it is reached.
pub(crate) struct Visit<'a> {
    pub summary: &'a Summary,
    /// The op that runs it, unless it is a root.
    pub caller: Option<Op>,
    pub may_run: bool,
}

impl Analysis {
    /// Follows the functions directly in `scope`. The ops that are placed on the host run on `device`, where the
    /// arguments of entries are too. `entry` is a root even if something calls it.
    pub fn of(module: &Module, scope: Op, kernels: &Kernels, device: Device, entry: Option<Op>) -> Self {
        Self::from_entries(module, scope, kernels, device, |function| Some(function) == entry)
    }

    /// As [`Self::of`], but every function that `is_entry` accepts is a root.
    pub fn from_entries(
        module: &Module,
        scope: Op,
        kernels: &Kernels,
        device: Device,
        is_entry: impl Fn(Op) -> bool,
    ) -> Self {
        let calls = CallGraph::of(module, scope);
        let mut follower = Follower {
            module,
            functions: Functions::of(module, scope),
            recursive: calls.recursive_references(),
            catalog: Catalog::new(module, kernels),
            keys: KeyTable::of(module, scope),
            policy: Policy::assuming_all_devices(device),
            resources: IndexSet::default(),
            slots: HashMap::default(),
            stored: StoredHandles::default(),
            owners: KernelOwners::default(),
            contexts: HashMap::default(),
            open: Vec::new(),
            unfollowed: Vec::new(),
            work_left: 0,
            root: scope,
        };
        let (called, mut functions) = (calls.referenced(), calls.callees_first());
        functions.reverse();
        // Initializers fill the slots, so they come first; what is called comes last, for a root may yet reach it.
        functions.sort_by_key(|&op| (called.contains(&op), initialization_rank(module, op).unwrap_or(u8::MAX)));
        let mut roots = Vec::new();
        for _ in 0..MAX_PASSES {
            roots = follower.roots(&functions, device, &is_entry);
            if !follower.stored.needs_another_pass() {
                break;
            }
        }
        Self { roots, resources: follower.resources }
    }

    /// Each summary, once; or twice if it may run from one place and not from another.
    pub fn visits(&self) -> impl Iterator<Item = Visit<'_>> {
        let mut stack: Vec<_> =
            self.roots.iter().map(|summary| Visit { summary, caller: None, may_run: true }).collect();
        let mut seen = HashSet::default();
        std::iter::from_fn(move || {
            let visit = stack.pop()?;
            let callees = visit.summary.callees.iter().rev().map(|callee| Visit {
                summary: &callee.summary,
                caller: Some(callee.op),
                may_run: visit.may_run && callee.may_run,
            });
            stack.extend(callees.filter(|next| seen.insert((std::ptr::from_ref(next.summary), next.may_run))));
            Some(visit)
        })
    }
}

/// The state of an analysis in progress.
struct Follower<'a> {
    module: &'a Module,
    functions: Functions,
    /// The ops that may call the function that they are in.
    recursive: HashSet<Op>,
    catalog: Catalog<'a>,
    keys: KeyTable,
    policy: Policy,
    resources: IndexSet<Resource, foldhash::fast::RandomState>,
    /// What each slot has been set to, and the op that did if there is only one.
    slots: HashMap<i64, (Known, Option<Op>)>,
    stored: StoredHandles,
    owners: KernelOwners,
    contexts: HashMap<Block, HashMap<Vec<Known>, Rc<Summary>>>,
    /// For each block that is being followed, whether a recursive call has had to use what was known of it so far.
    open: Vec<(Rc<Summary>, bool)>,
    unfollowed: Vec<Block>,
    work_left: usize,
    /// The function that is being followed from outside.
    root: Op,
}

impl Follower<'_> {
    /// One pass over the program. It starts from each of `functions` that is an entry, or that no earlier one reaches.
    fn roots(&mut self, functions: &[Op], device: Device, is_entry: impl Fn(Op) -> bool) -> Vec<Rc<Summary>> {
        let module = self.module;
        self.slots.clear();
        self.contexts.clear();
        self.work_left = EXTRA_WORK + 8 * functions.iter().flat_map(|&function| module.walk(function)).count();
        let mut roots = Vec::new();
        for &function in functions {
            let Some(function) = FuncOp::of(module, function) else { continue };
            let Some(body) = function.runnable_body() else { continue };
            if is_entry(function.op()) || !self.contexts.contains_key(&body) {
                roots.push(self.root(function, body, device));
            }
        }
        let mut done = HashSet::default();
        while let Some(block) = self.unfollowed.pop() {
            if done.insert(block) {
                let arguments = module[block].arguments.iter().map(|&argument| self.opaque(argument)).collect();
                roots.push(Rc::new(walk::block(self, block, arguments, false)));
            }
        }
        roots
    }

    fn root(&mut self, function: FuncOp<'_>, body: Block, device: Device) -> Rc<Summary> {
        let (module, place) = (self.module, Some(Place { device, is_from_constants: false }));
        let argument = |(index, &argument)| {
            let ty = signature::stated_argument_type(module, function, index);
            Known { ty, place, ..self.opaque(argument) }
        };
        let arguments = module[body].arguments.iter().enumerate().map(argument).collect();
        self.root = function.op();
        self.contexts.entry(body).or_default();
        Rc::new(walk::block(self, body, arguments, false))
    }

    fn resource(&mut self, resource: Resource) -> ResourceId {
        self.resources.insert_full(resource).0
    }

    /// A value of which nothing is known, but which is the same handle wherever it goes, if it is one.
    fn opaque(&mut self, value: chainrt_dialect::Value) -> Known {
        use chainrt_dialect::Type;
        let is_tensor = [Type::TENSOR, Type::TENSOR_HANDLE].contains(&self.module[value].ty);
        if is_tensor { Known::handle(self.resource(Resource::Behind(value))) } else { Known::default() }
    }

    fn spend(&mut self, work: usize) {
        self.work_left = self.work_left.saturating_sub(work);
    }
}
