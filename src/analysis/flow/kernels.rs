//! Following `createop` and the `executeop`s: their shape rules and their devices.

use std::borrow::Cow;
use std::rc::Rc;

use chainrt_core::kernel::{Dim, Fact, Instance, KernelError, KernelResult, Locality, TensorType, ensure, placement};
use chainrt_core::memory::Metered;
use chainrt_dialect::views::{CreateOp, ExecuteOp};
use chainrt_dialect::{Op, Value};
use smallvec::SmallVec;

use super::catalog::{Described, difference};
use super::known::{Known, MAX_CONSTANT, Place};
use super::summary::{Problem, Touch};
use super::walk::{Walk, request};
use crate::{DType, Device, Tensor};

/// One execution of a kernel.
pub(super) struct Use<'a> {
    pub op: Op,
    /// The op that holds the kernel and its state.
    pub owner: Op,
    pub kernel: &'a Instance,
    pub values: &'a [Value],
    pub operands: &'a [Rc<Known>],
    result_count: usize,
}

impl Use<'_> {
    /// The dtype that an operand has, or else the one that it must have.
    pub fn dtype(&self, index: usize) -> Option<DType> {
        let required = || self.kernel.def.required_dtype(index, self.operands.len(), self.kernel.declared);
        self.operands[index].ty.as_ref().map(TensorType::dtype).or_else(required)
    }
}

impl Walk<'_, '_> {
    pub(super) fn create(&mut self, create: CreateOp<'_>) {
        let op = create.op();
        let described = self.follower.catalog.describe(&create);
        self.touch(op, Touch::Unknown);
        let count = usize::try_from(create.num_args()).map_err(|_| KernelError::new("num_args is negative"));
        let created = described.instance.as_ref().map_err(Clone::clone);
        if let Err(error) = created.and_then(|kernel| kernel.def.check_arity(count?)) {
            self.refuse(op, &described, &error);
        }
    }

    fn refuse(&mut self, op: Op, Described { name, entry, .. }: &Described, error: &KernelError) {
        self.summary.problems.push(match entry {
            Ok(_) => Problem::Invalid(op, format!("{name}: {error}")),
            Err(_) => Problem::NoKernel(op, error.to_string()),
        });
    }

    pub(super) fn execute(&mut self, execute: ExecuteOp<'_>) {
        let module = self.module;
        let op = execute.op();
        let values = execute.inputs();
        let has_chain = execute.has_chain();
        let results: SmallVec<[Value; 2]> = execute.outputs().iter().collect();
        let createop = self.follower.keys.resolve(&execute, self.follower.root).and_then(|op| CreateOp::of(module, op));
        if let Some(create) = createop
            && let Some(difference) = difference(module, execute, create)
        {
            self.summary.problems.push(Problem::Disagrees { op, createop: create.op(), difference });
        }
        let deciding = createop.map_or(*execute, |create| *create);
        let described = self.follower.catalog.describe(&deciding);
        // A handler of `corert` may have ops of its own, and other attributes for TensorFlow's.
        let is_fallback = !execute.is_corert();
        let kernel = match &described.instance {
            Ok(kernel) => kernel,
            Err(error) => {
                if is_fallback && createop.is_none() {
                    self.refuse(op, &described, error);
                }
                if has_chain {
                    self.touch(op, Touch::Unknown)
                } else {
                    self.summary.touches.push((op, Touch::Unknown))
                }
                return self.define_opaque(op);
            }
        };
        let operands: SmallVec<[_; 4]> = values.iter().map(|&value| self.known(value)).collect();
        let owner = self.follower.owners.owner(&deciding);
        let used = Use { op, owner, kernel, values, operands: &operands, result_count: results.len() };
        let is_built_in = described.entry.as_ref().is_ok_and(|entry| entry.is_plannable);
        let mut known = self.results(&used, is_built_in).unwrap_or_else(|error| {
            if is_fallback && !error.is_unknown() {
                self.refuse(op, &described, &error);
            }
            vec![Known::default(); results.len()]
        });
        if kernel.def.check_arity(values.len()).is_err() {
            self.summary.touches.push((op, Touch::Unknown));
            return self.define_opaque(op);
        }
        let place = if is_fallback { self.place(&used, deciding.op()) } else { None };
        self.effects(&used, has_chain);
        for (index, (known, &result)) in known.iter_mut().zip(&results).enumerate() {
            self.find_handles(&used, index, result, known);
            let is_text = known.ty.as_ref().is_some_and(|ty| ty.dtype() == DType::String);
            known.place = place.map(|place| if is_text { Place { device: Device::HOST, ..place } } else { place });
        }
        results.iter().zip(known).for_each(|(&result, known)| self.define(result, known));
        if is_built_in && let Some(allocator) = execute.allocator() {
            self.allocate(op, allocator, Rc::clone(&described), values, &results);
        }
    }

