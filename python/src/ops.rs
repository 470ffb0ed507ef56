//! Calling any op by name.

use chainrt::DType;
use chainrt::eager::{self, EagerTensor, Op};
use chainrt::kernel::{Attrs, Kernels};
use pyo3::exceptions::{PyTypeError, PyUserWarning};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::convert;
use crate::errors::OrRaise;
use crate::interrupt::interruptibly;
use crate::tensor::Tensor;

type Any<'py> = Bound<'py, PyAny>;

/// Getting the GIL back can take milliseconds, so a small op keeps it.
pub fn run(py: Python<'_>, op: &Op, inputs: &[EagerTensor]) -> PyResult<Vec<EagerTensor>> {
    const SMALL: usize = 4096;
    let inputs: Vec<&EagerTensor> = inputs.iter().collect();
    if op.def().may_wait() {
        interruptibly(py, |cancellation| op.call_with(&inputs, cancellation))
    } else if inputs.iter().any(|input| input.value().len() > SMALL) {
        py.detach(|| op.call(&inputs)).or_raise(py)
    } else {
        op.call(&inputs).or_raise(py)
    }
}

/// Keywords that name operands are those; all others are attributes.
#[pyfunction]
#[pyo3(signature = (name, /, *given, **keywords))]
pub fn call_op<'py>(
    name: &str,
    given: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Any<'py>> {
    let (py, mut given, mut attrs) = (given.py(), given.iter().collect::<Vec<_>>(), Attrs::new());
    let declared = Kernels::built_in().get(name).map_or(&[][..], |def| def.operands());
    if let Some(keywords) = keywords {
        for input in declared.iter().skip(given.len()) {
            let missing = || PyTypeError::new_err(format!("{name} needs the operand '{}'", input.name()));
            given.push(keywords.get_item(input.name())?.ok_or_else(missing)?);
            keywords.del_item(input.name())?;
        }
        for (key, value) in keywords.iter().filter(|entry| !entry.1.is_none()) {
            attrs = attrs.with(&key.extract::<String>()?, convert::attribute(&value, 0)?);
        }
    }
    let list = declared.iter().position(|input| input.is_list());
    // Where TensorFlow has several lists, a kernel here has one. A list of numbers among them is a single operand.
    let places = list.map_or(0..0, |list| list..(list + given.len() + 1).saturating_sub(declared.len()));
    for place in places.clone().rev() {
        let holds_tensors =
            |list: &Any<'_>| list.get_item(0).is_ok_and(|first| first.hasattr("shape").unwrap_or(false));
        if convert::is_sequence(&given[place]) && (places.len() == 1 || holds_tensors(&given[place])) {
            let items = given[place].try_iter()?.collect::<PyResult<Vec<_>>>()?;
            given.splice(place..=place, items);
        }
    }
    let op = Op::new(name, &attrs).or_raise(py)?;
    // Those that begin with a capital, such as T and N, only repeat what the operands show.
    for unread in attrs.unread().filter(|it| it.starts_with(char::is_lowercase) && *it != "name") {
        let message = format!("{name} ignores the attribute '{unread}'");
        crate::calls::call(&py.import("warnings")?.getattr("warn")?, (message, py.get_type::<PyUserWarning>()))?;
    }
    let mut results: Vec<Tensor> = run(py, &op, &operands(&op, &given)?)?.into_iter().map(Tensor::from).collect();
    match results.len() {
        0 => Ok(py.None().into_bound(py)),
        1 => Ok(Bound::new(py, results.remove(0))?.into_any()),
        _ => results.into_pyobject(py),
    }
}

/// Literals come last, and take the dtypes that the op and the other operands ask for.
fn operands(op: &Op, given: &[Any<'_>]) -> PyResult<Vec<EagerTensor>> {
    let (mut operands, mut dtypes) = (vec![None; given.len()], vec![None; given.len()]);
    for are_literals in [false, true] {
        for (index, value) in given.iter().enumerate().filter(|it| convert::is_literal(it.1) == are_literals) {
            let wanted = op.operand_dtype(index, &dtypes);
            let variable = value.cast::<Tensor>().ok().and_then(|tensor| tensor.get().variable());
            let operand = match variable.filter(|_| wanted == Some(DType::Resource)) {
                Some(variable) => variable.access().clone(),
                None => convert::owned(value, wanted)?,
            };
            (dtypes[index], operands[index]) = (Some(operand.value().dtype()), Some(operand));
        }
    }
    Ok(operands.into_iter().flatten().collect())
}

/// Each op's name, operands and summary.
#[pyfunction]
pub fn op_summaries() -> Vec<(&'static str, Vec<&'static str>, &'static str)> {
    let names = |def: &chainrt::kernel::KernelDef| def.operands().iter().map(|input| input.name()).collect();
    Kernels::built_in().iter().map(|def| (def.name(), names(def), def.summary())).collect()
}

/// The ops that have a derivative rule.
#[pyfunction]
pub fn differentiable_ops() -> Vec<&'static str> {
    eager::differentiable_ops()
}
