//! Tensor arrays: resources with cells that are each written once.
//!
//! The `flow` operands and results carry no information. They only order the ops.

use std::sync::Arc;

use chainrt_core::kernel::ArrayUse;
use chainrt_core::tensor::Object;
use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};

use crate::arrays::{assemble, cut_up, index_tensor};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    entry::<TensorArrayCloseV3>(),
    entry::<TensorArrayConcatV3>(),
    entry::<TensorArrayGatherV3>(),
    entry::<TensorArrayReadV3>(),
    entry::<TensorArrayScatterV3>(),
    entry::<TensorArraySizeV3>(),
    entry::<TensorArraySplitV3>(),
    entry::<TensorArrayV3>(),
    entry::<TensorArrayWriteV3>(),
];

const I32: DTypes = DTypes::of(&[DType::I32]);
const HANDLE: Input = Input::of("handle", RESOURCE);
const INDEX: Input = Input::of("index", I32);
const INDICES: Input = Input::of("indices", I32);
const FLOW: Input = Input::of("flow_in", DTypes::of(&[DType::F32]));

enum Cell {
    Full(Tensor),
    Cleared,
}

/// How an array behaves, as the attributes of the op that makes it say.
#[derive(Clone, Copy)]
struct Policy {
    grows: bool,
    clears_after_read: bool,
    has_identical_shapes: bool,
}

struct TensorArray {
    element: TensorType,
    policy: Policy,
    size: usize,
    /// The cells that were used. The others are left out, so that a large size costs no memory.
    cells: HashMap<usize, Cell>,
    is_closed: bool,
}

pub fn is_tensor_array(object: &Object) -> bool {
    object.get::<Mutex<TensorArray>>().is_some()
}

impl TensorArray {
    fn lock(handle: &Tensor) -> KernelResult<MutexGuard<'_, Self>> {
        let array = resource::<Mutex<Self>>(handle, "a tensor array")?.lock();
        ensure!(!array.is_closed, "the tensor array has been closed");
        Ok(array)
    }

    fn position(&self, index: i32, may_grow: bool) -> KernelResult<usize> {
        // The size must remain an `i32`.
        let limit = if may_grow { i32::MAX as usize } else { self.size };
        match usize::try_from(index) {
            Ok(position) if position < limit => Ok(position),
            _ => bail!("the index {index} is out of range for a tensor array of size {}", self.size),
        }
    }

    /// What is known of the elements, given that they are also of the type `other`.
    fn merged(&self, other: &TensorType) -> KernelResult<TensorType> {
        let mismatch = || KernelError::new(format!("the tensor array holds {}, and not {other}", self.element));
        match (self.element.dims(), other.dims()) {
            _ if self.element.dtype() != other.dtype() => Err(mismatch()),
            (Some(a), Some(b)) => Ok(TensorType::new(other.dtype(), Dim::merge_all(a, b).ok_or_else(mismatch)?)),
            (Some(_), None) => Ok(self.element.clone()),
            (None, _) => Ok(other.clone()),
        }
    }

    fn write(&mut self, index: i32, value: Tensor) -> KernelResult<()> {
        let position = self.position(index, self.policy.grows)?;
        let element = self.merged(&Fact::of(&value).to_type())?;
        ensure!(
            !self.cells.contains_key(&position),
            "cannot write to index {index} of the tensor array, because it has already been written or read"
        );
        if self.policy.has_identical_shapes {
            self.element = element;
        }
        self.size = self.size.max(position + 1);
        self.cells.insert(position, Cell::Full(value));
        Ok(())
    }

    /// A cell that was never written reads as zeros, if their shape is known.
    fn read(&mut self, cx: &Context<'_>, index: i32) -> KernelResult<Tensor> {
        let position = self.position(index, false)?;
        let value = match (self.cells.get(&position), self.element.sizes()) {
            (Some(Cell::Full(value)), _) => value.clone(),
            (Some(Cell::Cleared), _) => {
                bail!("cannot read index {index} of the tensor array twice, because clear_after_read is true")
            }
            (None, Ok(shape)) => {
                let mut zeros = cx.allocate(self.element.dtype(), shape)?;
                with_slot!(zeros.dtype(), T => zeros.slots_mut::<T>().fill(T::default()));
                zeros
            }
            (None, Err(_)) => bail!(
                "index {index} of the tensor array was never written, and the shape of {} is not fully known",
                self.element
            ),
        };
        let cell = if self.policy.clears_after_read { Cell::Cleared } else { Cell::Full(value.clone()) };
        self.cells.insert(position, cell);
        Ok(value)
    }
}

