//! One stream while it runs: its registers, its memos, and the loop over its steps.
//!
//! The loop itself takes no lock and allocates nothing. A step whose operands are of the types that it had
//! before runs its kernel's routine straight from the registers. Any other goes through its instruction.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use chainrt_core::kernel::{MAX_ROUTINE_OPERANDS, Memo};
use chainrt_core::tensor::Tensor;

use super::code::{Function, FunctionId, Location, Operand, RoutineSite, Step, Target};
use super::frame::Frame;
use super::memos::MemoSet;
use super::step::{self, Position, Progress, Results};
use super::{Run, Scheduler, Value};

pub(crate) struct Activation<'a> {
    /// The call that the stream belongs to. A direct callee has no frame, and this is its caller's.
    frame: &'a Arc<Frame>,
    function: &'a Function,
    stream: u32,
    registers: Vec<Value>,
    memos: Option<MemoSet<'a>>,
}

impl<'a> Activation<'a> {
    /// `registers` holds the values that the stream has been sent, or all those of a stream that has stopped midway.
    #[inline]
    pub(super) fn new(frame: &'a Arc<Frame>, function: &'a Function, stream: u32, mut registers: Vec<Value>) -> Self {
        let code = &function.streams[stream as usize];
        registers.resize_with(code.register_count, Value::default);
        Self { frame, function, stream, registers, memos: frame.run.state.memos.borrow(code) }
    }

    /// The stream of a function that a step of `frame` calls, if the function is direct. It can be called many times.
    #[inline]
    pub(super) fn of_callee(frame: &'a Arc<Frame>, callee: FunctionId) -> Option<Self> {
        let function = &frame.run.state.code.functions[callee.0];
        function.direct_results.is_some().then(|| Self::new(frame, function, 0, Value::list()))
    }

    /// Runs a direct function from its start to its end. [`Self::take_results`] then gives what it has returned.
    #[inline]
    pub fn call(&mut self, arguments: impl Iterator<Item = Value>, scheduler: &mut Scheduler) {
        for (argument, targets) in arguments.zip(&self.function.arguments) {
            if let [Target::Register { register, .. }] = targets[..] {
                self.registers[register as usize] = argument;
            }
        }
        self.run_from(0, scheduler);
    }

    /// The results of a direct function that has run, and nothing for any other.
    #[inline]
    pub fn take_results(&mut self) -> impl Iterator<Item = Value> {
        let Self { function, registers, .. } = self;
        function.direct_results.iter().flatten().map(|result| match *result {
            Operand::Move(register) => std::mem::take(&mut registers[register as usize]),
            Operand::Read(register) => registers[register as usize].clone(),
            Operand::Constant(index) => function.constants[index as usize].clone(),
        })
    }

    /// The registers, with which a stream that has stopped midway goes on later.
    pub(super) fn into_registers(mut self) -> Vec<Value> {
        std::mem::take(&mut self.registers)
    }

    /// Runs the steps from `first` on. It stops after one that is pending, and then gives the next, if there is one.
    pub(super) fn run_from(&mut self, first: u32, scheduler: &mut Scheduler) -> Option<u32> {
        let Self { frame, function, stream, ref mut registers, ref mut memos } = *self;
        let code = &function.streams[stream as usize];
        let memos = memos.as_deref_mut().map_or(&mut [][..], Vec::as_mut_slice);
        let mut results = Results::new();
        let mut index = first as usize;
        loop {
            // Only an instruction can begin to use a device, and routines are too short to have to watch for cancellation.
            if frame.run.allows_routines() {
                while let (Some(Some(site)), Some(memo)) = (code.routine_sites.get(index), memos.get(index))
                    && let Some(operands) = run_routine(&frame.run, &code.steps[index], site, memo, registers, function)
                {
                    if !(site.is_local && operands == Operands::AllSmall) {
                        finish_routine(frame, &code.steps[index], site, registers, scheduler);
                    }
                    index += 1;
                }
            }
            if index == code.steps.len() {
                return None;
            }
            if code.is_heavy {
                scheduler.share();
            }
            let position = Position { frame, function, stream, step: index as u32 };
            let progress = step::execute(position, registers, memos.get_mut(index), &mut results, scheduler);
            index += 1;
            if progress == Progress::Pending && index < code.steps.len() {
                return Some(index as u32);
            }
        }
    }
}

impl Drop for Activation<'_> {
    fn drop(&mut self) {
        Value::recycle(std::mem::take(&mut self.registers));
    }
}

/// What the operands of a routine hold. Small tensors stay in their registers, and so need no releasing.
#[derive(PartialEq)]
enum Operands {
    AllSmall,
    Other,
}

/// Runs the step's routine, if it has one for its operands.
///
/// On `None` no operand has changed, and the step must go through its instruction. That also reports any error.
#[inline(always)]
fn run_routine(
    run: &Run,
    step: &Step,
    site: &RoutineSite,
    memo: &Memo,
    registers: &mut [Value],
    function: &Function,
) -> Option<Operands> {
    static UNUSED: Tensor = Tensor::placeholder();
    if !memo.has_routine() {
        return None;
    }
    let (before, rest) = registers.split_at_mut(site.output as usize);
    let (out, after) = rest.split_first_mut()?;
    let areas: [&[Value]; 3] = [before, after, &function.constants];
    let value = |location: Location| &areas[location.area as usize][location.index as usize];
    let host = &run.state.host;
    let mut allocator = &host.memory.host;
    for index in 0..site.first_tensor.into() {
        match value(Location::of(step.operands[index], site.output)) {
            Value::Chain => {}
            Value::Allocator(explicit) => allocator = explicit,
            _ => return None,
        }
    }
    let mut operands = [&UNUSED; MAX_ROUTINE_OPERANDS];
    let operands = operands.get_mut(..site.tensor_count.into())?;
    let mut are_small = site.first_tensor == 0;
    for (operand, &location) in operands.iter_mut().zip(&site.tensors) {
        let Value::Tensor(tensor) = value(location) else { return None };
        are_small &= tensor.is_small();
        *operand = tensor;
    }
    let routine = memo.routine_for(operands)?;
    let compute = || routine.run(host.level, operands, allocator, out.as_reusable_tensor());
    if matches!(panic::catch_unwind(AssertUnwindSafe(compute)), Ok(true)) {
        return Some(if are_small { Operands::AllSmall } else { Operands::Other });
    }
    *out = Value::Chain;
    None
}

/// Releases the operands of a step whose routine has run, and sends its results.
#[inline(never)]
fn finish_routine(
    frame: &Arc<Frame>,
    step: &Step,
    site: &RoutineSite,
    registers: &mut [Value],
    scheduler: &mut Scheduler,
) {
    for &register in &step.released {
        registers[register as usize].release();
    }
    let (chains, tensors) = step.results.split_at(step.results.len() - usize::from(site.gives_tensor));
    for chain in chains {
        if let Some(register) = chain.register {
            registers[register as usize] = Value::Chain;
        }
        frame.send(&chain.targets, Value::Chain, scheduler);
    }
    let ([tensor], output) = (tensors, site.output as usize) else { return };
    match (tensor.register, &tensor.targets[..]) {
        (Some(_), []) => {}
        (Some(_), targets) => frame.send(targets, registers[output].clone(), scheduler),
        (None, targets) => frame.send(targets, std::mem::take(&mut registers[output]), scheduler),
    }
}
