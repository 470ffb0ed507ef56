//! `createop` and the four `executeop`s: TensorFlow kernels, found by key.

use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use chainrt_core::error::Severity;
use chainrt_core::kernel::placement::Request;
use chainrt_core::kernel::{Attrs, Effect, Entry, Instance, KernelError, KernelResult, List};
use chainrt_core::memory::Metered;
use chainrt_core::tensor::{DType, Tensor};
use chainrt_dialect::keys::{KernelOwners, KeyTable};
use chainrt_dialect::ops::CREATE_OP;
use chainrt_dialect::views::KernelOp;
use chainrt_dialect::{Attr, Module, Name, Op};
use chainrt_kernels::formula::Binary;
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::{Choice, Selected, Selection, Subject, Tables, devices, step, waiting};
use crate::Device;
use crate::lower::Lowering;
use crate::program::Kernels;
use crate::runtime::profile::{Work, size_of_tensor};
use crate::runtime::{Run, Slot, SlotLayout, State, StepContext, StepError, StepResult, Value};

type Created = KernelResult<Arc<Instance>>;

/// What a `createop` leaves under its key. Its device overrides that of the ops that use the key.
type Keyed = (Arc<Instance>, Request);

/// A kernel's name and attributes, shared by all the ops that spell them alike.
pub(super) struct Recipe {
    name: String,
    entry: KernelResult<Entry>,
    attrs: Attrs,
    /// A pure kernel has no state, so one instance serves every key and every session.
    shared: OnceLock<Created>,
}

impl Recipe {
    fn is_pure(&self) -> bool {
        self.entry.as_ref().ok().is_none_or(|entry| entry.def.is_pure())
    }

    pub fn has_pure_kernel(&self) -> bool {
        self.entry.is_ok() && self.is_pure() && !self.waits()
    }

    fn names_resource(&self) -> bool {
        self.entry.as_ref().is_ok_and(|entry| entry.def.effect == Effect::Names)
    }

    /// Why there is no kernel, if there is none.
    fn absence(&self) -> Option<String> {
        self.entry.as_ref().err().map(KernelError::to_string)
    }

    /// Why a pure kernel refuses its attributes, if it does. Only a session may create a stateful one.
    fn refusal(&self) -> Option<String> {
        if !self.is_pure() {
            return None;
        }
        self.shared().as_ref().err().map(|error| format!("cannot create {}: {error}", self.name))
    }

    fn waits(&self) -> bool {
        self.entry.as_ref().is_ok_and(|entry| entry.def.waits)
    }

    fn instantiate(&self) -> Created {
        self.entry.clone()?.instantiate(&self.attrs).map(Arc::new)
    }

    fn shared(&self) -> &Created {
        self.shared.get_or_init(|| self.instantiate())
    }

    fn creation_error(&self, error: &KernelError) -> StepError {
        format!("cannot create {}: {error}", self.name).into()
    }
}

pub(super) struct Table<'a> {
    module: &'a Module,
    kernels: &'a Kernels,
    /// The keys that some `createop` has. Which kernel a key stands for is known only in a session: a test driver
    /// makes a new one for each function, and their keys clash.
    keys: HashMap<i64, Slot<Keyed>>,
    created: KeyTable,
    owners: KernelOwners,
    /// The keys that may stand for a kernel that waits.
    waiting_keys: HashSet<i64>,
    recipes: HashMap<(Name, Attr, Attr), Arc<Recipe>>,
}

impl<'a> Table<'a> {
    pub fn new(module: &'a Module, kernels: &'a Kernels, layout: &mut SlotLayout) -> Self {
        let created = KeyTable::of(module, module.root);
        let keys = created.keys().map(|key| (key, layout.add())).collect();
        let waits = |&op: &Op| kernels.get(&kernel_op(module, op).name()).is_some_and(|def| def.waits);
        let waiting_keys = created.keys().filter(|&key| created.creators(key).iter().any(waits)).collect();
        let owners = KernelOwners::default();
        Self { module, kernels, keys, created, owners, waiting_keys, recipes: HashMap::default() }
    }

    pub fn recipe(&mut self, subject: Subject<'_>) -> Arc<Recipe> {
        let name = self.module.as_name(subject.attr("op_name")).expect("the verifier requires a string");
        let key = (name, subject.attr("op_attrs"), subject.attr("op_func_attrs"));
        if let Some(recipe) = self.recipes.get(&key) {
            return Arc::clone(recipe);
        }
        let name = self.module.text(name).into_owned();
        let attrs = Attrs::from_ir(self.module, [key.1, key.2]);
        let entry = self.kernels.for_op(&name, &attrs);
        let recipe = Arc::new(Recipe { name, entry, attrs, shared: OnceLock::new() });
        self.recipes.insert(key, Arc::clone(&recipe));
        recipe
    }

