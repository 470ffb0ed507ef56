//! Running one step, and what an instruction sees of it.

use std::borrow::Cow;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use chainrt_core::error::{Code, KernelError};
use chainrt_core::kernel::Memo;
use chainrt_core::tensor::Tensor;
use chainrt_dialect::Op;
use chainrt_kernels::Interrupted;
use smallvec::SmallVec;

use super::activation::Activation;
use super::code::{Function, FunctionId, Operand};
use super::deferred::Site;
use super::frame::Frame;
use super::{Caller, Deferred, Fault, Run, Scheduler, Value};

/// What a step does.
pub(crate) trait Instruction: Send + Sync {
    /// Gives every result, or takes a [`Deferred`] to give them later. On failure, all results become the error.
    fn execute(&self, cx: &mut StepContext<'_>) -> StepResult;

    /// Whether it runs even if operands are errors. Otherwise all its results become the last of them.
    fn takes_errors(&self) -> bool {
        false
    }

    /// For listings: the ops that it stands for, if it is not that of a single op.
    fn ops(&self) -> Vec<Op> {
        Vec::new()
    }
}

impl<F: Fn(&mut StepContext<'_>) -> StepResult + Send + Sync> Instruction for F {
    fn execute(&self, cx: &mut StepContext<'_>) -> StepResult {
        self(cx)
    }
}

/// Why a step failed. The executor adds the location.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct StepError(pub KernelError);

pub(crate) type StepResult<T = ()> = Result<T, StepError>;

impl From<String> for StepError {
    fn from(message: String) -> Self {
        Self(KernelError::new(message))
    }
}

impl From<&str> for StepError {
    fn from(message: &str) -> Self {
        Self(KernelError::new(message))
    }
}

impl From<KernelError> for StepError {
    fn from(error: KernelError) -> Self {
        Self(error)
    }
}

pub(super) type Results = SmallVec<[Value; 2]>;

/// The operands of a kernel.
pub(crate) type Tensors<'a> = SmallVec<[Cow<'a, Tensor>; 4]>;

/// The operands of a step, where they lie.
pub(crate) struct Operands<'a> {
    list: &'a [Operand],
    registers: &'a mut [Value],
    constants: &'a [Value],
}

impl Operands<'_> {
    pub fn len(&self) -> usize {
        self.list.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> &Value {
        match self.list[index] {
            Operand::Read(register) | Operand::Move(register) => &self.registers[register as usize],
            Operand::Constant(constant) => &self.constants[constant as usize],
        }
    }

    /// Moves the value if this is its last use, and otherwise clones it.
    pub fn take(&mut self, index: usize) -> Value {
        match self.list[index] {
            Operand::Move(register) => std::mem::take(&mut self.registers[register as usize]),
            _ => self.get(index).clone(),
        }
    }

    /// Takes the operands from `start` on.
    pub fn take_from(&mut self, start: usize) -> Vec<Value> {
        let mut values = Value::list();
        values.extend((start..self.len()).map(|index| self.take(index)));
        values
    }

    /// Appends the operands from `start` on, which the verifier has found to be tensors. Each is owned at its last use.
    #[inline]
    pub fn tensors_from<'b>(&'b mut self, start: usize, tensors: &mut Tensors<'b>) {
        static NOT_YET: Tensor = Tensor::placeholder();
        for operand in &self.list[start..] {
            tensors.push(match *operand {
                Operand::Move(register) => {
                    Cow::Owned(std::mem::take(&mut self.registers[register as usize]).into_tensor())
                }
                _ => Cow::Borrowed(&NOT_YET),
            });
        }
        // The registers can be borrowed only once nothing more is taken from them.
        for (index, tensor) in (start..).zip(tensors) {
            if let Cow::Borrowed(borrowed) = tensor {
                *borrowed = self.get(index).tensor();
            }
        }
    }
}

/// The fields are separate, so that an instruction can borrow its operands and give its results at once.
pub(crate) struct StepContext<'a> {
    pub operands: Operands<'a>,
    pub results: &'a mut Results,
    pub run: &'a Run,
    pub scheduler: &'a mut Scheduler,
    /// What the step remembers of its last operands, if its stream has memos.
    pub memo: Option<&'a mut Memo>,
    /// The op that errors are located at.
    pub op: Op,
    /// How many results the op has.
    pub result_count: usize,
    position: Position<'a>,
    is_deferred: bool,
}

