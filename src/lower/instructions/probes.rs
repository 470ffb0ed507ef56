//! Instructions that look on while another runs. Lowering adds them on request, so they cost nothing otherwise.

use std::time::Instant;

use chainrt_core::device::transfer::Intent;
use chainrt_core::tensor::match_dtype;
use chainrt_dialect::names::kernel_name;
use chainrt_dialect::ops::Syntax;
use chainrt_dialect::{Module, Op};

use super::Selected;
use crate::runtime::profile::Work;
use crate::runtime::{Instruction, StepContext, StepResult, Value};
use crate::{Device, Tensor};

/// What a session wants to see of a run.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Probes {
    /// Every op is a stream of its own, so that every order is possible.
    pub shuffles: bool,
    pub checks_numerics: bool,
    /// The ops of the dialects are recorded too, and not only kernels.
    pub traces: bool,
}

impl Probes {
    pub fn needs_each_op(self) -> bool {
        self.shuffles || self.checks_numerics
    }

    pub fn attach(self, module: &Module, op: Op, mut selected: Selected) -> Selected {
        let def = module[op].def.filter(|def| !matches!(def.syntax, Syntax::Execute | Syntax::CoreExecute));
        if let Some(def) = def.filter(|_| self.traces) {
            selected.instruction =
                Box::new(Traced(def.name.trim_start_matches("tfrt_fallback_async."), selected.instruction));
        }
        if self.checks_numerics {
            (selected.instruction, selected.shortcut) = (Box::new(Checked(selected.instruction)), None);
        }
        selected
    }
}

struct Traced(&'static str, Box<dyn Instruction>);

impl Instruction for Traced {
    fn execute(&self, cx: &mut StepContext<'_>) -> StepResult {
        let start = Instant::now();
        let outcome = self.1.execute(cx);
        if let Some(profile) = &cx.run.watch.profile {
            profile.record(
                &cx.run.state.module.ir,
                (cx.op, 1),
                (self.0, Device::HOST),
                start,
                Work { flops: 0, bytes: 0 },
            );
        }
        outcome
    }
}

/// Any NaN among the results is an error. An infinity is one unless an operand has one too, as a mask may.
struct Checked(Box<dyn Instruction>);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Oddity {
    Infinity,
    NotANumber,
}

impl Instruction for Checked {
    fn execute(&self, cx: &mut StepContext<'_>) -> StepResult {
        let (module, count) = (&cx.run.state.module.ir, cx.operands.len());
        let given = worst((0..count).map(|index| cx.operands.get(index)));
        self.0.execute(cx)?;
        let name = kernel_name(module, cx.op);
        let is_source = name.ends_with("Const") || name == "get_resource";
        let (noun, result, element, cause) = match (worst(cx.results.iter()), given) {
            (Some((Oddity::NotANumber, result, element)), Some((Oddity::NotANumber, operand, _))) => {
                ("a NaN", result, element, format!("; operand {operand} has one already"))
            }
            (Some((Oddity::NotANumber, result, element)), _) => ("a NaN", result, element, String::new()),
            (Some((Oddity::Infinity, result, element)), None) if !is_source => {
                ("an infinity", result, element, String::new())
            }
            _ => return Ok(()),
        };
        cx.run.cancel();
        Err(format!("{name} gave {noun}, in element {element} of result {result}{cause}").into())
    }
}

/// With the index of its tensor, and of its first element there.
fn worst<'a>(values: impl Iterator<Item = &'a Value>) -> Option<(Oddity, usize, usize)> {
    let tensors = values.filter(|value| matches!(value, Value::Tensor(_) | Value::HostTensor(_))).map(Value::tensor);
    let found =
        tensors.enumerate().filter_map(|(index, tensor)| oddity(tensor).map(|(kind, element)| (kind, index, element)));
    found.reduce(|worst, next| if next.0 > worst.0 { next } else { worst })
}

fn oddity(tensor: &Tensor) -> Option<(Oddity, usize)> {
    use half::{bf16, f16};
    use num_complex::{Complex32, Complex64};
    match_dtype!(tensor.dtype(), [F32 f32, F64 f64, F16 f16, BF16 bf16, Complex64 Complex32, Complex128 Complex64], T => {
        let on_host = tensor.copy_for_caller(Device::HOST, Intent::Unguarded).ok()?;
        let elements = on_host.values::<T>();
        let first = elements.iter().position(|element| !element.is_finite())?;
        Some(elements.iter().position(|element| element.is_nan()).map_or((Oddity::Infinity, first), |at| (Oddity::NotANumber, at)))
    }, else { None })
}
