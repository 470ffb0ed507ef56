//! Running a plan.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use chainrt_core::kernel::{
    BoundRoutine, Context, Environment, Extent, Instance, KernelError, KernelResult, MAX_ROUTINE_OPERANDS, Work,
};
use chainrt_core::memory::Metered;
use chainrt_core::tensor::{DType, Tensor};
use chainrt_kernels::elementwise::Input;
use smallvec::SmallVec;

use super::graph::Action;
use super::layer::MAX_INPUTS;
use super::schedule::{Operand, Place, Plan, Step};
use super::work::describe;

/// The run that a plan is part of.
pub(crate) trait Observer {
    fn is_cancelled(&self) -> bool;
    fn is_profiling(&self) -> bool;
    /// Where weights are packed for their first use, if they are not to be kept until their second.
    fn packing_space(&self) -> Option<&Arc<Metered>>;
    /// Notes that a step, which stands for some of the region's sites, has just ended.
    fn record(&self, name: &'static str, sites: &[usize], start: Instant, work: Work);
}

impl Plan {
    /// Runs the steps and gives each output in turn. The inputs stay as they are, also after a failure.
    pub fn execute(
        &self,
        inputs: &[&Tensor],
        environment: Environment<'_>,
        observer: &impl Observer,
        mut give: impl FnMut(Tensor),
    ) -> KernelResult<()> {
        let cx = Context::new(environment, &[]);
        let mut arena = cx.allocate(DType::F32, &[self.arena_len])?;
        let arena = arena.values_mut::<f32>();
        let mut machine =
            Machine { inputs, registers: SmallVec::new(), environment, packing_space: observer.packing_space() };
        machine.registers.resize_with(self.register_count, Tensor::placeholder);
        let is_profiling = observer.is_profiling();
        for step in &self.steps {
            if observer.is_cancelled() {
                return Err(KernelError::new("cancelled"));
            }
            let before = is_profiling.then(|| (machine.operand_extents(step), Instant::now()));
            match &step.action {
                Action::Kernel(kernel, _) => machine.run_kernel(&cx, kernel, step)?,
                _ => machine.run_fused(&cx, step, arena)?,
            }
            if let Some((operands, start)) = before {
                let results: Vec<Extent> = step.results.iter().map(|place| machine.extent(place)).collect();
                let (name, work) = describe(step, &operands, &results);
                observer.record(name, &step.sites, start, work);
            }
            machine.release(&step.released);
        }
        for output in &self.outputs {
            give(output.view(Cow::Borrowed(machine.tensor(&output.place)))?.into_owned());
        }
        Ok(())
    }
}

impl Operand {
    /// Gives the operand's value in the shape in which it is read.
    fn view<'a>(&self, tensor: Cow<'a, Tensor>) -> KernelResult<Cow<'a, Tensor>> {
        Ok(match &self.shape {
            Some(shape) => Cow::Owned(tensor.into_owned().reshaped(shape)?),
            None => tensor,
        })
    }
}

/// The state of one run of a plan.
struct Machine<'a> {
    inputs: &'a [&'a Tensor],
    registers: SmallVec<[Tensor; 16]>,
    environment: Environment<'a>,
    packing_space: Option<&'a Arc<Metered>>,
}

