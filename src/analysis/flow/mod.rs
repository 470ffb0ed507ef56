//! Abstract interpretation of a program from its entries: types, constants, devices, and what its effects touch.
//!
//! The analysis is context-sensitive. A block is followed once for each combination of what is known of its arguments,
//! so a function is judged by the handles and shapes that each caller gives it. Each such walk gives a [`Summary`],
//! which is all that the caller looks at.

mod bodies;
mod capacity;
mod cells;
mod conflicts;
mod contents;
mod dialect_ops;
mod entries;
mod failures;
mod guards;
mod kernels;
mod known;
mod races;
mod state;
mod stored;
mod summary;
mod walk;

use std::rc::Rc;

use chainrt_core::ir::signature::stated_argument_type;
use chainrt_core::kernel::Dims;
use chainrt_core::kernel::placement::Policy;
use chainrt_dialect::conventions::initialization_rank;
use chainrt_dialect::keys::{KernelOwners, KeyTable};
use chainrt_dialect::views::FuncOp;
use chainrt_dialect::{Block, Module, Op, Type, Value};
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use self::bodies::OpenBlock;
use self::contents::{SizedOp, VariableTypes};
use self::dialect_ops::SlotContents;
use self::known::Place;
use self::stored::StoredHandles;
use self::walk::Reached;
use super::calls::CallGraph;
use super::catalog::Catalog;
use super::control::Functions;
use super::shapes::Sizes;
use crate::Device;
use crate::program::Kernels;

pub(crate) use cells::CellAccess;
pub(crate) use entries::{Entries, EntryFacts, OpenSizes};
pub(crate) use failures::Failures;
pub(crate) use known::{Known, Resource, ResourceId};
pub(crate) use summary::{Callee, LiveResult, Problem, Site, Summary, Touch, Transfer};

/// A pass may look at this many ops and effects for each op of the module, and [`EXTRA_WORK`] more. After that it
/// follows no more calls.
const WORK_PER_OP: usize = 8;
const EXTRA_WORK: usize = 1 << 21;
/// The most passes over a program. Each follows handles through one more variable that is read before it is written.
const MAX_PASSES: usize = 4;

pub(crate) struct Analysis {
    /// The summaries of the entries, of the functions that no entry reaches, and of blocks that lay beyond a limit.
    pub roots: Vec<Rc<Summary>>,
    /// Every resource that was met. A [`ResourceId`] is an index into this.
    pub resources: IndexSet<Resource, foldhash::fast::RandomState>,
}

/// A [`Summary`], and how it is reached.
pub(crate) struct Visit<'a> {
    pub summary: &'a Summary,
    /// The op that runs the block, or `None` for a root.
    pub caller: Option<Op>,
    /// `false` if a constant condition on the way from the root rules the block out.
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
        let (analyzer, roots) = Analyzer::run(module, scope, kernels, device, is_entry);
        Self { roots, resources: analyzer.resources }
    }

    /// As [`Self::of`] for the outermost module, but the summaries of callees keep their values and devices too.
    pub fn keeping_values(module: &Module, kernels: &Kernels, device: Device, entry: Option<Op>) -> Self {
        let is_entry = |function| Some(function) == entry;
        let (mut analyzer, _) = Analyzer::run(module, module.root, kernels, device, is_entry);
        analyzer.keeps_values = true;
        Self { roots: analyzer.run_pass(device, is_entry), resources: analyzer.resources }
    }

    /// Visits each summary once, depth first; or twice if it may run from one place and not from another.
    pub fn visits(&self) -> impl Iterator<Item = Visit<'_>> {
        let mut stack: Vec<_> =
            self.roots.iter().map(|summary| Visit { summary, caller: None, may_run: true }).collect();
        let mut seen = HashSet::default();
        std::iter::from_fn(move || {
            let visit = stack.pop()?;
            for callee in visit.summary.callees.iter().rev() {
                let may_run = visit.may_run && callee.may_run;
                if seen.insert((Rc::as_ptr(&callee.summary), may_run)) {
                    stack.push(Visit { summary: &callee.summary, caller: Some(callee.op), may_run });
                }
            }
            Some(visit)
        })
    }
}

/// Initializers come first, since they fill the slots. Functions that are called come last, after their callers, since
/// one that a root has reached need not be a root itself.
fn in_analysis_order(module: &Module, calls: &CallGraph) -> Vec<Op> {
    let called = calls.referenced();
    let mut functions = calls.callees_first();
    functions.reverse();
    functions.sort_by_key(|&op| (called.contains(&op), initialization_rank(module, op).unwrap_or(u8::MAX)));
    functions
}

