//! Running a schedule.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bytemuck::{cast_slice, cast_slice_mut};
use chainrt_core::kernel::{
    BoundRoutine, Context, Environment, Extent, Instance, KernelError, KernelResult, MAX_ROUTINE_OPERANDS,
    Specialization,
};
use chainrt_core::memory::Metered;
use chainrt_core::tensor::{DType, Tensor};
use chainrt_kernels::elementwise::Input;
use smallvec::SmallVec;

use super::kernels::Kernel;
use super::template::Template;
use super::work::work;
use crate::Device;
use crate::analysis::shapes::Binding;
use crate::plan::Observer;
use crate::plan::graph::Value;
use crate::plan::rewrites::MAX_INPUTS;
use crate::plan::schedule::{self, Operand, Place, Schedule, Scheduler};

type Step = schedule::Step<Kernel>;

/// A graph's steps for the sizes of one call.
pub(in crate::plan) struct Executable {
    template: Arc<Template>,
    pub schedule: Schedule<Kernel>,
}

impl Executable {
    pub fn new(template: Arc<Template>, binding: &Binding, environment: Environment<'_>) -> Option<Self> {
        let scheduler = Scheduler::new(&template.graph, binding, environment).with_arena();
        let schedule = scheduler.run(|scheduler, id, node| Kernel::new(&template, scheduler, id, node))?;
        Some(Self { template, schedule })
    }

    /// Runs the steps and gives each output in turn. The inputs stay as they are, also after a failure.
    pub fn execute(
        &self,
        inputs: &[&Tensor],
        environment: Environment<'_>,
        observer: &impl Observer,
        mut give: impl FnMut(Tensor),
    ) -> KernelResult<()> {
        let schedule = &self.schedule;
        let cx = Context::new(environment, &[]);
        // Words align the arena for every dtype.
        let mut arena = cx.allocate(DType::U64, &[schedule.arena_bytes.div_ceil(size_of::<u64>())])?;
        let arena = arena.bytes_mut();
        let values = &self.template.graph.values;
        let mut machine = Machine {
            inputs,
            values,
            computed: &schedule.computed,
            registers: SmallVec::new(),
            environment,
            packing_space: observer.packing_space(),
        };
        machine.registers.resize_with(schedule.register_count, Tensor::placeholder);
        let is_profiling = observer.is_profiling();
        for step in &schedule.steps {
            if observer.is_cancelled() {
                return Err(KernelError::new("cancelled"));
            }
            let before = is_profiling.then(|| (machine.operand_extents(step), Instant::now()));
            match &step.kernel {
                Kernel::Op(kernel, specialization) => machine.run_op(&cx, kernel, specialization.as_deref(), step)?,
                _ => machine.run_fused(&cx, step, arena)?,
            }
            if let Some((operands, start)) = before {
                let results: Vec<Extent> = step.results.iter().map(|place| machine.extent(place)).collect();
                let node = &self.template.graph.nodes[step.node];
                observer.record(node.action.name(), &node.sites, Device::HOST, start, work(step, &operands, &results));
            }
            machine.release(&step.released);
        }
        for output in &schedule.outputs {
            give(output.view(Cow::Borrowed(machine.tensor(&output.place)))?.into_owned());
        }
        Ok(())
    }
}

/// The state of one run of a plan.
struct Machine<'a> {
    inputs: &'a [&'a Tensor],
    values: &'a [Value],
    computed: &'a [Tensor],
    registers: SmallVec<[Tensor; 16]>,
    environment: Environment<'a>,
    packing_space: Option<&'a Arc<Metered>>,
}

impl Machine<'_> {
    fn tensor<'a>(&'a self, place: &'a Place) -> &'a Tensor {
        match place {
            Place::Input(index) => self.inputs[*index],
            Place::Constant(value) => self.values[*value].constant.as_ref().expect("the value is a constant"),
            Place::Computed(index) => &self.computed[*index],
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

    fn run_op(
        &mut self,
        cx: &Context<'_>,
        kernel: &Instance,
        specialization: Option<&Specialization>,
        step: &Step,
    ) -> KernelResult<()> {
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

    fn run_fused(&mut self, cx: &Context<'_>, step: &Step, arena: &mut [u8]) -> KernelResult<()> {
        let mut second_result = match (&step.kernel, &step.results[..]) {
            (Kernel::Layer(layer), &[_, Place::Register(register)]) => {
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
                let mut out = cx.allocate(step.dtype, &step.shape)?;
                out.fill_bytes(|bytes| self.compute(cx, step, ReadableArena::whole(arena), bytes, line_sums))?;
                self.registers[*register] = out;
            }
            Place::Input(_) | Place::Constant(_) | Place::Computed(_) => unreachable!("no step makes those"),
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
        out: &mut [u8],
        line_sums: Option<&mut [f32]>,
    ) -> KernelResult<()> {
        let inputs = step.operands.iter().map(|Operand { place, .. }| match place {
            Place::Arena(range) => arena.get(range),
            _ => self.tensor(place).bytes(),
        });
        let all = || inputs.clone().collect::<SmallVec<[&[u8]; MAX_INPUTS]>>();
        let slices = |first: usize| inputs.clone().skip(first).map(Input::Slice).collect::<SmallVec<[_; 8]>>();
        let input = |index: usize| inputs.clone().nth(index).expect("the step has that operand");
        match &step.kernel {
            Kernel::Formula(formula) => formula.evaluate(cx.cpu, &slices(0), out),
            Kernel::MeanOfLines(mean) => mean.compute(cx.cpu, cast_slice(input(0)), cast_slice_mut(out)),
            Kernel::Rows(rows) => rows.copy(input(0), out),
            Kernel::Layer(layer) => layer.run(cx, self.packing_space, &all(), out, line_sums)?,
            Kernel::Attention { attention, scores_input } => {
                let mut others = slices(3);
                others.insert(*scores_input, Input::Output);
                attention.compute(
                    cx.cpu,
                    [0, 1, 2].map(|index| cast_slice(input(index))),
                    &others,
                    cast_slice_mut(out),
                );
            }
            Kernel::Op(..) => unreachable!("an op's own kernel takes tensors"),
        }
        Ok(())
    }

    fn extent(&self, place: &Place) -> Extent {
        match place {
            Place::Arena(range) => Extent { shape: smallvec::smallvec![range.len()], bytes: range.len() },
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

/// The arena without the range that a step writes.
#[derive(Clone, Copy)]
struct ReadableArena<'a> {
    before: &'a [u8],
    after: &'a [u8],
    /// The offset of `after` in the arena.
    after_start: usize,
}

impl<'a> ReadableArena<'a> {
    fn whole(arena: &'a [u8]) -> Self {
        Self { before: arena, after: &[], after_start: arena.len() }
    }

    fn around(arena: &'a mut [u8], written: &Range<usize>) -> (Self, &'a mut [u8]) {
        let (before, rest) = arena.split_at_mut(written.start);
        let (out, after) = rest.split_at_mut(written.len());
        (Self { before, after, after_start: written.end }, out)
    }

    fn get(self, range: &Range<usize>) -> &'a [u8] {
        match range.start.checked_sub(self.after_start) {
            Some(start) => &self.after[start..][..range.len()],
            None => &self.before[range.clone()],
        }
    }
}