/// The type that the attributes `dtype` and `element_shape` state.
fn element_type(attrs: &Attrs) -> KernelResult<TensorType> {
    let (dtype, dims) = (attrs.get("dtype")?, attrs.get_or::<Option<Vec<Dim>>>("element_shape", None)?);
    Ok(dims.map_or(TensorType::unranked(dtype), |dims| TensorType::new(dtype, dims)))
}

struct TensorArrayV3 {
    element: TensorType,
    policy: Policy,
}

impl Kernel for TensorArrayV3 {
    const DEF: KernelDef = KernelDef::stateful("tf.TensorArrayV3", "A new tensor array.")
        .inputs(&[Input::of("size", I32)])
        .dtype_attribute("dtype")
        .outputs(&[Output::one("handle"), Output::one("flow")])
        .effect(Effect::Array(ArrayUse::Create));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let policy = Policy {
            grows: attrs.get_or("dynamic_size", false)?,
            clears_after_read: attrs.get_or("clear_after_read", true)?,
            has_identical_shapes: attrs.get_or("identical_element_shapes", false)?,
        };
        Ok(Self { element: element_type(attrs)?, policy })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[0].of_rank::<0>()?;
        Ok([DType::Resource, DType::F32].map(|dtype| TensorType::new(dtype, [])).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let array = TensorArray {
            element: self.element.clone(),
            policy: self.policy,
            size: args.fact(0).sizes()?[0].known()?,
            cells: HashMap::default(),
            is_closed: false,
        };
        let (mut handle, mut flow) = (cx.output(0)?, cx.output(1)?);
        handle.values_mut()[0] = Object::new(Arc::new(Mutex::new(array)));
        flow.values_mut()[0] = 0_f32;
        Ok([handle, flow].into())
    }
}

struct TensorArrayWriteV3;

impl Kernel for TensorArrayWriteV3 {
    const DEF: KernelDef = KernelDef::stateful("tf.TensorArrayWriteV3", "Writes one cell of a tensor array.")
        .inputs(&[HANDLE, INDEX, Input::main("value"), FLOW])
        .effect(Effect::Array(ArrayUse::Write));

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].of_rank::<0>()?;
        Ok(args[3].to_type().into())
    }

    fn cpu(&self, _: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let value = args.take(2);
        TensorArray::lock(&args[0])?.write(args[1].values()[0], value)?;
        Ok(args.take(3).into())
    }
}

struct TensorArrayReadV3(TensorType);

impl Kernel for TensorArrayReadV3 {
    const DEF: KernelDef = KernelDef::stateful("tf.TensorArrayReadV3", "Reads one cell of a tensor array.")
        .inputs(&[HANDLE, INDEX, FLOW])
        .dtype_attribute("dtype")
        .effect(Effect::Array(ArrayUse::Read));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.get("dtype").map(TensorType::unranked).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].of_rank::<0>()?;
        Ok(self.0.clone().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut array = TensorArray::lock(&args[0])?;
        array.merged(&self.0)?;
        Ok(array.read(cx, args[1].values()[0])?.into())
    }
}

struct TensorArrayScatterV3;

