//! Following `createop` and the `executeop`s: their shape rules, constant folding and devices.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use chainrt_core::kernel::{Instance, KernelError, KernelResult, Locality, Primitive, TensorType, ensure, placement};
use chainrt_core::memory::Metered;
use chainrt_dialect::views::{CreateOp, ExecuteOp};
use chainrt_dialect::{Module, NamedAttr, Op, Value, ValueRange};
use chainrt_kernels::scalar::Unary;
use chainrt_syntax::spell_attr;
use smallvec::SmallVec;

use super::Analyzer;
use super::known::{Known, Place, is_small};
use super::summary::{Problem, Touch};
use super::walk::{Walk, requested_device};
use crate::analysis::catalog::NamedKernel;
use crate::analysis::shapes::{Operand, infer};
use crate::{DType, Device, Tensor};

/// One `executeop`, with the kernel that it runs and what is known of its inputs.
pub(super) struct Execution<'a> {
    pub op: Op,
    /// The op that holds the kernel and its state.
    pub owner: Op,
    pub kernel: &'a Arc<Instance>,
    pub inputs: &'a [Value],
    /// What is known of each of `inputs`.
    pub operands: SmallVec<[Rc<Known>; 4]>,
    outputs: ValueRange,
    /// Whether the kernel is built in, pure and numeric, so that the analysis may run it.
    may_be_run: bool,
}

impl Execution<'_> {
    /// The dtype that an operand is known to have, or else the one that the kernel requires of it.
    pub fn dtype(&self, index: usize) -> Option<DType> {
        match &self.operands[index].ty {
            Some(ty) => Some(ty.dtype()),
            None => self.kernel.def.required_dtype(index, self.operands.len(), self.kernel.declared),
        }
    }

    /// The type of each operand, or `None` if not even the dtype of one is known.
    fn operand_types(&self) -> Option<SmallVec<[TensorType; 4]>> {
        let count = self.operands.len();
        let is_main = |index: usize| self.kernel.def.is_main(index, count);
        // Operands of the main dtype must agree, so one that is known speaks for the rest.
        let main_dtype = (0..count).filter(|&index| is_main(index)).find_map(|index| self.dtype(index));
        let type_of = |index: usize| match (&self.operands[index].ty, self.dtype(index)) {
            (Some(ty), _) => Some(ty.clone()),
            (None, Some(dtype)) => Some(TensorType::unranked(dtype)),
            (None, None) if is_main(index) => main_dtype.map(TensorType::unranked),
            (None, None) => None,
        };
        (0..count).map(type_of).collect()
    }

    fn check_result_count(&self, count: usize) -> KernelResult<()> {
        let stated = self.outputs.len();
        ensure!(count == stated, "it has {count} results, but the op says ': {stated}'");
        Ok(())
    }

    /// A tensor without elements that has an operand's dtype and device, for the placement policy to look at.
    ///
    /// An operand whose device is unknown is taken to be on the host, unless it would decide where the op runs.
    fn stand_in(&self, index: usize) -> Option<Tensor> {
        let dtype = self.dtype(index).unwrap_or(DType::F32);
        let decides_device = matches!(dtype, DType::Resource | DType::Variant)
            || (index == 0 && self.kernel.def.locality == Locality::FirstOperand);
        let place = match self.operands[index].place {
            Some(place) => place,
            None if decides_device => return None,
            None => Place::computed_on(Device::HOST),
        };
        Some(Tensor::without_elements(dtype, &[])?.with_residence(place.device, place.is_from_constants))
    }
}

impl Walk<'_, '_> {
    pub(super) fn follow_create(&mut self, create: CreateOp<'_>) {
        let named = self.analyzer.catalog.kernel_named_by(self.module, &create);
        self.touch(create.op(), Touch::Unknown);
        let outcome = match (&named.instance, usize::try_from(create.num_args())) {
            (Err(error), _) => Err(error.clone()),
            (Ok(_), Err(_)) => Err(KernelError::new("num_args is negative")),
            (Ok(kernel), Ok(count)) => kernel.def.check_arity(count),
        };
        if let Err(error) = outcome {
            self.report_failure(create.op(), &named, &error);
        }
    }