impl Machine<'_> {
    fn tensor<'a>(&'a self, place: &'a Place) -> &'a Tensor {
        match place {
            Place::Input(index) => self.inputs[*index],
            Place::Constant(tensor) => tensor,
            Place::Register(register) => &self.registers[*register],
            Place::Arena(_) => unreachable!("what is read as a tensor is given a register"),
        }
    }

    fn take(&mut self, register: usize) -> Tensor {
        std::mem::replace(&mut self.registers[register], Tensor::placeholder())
    }

    /// Frees dead values. A small one stays, so that the next routine to write its register can use its memory.
    fn release(&mut self, registers: &[usize]) {
        for &register in registers {
            if !self.registers[register].is_small() {
                self.take(register);
            }
        }
    }

    fn run_kernel(&mut self, cx: &Context<'_>, kernel: &Instance, step: &Step) -> KernelResult<()> {
        let specialization = step.specialization.as_deref();
        if let Some(routine) = specialization.and_then(|specialization| specialization.routine.as_ref())
            && self.run_routine(cx, routine, step)
        {
            return Ok(());
        }
        let take_if_last = |operand: &Operand| match operand.place {
            Place::Register(register) if operand.is_last => Some(self.take(register)),
            _ => None,
        };
        let taken: SmallVec<[_; 4]> = step.operands.iter().map(take_if_last).collect();
        let mut operands = SmallVec::<[_; 4]>::new();
        for (operand, taken) in step.operands.iter().zip(taken) {
            operands.push(operand.view(taken.map_or_else(|| Cow::Borrowed(self.tensor(&operand.place)), Cow::Owned))?);
        }
        let results = match specialization {
            Some(specialization) => kernel.run_with_types(self.environment, &mut operands, &specialization.types)?,
            None => kernel.run(self.environment, &mut operands)?,
        };
        drop(operands);
        if results.len() != step.results.len() {
            return Err(KernelError::new("the op has another number of results"));
        }
        for (result, place) in results.0.into_iter().zip(&step.results) {
            if let Place::Register(register) = *place {
                self.registers[register] = result;
            }
        }
        Ok(())
    }

    /// Gives `false` if the routine leaves these operands to the kernel.
    fn run_routine(&mut self, cx: &Context<'_>, routine: &BoundRoutine, step: &Step) -> bool {
        let [Place::Register(register)] = step.results[..] else { return false };
        let mut out = self.take(register);
        let operands: SmallVec<[&Tensor; MAX_ROUTINE_OPERANDS]> =
            step.operands.iter().map(|operand| self.tensor(&operand.place)).collect();
        let has_run = routine.run(cx.cpu.level(), &operands, self.environment.allocator, &mut out);
        drop(operands);
        self.registers[register] = out;
        has_run
    }

    fn run_fused(&mut self, cx: &Context<'_>, step: &Step, arena: &mut [f32]) -> KernelResult<()> {
        let mut second_result = match (&step.action, &step.results[..]) {
            (Action::Layer(layer), &[_, Place::Register(register)]) => {
                Some((register, cx.allocate(DType::F32, &layer.line_sums_shape())?))
            }
            _ => None,
        };
        let line_sums = second_result.as_mut().map(|(_, sums)| sums.values_mut());
        match &step.results[0] {
            Place::Arena(range) => {
                let (readable, out) = ReadableArena::around(arena, range);
                self.compute(cx, step, readable, out, line_sums)?;
            }
            Place::Register(register) => {
                let mut out = cx.allocate(DType::F32, &step.shape)?;
                self.compute(cx, step, ReadableArena::whole(arena), out.values_mut(), line_sums)?;
                self.registers[*register] = out;
            }
            Place::Input(_) | Place::Constant(_) => unreachable!("no step makes those"),
        }
        if let Some((register, sums)) = second_result {
            self.registers[register] = sums;
        }
        Ok(())
    }

    fn compute(
        &self,
        cx: &Context<'_>,
        step: &Step,
        arena: ReadableArena<'_>,
        out: &mut [f32],
        line_sums: Option<&mut [f32]>,
    ) -> KernelResult<()> {
        let mut inputs = SmallVec::<[&[f32]; MAX_INPUTS]>::new();
        for Operand { place, .. } in &step.operands {
            inputs.push(match place {
                Place::Arena(range) => arena.get(range),
                _ => self.tensor(place).values(),
            });
        }
        match &step.action {
            Action::Formula(formula) => formula.evaluate(cx.cpu, &formula_inputs(&inputs), out),
            Action::MeanOfLines(mean) => mean.compute(cx.cpu, inputs[0], out),
            Action::Rows(selection) => selection.copy(inputs[0], out),
            Action::Layer(layer) => layer.run(cx, self.packing_space, &inputs, out, line_sums)?,
            Action::Attention { attention, scores } => {
                let mut others = formula_inputs(&inputs[3..]);
                others.insert(*scores, Input::Output);
                attention.compute(cx.cpu, [inputs[0], inputs[1], inputs[2]], &others, out);
            }
            _ => unreachable!("fusion leaves no other node"),
        }
        Ok(())
    }

    fn extent(&self, place: &Place) -> Extent {
        match place {
            Place::Arena(range) => {
                Extent { shape: smallvec::smallvec![range.len()], bytes: range.len() * size_of::<f32>() }
            }
            _ => Extent::of(self.tensor(place)),
        }
    }

    fn operand_extents(&self, step: &Step) -> Vec<Extent> {
        let extent = |operand: &Operand| {
            let own = self.extent(&operand.place);
            Extent { shape: operand.shape.clone().unwrap_or(own.shape), ..own }
        };
        step.operands.iter().map(extent).collect()
    }
}

fn formula_inputs<'a>(slices: &[&'a [f32]]) -> SmallVec<[Input<'a, f32>; 8]> {
    slices.iter().map(|slice| Input::Slice(slice)).collect()
}

/// The arena without the range that a step writes.
#[derive(Clone, Copy)]
struct ReadableArena<'a> {
    before: &'a [f32],
    after: &'a [f32],
    /// The offset of `after` in the arena.
    after_start: usize,
}

impl<'a> ReadableArena<'a> {
    fn whole(arena: &'a [f32]) -> Self {
        Self { before: arena, after: &[], after_start: arena.len() }
    }

    fn around(arena: &'a mut [f32], written: &Range<usize>) -> (Self, &'a mut [f32]) {
        let (before, rest) = arena.split_at_mut(written.start);
        let (out, after) = rest.split_at_mut(written.len());
        (Self { before, after, after_start: written.end }, out)
    }

    fn get(self, range: &Range<usize>) -> &'a [f32] {
        match range.start.checked_sub(self.after_start) {
            Some(start) => &self.after[start..][..range.len()],
            None => &self.before[range.clone()],
        }
    }
}