impl Kernel for TensorArrayScatterV3 {
    const DEF: KernelDef =
        KernelDef::stateful("tf.TensorArrayScatterV3", "Writes the rows of a tensor to cells of a tensor array.")
            .inputs(&[HANDLE, INDICES, Input::main("value"), FLOW])
            .effect(Effect::Array(ArrayUse::Scatter));

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (indices, value) = (args[1], args[2]);
        let [count] = indices.of_rank()?;
        ensure!(value.of_rank_at_least(1)?[0].may_be(count), "{value} must have a row for each of {indices}");
        Ok(args[3].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let (flow, value) = (args.take(3), &args[2]);
        let mut array = TensorArray::lock(&args[0])?;
        array.merged(&TensorType::unranked(value.dtype()))?;
        for (number, &index) in args[1].values::<i32>().iter().enumerate() {
            let mut row = cx.allocate(value.dtype(), &value.shape()[1..])?;
            let range = number * row.len()..(number + 1) * row.len();
            with_slot!(value.dtype(), T => row.slots_mut::<T>().clone_from_slice(&value.slots()[range]));
            array.write(index, row)?;
        }
        Ok(flow.into())
    }
}

struct TensorArrayGatherV3 {
    element: TensorType,
}

impl Kernel for TensorArrayGatherV3 {
    const DEF: KernelDef = KernelDef::stateful("tf.TensorArrayGatherV3", "Stacks cells of a tensor array.")
        .inputs(&[HANDLE, INDICES, FLOW])
        .dtype_attribute("dtype")
        .effect(Effect::Array(ArrayUse::Gather));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { element: element_type(attrs)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (count, dtype) = (args[1].of_rank::<1>()?, self.element.dtype());
        let stacked = |dims: &[Dim]| TensorType::new(dtype, count.iter().chain(dims).copied());
        Ok(self.element.dims().map_or(TensorType::unranked(dtype), stacked).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (mut array, indices) = (TensorArray::lock(&args[0])?, args[1].values::<i32>());
        array.element = array.merged(&self.element)?;
        let mut first = indices.first().map(|&index| array.read(cx, index)).transpose()?;
        let element = match &first {
            Some(first) => array.merged(&Fact::of(first).to_type())?,
            None => array.element.clone(),
        };
        let Ok(shape) = element.sizes() else { bail!("with no indices, the shape of {element} must be fully known") };
        let mut out = cx.allocate(element.dtype(), &[&[indices.len()], shape].concat())?;
        for (number, &index) in indices.iter().enumerate() {
            let row = first.take().map_or_else(|| array.read(cx, index), Ok)?;
            ensure!(
                element.admits(&row),
                "index {} of the tensor array holds {element}, but index {index} holds {}",
                indices[0],
                Fact::of(&row).to_type()
            );
            let len = row.len();
            with_slot!(row.dtype(), T => out.slots_mut::<T>()[number * len..][..len].clone_from_slice(row.slots()));
        }
        Ok(out.into())
    }
}

struct TensorArraySizeV3;

impl Kernel for TensorArraySizeV3 {
    const DEF: KernelDef = KernelDef::stateful("tf.TensorArraySizeV3", "The number of cells in a tensor array.")
        .inputs(&[HANDLE, FLOW])
        .effect(Effect::Array(ArrayUse::Size));

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        scalar_type(DType::I32)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        scalar_result(cx, TensorArray::lock(&args[0])?.size as i32)
    }
}

struct TensorArrayCloseV3;

impl Kernel for TensorArrayCloseV3 {
    const DEF: KernelDef = KernelDef::stateful("tf.TensorArrayCloseV3", "Frees what a tensor array holds.")
        .inputs(&[HANDLE])
        .outputs(&[])
        .effect(Effect::Array(ArrayUse::Close));

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(List::default())
    }

    fn cpu(&self, _: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut array = resource::<Mutex<TensorArray>>(&args[0], "a tensor array")?.lock();
        array.cells = HashMap::default();
        array.is_closed = true;
        Ok(List::default())
    }
}

