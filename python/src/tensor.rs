//! `Tensor` and `Variable`, with their operators.

use std::ffi::c_int;

use chainrt::eager::{self, EagerTensor, Op};
use chainrt::kernel::Attrs;
use chainrt::{ByteString, DType, DTypes};
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use crate::calls::helper;
use crate::errors::OrRaise;
use crate::{buffer, convert, ops};

type Any<'py> = Bound<'py, PyAny>;

/// An array that never changes. `np.asarray` reads it without a copy.
#[pyclass(frozen, subclass, weakref, module = "chainrt")]
pub struct Tensor(Held);

enum Held {
    Value(EagerTensor),
    Variable(eager::Variable),
}

impl From<EagerTensor> for Tensor {
    fn from(tensor: EagerTensor) -> Self {
        Self(Held::Value(tensor))
    }
}

impl Tensor {
    pub fn read(&self, py: Python<'_>) -> PyResult<EagerTensor> {
        match &self.0 {
            Held::Value(tensor) => Ok(tensor.clone()),
            Held::Variable(variable) => variable.read().or_raise(py),
        }
    }

    /// What tapes know it by.
    pub fn identity(&self) -> &EagerTensor {
        match &self.0 {
            Held::Value(tensor) => tensor,
            Held::Variable(variable) => variable.handle(),
        }
    }

    pub fn variable(&self) -> Option<&eager::Variable> {
        if let Held::Variable(variable) = &self.0 { Some(variable) } else { None }
    }

    pub fn element_type(&self) -> DType {
        self.variable().map_or(self.identity().value().dtype(), |variable| variable.ty().dtype())
    }

    fn sizes(&self) -> Vec<usize> {
        match self.variable() {
            Some(variable) => variable.ty().dims().unwrap_or_default().iter().filter_map(|dim| dim.get()).collect(),
            None => self.identity().value().shape().to_vec(),
        }
    }

    fn unary(&self, py: Python<'_>, name: &str) -> PyResult<Self> {
        Self::apply(py, name, &[self.read(py)?])
    }

    /// The two operands of an operator. `other` comes first if `is_reflected`.
    fn operands(&self, other: &Any<'_>, is_reflected: bool) -> PyResult<[EagerTensor; 2]> {
        let mut operands = [self.read(other.py())?, convert::owned(other, Some(self.element_type()))?];
        if is_reflected {
            operands.reverse();
        }
        Ok(operands)
    }

    fn binary(&self, name: &str, other: &Any<'_>, is_reflected: bool) -> PyResult<Self> {
        Self::apply(other.py(), name, &self.operands(other, is_reflected)?)
    }

    /// Python's `/`, which divides integers of one dtype as doubles.
    fn true_divide(&self, other: &Any<'_>, is_reflected: bool) -> PyResult<Self> {
        let py = other.py();
        let mut operands = self.operands(other, is_reflected)?;
        let is_integer = DTypes::INTEGERS.contains(self.element_type());
        if is_integer && operands[0].value().dtype() == operands[1].value().dtype() {
            let to_double = Op::new("Cast", &Attrs::new().with("DstT", DType::F64)).or_raise(py)?;
            for operand in &mut operands {
                *operand = ops::run(py, &to_double, std::slice::from_ref(operand))?.remove(0);
            }
        }
        Self::apply(py, "RealDiv", &operands)
    }

    /// Runs an op that has no attributes and one result.
    fn apply(py: Python<'_>, name: &str, operands: &[EagerTensor]) -> PyResult<Self> {
        Ok(ops::run(py, &Op::new(name, &Attrs::new()).or_raise(py)?, operands)?.remove(0).into())
    }
}

