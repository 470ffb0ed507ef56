//! Instruction selection: for each op of the dialects, the instruction that its step runs, or the constant that it is.

mod allocators;
mod control_flow;
mod corert;
mod devices;
mod fused;
mod kernels;
mod probes;
mod scalars;
mod tensors;
mod tfrt_test;

use std::sync::Arc;

use chainrt_core::kernel::placement::Request;
use chainrt_core::kernel::{Instance, TensorType};
use chainrt_core::tensor::Tensor;
use chainrt_dialect::conventions::SCALAR_MARK;
use chainrt_dialect::{Attr, Module, Op};
use foldhash::{HashMap, HashSet};

use crate::lower::missing::Reasons;
use crate::lower::{DirectCalls, Lowering};
use crate::program::Kernels;
use crate::runtime::instructions::StateSites;
use crate::runtime::{Instruction, SlotLayout, StepContext, StepResult, Value};

pub(crate) use probes::Probes;

pub(in crate::lower) enum Selection {
    /// The op's one result is known at load time.
    Constant(Value),
    Step(Selected),
}

pub(in crate::lower) struct Selected {
    pub instruction: Box<dyn Instruction>,
    /// Whether the instruction may leave its step pending.
    pub may_wait: bool,
    /// For an `executeop`, how it runs its kernel.
    pub kernel: Option<KernelUse>,
    pub direct_calls: DirectCalls,
    /// The values that the instruction takes after the op's own operands.
    pub extra_operands: Vec<chainrt_dialect::Value>,
}

impl Selected {
    /// An instruction that has its results when it returns, and runs no kernel and no function.
    fn new(instruction: impl Instruction + 'static) -> Self {
        Self {
            instruction: Box::new(instruction),
            may_wait: false,
            kernel: None,
            direct_calls: DirectCalls::default(),
            extra_operands: Vec::new(),
        }
    }

    /// The op's kernel, if it is pure and numeric, and runs on the host.
    pub fn plannable(&self) -> Option<&Instance> {
        self.kernel.as_ref()?.plannable.as_deref()
    }
}

impl From<Selected> for Choice {
    fn from(selected: Selected) -> Self {
        Ok(Some(Selection::Step(selected)))
    }
}

pub(in crate::lower) struct KernelUse {
    /// The number of operands before the tensors.
    pub first_tensor: u8,
    /// Whether the op always runs the same kind of kernel, and gives at most one tensor.
    pub may_run_routine: bool,
    pub gives_tensor: bool,
    pub plannable: Option<Arc<Instance>>,
}

/// `None` if the op belongs to another family; an error if it cannot be loaded.
type Choice = Result<Option<Selection>, String>;

type Family = fn(&mut Lowering<'_>, Subject<'_>) -> Choice;

const FAMILIES: &[Family] = &[
    tfrt_test::async_identity,
    fused::select,
    kernels::select,
    tensors::select,
    allocators::select,
    devices::select,
    control_flow::select,
    scalars::select,
    corert::select,
    tfrt_test::select,
];

fn constant(value: impl Into<Value>) -> Choice {
    let mut value = value.into();
    match &mut value {
        Value::Tensor(tensor) => tensor.set_from_constants(true),
        Value::HostTensor(tensor) => tensor.set_from_constants(true),
        _ => {}
    }
    Ok(Some(Selection::Constant(value)))
}

/// An instruction that has its results when it returns.
fn step(execute: impl Fn(&mut StepContext<'_>) -> StepResult + Send + Sync + 'static) -> Choice {
    Selected::new(execute).into()
}

/// An instruction that may defer its results.
fn waiting_step(execute: impl Fn(&mut StepContext<'_>) -> StepResult + Send + Sync + 'static) -> Choice {
    Selected { may_wait: true, ..Selected::new(execute) }.into()
}

pub(in crate::lower) fn select(lowering: &mut Lowering<'_>, op: Op) -> Result<Selection, String> {
    let module = lowering.module;
    let name = module.text(module[op].name);
    let subject = Subject { module, op, name: &name };
    for family in FAMILIES {
        if let Some(selection) = family(lowering, subject)? {
            return Ok(selection);
        }
    }
    let known = chainrt_dialect::ops::all().iter().map(|def| &*def.name).filter(|known| *known != name);
    let hint = match chainrt_dialect::ops::foreign_dialect_hint(&name) {
        "" => chainrt_dialect::suggest::hint(&name, known),
        hint => hint.to_owned(),
    };
    Err(format!("unknown kernel name '{name}'{hint}"))
}

/// The op that an instruction is wanted for. It has been verified, so its declared attributes are there.
#[derive(Clone, Copy)]
struct Subject<'a> {
    module: &'a Module,
    op: Op,
    name: &'a str,
}

impl<'a> Subject<'a> {
    fn attr(self, name: &str) -> Attr {
        self.module.attr(self.op, name).expect("the verifier requires it")
    }

    fn integer(self, name: &str) -> Option<i64> {
        self.module.as_integer(self.module.attr(self.op, name)?)
    }

    fn bytes(self, name: &str) -> Option<&'a [u8]> {
        self.module.as_bytes(self.module.attr(self.op, name)?)
    }

    fn text(self, name: &str) -> Option<String> {
        self.bytes(name).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    fn items(self, name: &str) -> &'a [Attr] {
        self.module.as_array(self.attr(name)).unwrap_or_default()
    }

    /// Checks the rank of a predicate or of a branch's index, if the op asks for that.
    fn selector_check(self, noun: &'static str) -> impl Fn(&Tensor) -> StepResult + use<> {
        let requires_scalar = self.module.attr(self.op, SCALAR_MARK).is_some();
        move |selector| {
            if requires_scalar && selector.rank() > 0 {
                return Err(format!("the {noun} must be a scalar, but is {}", TensorType::of(selector)).into());
            }
            Ok(())
        }
    }

    /// The instruction of an op whose results are its operands from `first` on.
    fn forward_operands(self, first: usize) -> Choice {
        let results = self.module.result_types(self.op);
        if !self.module.operand_types(self.op).skip(first).take(results.len()).eq(results) {
            return Err(format!("the results of '{}' must have the types of its operands", self.name));
        }
        step(move |cx| {
            cx.results.extend((first..first + cx.result_count).map(|index| cx.operands.take(index)));
            Ok(())
        })
    }

    fn integers(self, name: &str) -> impl Iterator<Item = i64> {
        self.items(name).iter().filter_map(|&item| self.module.as_integer(item))
    }
}

/// What the instructions of one program share.
pub(in crate::lower) struct Tables<'a> {
    pub layout: SlotLayout,
    pub names_devices: bool,
    pub missing_kernels: Reasons,
    pub state: StateSites,
    kernels: kernels::Table<'a>,
    /// The ops whose callee can lead back to them. It is worked out for the first `tfrt.once`.
    recursive_references: Option<HashSet<Op>>,
    /// So that a constant that stands in several functions is one tensor, and is packed once.
    constants: HashMap<Attr, Tensor>,
}

impl<'a> Tables<'a> {
    pub fn new(module: &'a Module, kernels: &'a Kernels) -> Self {
        let mut layout = SlotLayout::default();
        Self {
            kernels: kernels::Table::new(module, kernels, &mut layout),
            layout,
            names_devices: false,
            missing_kernels: Reasons::new(),
            recursive_references: None,
            state: StateSites::default(),
            constants: HashMap::default(),
        }
    }

    fn request(&mut self, subject: Subject<'_>) -> Request {
        let request = Request::new(&subject.text("device").unwrap_or_default());
        self.names_devices |= !request.is_host();
        request
    }
}
