//! Running a plan.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use chainrt_core::kernel::{Context, Environment, KernelError, KernelResult};
use chainrt_core::memory::Metered;
use chainrt_core::tensor::{DType, Tensor};
use chainrt_kernels::elementwise::Input;
use smallvec::SmallVec;

use super::graph::Action;
use super::layer::MAX_INPUTS;
use super::schedule::{Operand, Place, Plan, Step};
use crate::runtime::profile::{Size, Work, size_of_tensor};

/// The run that a plan is part of.
pub(crate) trait Observer {
    fn is_cancelled(&self) -> bool;
    fn is_profiling(&self) -> bool;
    /// Where to pack weights for their first use, if they are not to be kept until their second.
    fn packing_space(&self) -> Option<&Arc<Metered>>;
    /// A step, which stands for some of the region's sites, has just ended.
    fn record(&self, name: &'static str, sites: &[usize], start: Instant, work: Work);
}

struct Machine<'a> {
    inputs: &'a [&'a Tensor],
    registers: SmallVec<[Tensor; 16]>,
    environment: Environment<'a>,
    packing_space: Option<&'a Arc<Metered>>,
}

impl Plan {
    /// Gives each output in turn, unless it fails. It leaves the inputs as they are.
    pub fn execute(
        &self,
        inputs: &[&Tensor],
        environment: Environment<'_>,
        observer: &impl Observer,
        mut give: impl FnMut(Tensor),
    ) -> KernelResult<()> {
        let cx = Context::new(environment, &[]);
        let mut arena = cx.allocate(DType::F32, &[self.arena_len])?;
        let (arena, is_profiling) = (arena.values_mut::<f32>(), observer.is_profiling());
        let mut machine =
            Machine { inputs, registers: SmallVec::new(), environment, packing_space: observer.packing_space() };
        machine.registers.resize_with(self.register_count, Tensor::placeholder);
        for step in &self.steps {
            if observer.is_cancelled() {
                return Err(KernelError::new("cancelled"));
            }
            let start = is_profiling.then(|| (machine.operand_sizes(step), Instant::now()));
            match &step.action {
                Action::Kernel(..) => machine.kernel(step)?,
                _ => machine.fused(&cx, step, arena)?,
            }
            if let Some((sizes, start)) = start {
                let (name, work) = machine.describe(step, &sizes);
                observer.record(name, &step.sites, start, work);
            }
            step.released.iter().for_each(|&register| machine.registers[register] = Tensor::placeholder());
        }
        for output in &self.outputs {
            give(reshaped(Cow::Borrowed(machine.tensor(&output.place)), output)?.into_owned());
        }
        Ok(())
    }
}