#[pymethods]
impl Tensor {
    /// Makes `array * tensor` the tensor's business.
    #[classattr]
    fn __array_priority__() -> f64 {
        100.0
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.sizes())
    }

    #[getter]
    fn ndim(&self) -> usize {
        self.sizes().len()
    }

    /// NumPy's. That of strings is `object`.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        helper(py, "numpy_dtype", (self.element_type().name(),))
    }

    /// Such as `CPU:0`.
    #[getter]
    fn device(&self) -> String {
        self.identity().value().device().to_string()
    }

    /// A copy that can be written.
    fn numpy<'py>(slf: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        helper(slf.py(), "to_numpy", (slf, slf.py().None(), true))
    }

    #[getter]
    fn _dtype_name(&self) -> &'static str {
        self.element_type().name()
    }

    /// A tensor on the host, and if it has no buffer, its bytes or its strings. A copy is implicit to the guard.
    fn _fetch<'py>(&self, py: Python<'py>) -> PyResult<(Self, Option<Any<'py>>)> {
        let tensor = self.read(py)?.to_host().or_raise(py)?;
        let elements = match (tensor.as_slice::<ByteString>(), tensor.as_bytes()) {
            (Some(texts), _) => {
                Some(texts.iter().map(|text| PyBytes::new(py, text)).collect::<Vec<_>>().into_pyobject(py)?)
            }
            (_, Some(_))
                if DTypes::NUMBERS.or(DTypes::BOOL).contains(tensor.dtype()) && tensor.dtype() != DType::BF16 =>
            {
                None
            }
            (_, Some(bytes)) => Some(PyBytes::new(py, bytes).into_any()),
            _ => return Err(PyTypeError::new_err(format!("a tensor of {} has no elements to read", tensor.dtype()))),
        };
        Ok((EagerTensor::from(tensor).into(), elements))
    }

    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(slf: &Bound<'py, Self>, dtype: Option<Any<'py>>, copy: Option<bool>) -> PyResult<Any<'py>> {
        helper(slf.py(), "to_numpy", (slf, dtype, copy))
    }

    #[pyo3(signature = (**options))]
    fn __dlpack__<'py>(slf: &Bound<'py, Self>, options: Option<Bound<'py, PyDict>>) -> PyResult<Any<'py>> {
        helper(slf.py(), "to_dlpack", (slf, options))
    }

    /// What `__dlpack__` gives is always on the host.
    fn __dlpack_device__(&self) -> (i32, i32) {
        (1, 0)
    }

    unsafe fn __getbuffer__(slf: Bound<'_, Self>, view: *mut pyo3::ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let Held::Value(tensor) = &slf.get().0 else { return Err(PyBufferError::new_err("a variable has no buffer")) };
        // SAFETY: Python gives a view to fill, and the class is frozen, so the tensor stays as and where it is.
        unsafe { buffer::export(slf.clone().into_any(), tensor.value(), view, flags) }
    }

    unsafe fn __releasebuffer__(&self, view: *mut pyo3::ffi::Py_buffer) {
        // SAFETY: Python calls this once for each view that `__getbuffer__` has filled.
        unsafe { buffer::release(view) }
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        helper(slf.py(), "reduce", (slf,))
    }

    fn __repr__(slf: &Bound<'_, Self>) -> PyResult<String> {
        let (tensor, name) = (slf.get().read(slf.py())?, slf.get_type().name()?);
        let place = Some(tensor.value().device()).filter(|&device| device != chainrt::Device::HOST);
        Ok(format!(
            "<{name} {:?}{}>",
            tensor.to_host().or_raise(slf.py())?,
            place.map_or(String::new(), |it| format!(" on {it}"))
        ))
    }

    fn __len__(&self) -> PyResult<usize> {
        self.sizes().first().copied().ok_or_else(|| PyTypeError::new_err("a scalar has no length"))
    }

    fn __getitem__<'py>(slf: &Bound<'py, Self>, index: Any<'py>) -> PyResult<Any<'py>> {
        helper(slf.py(), "subscript", (slf, index))
    }

    fn __iter__<'py>(slf: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        helper(slf.py(), "rows", (slf, slf.len()?))
    }

    /// The only element, as a Python value.
    fn item<'py>(slf: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        Self::__array__(slf, None, None)?.call_method0("item")
    }

    /// The elements as nested lists of Python values.
    fn tolist<'py>(slf: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        Self::__array__(slf, None, None)?.call_method0("tolist")
    }

    fn __bool__(slf: &Bound<'_, Self>) -> PyResult<bool> {
        if slf.get().sizes().iter().product::<usize>() != 1 {
            return Err(PyValueError::new_err("only a tensor of one element is true or false"));
        }
        Self::item(slf)?.is_truthy()
    }

    fn __float__(slf: &Bound<'_, Self>) -> PyResult<f64> {
        Self::item(slf)?.extract()
    }

    fn __int__<'py>(slf: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        Self::item(slf)?.call_method0("__int__")
    }

    fn __index__<'py>(slf: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        Self::__array__(slf, None, None)?.call_method0("__index__")
    }

    fn __hash__(slf: &Bound<'_, Self>) -> usize {
        slf.as_ptr().addr() >> 4
    }

    fn __richcmp__<'py>(&self, other: &Any<'py>, comparison: CompareOp) -> PyResult<Any<'py>> {
        let name = match comparison {
            _ if other.is_none() => return Ok(other.py().NotImplemented().into_bound(other.py())),
            CompareOp::Lt => "Less",
            CompareOp::Le => "LessEqual",
            CompareOp::Eq => "Equal",
            CompareOp::Ne => "NotEqual",
            CompareOp::Gt => "Greater",
            CompareOp::Ge => "GreaterEqual",
        };
        Ok(Bound::new(other.py(), self.binary(name, other, false)?)?.into_any())
    }

    fn __neg__(&self, py: Python<'_>) -> PyResult<Self> {
        self.unary(py, "Neg")
    }

    fn __abs__(&self, py: Python<'_>) -> PyResult<Self> {
        self.unary(py, "Abs")
    }

    fn __invert__(&self, py: Python<'_>) -> PyResult<Self> {
        self.unary(py, if self.element_type() == DType::Bool { "LogicalNot" } else { "Invert" })
    }

    fn __and__(&self, other: &Any<'_>) -> PyResult<Self> {
        self.binary(if self.element_type() == DType::Bool { "LogicalAnd" } else { "BitwiseAnd" }, other, false)
    }

    fn __or__(&self, other: &Any<'_>) -> PyResult<Self> {
        self.binary(if self.element_type() == DType::Bool { "LogicalOr" } else { "BitwiseOr" }, other, false)
    }

    fn __add__(&self, other: &Any<'_>) -> PyResult<Self> {
        self.binary("AddV2", other, false)
    }

    fn __radd__(&self, other: &Any<'_>) -> PyResult<Self> {
        self.binary("AddV2", other, true)
    }

    fn __sub__(&self, other: &Any<'_>) -> PyResult<Self> {
        self.binary("Sub", other, false)
    }

    fn __rsub__(&self, other: &Any<'_>) -> PyResult<Self> {
        self.binary("Sub", other, true)
    }

    fn __mul__(&self, other: &Any<'_>) -> PyResult<Self> {
        self.binary("Mul", other, false)
    }

    fn __rmul__(&self, other: &Any<'_>) -> PyResult<Self> {
        self.binary("Mul", other, true)
    }

    fn __truediv__(&self, other: &Any<'_>) -> PyResult<Self> {
        self.true_divide(other, false)
    }

    fn __rtruediv__(&self, other: &Any<'_>) -> PyResult<Self> {
        self.true_divide(other, true)
    }

    fn __floordiv__(&self, other: &Any<'_>) -> PyResult<Self> {
        self.binary("FloorDiv", other, false)
    }

    fn __rfloordiv__(&self, other: &Any<'_>) -> PyResult<Self> {
        self.binary("FloorDiv", other, true)
    }

    fn __mod__(&self, other: &Any<'_>) -> PyResult<Self> {
        self.binary("FloorMod", other, false)
    }

    fn __rmod__(&self, other: &Any<'_>) -> PyResult<Self> {
        self.binary("FloorMod", other, true)
    }

    fn __matmul__(&self, other: &Any<'_>) -> PyResult<Self> {
        self.binary("BatchMatMulV2", other, false)
    }

    fn __rmatmul__(&self, other: &Any<'_>) -> PyResult<Self> {
        self.binary("BatchMatMulV2", other, true)
    }

    fn __pow__(&self, other: &Any<'_>, _modulus: Option<&Any<'_>>) -> PyResult<Self> {
        self.binary("Pow", other, false)
    }

    fn __rpow__(&self, other: &Any<'_>, _modulus: Option<&Any<'_>>) -> PyResult<Self> {
        self.binary("Pow", other, true)
    }
}

