//! A kernel with its attributes read, and the steps that every call of one goes through.

use std::borrow::Cow;

use chainrt_kernels::cuda::Cuda;
use smallvec::SmallVec;

use super::{
    Args, Attrs, Context, CudaKernel, Environment, Fact, Kernel, KernelDef, KernelError, KernelResult, List,
    TensorType, WaitingKernel, bail, ensure,
};
use crate::kernel::{CancellationToken, Wait, placement};
use crate::tensor::{DType, DTypes, Tensor};
use crate::{Code, Device};

trait Erased: Send + Sync {
    fn shapes(&self, args: &[Fact<'_>]) -> KernelResult<List<TensorType>>;
    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> KernelResult<List<Tensor>>;

    fn has_cuda_form(&self) -> bool {
        true
    }

    fn cuda(&self, cx: &Context<'_>, _: Cuda<'_>, args: Args<'_>) -> KernelResult<List<Tensor>> {
        self.cpu(cx, args)
    }

    fn start(&self, cx: &Context<'_>, args: Args<'_>, _: &CancellationToken) -> KernelResult<Wait> {
        Ok(Wait::Over(self.cpu(cx, args)?.0.into_vec()))
    }

    fn finish(&self, _: &Context<'_>, values: Vec<Tensor>) -> KernelResult<List<Tensor>> {
        Ok(values.into_iter().collect())
    }
}

struct Waiting<K>(K);

impl<K: WaitingKernel> Erased for Waiting<K> {
    fn shapes(&self, args: &[Fact<'_>]) -> KernelResult<List<TensorType>> {
        self.0.shapes(args)
    }

    fn cpu(&self, _: &Context<'_>, _: Args<'_>) -> KernelResult<List<Tensor>> {
        bail!("it waits, which only the executeops of tfrt_fallback_async can do")
    }

    fn start(&self, cx: &Context<'_>, args: Args<'_>, abandonment: &CancellationToken) -> KernelResult<Wait> {
        self.0.start(cx, args, abandonment)
    }

    fn finish(&self, cx: &Context<'_>, values: Vec<Tensor>) -> KernelResult<List<Tensor>> {
        self.0.finish(cx, values)
    }
}

impl<K: Kernel> Erased for K {
    fn shapes(&self, args: &[Fact<'_>]) -> KernelResult<List<TensorType>> {
        Kernel::shapes(self, args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> KernelResult<List<Tensor>> {
        Kernel::cpu(self, cx, args)
    }
}

struct WithCuda<K>(K);

impl<K: CudaKernel> Erased for WithCuda<K> {
    fn shapes(&self, args: &[Fact<'_>]) -> KernelResult<List<TensorType>> {
        Kernel::shapes(&self.0, args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> KernelResult<List<Tensor>> {
        Kernel::cpu(&self.0, cx, args)
    }

    fn has_cuda_form(&self) -> bool {
        self.0.has_cuda_form()
    }

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> KernelResult<List<Tensor>> {
        CudaKernel::cuda(&self.0, cx, gpu, args)
    }
}

/// A kernel's line in a table.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub def: &'static KernelDef,
    /// Whether the optimiser may take it: it is built in, pure and numeric.
    pub is_plannable: bool,
    /// Whether cancellation may stop it midway: it changes no state, and it is built in, so that it can be unwound.
    is_interruptible: bool,
    /// Whether every call also checks the shape rule on partly known operands.
    pub(super) checks_rule: bool,
    create: fn(&Attrs) -> KernelResult<Box<dyn Erased>>,
}

pub const fn entry<K: Kernel>() -> Entry {
    Entry::new(const { &K::DEF }, |attrs| Ok(Box::new(K::create(attrs)?)))
}

pub const fn cuda_entry<K: CudaKernel>() -> Entry {
    let def = const { &K::DEF.on_cuda(K::CUDA_DTYPES) };
    Entry::new(def, |attrs| Ok(Box::new(WithCuda(K::create(attrs)?))))
}

/// For a kernel whose [`Kernel::cpu`] touches elements only through functions that work on every device, and so
/// serves GPUs too.
pub const fn portable_entry<K: Kernel>() -> Entry {
    Entry { def: const { &K::DEF.on_cuda(DTypes::NUMBERS.or(DTypes::BOOL)) }, ..entry::<K>() }
}

pub const fn waiting_entry<K: WaitingKernel>() -> Entry {
    let def = const { &K::DEF.waiting() };
    Entry::new(def, |attrs| Ok(Box::new(Waiting(K::create(attrs)?))))
}

impl Entry {
    const fn new(def: &'static KernelDef, create: fn(&Attrs) -> KernelResult<Box<dyn Erased>>) -> Self {
        Self { def, is_plannable: false, is_interruptible: false, checks_rule: false, create }
    }

    /// Marks a kernel as one of this crate's own.
    pub fn built_in(self) -> Self {
        Self { is_interruptible: self.def.is_pure(), ..self }
    }

    /// For the kernels of a numeric family. A plan never overwrites its inputs, which a scatter in a loop relies on.
    pub fn plannable(self) -> Self {
        Self { is_plannable: self.def.is_pure() && !self.def.updates_in_place, ..self }
    }

    pub fn instantiate(&self, attrs: &Attrs) -> KernelResult<Instance> {
        let (declared, allowed) = (self.declared_dtype(attrs), self.def.main_dtypes());
        if let Some(dtype) = declared {
            ensure!(allowed.contains(dtype), "{} is {dtype}, but must be one of: {allowed}", self.def.dtype_attribute);
        }
        let kernel = (self.create)(attrs)?;
        Ok(Instance {
            def: self.def,
            attrs: attrs.clone(),
            declared,
            is_interruptible: self.is_interruptible,
            checks_rule: self.checks_rule,
            kernel,
        })
    }

    /// For some ops `T` is a list, which states no main dtype.
    pub fn declared_dtype(&self, attrs: &Attrs) -> Option<DType> {
        attrs.optional(self.def.dtype_attribute).ok().flatten()
    }
}

pub struct Instance {
    pub def: &'static KernelDef,
    pub attrs: Attrs,
    pub declared: Option<DType>,
    is_interruptible: bool,
    checks_rule: bool,
    kernel: Box<dyn Erased>,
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

    #[inline]
    fn types_for(&self, tensors: &[Cow<'_, Tensor>]) -> KernelResult<List<TensorType>> {
        self.result_types(&mut tensors.iter().map(|tensor| Fact::of(tensor)).collect::<SmallVec<[_; 4]>>())
    }

    /// The first half of a call that may wait. The types are for [`Self::finish`].
    pub fn start(
        &self,
        environment: Environment<'_>,
        tensors: SmallVec<[Cow<'_, Tensor>; 4]>,
        abandonment: &CancellationToken,
    ) -> KernelResult<(Wait, List<TensorType>)> {
        let types = self.types_for(&tensors)?;
        let wait = self.kernel.start(&Context::new(environment, &types), Args { tensors, def: self.def }, abandonment);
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

    pub fn run(
        &self,
        mut environment: Environment<'_>,
        tensors: SmallVec<[Cow<'_, Tensor>; 4]>,
    ) -> KernelResult<List<Tensor>> {
        if !self.is_interruptible {
            environment.cpu = environment.cpu.uninterrupted();
        }
        let types = self.types_for(&tensors)?;
        if self.checks_rule {
            self.check_rule_on_less(&tensors, &types);
        }
        let (cx, args) = (Context::new(environment, &types), Args { tensors, def: self.def });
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
            self.run_in_f32(environment, args, &types)
        } else {
            self.kernel.cpu(&cx, args)
        }?;
        checked(results, &types, environment.device)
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
        for tensor in args.tensors.iter_mut().filter(|tensor| is_half(tensor.dtype())) {
            *tensor = Cow::Owned(cx.derived(tensor, "widened", tensor.shape(), |cx| cx.cast(tensor, DType::F32))?);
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