struct TensorArraySplitV3;

impl Kernel for TensorArraySplitV3 {
    const DEF: KernelDef =
        KernelDef::stateful("tf.TensorArraySplitV3", "Writes runs of a tensor's rows to the cells of a tensor array.")
            .inputs(&[HANDLE, Input::main("value"), Input::of("lengths", DTypes::of(&[DType::I64])), FLOW])
            .effect(Effect::Array(ArrayUse::Split));

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].of_rank_at_least(1)?;
        args[2].of_rank::<1>()?;
        Ok(args[3].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let (flow, value) = (args.take(3), &args[1]);
        let lengths = args.fact(2).sizes()?;
        let lengths = Dim::to_sizes(&lengths)?;
        let total = lengths.iter().fold(0_usize, |total, &length| total.saturating_add(length));
        ensure!(total == value.shape()[0], "the lengths add up to {total}, but {} has other rows", args.fact(1));
        let mut array = TensorArray::lock(&args[0])?;
        let fits = lengths.len() == array.size || (array.policy.grows && lengths.len() > array.size);
        ensure!(fits, "there are {} lengths, but the tensor array has the size {}", lengths.len(), array.size);
        let shapes = lengths.iter().map(|&length| [&[length], &value.shape()[1..]].concat());
        cut_up(cx, value, shapes, |index, part| array.write(index as i32, part))?;
        Ok(flow.into())
    }
}

struct TensorArrayConcatV3 {
    dtype: DType,
    /// What is stated of the elements' axes after the first.
    inner: Option<Vec<Dim>>,
}

impl Kernel for TensorArrayConcatV3 {
    const DEF: KernelDef =
        KernelDef::stateful("tf.TensorArrayConcatV3", "Joins all the cells of a tensor array along their first axis.")
            .inputs(&[HANDLE, FLOW])
            .outputs(&[Output::one("value"), Output::one("lengths")])
            .dtype_attribute("dtype")
            .effect(Effect::Array(ArrayUse::Concatenate));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { dtype: attrs.get("dtype")?, inner: attrs.get_or("element_shape_except0", None)? })
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        let joined = |inner: &Vec<Dim>| TensorType::new(self.dtype, [&[Dim::UNKNOWN], &inner[..]].concat());
        let value = self.inner.as_ref().map_or(TensorType::unranked(self.dtype), joined);
        Ok([value, TensorType::new(DType::I64, [Dim::UNKNOWN])].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut array = TensorArray::lock(&args[0])?;
        array.merged(&TensorType::unranked(self.dtype))?;
        let mut lengths = index_tensor(cx, &[array.size], 0..)?;
        let cells = (0..array.size as i32).map(|index| array.read(cx, index)).collect::<KernelResult<Vec<_>>>()?;
        let mut inner = self.inner.as_deref().map(Dims::from_slice);
        for (cell, length) in cells.iter().zip(lengths.values_mut::<i64>()) {
            let Some((&rows, own)) = cell.shape().split_first() else { bail!("scalars cannot be joined") };
            let own = Dim::from_sizes(own);
            inner = Dim::merge_all(inner.as_deref().unwrap_or(own), own);
            ensure!(
                inner.is_some(),
                "the cells must differ only in their first axis, but one is {}",
                TensorType::of(cell)
            );
            *length = rows as i64;
        }
        let Some(Ok(inner)) = inner.as_deref().map(Dim::to_sizes) else {
            bail!("with no cells, element_shape_except0 must be fully known")
        };
        let mut out = cx.allocate(self.dtype, &[&[cells.iter().map(|cell| cell.shape()[0]).sum()], inner].concat())?;
        let starts = cells.iter().scan(0, |next, cell| Some(std::mem::replace(next, *next + cell.len())));
        assemble(cx, &starts.zip(&cells).collect::<Vec<_>>(), &mut out)?;
        Ok([out, lengths].into())
    }
}
