//! A kernel with its attributes read, and the steps that every call of one goes through.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::entry::Erased;
use super::{
    Args, Attrs, Context, Environment, Fact, KernelDef, KernelError, KernelResult, List, Primitive, TensorType,
};
use crate::kernel::{CancellationToken, Wait, placement};
use crate::tensor::{DType, DTypes, Tensor};
use crate::{Code, Device};

pub struct Instance {
    pub def: &'static KernelDef,
    pub attrs: Attrs,
    pub declared: Option<DType>,
    /// Whether the kernel comes with chainrt, and so keeps to rules that a user's need not.
    pub is_built_in: bool,
    pub(super) checks_rule: bool,
    pub(super) kernel: Box<dyn Erased>,
}

impl Instance {
    pub fn main_dtype(&self, operands: &[Cow<'_, Tensor>]) -> Option<DType> {
        self.def.main_operand(operands.len()).map(|index| operands[index].dtype()).or(self.declared)
    }

    pub fn runs_on_cuda(&self, operands: &[Cow<'_, Tensor>]) -> bool {
        let dtypes = self.def.cuda_dtypes();
        !dtypes.is_empty()
            && self.def.check_arity(operands.len()).is_ok()
            && self.main_dtype(operands).is_none_or(|dtype| dtypes.contains(dtype))
            && self.kernel.has_cuda_form()
    }

    pub fn result_types(&self, args: &mut [Fact<'_>]) -> KernelResult<List<TensorType>> {
        self.def.check(args, self.declared)?;
        self.kernel.shapes(args)
    }

    /// What the op computes, if it is one of the primitives and enough is known of its operands to say which.
    pub fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        self.def.check_arity(args.len()).ok()?;
        self.kernel.primitive(args)
    }

    /// The primitive that the op is whatever its operands are.
    pub fn fixed_primitive(&self, operand_count: usize) -> Option<Primitive> {
        let unknown = TensorType::unranked(self.declared.unwrap_or(DType::F32));
        self.primitive(&vec![Fact::of_type(&unknown); operand_count])
    }

    /// Whether the shape rule always gives the same for the same facts. That of a user's stateful kernel may not.
    #[inline]
    pub(super) fn has_fixed_rule(&self) -> bool {
        self.is_built_in || self.def.is_pure()
    }

    #[inline]
    pub(super) fn types_for(&self, tensors: &[Cow<'_, Tensor>]) -> KernelResult<List<TensorType>> {
        self.result_types(&mut tensors.iter().map(|tensor| Fact::of(tensor)).collect::<SmallVec<[_; 4]>>())
    }

    /// The first half of a call that may wait. The types are for [`Self::finish`].
    pub fn start(
        &self,
        environment: Environment<'_>,
        tensors: &mut [Cow<'_, Tensor>],
        abandonment: &CancellationToken,
    ) -> KernelResult<(Wait, List<TensorType>)> {
        let types = self.types_for(tensors)?;
        let wait = self.kernel.start(&Context::new(environment, &types), Args::new(self.def, tensors), abandonment);
        Ok((wait?, types))
    }

    pub fn finish(
        &self,
        environment: Environment<'_>,
        values: Vec<Tensor>,
        types: &[TensorType],
    ) -> KernelResult<List<Tensor>> {
        checked(self.kernel.finish(&Context::new(environment, types), values)?, types, environment.device)
    }

    /// Runs the shape rule, and then the kernel. It may take the operands that are owned, or write over them.
    pub fn run(&self, environment: Environment<'_>, tensors: &mut [Cow<'_, Tensor>]) -> KernelResult<List<Tensor>> {
        let types = self.types_for(tensors)?;
        self.run_with_types(environment, tensors, &types)
    }

    /// Runs the kernel on operands for which the shape rule has given `types`.
    pub fn run_with_types(
        &self,
        mut environment: Environment<'_>,
        tensors: &mut [Cow<'_, Tensor>],
        types: &[TensorType],
    ) -> KernelResult<List<Tensor>> {
        // Cancellation unwinds a kernel, which only one that changes no state and is written for that can bear.
        if !(self.is_built_in && self.def.is_pure()) {
            environment.cpu = environment.cpu.uninterrupted();
        }
        if self.checks_rule {
            self.check_rule_on_less(tensors, types);
            self.check_routine(environment, tensors, types);
            self.check_mapped_axes(environment, tensors, types);
        }
        self.compute(environment, tensors, types)
    }

    #[inline(always)]
    pub(super) fn compute(
        &self,
        environment: Environment<'_>,
        tensors: &mut [Cow<'_, Tensor>],
        types: &[TensorType],
    ) -> KernelResult<List<Tensor>> {
        let cx = Context::new(environment, types);
        let args = Args::new(self.def, tensors);
        if self.def.is_pure()
            && !self.def.waits
            && types.iter().all(|ty| ty.sizes().is_ok_and(|sizes| sizes.contains(&0)))
        {
            return (0..types.len()).map(|index| cx.output(index)).collect();
        }
        let has_halves = || args.iter().map(Tensor::dtype).chain(types.iter().map(TensorType::dtype)).any(is_half);
        let results = if let Some(gpu) = cx.gpu() {
            self.kernel.cuda(&cx, gpu, args)
        } else if self.def.widens_halves && has_halves() {
            self.run_in_f32(environment, args, types)
        } else {
            self.kernel.cpu(&cx, args)
        }?;
        checked(results, types, environment.device)
    }

    fn run_in_f32(
        &self,
        environment: Environment<'_>,
        mut args: Args<'_>,
        types: &[TensorType],
    ) -> KernelResult<List<Tensor>> {
        let widened: List<TensorType> = types
            .iter()
            .map(|ty| if is_half(ty.dtype) { ty.clone().with_dtype(DType::F32) } else { ty.clone() })
            .collect();
        let cx = Context::new(environment, &widened);
        for index in 0..args.len() {
            let tensor = &args[index];
            if is_half(tensor.dtype()) {
                let wide = cx.derived(tensor, "widened", tensor.shape(), |cx| cx.cast(tensor, DType::F32))?;
                args.put(index, wide);
            }
        }
        self.kernel.cpu(&cx, args)?.iter().zip(types).map(|(result, ty)| cx.cast(result, ty.dtype)).collect()
    }
}

#[inline]
fn checked(results: List<Tensor>, types: &[TensorType], device: Device) -> KernelResult<List<Tensor>> {
    let bug = |message: String| Err(KernelError::new(message).with_code(Code::Internal));
    if results.len() != types.len() {
        return bug(format!("the kernel gave {} results, but its shape rule gave {}", results.len(), types.len()));
    }
    if let Some((result, ty)) = results.iter().zip(types).find(|(result, ty)| !ty.admits(result)) {
        return bug(format!("the kernel gave {}, but its shape rule gave {ty}", Fact::of(result).to_type()));
    }
    placement::check_results(device, &results)?;
    Ok(results)
}

fn is_half(dtype: DType) -> bool {
    DTypes::HALVES.contains(dtype)
}