/// The base of `chainrt.Variable`.
#[pyclass(frozen, subclass, extends = Tensor, module = "chainrt._native")]
pub struct Variable(eager::Variable);

/// All clones of a variable share one handle, which stays in place.
pub fn key(variable: &eager::Variable) -> usize {
    std::ptr::from_ref(variable.handle()).addr()
}

impl Variable {
    fn wrap(variable: eager::Variable) -> PyClassInitializer<Self> {
        PyClassInitializer::from(Tensor(Held::Variable(variable.clone()))).add_subclass(Self(variable))
    }

    fn update<'py>(
        slf: Bound<'py, Self>,
        value: &Any<'py>,
        change: fn(&eager::Variable, &EagerTensor) -> chainrt::Result<()>,
    ) -> PyResult<Bound<'py, Self>> {
        let variable = &slf.get().0;
        change(variable, &convert::owned(value, Some(variable.ty().dtype()))?).or_raise(slf.py())?;
        Ok(slf)
    }
}

#[pymethods]
impl Variable {
    #[new]
    #[pyo3(signature = (value, trainable = true, dtype = None))]
    fn new(value: &Any<'_>, trainable: bool, dtype: Option<&Any<'_>>) -> PyResult<PyClassInitializer<Self>> {
        let first = constant(value, dtype)?.identity().value().clone();
        eager::Variable::new(first, trainable).map(Self::wrap).or_raise(value.py())
    }

