//! Selecting the instructions of `createop` and the four `executeop`s.

use std::sync::Arc;

use chainrt_core::kernel::{Attrs, Effect, Instance, KernelDef};
use chainrt_dialect::keys::{KernelOwners, KeyTable};
use chainrt_dialect::views::{CreateOp, ExecuteOp, KernelOp, KernelSpec};
use chainrt_dialect::{Module, Op};
use foldhash::HashMap;

use super::{Choice, KernelUse, Selected, Subject, Tables};
use crate::lower::Lowering;
use crate::program::Kernels;
use crate::runtime::instructions::kernels::{Create, Execute, KernelSite, Keyed, Recipe};
use crate::runtime::{Slot, SlotLayout, SlotName};

/// What lowering knows of a program's kernels and keys.
pub(super) struct Table<'a> {
    module: &'a Module,
    kernels: &'a Kernels,
    keys: KeyTable,
    /// The slot of each key that some `createop` has. Which kernel is there is known only in a session: a test driver
    /// makes a new one for each function, and their keys clash.
    slots: HashMap<i64, Slot<Keyed>>,
    /// The keys that may stand for a kernel that waits.
    waiting_keys: foldhash::HashSet<i64>,
    owners: KernelOwners,
    recipes: HashMap<KernelSpec, Arc<Recipe>>,
}

impl<'a> Table<'a> {
    pub fn new(module: &'a Module, kernels: &'a Kernels, layout: &mut SlotLayout) -> Self {
        let keys = KeyTable::of(module, module.root);
        let slots = keys.keys().map(|key| (key, layout.named(SlotName::Kernel(key)))).collect();
        let waits = |&op: &Op| {
            let def = KernelOp::of(module, op).and_then(|op| kernels.get(&op.name()));
            def.is_some_and(|def| def.waits)
        };
        let waiting_keys = keys.keys().filter(|&key| keys.creators(key).iter().any(waits)).collect();
        Self {
            module,
            kernels,
            keys,
            slots,
            waiting_keys,
            owners: KernelOwners::default(),
            recipes: HashMap::default(),
        }
    }

    /// The recipe of the kernel that an op names itself.
    pub fn recipe(&mut self, op: &KernelOp<'_>) -> Arc<Recipe> {
        let spec = op.spec();
        let make = || {
            let name = op.name().into_owned();
            let attrs = Attrs::from_ir(self.module, spec.attr_lists());
            let entry = self.kernels.for_op(&name, &attrs);
            Arc::new(Recipe::new(name, entry, attrs))
        };
        Arc::clone(self.recipes.entry(spec).or_insert_with(make))
    }

    /// The pure kernel that an op runs in every session, whichever `createop`s have run.
    fn settled_pure_kernel(&mut self, op: &KernelOp<'_>) -> Option<Arc<Instance>> {
        if self.keys.is_settled(op) { self.recipe(op).pure_instance().cloned() } else { None }
    }

    fn slot(&self, op: &KernelOp<'_>) -> Option<Slot<Keyed>> {
        self.slots.get(&op.key()?).copied()
    }

    /// The op that holds the state of this op's kernel.
    fn owner(&mut self, op: &KernelOp<'_>, recipe: &Recipe) -> Op {
        if recipe.has_state() { self.owners.owner(op) } else { op.op() }
    }
}

impl Tables<'_> {
    /// The kernel of `op`, if it is a plain `executeop` whose results depend on its operands alone.
    pub fn pure_kernel(&mut self, op: Op) -> Option<Arc<Instance>> {
        let execute = ExecuteOp::of(self.kernels.module, op).filter(|it| it.first_input() == 0 && !it.is_corert())?;
        self.kernels.settled_pure_kernel(&execute)
    }

    /// The site of an op that the optimiser may compile, and the kernel that it runs in every session.
    pub(super) fn plannable_site(&mut self, op: Op) -> Option<(KernelSite, Arc<Instance>)> {
        let module = self.kernels.module;
        let kernel = self.pure_kernel(op)?;
        let recipe = Some(self.kernels.recipe(&KernelOp::of(module, op)?)).filter(|recipe| recipe.is_plannable())?;
        let request = self.request(Subject { module, op, name: "" });
        Some((KernelSite::new(op, recipe, Some(request), None, &mut self.layout), kernel))
    }

    /// Notes an op that gives the handle of a variable or a table, so that a session can find that outside any call.
    pub(super) fn declare(&mut self, op: Op, site: &KernelSite) {
        if site.recipe.def().is_some_and(|def| def.effect == Effect::Names) {
            self.state.declare(op, site.clone());
        }
    }
}

