//! What `GradientTape`, `ForwardAccumulator` and `VariableWatcher` are built on.

use chainrt::eager::{self, EagerTensor};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::tensor::{Tensor, key};

type Tensors<'py> = Vec<Bound<'py, Tensor>>;

fn identities<'a>(tensors: &'a Tensors<'_>) -> Vec<&'a EagerTensor> {
    tensors.iter().map(|tensor| tensor.get().identity()).collect()
}

/// A recording, which ends when Python lets go of it.
#[pyclass(frozen, module = "chainrt._native")]
pub struct Recording {
    _recording: eager::Recording,
}

fn started(py: Python<'_>, recording: chainrt::Result<eager::Recording>) -> PyResult<Recording> {
    Ok(Recording { _recording: recording.or_raise(py)? })
}

#[pyclass(frozen, module = "chainrt._native")]
pub struct Tape(eager::GradientTape);

#[pymethods]
impl Tape {
    #[new]
    fn new(is_persistent: bool, watches_variables: bool) -> Self {
        let tape = if is_persistent { eager::GradientTape::persistent() } else { eager::GradientTape::new() };
        Self(if watches_variables { tape } else { tape.ignoring_variables() })
    }

    fn record(&self, py: Python<'_>) -> PyResult<Recording> {
        started(py, self.0.record())
    }

    fn watch(&self, tensor: &Bound<'_, Tensor>) {
        match tensor.get().variable() {
            Some(variable) => self.0.watch_variable(variable),
            None => self.0.watch(tensor.get().identity()),
        }
    }

    fn variable_keys(&self) -> Vec<usize> {
        self.0.watched_variables().iter().map(key).collect()
    }

    fn recorded_ops(&self) -> usize {
        self.0.recorded_ops()
    }

    fn gradient(
        &self,
        py: Python<'_>,
        targets: Tensors<'_>,
        weights: Tensors<'_>,
        sources: Tensors<'_>,
    ) -> PyResult<Vec<Option<Tensor>>> {
        let (targets, sources) = (identities(&targets).into_iter().zip(identities(&weights)), identities(&sources));
        let targets: Vec<_> = targets.collect();
        let gradients = py.detach(|| self.0.weighted_gradient(&targets, &sources)).or_raise(py)?;
        Ok(gradients.into_iter().map(|gradient| gradient.map(Tensor::from)).collect())
    }
}

#[pyclass(frozen, module = "chainrt._native")]
pub struct Accumulator(eager::ForwardAccumulator);

#[pymethods]
impl Accumulator {
    #[new]
    fn new(py: Python<'_>, primals: Tensors<'_>, tangents: Tensors<'_>) -> PyResult<Self> {
        let pairs: Vec<_> = identities(&primals).into_iter().zip(identities(&tangents)).collect();
        eager::ForwardAccumulator::new(&pairs).map(Self).or_raise(py)
    }

    fn record(&self, py: Python<'_>) -> PyResult<Recording> {
        started(py, self.0.record())
    }

    fn jvp(&self, tensor: &Bound<'_, Tensor>) -> Option<Tensor> {
        self.0.jvp(tensor.get().identity()).map(Tensor::from)
    }
}

#[pyclass(frozen, module = "chainrt._native")]
pub struct Watcher(eager::VariableWatcher);

#[pymethods]
impl Watcher {
    #[new]
    fn new() -> Self {
        Self(eager::VariableWatcher::new())
    }

    fn record(&self, py: Python<'_>) -> PyResult<Recording> {
        started(py, self.0.record())
    }

    fn variable_keys(&self) -> Vec<usize> {
        self.0.watched_variables().iter().map(key).collect()
    }
}
