//! `createop` and the four `executeop`s: finding a kernel, and running it.

use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use chainrt_core::error::Severity;
use chainrt_core::kernel::placement::Request;
use chainrt_core::kernel::{Attrs, Entry, Extent, Instance, KernelDef, KernelError, KernelResult, List, Memo};
use chainrt_core::memory::Metered;
use chainrt_core::tensor::Tensor;
use chainrt_dialect::Op;

use super::{devices, waiting};
use crate::Device;
use crate::runtime::profile::Subject;
use crate::runtime::{
    Instruction, Run, Slot, SlotLayout, SlotName, State, StepContext, StepError, StepResult, Tensors, Value,
};

type Created = KernelResult<Arc<Instance>>;

/// What a `createop` leaves under its key.
pub(crate) struct Keyed {
    kernel: Arc<Instance>,
    /// The device overrides that of the ops that use the key.
    request: Request,
}

/// A kernel's name and attributes, shared by all the ops that spell them alike.
pub(crate) struct Recipe {
    name: String,
    entry: KernelResult<Entry>,
    attrs: Attrs,
    /// A pure kernel has no state, so one instance serves every key and every session.
    shared: OnceLock<Created>,
}

impl Recipe {
    pub fn new(name: String, entry: KernelResult<Entry>, attrs: Attrs) -> Self {
        Self { name, entry, attrs, shared: OnceLock::new() }
    }

    /// The kernel's definition, if there is such a kernel.
    pub fn def(&self) -> Option<&'static KernelDef> {
        self.entry.as_ref().ok().map(|entry| entry.def)
    }

    /// Whether each session needs an instance of its own.
    pub fn has_state(&self) -> bool {
        self.def().is_some_and(|def| !def.is_pure())
    }

    /// Whether there is a kernel, and it gives its results at once from its operands alone.
    pub fn has_pure_kernel(&self) -> bool {
        self.def().is_some_and(|def| def.is_pure() && !def.waits)
    }

    /// Whether the optimiser may take the kernel.
    pub fn is_plannable(&self) -> bool {
        self.entry.as_ref().is_ok_and(|entry| entry.is_plannable)
    }

    /// The instance that all sessions share, if the kernel is pure and can be created.
    pub fn pure_instance(&self) -> Option<&Arc<Instance>> {
        if self.has_pure_kernel() { self.shared().as_ref().ok() } else { None }
    }

    /// Why there is no kernel, if there is none.
    pub fn absence(&self) -> Option<String> {
        self.entry.as_ref().err().map(KernelError::to_string)
    }

    /// Why a pure kernel refuses its attributes, if it does. Only a session may create a stateful one.
    pub fn refusal(&self) -> Option<String> {
        if self.has_state() {
            return None;
        }
        self.shared().as_ref().err().map(|error| self.creation_error(error).to_string())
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

/// How one op finds its kernel: under its key if a `createop` has put one there, and else from its own attributes.
#[derive(Clone)]
pub(crate) struct KernelSite {
    pub recipe: Arc<Recipe>,
    /// `None` for an op of `corert`, whose tensors are always on the host.
    request: Option<Request>,
    keyed: Option<Slot<Keyed>>,
    /// The place of a stateful kernel, which each session needs its own of.
    own: Option<Slot<Created>>,
}

/// What one call of a kernel is given besides its operands.
pub(crate) struct Invocation<'a> {
    pub run: &'a Run,
    pub op: Op,
    /// The allocator of an `.allocator` form.
    pub allocator: Option<&'a Arc<Metered>>,
    pub memo: Option<&'a mut Memo>,
    /// The number of tensors that the op says it gives.
    pub result_count: usize,
}

