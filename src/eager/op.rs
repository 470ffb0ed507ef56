//! Calling one op, or one function of a program.

use std::fmt;
use std::sync::Arc;

use chainrt_core::kernel::{Attrs, Instance, KernelDef, KernelResult, TensorType};

use super::tensor::Origin;
use super::{EagerTensor, executor, recording};
use crate::gradient::{Action, Builder, Step};
use crate::program::Kernels;
use crate::{Cancellation, DType, Error, Result, RunOptions, Session, Tensor};

/// A kernel with its attributes, to be called any number of times. A seeded random op goes on where it left off.
///
/// ```
/// use chainrt::Tensor;
/// use chainrt::eager::{EagerTensor, Op};
/// use chainrt::kernel::Attrs;
///
/// let row = EagerTensor::from(Tensor::new(&[1, 2], &[3, 4])?);
/// let dot = Op::new("MatMul", &Attrs::new().with("transpose_b", true))?;
/// assert_eq!(dot.call(&[&row, &row])?[0].value(), &Tensor::new(&[1, 1], &[25])?);
/// # Ok::<(), chainrt::Error>(())
/// ```
#[derive(Clone)]
pub struct Op(Arc<Instance>);

impl Op {
    /// A built-in op, named with or without `tf.` Attributes that only state the operands' dtypes can be left out.
    pub fn new(name: &str, attrs: &Attrs) -> Result<Self> {
        Self::from_kernels(Kernels::built_in(), name, attrs)
    }

    /// As [`Self::new`], for a table that has kernels of your own.
    pub fn from_kernels(kernels: &Kernels, name: &str, attrs: &Attrs) -> Result<Self> {
        let entry = kernels.require(name)?;
        let kernel = entry.instantiate(attrs).map_err(|error| error.within(format_args!("cannot create {name}")))?;
        Ok(Self(Arc::new(kernel)))
    }

    /// The op's definition: its name, operands and effects.
    pub fn def(&self) -> &'static KernelDef {
        self.0.def
    }

    /// The dtype that operand `index` must have, if that follows from the op and from the `dtypes` of its operands, as
    /// far as those are known.
    pub fn operand_dtype(&self, index: usize, dtypes: &[Option<DType>]) -> Option<DType> {
        let (def, count) = (self.def(), dtypes.len());
        def.check_arity(count).ok().filter(|()| index < count)?;
        let main = (0..count).filter(|&other| def.is_main(other, count)).find_map(|other| dtypes[other]);
        def.required_dtype(index, count, self.0.declared.or(main))
    }

    /// Runs the op on the device of its operands, and tells this thread's tapes.
    pub fn call(&self, inputs: &[&EagerTensor]) -> Result<Vec<EagerTensor>> {
        self.record(inputs, executor::run(&self.0, inputs, None)?.0)
    }

    /// As [`Self::call`]. An op that waits, for a callback or an RPC, stops doing so when it is cancelled.
    pub fn call_with(&self, inputs: &[&EagerTensor], cancellation: &Cancellation) -> Result<Vec<EagerTensor>> {
        self.record(inputs, executor::run(&self.0, inputs, Some(cancellation))?.0)
    }

    pub(super) fn record(
        &self,
        inputs: &[&EagerTensor],
        results: impl IntoIterator<Item = Tensor>,
    ) -> Result<Vec<EagerTensor>> {
        let outputs = EagerTensor::results(results, &Origin::new());
        recording::announce(|| Action::Kernel(Arc::clone(&self.0)), inputs, &outputs)?;
        Ok(outputs)
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Op").field(&self.def().name()).field(&self.0.attrs).finish()
    }
}

/// Calls an op that needs no attributes and has one result.
pub fn call(name: &str, inputs: &[&EagerTensor]) -> Result<EagerTensor> {
    let results = <[EagerTensor; 1]>::try_from(Op::new(name, &Attrs::new())?.call(inputs)?);
    let [result] = results.map_err(|all| Error::Invalid(format!("{name} has {} results; use Op::call", all.len())))?;
    Ok(result)
}

/// As [`Session::call_with`], but seen by this thread's tapes: a gradient that would have to pass through the function
/// is an error, and not silently absent.
pub fn call_function(
    session: &Session,
    function: &str,
    inputs: &[&EagerTensor],
    options: &RunOptions,
) -> Result<Vec<EagerTensor>> {
    let results = session.call_with(function, inputs.iter().map(|input| input.value.clone()), options)?;
    let outputs = EagerTensor::results(results, &Origin::new());
    recording::announce(|| Action::Opaque(format!("a call of @{function}").into()), inputs, &outputs)?;
    Ok(outputs)
}

/// Computes gradients at once.
#[derive(Default)]
pub(super) struct Immediate {
    /// If there is a log, every op that is run is added to it.
    pub log: Option<Vec<Step<EagerTensor>>>,
}

impl Builder for Immediate {
    type Value = EagerTensor;
    type Key = (u64, usize);

    fn key(value: &EagerTensor) -> Self::Key {
        value.key()
    }

    fn type_of(&self, value: &EagerTensor) -> Option<TensorType> {
        Some(TensorType::of(&value.value))
    }

    fn constant(&mut self, mut tensor: Tensor) -> KernelResult<EagerTensor> {
        tensor.set_from_constants(true);
        Ok(tensor.into())
    }

    fn apply(&mut self, name: &str, inputs: &[EagerTensor], attrs: &Attrs) -> KernelResult<Vec<EagerTensor>> {
        let op = Op::new(name, attrs)?;
        let outputs = op.call(&inputs.iter().collect::<Vec<_>>())?;
        if let Some(log) = &mut self.log {
            log.push(Step { action: Action::Kernel(op.0), inputs: inputs.to_vec(), outputs: outputs.clone() });
        }
        Ok(outputs)
    }
}
