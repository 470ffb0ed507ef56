//! Resource variables.
//!
//! A variable holds a tensor. A read shares it, and an update writes in place only while nothing else does, so a
//! read is a snapshot that costs nothing until the next write.
//!
//! The value lies where it was last written. That is its handle's device, unless an update had no kernel there and ran
//! on the host; so each op fetches it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use chainrt_core::Device;
use chainrt_core::kernel::ANONYMOUS_RESOURCE;
use chainrt_core::tensor::Object;
use chainrt_kernels::elementwise::{self, Input as Source};
use chainrt_kernels::scalar::Binary;
use parking_lot::Mutex;

use crate::arrays::{filled, index_dtype, shape_tensor};
use crate::elementwise::cuda::combine;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    entry::<RngReadAndSkip>(),
    cuda_entry::<AssignAddVariableOp>(),
    cuda_entry::<AssignSubVariableOp>(),
    portable_entry::<AssignVariableOp>(),
    portable_entry::<DestroyResourceOp>(),
    portable_entry::<ReadVariableOp>(),
    portable_entry::<VarHandleOp>(),
    portable_entry::<VarIsInitializedOp>(),
    entry::<VariableShape>(),
];

pub(super) const HANDLE: Input = Input::of("resource", RESOURCE);

#[derive(Default)]
pub struct Variable {
    name: ByteString,
    value: Mutex<Option<Tensor>>,
    was_reshaped: AtomicBool,
    was_destroyed: AtomicBool,
}

impl Variable {
    /// The handle of a new one that has no name, on the device of its value.
    pub fn anonymous(mut value: Tensor) -> Tensor {
        let variable = Self::default();
        let device = value.device();
        value.set_from_constants(false);
        variable.set(value);
        variable.into_handle(device)
    }

    pub fn into_handle(self, device: Device) -> Tensor {
        Tensor::scalar(Object::new(Arc::new(self))).with_residence(device, false)
    }

    pub fn of(handle: &Tensor) -> KernelResult<&Self> {
        resource(handle, "a variable")
    }

    pub fn get(&self) -> Option<Tensor> {
        self.value.lock().clone()
    }

    pub fn set(&self, value: Tensor) {
        value.mark_as_weight();
        *self.value.lock() = Some(value);
    }

    /// Takes the value away, and says whether there was one.
    pub fn destroy(&self) -> bool {
        self.was_destroyed.store(true, Relaxed);
        self.value.lock().take().is_some()
    }

    /// Whether a value was ever taken away, which a new session's initializers would bring back.
    pub fn was_destroyed(&self) -> bool {
        self.was_destroyed.load(Relaxed)
    }

    /// Whether it may have had values of different shapes.
    pub fn was_reshaped(&self) -> bool {
        self.was_reshaped.load(Relaxed)
    }

    pub fn mark_reshaped(&self) {
        self.was_reshaped.store(true, Relaxed);
    }

    fn uninitialized(&self) -> KernelError {
        KernelError::new(format!(
            "the variable {:?} is uninitialized: nothing was assigned to it before this op on its chain",
            self.name
        ))
        .with_code(chainrt_core::Code::FailedPrecondition)
    }

    pub fn read(&self, cx: &Context<'_>, dtype: DType) -> KernelResult<Tensor> {
        let value = self.value.lock().clone().ok_or_else(|| self.uninitialized())?;
        ensure!(
            value.dtype() == dtype,
            "Trying to read variable with wrong dtype. Expected {} got {}",
            value.dtype().tensorflow_name(),
            dtype.tensorflow_name()
        );
        if value.device() == cx.device() { Ok(value) } else { cx.fetch(&value) }
    }

    /// For a routine: runs `change` on the value behind `handle`, if that is on the host and has the type of `like`.
    #[inline]
    fn change_if_like(handle: &Tensor, like: &Tensor, change: impl FnOnce(&mut Tensor) -> bool) -> bool {
        let Ok(variable) = Self::of(handle) else { return false };
        let is_like = |value: &&mut Tensor| {
            value.device() == Device::HOST && value.dtype() == like.dtype() && value.shape().iter().eq(like.shape())
        };
        variable.value.lock().as_mut().filter(is_like).is_some_and(change)
    }