pub(super) fn select(lowering: &mut Lowering<'_>, subject: Subject<'_>) -> Choice {
    if let Some(op) = CreateOp::of(subject.module, subject.op) {
        return create(lowering, subject, op);
    }
    match ExecuteOp::of(subject.module, subject.op) {
        Some(op) if !op.is_corert() => execute(&mut lowering.tables, subject, op).into(),
        _ => Ok(None),
    }
}

fn create(lowering: &mut Lowering<'_>, subject: Subject<'_>, op: CreateOp<'_>) -> Choice {
    let is_in_kernel_init = lowering.is_in_kernel_init();
    let tables = &mut lowering.tables;
    let recipe = tables.kernels.recipe(&op);
    let request = tables.request(subject);
    // That function creates every function's kernels, so one that cannot be made stops only its own users.
    if is_in_kernel_init && let Some(reason) = recipe.absence().or_else(|| recipe.refusal()) {
        tables.missing_kernels.insert(subject.op, reason);
        return subject.forward_operands(0);
    }
    tables.missing_kernels.extend(recipe.absence().map(|reason| (subject.op, reason)));
    let slot = tables.kernels.slot(&op).expect("each key of a createop has a slot");
    let owner = tables.kernels.owner(&op, &recipe);
    let site = KernelSite::new(owner, recipe, Some(request.clone()), None, &mut tables.layout);
    tables.declare(subject.op, &site);
    Selected::new(Create { site, request, slot, num_args: op.num_args() }).into()
}

fn execute(tables: &mut Tables<'_>, subject: Subject<'_>, op: ExecuteOp<'_>) -> Selected {
    let recipe = tables.kernels.recipe(&op);
    let request = tables.request(subject);
    let slot = tables.kernels.slot(&op);
    if slot.is_none() {
        tables.missing_kernels.extend(recipe.absence().map(|reason| (subject.op, reason)));
    }
    let pure_kernel = tables.kernels.settled_pure_kernel(&op);
    let is_plannable = op.first_input() == 0 && request.is_host() && recipe.is_plannable();
    // A routine does not count results, so an op that states another number than its kernel's is left to fail.
    let suits_routine = |def: &KernelDef| match op.outputs().len() {
        0 => !def.is_pure() && !def.has_one_result(),
        count => count == 1 && def.has_one_result(),
    };
    let kernel = KernelUse {
        first_tensor: op.first_input() as u8,
        may_run_routine: tables.kernels.keys.is_settled(&op) && recipe.def().is_some_and(suits_routine),
        gives_tensor: !op.outputs().is_empty(),
        plannable: pure_kernel.clone().filter(|_| is_plannable),
    };
    let may_wait = recipe.def().is_some_and(|def| def.waits)
        || op.key().is_some_and(|key| tables.kernels.waiting_keys.contains(&key));
    let owner = tables.kernels.owner(&op, &recipe);
    // An op that runs the same pure kernel whatever its key holds need not look there.
    let slot = slot.filter(|_| pure_kernel.is_none());
    let site = KernelSite::new(owner, recipe, Some(request), slot, &mut tables.layout);
    tables.declare(subject.op, &site);
    let instruction = Execute { site, has_chain: op.has_chain(), has_allocator: op.allocator().is_some(), may_wait };
    Selected { may_wait, kernel: Some(kernel), ..Selected::new(instruction) }
}