/// The state that the walks of all blocks share.
struct Analyzer<'a> {
    module: &'a Module,
    functions: Functions,
    /// The functions, in the order in which a pass takes them.
    order: Vec<Op>,
    /// The ops that may call the function that they are in.
    recursive_calls: HashSet<Op>,
    catalog: Catalog<'a>,
    keys: KeyTable,
    owners: KernelOwners,
    policy: Policy,
    resources: IndexSet<Resource, foldhash::fast::RandomState>,
    /// What `set_resource` has put in each slot so far in this pass.
    slots: HashMap<i64, SlotContents>,
    stored: StoredHandles,
    /// The summaries of each block that this pass has reached, by what was known of its arguments.
    summaries: HashMap<Block, HashMap<Vec<Known>, Rc<Summary>>>,
    /// The blocks whose walks are in progress, outermost first.
    open_blocks: Vec<OpenBlock>,
    /// The blocks that a limit kept from being followed. Each becomes a root at the end of the pass.
    unfollowed: Vec<Block>,
    sizes: Sizes,
    /// The symbols for the sizes of results that no polynomial gives.
    named_sizes: HashMap<SizedOp, Dims>,
    /// What this pass has seen assigned to variables so far.
    stores: VariableTypes,
    /// What a whole pass has seen, if the types of variables are used.
    variable_types: Option<VariableTypes>,
    /// Whether every summary keeps its values and its kernels, and not only those of roots their values.
    keeps_values: bool,
    work_per_pass: usize,
    work_left: usize,
    /// The function that the current walk started from.
    root: Op,
}

impl<'a> Analyzer<'a> {
    /// Makes passes over the program until they learn nothing more, and gives the summaries of the last one's roots.
    fn run(
        module: &'a Module,
        scope: Op,
        kernels: &'a Kernels,
        device: Device,
        is_entry: impl Fn(Op) -> bool,
    ) -> (Self, Vec<Rc<Summary>>) {
        let calls = CallGraph::of(module, scope);
        let mut analyzer = Self {
            module,
            functions: Functions::of(module, scope),
            order: in_analysis_order(module, &calls),
            recursive_calls: calls.recursive_references(),
            catalog: Catalog::new(kernels),
            keys: KeyTable::of(module, scope),
            owners: KernelOwners::default(),
            policy: Policy::assuming_all_devices(device),
            resources: IndexSet::default(),
            slots: HashMap::default(),
            stored: StoredHandles::default(),
            summaries: HashMap::default(),
            open_blocks: Vec::new(),
            unfollowed: Vec::new(),
            sizes: Sizes::default(),
            named_sizes: HashMap::default(),
            stores: VariableTypes::default(),
            variable_types: None,
            keeps_values: false,
            work_per_pass: EXTRA_WORK + WORK_PER_OP * module.walk(scope).count(),
            work_left: 0,
            root: scope,
        };
        let mut roots = Vec::new();
        for _ in 0..MAX_PASSES {
            roots = analyzer.run_pass(device, &is_entry);
            if !analyzer.stored.needs_another_pass() {
                break;
            }
        }
        (analyzer, roots)
    }

    fn begin_pass(&mut self) {
        self.summaries.clear();
        self.work_left = self.work_per_pass;
    }

    /// Makes one pass over the program, and gives the summaries of its roots. A function is a root if it is an entry,
    /// or if no earlier function reaches it.
    fn run_pass(&mut self, device: Device, is_entry: impl Fn(Op) -> bool) -> Vec<Rc<Summary>> {
        let module = self.module;
        self.slots.clear();
        self.stores = VariableTypes::default();
        self.begin_pass();

        let mut roots = Vec::new();
        for function in self.order.clone().into_iter().filter_map(|op| FuncOp::of(module, op)) {
            let Some(body) = function.runnable_body() else { continue };
            if is_entry(function.op()) || !self.summaries.contains_key(&body) {
                roots.push(self.follow_root(function, body, device));
            }
        }
        let mut done = HashSet::default();
        while let Some(block) = self.unfollowed.pop() {
            if done.insert(block) {
                let arguments = module[block].arguments.iter().map(|&argument| self.opaque(argument)).collect();
                roots.push(Rc::new(walk::summarize(self, block, arguments, Reached::AsRoot)));
            }
        }
        roots
    }

    /// Follows a function as a session calls it: its arguments have their stated types, and are on `device`.
    fn follow_root(&mut self, function: FuncOp<'_>, body: Block, device: Device) -> Rc<Summary> {
        let module = self.module;
        let mut arguments = Vec::new();
        for (index, &argument) in module[body].arguments.iter().enumerate() {
            let mut ty = stated_argument_type(module, function, index);
            let dims = ty.iter_mut().filter_map(|ty| ty.dims.as_mut()).flatten();
            dims.filter(|dim| dim.get().is_none()).for_each(|dim| *dim = self.sizes.fresh());
            arguments.push(Known { ty, place: Some(Place::computed_on(device)), ..self.opaque(argument) });
        }
        self.root = function.op();
        self.summaries.entry(body).or_default();
        Rc::new(walk::summarize(self, body, arguments, Reached::AsRoot))
    }

    fn resource_id(&mut self, resource: Resource) -> ResourceId {
        self.resources.insert_full(resource).0
    }

    /// Stands for a value of which nothing is known. If it is a handle, it is the same one wherever it goes.
    fn opaque(&mut self, value: Value) -> Known {
        match self.module[value].ty {
            Type::TENSOR | Type::TENSOR_HANDLE => Known::handle(self.resource_id(Resource::Behind(value))),
            _ => Known::default(),
        }
    }

    fn spend(&mut self, work: usize) {
        self.work_left = self.work_left.saturating_sub(work);
    }
}