    pub(super) fn follow_execute(&mut self, execute: ExecuteOp<'_>) {
        let op = execute.op();
        let create = self.checked_createop(execute);
        // The kernel and the device are those of the `createop`, if there is one.
        let deciding_op = create.map_or(*execute, |create| *create);
        let named = self.analyzer.catalog.kernel_named_by(self.module, &deciding_op);
        // A handler of `corert` may have ops of its own, and other attributes for TensorFlow's.
        let is_checked = !execute.is_corert();
        let kernel = match &named.instance {
            Ok(kernel) => kernel,
            Err(error) => {
                // A `createop` has reported its own failure.
                if is_checked && create.is_none() {
                    self.report_failure(op, &named, error);
                }
                self.touch_anything(op, execute.has_chain());
                self.define_opaque(op);
                return;
            }
        };
        let execution = Execution {
            op,
            owner: self.analyzer.owners.owner(&deciding_op),
            kernel,
            inputs: execute.inputs(),
            operands: execute.inputs().iter().map(|&input| self.known(input)).collect(),
            outputs: execute.outputs(),
            may_be_run: named.entry.as_ref().is_ok_and(|entry| entry.is_plannable),
        };
        if self.analyzer.keeps_values {
            self.summary.kernels.insert(op, Arc::clone(kernel));
        }
        let results = self.infer_results(&execution).unwrap_or_else(|error| {
            if is_checked && !error.is_unknown() {
                self.report_failure(op, &named, &error);
            }
            vec![Known::default(); execution.outputs.len()]
        });
        if kernel.def.check_arity(execution.inputs.len()).is_err() {
            self.mark_as_barrier(op);
            self.define_opaque(op);
            return;
        }
        let place = if is_checked { self.place(&execution, deciding_op.op()) } else { None };
        self.note_effects(&execution, execute.has_chain());
        self.define_outputs(&execution, results, place);
        if execution.may_be_run {
            self.note_allocations(execute, &named);
        }
    }
}

