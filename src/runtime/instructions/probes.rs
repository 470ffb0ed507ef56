//! Instructions that look on while another runs. Lowering adds them on request, so they cost nothing otherwise.

use std::time::Instant;

use chainrt_core::device::transfer::Intent;
use chainrt_core::kernel::Work;
use chainrt_core::tensor::match_dtype;
use chainrt_dialect::names::kernel_name;

use crate::runtime::profile::Subject;
use crate::runtime::{Instruction, StepContext, StepResult, Value};
use crate::{Device, Tensor};

/// Records an instruction that is no kernel in the run's profile.
pub(crate) struct Traced {
    pub name: &'static str,
    pub inner: Box<dyn Instruction>,
}

impl Instruction for Traced {
    fn execute(&self, cx: &mut StepContext<'_>) -> StepResult {
        let start = Instant::now();
        let outcome = self.inner.execute(cx);
        if let Some(profile) = &cx.run.watch.profile {
            let subject = Subject::single(self.name, cx.op, Device::HOST);
            profile.record(cx.run.state.ir(), subject, start, Work::default());
        }
        outcome
    }
}

/// Any NaN among the results is an error. An infinity is one unless an operand has one too, as a mask may.
pub(crate) struct Checked {
    pub inner: Box<dyn Instruction>,
    /// Whether the op only gives what the program has stored, which may be infinite on purpose.
    pub is_source: bool,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Oddity {
    Infinity,
    NotANumber,
}

impl Instruction for Checked {
    fn execute(&self, cx: &mut StepContext<'_>) -> StepResult {
        let given = worst((0..cx.operands.len()).map(|index| cx.operands.get(index)));
        self.inner.execute(cx)?;
        let name = kernel_name(cx.run.state.ir(), cx.op);
        let (noun, result, element, cause) = match (worst(cx.results.iter()), given) {
            (Some((Oddity::NotANumber, result, element)), Some((Oddity::NotANumber, operand, _))) => {
                ("a NaN", result, element, format!("; operand {operand} has one already"))
            }
            (Some((Oddity::NotANumber, result, element)), _) => ("a NaN", result, element, String::new()),
            (Some((Oddity::Infinity, result, element)), None) if !self.is_source => {
                ("an infinity", result, element, String::new())
            }
            _ => return Ok(()),
        };
        cx.run.cancel();
        Err(format!("{name} gave {noun}, in element {element} of result {result}{cause}").into())
    }
}

/// The worst oddity among the values, with the index of its tensor and that of its first element there.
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