    /// Runs `change` on the value, which it may write, with every other access shut out.
    pub fn update(
        &self,
        cx: &Context<'_>,
        dtype: DType,
        change: impl FnOnce(&mut Tensor) -> KernelResult<()>,
    ) -> Tensors {
        let mut slot = self.value.lock();
        let value = self.writable(cx, &mut slot, dtype)?;
        change(value)?;
        value.mark_as_weight();
        Ok(List::default())
    }

    /// As [`Self::update`], for several variables at once. One that is given twice keeps only the changes to its
    /// last place, as in TensorFlow.
    pub fn update_together(
        cx: &Context<'_>,
        variables: &[&Self],
        dtype: DType,
        change: impl FnOnce(&mut [&mut Tensor]) -> KernelResult<()>,
    ) -> Tensors {
        // Locks are taken in the order of their addresses, so that two updates cannot wait for each other.
        let address = |&index: &usize| std::ptr::from_ref(variables[index]);
        let mut order: Shape = (0..variables.len()).collect();
        order.sort_by_key(address);
        let roles = || order.chunk_by(|a, b| address(a) == address(b));
        let mut slots: Vec<_> = roles().map(|places| variables[places[0]].value.lock()).collect();
        let (mut placed, mut discarded) = (Vec::new(), Vec::new());
        for (places, slot) in roles().zip(&mut slots) {
            let (earlier, last) = (&places[..places.len() - 1], places[places.len() - 1]);
            let value = variables[last].writable(cx, slot, dtype)?;
            for &place in earlier {
                discarded.push((place, cx.copy(value)?));
            }
            placed.push((last, value));
        }
        placed.extend(discarded.iter_mut().map(|(place, copy)| (*place, copy)));
        placed.sort_by_key(|entry| entry.0);
        let mut values: Vec<_> = placed.into_iter().map(|entry| entry.1).collect();
        change(&mut values)?;
        values.iter().for_each(|value| value.mark_as_weight());
        Ok(List::default())
    }

    fn writable<'a>(
        &self,
        cx: &Context<'_>,
        slot: &'a mut Option<Tensor>,
        dtype: DType,
    ) -> KernelResult<&'a mut Tensor> {
        let value = slot.as_mut().ok_or_else(|| self.uninitialized())?;
        ensure!(
            value.dtype() == dtype,
            "the variable {:?} holds {}, but the update is {dtype}",
            self.name,
            value.dtype()
        );
        if value.device() != cx.device() {
            *value = cx.fetch(value)?;
        }
        *value = match value.can_be_overwritten() {
            true => std::mem::replace(value, Tensor::placeholder()).claimed(),
            false => cx.copy(value)?,
        };
        Ok(value)
    }
}

struct VarHandleOp {
    container: ByteString,
    name: ByteString,
    /// The handle that the kernel gave first. A kernel serves one session, which never forgets a variable.
    first_handle: OnceLock<Tensor>,
}

impl Kernel for VarHandleOp {
    const DEF: KernelDef = KernelDef::stateful("tf.VarHandleOp", "A handle to the variable called `shared_name`.")
        .dtype_attribute("dtype")
        .names(ResourceKind::Variable);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self {
            container: attrs.get_or("container", ByteString::default())?,
            name: attrs.get_or("shared_name", ByteString::default())?,
            first_handle: OnceLock::new(),
        })
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        scalar_type(DType::Resource)
    }

    fn cpu(&self, cx: &Context<'_>, _: Args<'_>) -> Tensors {
        let create = || Variable { name: self.name.clone(), ..Variable::default() };
        if *self.name == *ANONYMOUS_RESOURCE {
            return scalar_result(cx, Object::new(Arc::new(create())));
        }
        if let Some(handle) = self.first_handle.get().filter(|handle| handle.device() == cx.device()) {
            return Ok(handle.clone().into());
        }
        let variable = cx.resources.get_or_create_on(cx.device(), &self.container, &self.name, create);
        let handle = cx.scalar(Object::new(variable))?;
        self.first_handle.get_or_init(|| handle.clone());
        Ok(handle.into())
    }
}

struct ReadVariableOp(DType);