    /// Tells variables apart.
    #[getter]
    fn _key(&self) -> usize {
        key(&self.0)
    }

    #[getter]
    fn trainable(&self) -> bool {
        self.0.is_trainable()
    }

    /// The variable's current value.
    fn read_value(&self, py: Python<'_>) -> PyResult<Tensor> {
        Ok(self.0.read().or_raise(py)?.into())
    }

    fn assign<'py>(slf: Bound<'py, Self>, value: &Any<'py>) -> PyResult<Bound<'py, Self>> {
        Self::update(slf, value, eager::Variable::assign)
    }

    fn assign_add<'py>(slf: Bound<'py, Self>, delta: &Any<'py>) -> PyResult<Bound<'py, Self>> {
        Self::update(slf, delta, eager::Variable::assign_add)
    }

    fn assign_sub<'py>(slf: Bound<'py, Self>, delta: &Any<'py>) -> PyResult<Bound<'py, Self>> {
        Self::update(slf, delta, eager::Variable::assign_sub)
    }
}

/// A tensor with a copy of an array, a list or a scalar. Python's numbers become `float32` and `int32`.
#[pyfunction]
#[pyo3(signature = (value, dtype = None))]
pub fn constant(value: &Any<'_>, dtype: Option<&Any<'_>>) -> PyResult<Tensor> {
    let wanted = dtype.map(convert::dtype).transpose()?;
    let tensor = convert::owned(value, wanted)?;
    let Some(dtype) = wanted.filter(|&dtype| dtype != tensor.value().dtype()) else { return Ok(tensor.into()) };
    let cast = Op::new("Cast", &Attrs::new().with("DstT", dtype)).or_raise(value.py())?;
    Ok(ops::run(value.py(), &cast, &[tensor])?.remove(0).into())
}

#[pyfunction]
pub fn borrow(array: &Any<'_>) -> PyResult<Tensor> {
    Ok(convert::borrowed(array, None)?.into())
}

/// A tensor on a device such as `"GPU:0"`. To the transfer guard the copy is explicit.
#[pyfunction]
pub fn device_put(value: &Any<'_>, device: &str) -> PyResult<Tensor> {
    let tensor = convert::owned(value, None)?;
    Ok(device.parse().and_then(|device| tensor.device_put(device)).or_raise(value.py())?.into())
}

/// A tensor on the host. To the transfer guard the copy is explicit.
#[pyfunction]
pub fn device_get(value: &Any<'_>) -> PyResult<Tensor> {
    Ok(convert::owned(value, None)?.device_get().or_raise(value.py())?.into())
}