impl<'a> Invocation<'a> {
    /// A call with the session's own allocator, of which nothing is remembered.
    pub fn plain(run: &'a Run, op: Op, result_count: usize) -> Self {
        Self { run, op, allocator: None, memo: None, result_count }
    }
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
        Self { own: recipe.has_state().then(|| layout.named(SlotName::Op(owner))), recipe, request, keyed }
    }

    /// The device that the op asks for itself.
    pub fn request(&self) -> Option<&Request> {
        self.request.as_ref()
    }

    /// The kernel that the op runs in a session, and the device that is asked for it.
    #[inline]
    pub fn instance<'a>(&'a self, state: &'a State) -> StepResult<(&'a Arc<Instance>, Option<&'a Request>)> {
        if let Some(keyed) = self.keyed.and_then(|slot| state.get(slot)) {
            return Ok((&keyed.kernel, Some(&keyed.request)));
        }
        let created = match self.own {
            Some(slot) => state.get_or_init(slot, || self.recipe.instantiate()),
            None => self.recipe.shared(),
        };
        Ok((created.as_ref().map_err(|error| self.recipe.creation_error(error))?, self.request.as_ref()))
    }

    /// Runs the kernel on the step's operands from `first_tensor` on, and gives its results.
    #[inline]
    pub fn run(&self, cx: &mut StepContext<'_>, first_tensor: usize, allocator: Option<&Arc<Metered>>) -> StepResult {
        let result_count = cx.result_count - cx.results.len();
        let invocation = Invocation { run: cx.run, op: cx.op, allocator, memo: cx.memo.take(), result_count };
        let mut operands = Tensors::new();
        cx.operands.tensors_from(first_tensor, &mut operands);
        for result in self.call(invocation, &mut operands)?.0 {
            cx.results.push(Value::Tensor(result));
        }
        Ok(())
    }

    pub fn call(&self, invocation: Invocation<'_>, operands: &mut [Cow<'_, Tensor>]) -> StepResult<List<Tensor>> {
        let Invocation { run, op, allocator, memo, result_count } = invocation;
        let (kernel, request) = self.instance(&run.state)?;
        let name = kernel.def.name();
        let extents = || operands.iter().map(|operand| Extent::of(operand)).collect::<Vec<_>>();
        let profiled = run.watch.profile.as_ref().map(|profile| (profile, extents(), Instant::now()));
        let (results, device) = match request {
            Some(request) if run.state.uses_devices.load(Relaxed) => {
                devices::run_placed(run, op, kernel, request, operands, allocator)?
            }
            _ => {
                let warn = |message: &str| run.log(op, Severity::Warning, message);
                let allocator = allocator.unwrap_or(&run.state.host.memory.host);
                let environment = run.environment(Device::HOST, allocator, &warn);
                let results = match memo {
                    Some(memo) => kernel.run_remembering(memo, environment, operands),
                    None => kernel.run(environment, operands),
                };
                (results.map_err(|error| error.within(name))?, Device::HOST)
            }
        };
        check_count(name, results.len(), result_count)?;
        if let Some((profile, operands, start)) = profiled {
            let work = kernel.def.cost.work(&operands, &results.iter().map(Extent::of).collect::<Vec<_>>());
            profile.record(run.state.ir(), Subject::single(name, op, device), start, work);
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

/// A `createop`.
pub(crate) struct Create {
    /// The site, which finds the kernel that an earlier `executeop` has built if that is spelled the same.
    pub site: KernelSite,
    pub request: Request,
    pub slot: Slot<Keyed>,
    pub num_args: i64,
}

impl Instruction for Create {
    fn execute(&self, cx: &mut StepContext<'_>) -> StepResult {
        let recipe = &self.site.recipe;
        let kernel = Arc::clone(self.site.instance(&cx.run.state)?.0);
        let count = usize::try_from(self.num_args).map_err(|_| KernelError::new("num_args is negative"));
        count.and_then(|count| kernel.def.check_arity(count)).map_err(|error| recipe.creation_error(&error))?;
        if !cx.run.state.set(self.slot, Keyed { kernel, request: self.request.clone() }) {
            return Err(format!("KernelFallbackCreateOp: OpKernelRunner already exists: {}", recipe.name).into());
        }
        cx.give(Value::Chain)
    }
}

/// An `executeop` of any form. Its operands are the chain and the allocator, if it has them, and then the tensors.
pub(crate) struct Execute {
    pub site: KernelSite,
    pub has_chain: bool,
    pub has_allocator: bool,
    /// Whether the op's key may stand for a kernel that waits.
    pub may_wait: bool,
}

impl Instruction for Execute {
    fn execute(&self, cx: &mut StepContext<'_>) -> StepResult {
        let first_tensor = usize::from(self.has_chain) + usize::from(self.has_allocator);
        let allocator = match self.has_allocator.then(|| cx.operands.take(first_tensor - 1)) {
            Some(Value::Allocator(allocator)) => Some(allocator),
            _ => None,
        };
        if self.may_wait
            && let (kernel, Some(request)) = self.site.instance(&cx.run.state)?
            && kernel.def.waits
        {
            return waiting::start(cx, kernel, request, first_tensor, self.has_chain, allocator);
        }
        if self.has_chain {
            cx.results.push(Value::Chain);
        }
        self.site.run(cx, first_tensor, allocator.as_ref())
    }
}
