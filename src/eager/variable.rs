//! Variables, and finding out which of them some code uses.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use chainrt_core::kernel::{Attrs, TensorType};
use chainrt_ops as ops;
use parking_lot::Mutex;

use super::recording::{self, Recorder, Recording, Switch};
use super::{EagerTensor, Op};
use crate::{DType, Result, Tensor};

/// A tensor that can be changed, of a fixed dtype and shape. Clones are the same variable.
///
/// ```
/// use chainrt::Tensor;
/// use chainrt::eager::{GradientTape, Variable};
///
/// let weight = Variable::new(Tensor::scalar(3.0_f32), true)?;
/// let tape = GradientTape::new();
/// let _recording = tape.record()?;
/// let loss = (&weight.read()? * &weight.read()?)?;
/// weight.assign_sub(tape.gradient(&[&loss], &[weight.handle()])?[0].as_ref().unwrap())?;
/// assert_eq!(weight.read()?.value(), &Tensor::scalar(-3.0_f32));
/// # Ok::<(), chainrt::Error>(())
/// ```
#[derive(Clone)]
pub struct Variable(Arc<Parts>);

struct Parts {
    handle: EagerTensor,
    read: Op,
    ty: TensorType,
    is_trainable: bool,
}

impl Variable {
    /// Makes a variable on the device of its first value. Tapes watch a trainable one by themselves.
    pub fn new(value: Tensor, is_trainable: bool) -> Result<Self> {
        let read = Op::new("ReadVariableOp", &Attrs::new().with("dtype", value.dtype()))?;
        let (ty, handle) = (TensorType::of(&value), ops::Variable::anonymous(value.into_owned()?).into());
        Ok(Self(Arc::new(Parts { handle, read, ty, is_trainable })))
    }

    /// The resource that ops on variables take. It also stands for the variable as a source of gradients.
    pub fn handle(&self) -> &EagerTensor {
        &self.0.handle
    }

    /// The variable's dtype and shape.
    pub fn ty(&self) -> &TensorType {
        &self.0.ty
    }

    /// Whether tapes and watchers notice the variable.
    pub fn is_trainable(&self) -> bool {
        self.0.is_trainable
    }

    /// Tells this thread's tapes and watchers that the variable is used, and gives its handle.
    pub fn access(&self) -> &EagerTensor {
        if self.is_trainable() {
            recording::announce_access(self);
        }
        self.handle()
    }

    /// The variable's value now. Later changes leave the result as it is.
    pub fn read(&self) -> Result<EagerTensor> {
        Ok(self.0.read.call(&[self.access()])?.remove(0))
    }

    /// Replaces the variable's value.
    pub fn assign(&self, value: &EagerTensor) -> Result<()> {
        self.update("AssignVariableOp", value)
    }

    /// Adds to the variable's value.
    pub fn assign_add(&self, delta: &EagerTensor) -> Result<()> {
        self.update("AssignAddVariableOp", delta)
    }

    /// Subtracts from the variable's value.
    pub fn assign_sub(&self, delta: &EagerTensor) -> Result<()> {
        self.update("AssignSubVariableOp", delta)
    }

    fn update(&self, op: &str, operand: &EagerTensor) -> Result<()> {
        Op::new(op, &Attrs::new().with("validate_shape", true))?.call(&[self.access(), operand]).map(drop)
    }
}

impl PartialEq for Variable {
    /// Whether the two are one variable.
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Variable({})", self.ty())
    }
}

/// A tensor's type; or for the handle of a variable, the type of what the variable holds.
pub(super) fn type_of_value(tensor: &EagerTensor) -> TensorType {
    let held = (tensor.value.dtype() == DType::Resource).then(|| ops::Variable::of(&tensor.value).ok()?.get());
    TensorType::of(held.flatten().as_ref().unwrap_or(&tensor.value))
}

/// A set of variables.
#[derive(Default)]
pub(super) struct Accessed(Mutex<BTreeMap<u64, Variable>>);

impl Accessed {
    pub fn add(&self, variable: &Variable) {
        self.0.lock().entry(variable.handle().origin.id).or_insert_with(|| variable.clone());
    }

    pub fn all(&self) -> Vec<Variable> {
        self.0.lock().values().cloned().collect()
    }
}

/// Notes which trainable variables are used, and records no ops.
#[derive(Default)]
pub struct VariableWatcher {
    accessed: Arc<Accessed>,
    switch: Switch,
}

impl VariableWatcher {
    /// One that has seen nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Watches this thread until the result is dropped.
    pub fn record(&self) -> Result<Recording> {
        self.switch.turn_on(Recorder::Watcher(Arc::clone(&self.accessed)), "the watcher is already active")
    }

    /// The variables that were used, each once, in the order in which they were made.
    pub fn watched_variables(&self) -> Vec<Variable> {
        self.accessed.all()
    }
}

impl fmt::Debug for VariableWatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("VariableWatcher").field(&self.watched_variables()).finish()
    }
}