    /// Whether an op runs the kernel that it names itself, whichever `createop`s have run.
    fn is_settled(&self, subject: Subject<'_>) -> bool {
        self.created.is_settled(&kernel_op(self.module, subject.op))
    }

    /// Whether `op` is a plain `executeop` whose results depend on its operands alone.
    pub fn is_pure(&mut self, op: Op) -> bool {
        let subject = Subject { module: self.module, op, name: "" };
        self.module.is(op, "tfrt_fallback_async.executeop")
            && self.recipe(subject).has_pure_kernel()
            && self.is_settled(subject)
    }
}

fn kernel_op(module: &Module, op: Op) -> KernelOp<'_> {
    KernelOp::of(module, op).expect("the verifier requires the kernel's name")
}

pub(super) fn select(lowering: &mut Lowering<'_>, subject: Subject<'_>) -> Choice {
    let (has_chain, has_allocator) = match subject.name.strip_prefix("tfrt_fallback_async.") {
        Some("createop" | "executeop") => (false, false),
        Some("executeop.seq") => (true, false),
        Some("executeop.allocator") => (false, true),
        Some("executeop.seq.allocator") => (true, true),
        _ => return Ok(None),
    };
    let is_in_kernel_init = lowering.is_in_kernel_init();
    let tables = &mut lowering.tables;
    let (recipe, request) = (tables.kernels.recipe(subject), tables.request(subject));
    let keyed = subject.integer("op_key").and_then(|key| tables.kernels.keys.get(&key).copied());
    if subject.name == CREATE_OP || keyed.is_none() {
        tables.missing_kernels.extend(recipe.absence().map(|reason| (subject.op, reason)));
    }
    // That function creates every function's kernels, so one that cannot be made stops only its own users.
    if is_in_kernel_init
        && subject.name == CREATE_OP
        && let Some(reason) = recipe.absence().or_else(|| recipe.refusal())
    {
        tables.missing_kernels.insert(subject.op, reason);
        return subject.forward_operands(0);
    }
    let owner =
        if recipe.is_pure() { subject.op } else { tables.kernels.owners.owner(&kernel_op(subject.module, subject.op)) };
    if let (CREATE_OP, Some(slot)) = (subject.name, keyed) {
        let operand_count = subject.integer("num_args").unwrap_or(0);
        // The kernel is the one that an earlier `executeop` has built, if that is spelled the same.
        let site = KernelSite::new(owner, recipe, Some(request.clone()), None, &mut tables.layout);
        site.declare(subject.op, tables);
        return step(move |cx| create(cx, &site, &request, slot, operand_count));
    }
    let first_tensor = usize::from(has_chain) + usize::from(has_allocator);
    let is_plain =
        first_tensor == 0 && request.is_host() && recipe.entry.as_ref().is_ok_and(|entry| entry.is_plannable);
    let known = (is_plain && tables.kernels.is_settled(subject)).then(|| recipe.shared().clone().ok()).flatten();
    let op = &subject.module[subject.op];
    let arithmetic = known
        .as_ref()
        .filter(|kernel| {
            kernel.declared.is_none_or(|dtype| dtype == DType::F32) && (op.operands.len(), op.results.len()) == (2, 1)
        })
        .and_then(|kernel| crate::plan::binary(kernel.def.name().trim_start_matches("tf.")));
    let may_wait =
        recipe.waits() || subject.integer("op_key").is_some_and(|key| tables.kernels.waiting_keys.contains(&key));
    let kernel = KernelSite::new(owner, recipe, Some(request), keyed, &mut tables.layout);
    kernel.declare(subject.op, tables);
    let execute = move |cx: &mut StepContext<'_>| {
        let explicit = has_allocator.then(|| cx.operands.take(first_tensor - 1));
        if may_wait
            && let (instance, Some(request)) = kernel.instance(&cx.run.state)?
            && instance.def.waits
        {
            return waiting::start(cx, (instance, request), first_tensor, has_chain, explicit);
        }
        if has_chain {
            cx.results.push(Value::Chain);
        }
        kernel.run(cx, first_tensor, explicit.as_ref())
    };
    let (instruction, shortcut) = (Box::new(execute), arithmetic.map(Binary::for_arrays));
    Ok(Some(Selection::Step(Selected { instruction, may_wait, is_plannable: known.is_some(), shortcut })))
}

fn create(
    cx: &mut StepContext<'_>,
    site: &KernelSite,
    request: &Request,
    slot: Slot<Keyed>,
    operand_count: i64,
) -> StepResult {
    let recipe = &site.recipe;
    let instance = Arc::clone(site.instance(&cx.run.state)?.0);
    let operand_count = usize::try_from(operand_count).map_err(|_| KernelError::new("num_args is negative"));
    operand_count.and_then(|count| instance.def.check_arity(count)).map_err(|error| recipe.creation_error(&error))?;
    if !cx.run.state.set(slot, (instance, request.clone())) {
        return Err(format!("KernelFallbackCreateOp: OpKernelRunner already exists: {}", recipe.name).into());
    }
    cx.give(Value::Chain)
}