impl<'m> Walk<'_, 'm> {
    /// The `createop` whose kernel `execute` runs, if there is one. It is a problem if the two disagree.
    fn checked_createop(&mut self, execute: ExecuteOp<'_>) -> Option<CreateOp<'m>> {
        let createop = self.analyzer.keys.resolve(&execute, self.analyzer.root)?;
        let create = CreateOp::of(self.module, createop)?;
        if let Some(difference) = first_difference(self.module, execute, create) {
            self.summary.problems.push(Problem::Disagrees { op: execute.op(), createop, difference });
        }
        Some(create)
    }

    fn report_failure(&mut self, op: Op, kernel: &NamedKernel, error: &KernelError) {
        self.summary.problems.push(match kernel.entry {
            Ok(_) => Problem::Invalid(op, format!("{}: {error}", kernel.name)),
            Err(_) => Problem::NoKernel(op, error.to_string()),
        });
    }

    /// The types of the results, and their values if they are small and can be folded.
    fn infer_results(&mut self, execution: &Execution<'_>) -> KernelResult<Vec<Known>> {
        let kernel = execution.kernel;
        kernel.def.check_arity(execution.operands.len())?;
        if execution.may_be_run && kernel.def.has_one_result() {
            execution.check_result_count(1)?;
        }
        let operand_types = execution.operand_types().ok_or(KernelError::UNKNOWN)?;
        let operands: SmallVec<[Operand<'_>; 4]> =
            execution.operands.iter().zip(operand_types).map(|(known, ty)| known.as_operand(ty)).collect();
        let Analyzer { catalog, sizes, .. } = &*self.analyzer;
        let mut inference = catalog.with_environment(Metered::system(), |it| infer(sizes, it, kernel, &operands))?;
        execution.check_result_count(inference.results.len())?;

        if execution.may_be_run
            && inference.results.iter().all(|result| is_small(&result.ty))
            && let Some(constants) = execution.operands.iter().map(|it| it.constant.clone()).collect::<Option<Vec<_>>>()
        {
            let folded = catalog.run(kernel, &constants, Metered::system())?;
            return Ok(folded.iter().cloned().map(Known::of_constant).collect());
        }
        self.analyzer.name_sizes(kernel, &operands, &mut inference);
        let mut results: Vec<Known> = inference.results.into_iter().map(|it| Known::of_type(it.ty, it.ints)).collect();
        if let Some(primitive) = &inference.primitive {
            self.follow_contents(execution, primitive, &mut results);
            // At any other rank a predicate asks only whether the tensor is empty, which negating it does not change.
            if matches!(primitive, Primitive::Unary(Unary::Not)) && operands[0].ty.dims() == Some(&[]) {
                self.negations.insert(execution.op, execution.inputs[0]);
            }
        }
        Ok(results)
    }

    /// Places the op as a session would, notes the transfers that this takes, and gives the place of its results.
    /// `deciding_op` is the op that names the device.
    fn place(&mut self, execution: &Execution<'_>, deciding_op: Op) -> Option<Place> {
        let def = execution.kernel.def;
        let count = execution.operands.len();
        let request = requested_device(self.module, deciding_op);
        let operands: SmallVec<[Cow<'_, Tensor>; 4]> =
            (0..count).map(|index| execution.stand_in(index).map(Cow::Owned)).collect::<Option<_>>()?;
        let device = match self.analyzer.policy.place(execution.kernel, &request, &operands) {
            Ok(placement) => placement.device,
            Err(error) => {
                self.summary.problems.push(Problem::Invalid(execution.op, format!("{}: {error}", def.name())));
                return None;
            }
        };
        self.summary.devices.insert(execution.op, device);
        for (index, operand) in operands.iter().enumerate() {
            let can_be_copied = operand.dtype().size().is_some();
            if can_be_copied {
                let to = placement::destination(def, [index, count], operand.device(), device);
                self.transfer(execution.op, execution.inputs[index], to, false);
            }
        }
        Some(Place { device, is_from_constants: placement::gives_constants(def, &operands) })
    }

    /// Adds their handles and their place to what is known of the `results`, and records them.
    fn define_outputs(&mut self, execution: &Execution<'_>, results: Vec<Known>, place: Option<Place>) {
        for (index, (mut known, output)) in results.into_iter().zip(execution.outputs.iter()).enumerate() {
            self.find_handles(execution, index, output, &mut known);
            // Strings exist only on the host.
            let is_string = known.ty.as_ref().is_some_and(|ty| ty.dtype() == DType::String);
            known.place = place.map(|place| if is_string { Place { device: Device::HOST, ..place } } else { place });
            self.define(output, known);
        }
    }
}

/// Describes the first thing in which an `executeop` contradicts its `createop`. Leaving an attribute out does not.
fn first_difference(module: &Module, execute: ExecuteOp<'_>, create: CreateOp<'_>) -> Option<String> {
    if !execute.has_same_name(&create) {
        return Some(format!("it says {}, but runs {}", execute.name(), create.name()));
    }
    let input_count = execute.inputs().len();
    if create.num_args() != input_count as i64 {
        return Some(format!("it has {input_count} operands, but num_args is {}", create.num_args()));
    }
    let stated_device = requested_device(module, execute.op());
    let actual_device = requested_device(module, create.op());
    if stated_device != actual_device {
        return Some(format!("it says the device {stated_device}, but runs on {actual_device}"));
    }
    let created: Vec<NamedAttr> = create.attributes().collect();
    let differs = |&(name, value): &NamedAttr| !created.contains(&(name, value)) && !module[name].starts_with(b"_");
    let (name, stated) = execute.attributes().find(differs)?;
    let actual = match created.iter().find(|&&(other, _)| other == name) {
        Some(&(_, value)) => format!("with {}", spell_attr(module, value)),
        None => "without it".to_owned(),
    };
    Some(format!("it says {} = {}, but runs {actual}", module.text(name), spell_attr(module, stated)))
}
