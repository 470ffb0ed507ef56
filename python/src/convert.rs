//! From Python's values to tensors and attributes.

use chainrt::eager::EagerTensor;
use chainrt::kernel::Attribute;
use chainrt::{ByteString, DType, DTypes};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};

use crate::buffer::Lent;
use crate::calls::helper;
use crate::errors::OrRaise;
use crate::tensor::Tensor;

/// Whether a value has no dtype of its own, and takes the one that is wanted.
pub fn is_literal(value: &Bound<'_, PyAny>) -> bool {
    value.is_exact_instance_of::<PyFloat>() || value.is_instance_of::<PyInt>() || is_sequence(value)
}

pub fn is_sequence(value: &Bound<'_, PyAny>) -> bool {
    value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>()
}

/// A tensor that nothing can change. A variable is read.
pub fn owned(value: &Bound<'_, PyAny>, wanted: Option<DType>) -> PyResult<EagerTensor> {
    match value.cast::<Tensor>() {
        Ok(tensor) => tensor.get().read(value.py()),
        Err(_) => Ok(borrowing(value, wanted)?.into_owned().or_raise(value.py())?.into()),
    }
}

/// As [`owned`], but an array is read where it lies.
pub fn borrowed(value: &Bound<'_, PyAny>, wanted: Option<DType>) -> PyResult<EagerTensor> {
    match value.cast::<Tensor>() {
        Ok(tensor) => tensor.get().read(value.py()),
        Err(_) => Ok(borrowing(value, wanted)?.into()),
    }
}

fn borrowing(value: &Bound<'_, PyAny>, wanted: Option<DType>) -> PyResult<chainrt::Tensor> {
    static NDARRAY: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = value.py();
    if let Some(scalar) = common_scalar(value, wanted) {
        return Ok(scalar);
    }
    if value.get_type().is(NDARRAY.import(py, "numpy", "ndarray")?)
        && let Some(lent) = Lent::of(value)
        && let Some(dtype) = lent.dtype()
    {
        let shape = lent.shape().to_vec();
        return chainrt::Tensor::borrowing(dtype, &shape, lent).or_raise(py);
    }
    let parts = helper(py, "take_apart", (value, wanted.map(DType::name)))?;
    let (dtype, shape, elements): (String, Vec<usize>, Bound<'_, PyAny>) = parts.extract()?;
    match (dtype.parse().or_raise(py)?, Lent::of(&elements)) {
        (dtype, Some(lent)) => chainrt::Tensor::borrowing(dtype, &shape, lent),
        _ => {
            let texts = elements.try_iter()?.map(|item| Ok(item?.cast::<PyBytes>()?.as_bytes().into()));
            chainrt::Tensor::new(&shape, &texts.collect::<PyResult<Vec<ByteString>>>()?)
        }
    }
    .or_raise(py)
}

/// The cases that are worth not asking NumPy.
fn common_scalar(value: &Bound<'_, PyAny>, wanted: Option<DType>) -> Option<chainrt::Tensor> {
    let is_int = value.is_exact_instance_of::<PyInt>();
    if !is_int && !value.is_exact_instance_of::<PyFloat>() {
        return None;
    }
    match wanted.unwrap_or(if is_int { DType::I32 } else { DType::F32 }) {
        DType::F32 => Some(chainrt::Tensor::scalar(value.extract::<f64>().ok()? as f32)),
        DType::I32 if is_int => Some(chainrt::Tensor::scalar(value.extract::<i32>().ok()?)),
        DType::I64 if is_int => Some(chainrt::Tensor::scalar(value.extract::<i64>().ok()?)),
        dtype if DTypes::FLOATS.contains(dtype) => {
            chainrt::Tensor::scalar(value.extract::<f64>().ok()?).cast(dtype).ok()
        }
        _ => None,
    }
}

pub fn dtype(value: &Bound<'_, PyAny>) -> PyResult<DType> {
    helper(value.py(), "dtype_name", (value,))?.extract::<String>()?.parse().or_raise(value.py())
}

/// `depth` is that of the lists around it.
pub fn attribute(value: &Bound<'_, PyAny>, depth: usize) -> PyResult<Attribute> {
    Ok(if let Ok(flag) = value.cast::<PyBool>() {
        flag.is_true().into()
    } else if value.is_instance_of::<PyInt>() {
        value.extract::<i64>()?.into()
    } else if value.is_instance_of::<PyFloat>() {
        value.extract::<f32>()?.into()
    } else if let Ok(text) = value.cast::<PyString>() {
        text.to_str()?.into()
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        ByteString::from(bytes.as_bytes()).into()
    } else if value.is_none() && depth > 0 {
        (-1).into()
    } else if is_sequence(value) && depth < 2 {
        value.try_iter()?.map(|item| attribute(&item?, depth + 1)).collect::<PyResult<Vec<_>>>()?.into()
    } else {
        let (kind, plain): (String, Bound<'_, PyAny>) =
            helper(value.py(), "classify_attribute", (value,))?.extract()?;
        match &*kind {
            "dtype" => dtype(&plain)?.into(),
            "scalar" => attribute(&plain, depth)?,
            "tensor" => owned(&plain, None)?.value().clone().into(),
            _ => return Err(PyTypeError::new_err(format!("an attribute cannot be {}", value.repr()?))),
        }
    })
}