/// How one op finds its kernel: under its key if a `createop` has put one there, and else from its own attributes.
#[derive(Clone)]
pub(super) struct KernelSite {
    recipe: Arc<Recipe>,
    /// `None` for an op of `corert`, whose tensors are always on the host.
    request: Option<Request>,
    keyed: Option<Slot<Keyed>>,
    /// For a stateful kernel, which each session needs its own of.
    own: Option<Slot<Created>>,
}

impl KernelSite {
    /// Sites of one `owner` share the state of their kernel.
    pub fn new(
        owner: Op,
        recipe: Arc<Recipe>,
        request: Option<Request>,
        keyed: Option<Slot<Keyed>>,
        layout: &mut SlotLayout,
    ) -> Self {
        Self { own: (!recipe.is_pure()).then(|| layout.owned_by(owner)), recipe, request, keyed }
    }

    /// Notes an op that gives the handle of a variable or a table, so that a session can find that outside any call.
    pub fn declare(&self, op: Op, tables: &mut Tables<'_>) {
        if self.recipe.names_resource() {
            tables.state.declare(op, self.clone());
        }
    }

    #[inline]
    pub fn instance<'a>(&'a self, state: &'a State) -> StepResult<(&'a Arc<Instance>, Option<&'a Request>)> {
        if let Some((created, request)) = self.keyed.and_then(|slot| state.get(slot)) {
            return Ok((created, Some(request)));
        }
        let created = match self.own {
            Some(slot) => state.get_or_init(slot, || self.recipe.instantiate()),
            None => self.recipe.shared(),
        };
        Ok((created.as_ref().map_err(|error| self.recipe.creation_error(error))?, self.request.as_ref()))
    }

    /// The site of an op that was selected as plannable, and the kernel that it runs in every session.
    pub fn plannable(tables: &mut Tables<'_>, subject: Subject<'_>) -> (Self, Arc<Instance>) {
        let (recipe, request) = (tables.kernels.recipe(subject), tables.request(subject));
        let kernel = recipe.shared().clone().expect("an op whose kernel cannot be created is not plannable");
        (Self::new(subject.op, recipe, Some(request), None, &mut tables.layout), kernel)
    }

    /// Runs the kernel on the operands from `first_tensor` on, and gives its results.
    #[inline]
    pub fn run(&self, cx: &mut StepContext<'_>, first_tensor: usize, allocator: Option<&Value>) -> StepResult {
        let explicit = if let Some(Value::Allocator(explicit)) = allocator { Some(explicit) } else { None };
        let wanted = cx.result_count - cx.results.len();
        let results = self.call(cx.run, cx.op, cx.operands.tensors_from(first_tensor), explicit, wanted)?;
        cx.results.extend(results.0.into_iter().map(Value::Tensor));
        Ok(())
    }

    /// Gives the `wanted` number of results.
    pub fn call(
        &self,
        run: &Run,
        op: Op,
        operands: SmallVec<[Cow<'_, Tensor>; 4]>,
        allocator: Option<&Arc<Metered>>,
        wanted: usize,
    ) -> StepResult<List<Tensor>> {
        let (instance, request) = self.instance(&run.state)?;
        let name = instance.def.name();
        let sizes = || operands.iter().map(|operand| size_of_tensor(operand)).collect::<Vec<_>>();
        let profiled = run.watch.profile.as_ref().map(|profile| (profile, sizes(), Instant::now()));
        let (results, device) = match request.filter(|_| run.state.uses_devices.load(Relaxed)) {
            Some(request) => devices::run_placed((run, op), instance, request, operands, allocator)?,
            None => {
                let warn = |message: &str| run.log(op, Severity::Warning, message);
                let environment =
                    run.environment(Device::HOST, allocator.unwrap_or(&run.state.host.memory.host), &warn);
                (instance.run(environment, operands).map_err(|error| error.within(name))?, Device::HOST)
            }
        };
        check_count(name, results.len(), wanted)?;
        if let Some((profile, operands, start)) = profiled {
            let work = Work::of(name, &operands, &results.iter().map(size_of_tensor).collect::<Vec<_>>());
            profile.record(&run.state.module.ir, (op, 1), (name, device), start, work);
        }
        Ok(results)
    }
}

#[inline]
pub(super) fn check_count(name: &str, found: usize, wanted: usize) -> StepResult {
    if found == wanted {
        Ok(())
    } else {
        Err(format!("{name} has {found} results, but the op says ': {wanted}'").into())
    }
}