impl Kernel for ReadVariableOp {
    const DEF: KernelDef = KernelDef::stateful("tf.ReadVariableOp", "A snapshot of a variable's value.")
        .inputs(&[HANDLE])
        .needs_initialized(ResourceKind::Variable)
        .dtype_attribute("dtype")
        .effect(Effect::Reads);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.get("dtype").map(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(TensorType::unranked(self.0).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(Variable::of(&args[0])?.read(cx, self.0)?.into())
    }

    fn routine(&self, _: &[Fact<'_>], _: &[usize]) -> Option<Routine> {
        let dtype = self.0;
        Some(Routine::partial(move |_, operands, out| {
            let Ok(variable) = Variable::of(operands[0]) else { return false };
            let slot = variable.value.lock();
            let value = slot.as_ref().filter(|value| value.dtype() == dtype && value.device() == Device::HOST);
            value.map(|value| *out = value.clone()).is_some()
        }))
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Load)
    }
}

struct AssignVariableOp {
    keeps_shape: bool,
}

impl Kernel for AssignVariableOp {
    const DEF: KernelDef = KernelDef::stateful("tf.AssignVariableOp", "Gives a variable a value.")
        .inputs(&[HANDLE, Input::main("value")])
        .dtype_attribute("dtype")
        .outputs(&[]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { keeps_shape: attrs.get_or("validate_shape", false)? })
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(List::default())
    }

    fn cpu(&self, _: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let mut value = args.take(1).into_owned()?;
        let variable = Variable::of(&args[0])?;
        let mut slot = variable.value.lock();
        if let Some(old) = &*slot {
            let (expected, got) = (old.dtype().tensorflow_name(), value.dtype().tensorflow_name());
            ensure!(expected == got, "Trying to assign variable with wrong dtype. Expected {expected} got {got}");
            let (expected, got) = (Bracketed(old.shape()), Bracketed(value.shape()));
            ensure!(
                !self.keeps_shape || expected.0 == got.0,
                "Trying to assign to variable with tensor with wrong shape. Expected {expected} got {got}"
            );
        }
        if slot.as_ref().map_or(variable.was_destroyed(), |old| old.shape() != value.shape()) {
            variable.mark_reshaped();
        }
        value.mark_as_weight();
        value.set_from_constants(false);
        *slot = Some(value);
        Ok(List::default())
    }

    fn routine(&self, _: &[Fact<'_>], _: &[usize]) -> Option<Routine> {
        Some(Routine::partial(|_, operands, _| {
            let new = operands[1];
            // A larger value may be lent by the caller, and then has to be copied.
            new.is_small()
                && Variable::change_if_like(operands[0], new, |value| {
                    *value = new.clone();
                    value.set_from_constants(false);
                    true
                })
        }))
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Store)
    }
}

/// Combines a small variable with `delta` in place. Gives `false` if anything else holds the value, such as a read.
#[inline]
fn accumulate<T: Element + Copy>(handle: &Tensor, delta: &Tensor, combine: impl Fn(T, T) -> T) -> bool {
    Variable::change_if_like(handle, delta, |value| {
        let is_writable = value.is_small() && value.can_be_overwritten();
        if is_writable {
            for (element, &delta) in value.values_mut::<T>().iter_mut().zip(delta.values()) {
                *element = combine(*element, delta);
            }
        }
        is_writable
    })
}

macro_rules! accumulations {
    ($($name:ident $summary:literal $operation:ident $on_gpu:ident;)*) => {$(
        struct $name;

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::stateful(concat!("tf.", stringify!($name)), $summary)
                .inputs(&[HANDLE, Input::main("value")])
                .outputs(&[])
                .needs_initialized(ResourceKind::Variable)
                .dtypes(DTypes::NUMBERS)
                .dtype_attribute("dtype");

            fn create(_: &Attrs) -> KernelResult<Self> {
                Ok(Self)
            }

            fn shapes(&self, _: &[Fact<'_>]) -> Types {
                Ok(List::default())
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                let delta = &args[1];
                Variable::of(&args[0])?.update(cx, delta.dtype(), |value| {
                    ensure!(value.shape() == delta.shape(), "{} must have the variable's shape {}", args.fact(1), Bracketed(value.shape()));
                    if let Some(gpu) = cx.gpu() {
                        return combine(gpu, Binary::$on_gpu, [value, delta], value);
                    }
                    let layout = elementwise::in_order(delta.len());
                    with_type!(STORED_NUMBERS, delta.dtype(), T => {
                        elementwise::zip(cx.cpu, &layout, [Source::Output, Source::Slice(delta.values())], value.values_mut(), 1, T::$operation);
                        Ok(())
                    })
                })
            }

            fn routine(&self, args: &[Fact<'_>], _: &[usize]) -> Option<Routine> {
                let routine = with_type!([F32 f32, F64 f64, I32 i32, I64 i64], args[1].dtype(), T => {
                    Ok(Routine::partial(|_, operands, _| accumulate::<T>(operands[0], operands[1], T::$operation)))
                });
                routine.ok()
            }
        }

        impl CudaKernel for $name {
            const CUDA_DTYPES: DTypes = CUDA_NUMBERS;
        }
    )*};
}

accumulations! {
    AssignAddVariableOp "Adds to a variable." plus Add;
    AssignSubVariableOp "Subtracts from a variable." minus Sub;
}

struct VarIsInitializedOp;

impl Kernel for VarIsInitializedOp {
    const DEF: KernelDef = KernelDef::stateful("tf.VarIsInitializedOp", "Whether a variable has a value.")
        .inputs(&[HANDLE])
        .effect(Effect::Reads);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        scalar_type(DType::Bool)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let has_value = Variable::of(&args[0])?.value.lock().is_some();
        Ok(filled(cx, &Tensor::scalar(has_value), &[])?.into())
    }
}