impl StepContext<'_> {
    /// Gives the next result.
    pub fn give(&mut self, value: impl Into<Value>) -> StepResult {
        self.results.push(value.into());
        Ok(())
    }

    pub fn caller(&self) -> StepResult<Caller> {
        Caller::from(self.position.frame)
    }

    /// Makes the step pending. Only for an instruction that was selected as one that may wait.
    pub fn defer(&mut self) -> Deferred {
        self.is_deferred = true;
        let Position { frame, stream, step, .. } = self.position;
        Deferred::new(Site { frame: Arc::clone(frame), stream, step })
    }

    /// Calls a direct function with the operands from `first_argument` on. Its results are the step's.
    pub fn call_directly(&mut self, function: FunctionId, first_argument: usize) {
        let mut callee = Activation::of_callee(self.position.frame, function).expect("lowering has found it direct");
        callee.call((first_argument..self.operands.len()).map(|index| self.operands.take(index)), self.scheduler);
        self.results.extend(callee.take_results());
    }

    /// Runs the instruction, and gives the error that all its results become if it fails.
    #[inline]
    fn run(&mut self, instruction: &dyn Instruction) -> Option<Fault> {
        let error = match panic::catch_unwind(AssertUnwindSafe(|| instruction.execute(self))) {
            Ok(Ok(())) if self.is_deferred || self.results.len() == self.result_count => return None,
            Ok(Ok(())) => {
                let message =
                    format!("the op has {} results, but its kernel gave {}", self.result_count, self.results.len());
                KernelError::new(message).with_code(Code::Internal).into()
            }
            Ok(Err(error)) => error,
            Err(payload) if payload.is::<Interrupted>() => return Some(self.run.cut_short()),
            Err(payload) => KernelError::of_panic("the kernel", &*payload).into(),
        };
        Some(self.run.report(self.op, error))
    }
}

/// A step of a running function.
#[derive(Clone, Copy)]
pub(super) struct Position<'a> {
    pub frame: &'a Arc<Frame>,
    /// The frame's own function, or a direct one that it has called.
    pub function: &'a Function,
    pub stream: u32,
    pub step: u32,
}

#[derive(PartialEq)]
pub(super) enum Progress {
    Done,
    Pending,
}

/// Runs a step through its instruction. `results` is empty, and is only room for them on their way.
#[inline(never)]
pub(super) fn execute(
    position: Position<'_>,
    registers: &mut [Value],
    memo: Option<&mut Memo>,
    results: &mut Results,
    scheduler: &mut Scheduler,
) -> Progress {
    let Position { frame, function, .. } = position;
    let run = &*frame.run;
    let step = &function.streams[position.stream as usize].steps[position.step as usize];
    let operands = Operands { list: &step.operands, registers, constants: &function.constants };
    let poison = Value::last_fault((0..operands.len()).map(|index| operands.get(index)));
    let mut cx = StepContext {
        operands,
        results,
        run,
        scheduler,
        memo,
        op: step.op,
        result_count: step.results.len(),
        position,
        is_deferred: false,
    };
    let fault = poison
        .filter(|_| !step.instruction.takes_errors())
        .or_else(|| run.cancellation())
        .or_else(|| cx.run(&*step.instruction));
    let is_deferred = cx.is_deferred;
    for &register in &step.released {
        registers[register as usize] = Value::Chain;
    }
    if is_deferred {
        results.clear();
        return Progress::Pending;
    }
    if let Some(fault) = fault {
        results.clear();
        results.resize(step.results.len(), Value::Error(fault));
    }
    for (value, destination) in results.drain(..).zip(&step.results) {
        match destination.register {
            Some(register) if destination.targets.is_empty() => registers[register as usize] = value,
            Some(register) => {
                registers[register as usize] = value.clone();
                frame.send(&destination.targets, value, scheduler);
            }
            None => frame.send(&destination.targets, value, scheduler),
        }
    }
    Progress::Done
}