    /// Their types, and their values if they are small and the operands decide them.
    fn results(&self, used: &Use<'_>, is_built_in: bool) -> KernelResult<Vec<Known>> {
        let Use { kernel, operands, result_count, .. } = *used;
        kernel.def.check_arity(operands.len())?;
        let counted = |count: usize| {
            ensure!(count == result_count, "it has {count} results, but the op says ': {result_count}'");
            Ok(())
        };
        if is_built_in && kernel.def.has_one_result() {
            counted(1)?;
        }
        // Operands of the main dtype must agree, so one that is known speaks for the rest.
        let is_main = |index: &usize| kernel.def.is_main(*index, operands.len());
        let main = (0..operands.len()).filter(is_main).find_map(|index| used.dtype(index));
        let ty = |index: usize| {
            let dtype = used.dtype(index).or(main.filter(|_| is_main(&index)));
            operands[index].ty.clone().or(dtype.map(TensorType::unranked)).ok_or(KernelError::UNKNOWN)
        };
        let types = (0..operands.len()).map(ty).collect::<KernelResult<SmallVec<[_; 4]>>>()?;
        let mut facts: SmallVec<[_; 4]> = operands
            .iter()
            .zip(&types)
            .map(|(known, ty)| known.constant.as_ref().map_or(Fact::of_type(ty), Fact::of))
            .collect();
        let results = kernel.result_types(&mut facts)?;
        counted(results.len())?;
        let is_small = |ty: &TensorType| {
            ty.dims().and_then(|dims| Dim::product(dims).get()).is_some_and(|len| len <= MAX_CONSTANT)
        };
        let value = |(known, ty): (&Rc<Known>, &TensorType)| match kernel.def.locality {
            Locality::ShapesOnly => Tensor::without_elements(ty.dtype(), ty.sizes().ok()?),
            _ => known.constant.clone(),
        };
        let is_folded = is_built_in && results.iter().all(is_small);
        match is_folded.then(|| operands.iter().zip(&types).map(value).collect::<Option<Vec<_>>>()).flatten() {
            Some(values) => {
                let folded = self.follower.catalog.run(kernel, &values, Metered::system())?;
                Ok(folded.iter().cloned().map(Known::of_constant).collect())
            }
            None => Ok(results.iter().map(|ty| Known { ty: Some(ty.clone()), ..Known::default() }).collect()),
        }
    }

    /// Decides as a session does, on tensors that have no elements. `stated` is the op that names the device.
    fn place(&mut self, used: &Use<'_>, stated: Op) -> Option<Place> {
        let (def, request) = (used.kernel.def, request(self.module, stated));
        let stand_in = |index: usize| {
            let dtype = used.dtype(index).unwrap_or(DType::F32);
            let decides = def.locality == Locality::FirstOperand && index == 0
                || [DType::Resource, DType::Variant].contains(&dtype);
            let elsewhere = Place { device: Device::HOST, is_from_constants: false };
            let place = used.operands[index].place.or((!decides).then_some(elsewhere))?;
            Some(Cow::Owned(
                Tensor::without_elements(dtype, &[])?.with_residence(place.device, place.is_from_constants),
            ))
        };
        let operands: SmallVec<[_; 4]> = (0..used.operands.len()).map(stand_in).collect::<Option<_>>()?;
        let device = match self.follower.policy.place(used.kernel, &request, &operands) {
            Ok(placement) => placement.device,
            Err(error) => {
                self.summary.problems.push(Problem::Invalid(used.op, format!("{}: {error}", def.name())));
                return None;
            }
        };
        self.summary.devices.insert(used.op, device);
        for (index, operand) in operands.iter().enumerate().filter(|operand| operand.1.dtype().size().is_some()) {
            let to = placement::destination(def, [index, operands.len()], operand.device(), device);
            self.bring(used.op, used.values[index], to, false);
        }
        Some(Place { device, is_from_constants: placement::gives_constants(def, &operands) })
    }
}