fn reshaped<'a>(tensor: Cow<'a, Tensor>, operand: &Operand) -> KernelResult<Cow<'a, Tensor>> {
    Ok(match &operand.shape {
        Some(shape) => Cow::Owned(tensor.into_owned().reshaped(shape)?),
        None => tensor,
    })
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

    fn kernel(&mut self, step: &Step) -> KernelResult<()> {
        let Action::Kernel(kernel, _) = &step.action else { unreachable!("the caller has looked") };
        let take = |operand: &Operand| match operand.place {
            Place::Register(register) if operand.is_last => {
                Some(std::mem::replace(&mut self.registers[register], Tensor::placeholder()))
            }
            _ => None,
        };
        let taken: SmallVec<[_; 4]> = step.operands.iter().map(take).collect();
        let mut operands = SmallVec::new();
        for (operand, taken) in step.operands.iter().zip(taken) {
            operands
                .push(reshaped(taken.map_or_else(|| Cow::Borrowed(self.tensor(&operand.place)), Cow::Owned), operand)?);
        }
        let results = kernel.run(self.environment, operands)?;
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

    fn fused(&mut self, cx: &Context<'_>, step: &Step, arena: &mut [f32]) -> KernelResult<()> {
        let mut sums = match (&step.action, &step.results[..]) {
            (Action::Layer(layer), &[_, Place::Register(register)]) => {
                Some((register, cx.allocate(DType::F32, &layer.line_sums_shape())?))
            }
            _ => None,
        };
        let line_sums = sums.as_mut().map(|(_, sums)| sums.values_mut());
        match &step.results[0] {
            Place::Arena(range) => {
                let (before, rest) = arena.split_at_mut(range.start);
                let (out, after) = rest.split_at_mut(range.len());
                self.compute(cx, step, (before, after, range.end), out, line_sums)?;
            }
            Place::Register(register) => {
                let mut out = cx.allocate(DType::F32, &step.shape)?;
                self.compute(cx, step, (arena, &[], arena.len()), out.values_mut(), line_sums)?;
                self.registers[*register] = out;
            }
            Place::Input(_) | Place::Constant(_) => unreachable!("no step makes those"),
        }
        if let Some((register, sums)) = sums {
            self.registers[register] = sums;
        }
        Ok(())
    }

    /// The arena is what lies before `out` and after it, with where the latter starts.
    fn compute(
        &self,
        cx: &Context<'_>,
        step: &Step,
        (before, after, resumes): (&[f32], &[f32], usize),
        out: &mut [f32],
        line_sums: Option<&mut [f32]>,
    ) -> KernelResult<()> {
        let mut inputs = SmallVec::<[&[f32]; MAX_INPUTS]>::new();
        for Operand { place, .. } in &step.operands {
            inputs.push(match place {
                Place::Arena(range) if range.start >= resumes => &after[range.start - resumes..range.end - resumes],
                Place::Arena(range) => &before[range.clone()],
                _ => self.tensor(place).values(),
            });
        }
        let slices = |from: usize| inputs[from..].iter().map(|input| Input::Slice(input)).collect::<SmallVec<[_; 8]>>();
        match &step.action {
            Action::Formula(formula) => formula.evaluate(cx.cpu, &slices(0), out),
            Action::MeanOfLines(mean) => mean.compute(cx.cpu, inputs[0], out),
            Action::Rows(selection) => selection.copy(inputs[0], out),
            Action::Layer(layer) => layer.run(cx, self.packing_space, &inputs, out, line_sums)?,
            Action::Attention(attention, scores) => {
                let mut others = slices(3);
                others.insert(*scores, Input::Output);
                attention.compute(cx.cpu, [inputs[0], inputs[1], inputs[2]], &others, out);
            }
            _ => unreachable!("fusion leaves no other node"),
        }
        Ok(())
    }

    fn size(&self, place: &Place) -> Size {
        match place {
            Place::Arena(range) => (smallvec::smallvec![range.len()], range.len() * size_of::<f32>()),
            _ => size_of_tensor(self.tensor(place)),
        }
    }

    fn operand_sizes(&self, step: &Step) -> Vec<Size> {
        let size = |operand: &Operand| {
            let (own, bytes) = self.size(&operand.place);
            (operand.shape.clone().unwrap_or(own), bytes)
        };
        step.operands.iter().map(size).collect()
    }

    fn describe(&self, step: &Step, operands: &[Size]) -> (&'static str, Work) {
        let results: Vec<_> = step.results.iter().map(|place| self.size(place)).collect();
        let (len, moved) = (step.shape.iter().product::<usize>(), Work::of("", operands, &results).bytes);
        match &step.action {
            Action::Kernel(kernel, _) => (kernel.def.name(), Work::of(kernel.def.name(), operands, &results)),
            Action::Layer(layer) => (layer.name(), Work { flops: layer.flops(), bytes: moved + layer.weight_bytes() }),
            Action::Attention(attention, _) => {
                let scores = attention.head_count() * attention.query_count * attention.key_count;
                ("attention", Work { flops: 2 * scores * (attention.depths[0] + attention.depths[1]), bytes: moved })
            }
            Action::MeanOfLines(mean) => ("mean of lines", Work { flops: len * mean.lines, bytes: moved }),
            Action::Rows(_) => ("slice", Work { flops: 0, bytes: 2 * len * size_of::<f32>() }),
            Action::Formula(formula) => ("formula", Work { flops: len * formula.operation_count(), bytes: moved }),
            _ => unreachable!("fusion leaves no other node"),
        }
    }
}