struct VariableShape(DType);

impl Kernel for VariableShape {
    const DEF: KernelDef = KernelDef::stateful("tf.VariableShape", "The shape of a variable's value.")
        .inputs(&[Input::of("input", RESOURCE)])
        .effect(Effect::Reads)
        .locality(Locality::ShapesOnly);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        index_dtype(attrs, "out_type").map(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(TensorType::new(self.0, [Dim::UNKNOWN]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let variable = Variable::of(&args[0])?;
        let value = variable.value.lock().clone().ok_or_else(|| variable.uninitialized())?;
        Ok(shape_tensor(cx, self.0, &[value.rank()], value.shape())?.into())
    }
}

struct DestroyResourceOp {
    may_be_absent: bool,
}

impl Kernel for DestroyResourceOp {
    const DEF: KernelDef =
        KernelDef::stateful("tf.DestroyResourceOp", "Takes a variable's value away.").inputs(&[HANDLE]).outputs(&[]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { may_be_absent: attrs.get_or("ignore_lookup_error", true)? })
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(List::default())
    }

    fn cpu(&self, _: &Context<'_>, args: Args<'_>) -> Tensors {
        let variable = Variable::of(&args[0])?;
        if variable.destroy() || self.may_be_absent { Ok(List::default()) } else { Err(variable.uninitialized()) }
    }
}

struct RngReadAndSkip;

impl Kernel for RngReadAndSkip {
    const DEF: KernelDef =
        KernelDef::stateful("tf.RngReadAndSkip", "The state of a generator, which then skips ahead.").inputs(&[
            HANDLE,
            Input::of("alg", DTypes::of(&[DType::I32])),
            Input::of("delta", DTypes::of(&[DType::U64])),
        ]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1..].iter().try_for_each(|scalar| scalar.of_rank::<0>().map(drop))?;
        Ok(TensorType::new(DType::I64, [3.into()]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        const PHILOX: i32 = 1;
        /// The counts that are set aside for each number that is drawn.
        const COUNTS_PER_NUMBER: u64 = 256;
        ensure!(args[1].values::<i32>() == [PHILOX], "alg must be {PHILOX}, which is Philox");
        let variable = Variable::of(&args[0])?;
        let mut slot = variable.value.lock();
        let Some(state) = slot.as_ref().filter(|it| it.dtype() == DType::I64 && it.rank() == 1 && it.len() >= 3) else {
            bail!("the variable must hold a vector of at least three i64")
        };
        let (mut out, mut next) = (cx.output(0)?, cx.copy(&cx.fetch(state)?)?);
        let words = next.values_mut::<i64>();
        out.values_mut().copy_from_slice(&words[..3]);
        let counter = u128::from(words[1] as u64) << 64 | u128::from(words[0] as u64);
        let counter = counter.wrapping_add(args[2].values::<u64>()[0].wrapping_mul(COUNTS_PER_NUMBER).into());
        words[..2].copy_from_slice(&[counter as i64, (counter >> 64) as i64]);
        let mut next = next.into_owned()?;
        next.set_from_constants(false);
        *slot = Some(next);
        Ok(out.into())
    }
}
