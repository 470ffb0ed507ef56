//! A kernel's line in a table: its definition, and how to make an instance of it.

use chainrt_kernels::cuda::Cuda;

use super::{
    Args, Attrs, AxisQuery, CancellationToken, Context, CudaKernel, Fact, Instance, Kernel, KernelDef, KernelResult,
    List, Primitive, Routine, TensorType, Wait, WaitingKernel, bail, ensure,
};
use crate::tensor::{DType, DTypes, Tensor};

/// Any of the kernel traits, as an object.
pub(super) trait Erased: Send + Sync {
    fn shapes(&self, args: &[Fact<'_>]) -> KernelResult<List<TensorType>>;
    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> KernelResult<List<Tensor>>;

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        None
    }

    fn mapped_axis(&self, _: &[Fact<'_>], _: AxisQuery) -> Option<usize> {
        None
    }

    fn routine(&self, _: &[Fact<'_>], _: &[usize]) -> Option<Routine> {
        None
    }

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

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        Kernel::primitive(self, args)
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        Kernel::mapped_axis(self, args, query)
    }

    fn routine(&self, args: &[Fact<'_>], result: &[usize]) -> Option<Routine> {
        Kernel::routine(self, args, result)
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

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        Kernel::primitive(&self.0, args)
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        Kernel::mapped_axis(&self.0, args, query)
    }

    fn routine(&self, args: &[Fact<'_>], result: &[usize]) -> Option<Routine> {
        Kernel::routine(&self.0, args, result)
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
    /// Whether the kernel comes with chainrt, and so keeps to rules that a user's need not.
    pub(super) is_built_in: bool,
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
        Self { def, is_plannable: false, is_built_in: false, checks_rule: false, create }
    }

    /// Marks a kernel as one that comes with chainrt.
    pub fn built_in(self) -> Self {
        Self { is_built_in: true, ..self }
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
            is_built_in: self.is_built_in,
            checks_rule: self.checks_rule,
            kernel,
        })
    }

    /// For some ops `T` is a list, which states no main dtype.
    pub fn declared_dtype(&self, attrs: &Attrs) -> Option<DType> {
        attrs.optional(self.def.dtype_attribute).ok().flatten()
    }
}
