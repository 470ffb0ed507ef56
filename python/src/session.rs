//! What `Program` is built on: a session, its options and its callbacks.

use std::path::PathBuf;
use std::time::Duration;

use chainrt::eager::{self, EagerTensor};
use chainrt::kernel::{KernelError, KernelResult, TensorType};
use chainrt::score::{DecimalMark, Event, ScoreOptions, score};
use chainrt::{
    Code, Device, ImportOptions, Invocation, LoadOptions, Module, Parameter, Program, QuantizeOptions, RunOptions,
    SessionOptions, Signature, Source,
};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyTuple};

use crate::convert;
use crate::errors::OrRaise;
use crate::interrupt::interruptibly;
use crate::tensor::Tensor;

#[pyclass(frozen, module = "chainrt._native")]
pub struct Options(SessionOptions);

#[pymethods]
impl Options {
    /// Each callback takes the inputs, the names of the results' dtypes, and whether its op is eager.
    #[new]
    fn new(
        py: Python<'_>,
        threads: Option<usize>,
        devices: (String, usize),
        allow_network: bool,
        folders: (Option<PathBuf>, Option<PathBuf>),
        callbacks: Vec<(String, Py<PyAny>)>,
    ) -> PyResult<Self> {
        let mut options = SessionOptions::default();
        (options.threads, options.allow_network) = (threads, allow_network);
        (options.assets, options.checkpoints) = folders;
        (options.device, options.cpu_devices) = (devices.0.parse().or_raise(py)?, Some(devices.1));
        for (token, function) in callbacks {
            options.callbacks.register(&token, move |invocation| invoke(&function, invocation));
        }
        Ok(Self(options))
    }
}

fn invoke(function: &Py<PyAny>, invocation: Invocation) -> KernelResult<Vec<chainrt::Tensor>> {
    let call = |py: Python<'_>| {
        let inputs: Vec<Tensor> = invocation.inputs.into_iter().map(|input| EagerTensor::from(input).into()).collect();
        let dtypes: Vec<_> = invocation.result_dtypes.iter().map(|dtype| dtype.name()).collect();
        let outcome = crate::calls::call(function.bind(py), (inputs, dtypes, invocation.is_eager))?;
        if let Ok(failure) = outcome.cast::<PyTuple>() {
            let (code, message, traceback): (i32, String, String) = failure.extract()?;
            let code = Code::from_number(code).unwrap_or(Code::Unknown);
            return Ok(Err(KernelError::new(message).with_code(code).with_details(traceback)));
        }
        let results = outcome.try_iter()?.map(|result| Ok(convert::owned(&result?, None)?.value().clone()));
        results.collect::<PyResult<_>>().map(Ok)
    };
    Python::try_attach(|py| call(py).unwrap_or_else(|error| Err(KernelError::new(error.to_string()))))
        .unwrap_or_else(|| Err(KernelError::new("Python is shutting down").with_code(Code::Cancelled)))
}

#[pyfunction]
pub fn configure(py: Python<'_>, options: &Options) -> PyResult<()> {
    eager::configure(&options.0).or_raise(py)
}

#[pyclass(frozen, module = "chainrt._native")]
pub struct Session {
    session: chainrt::Session,
    default_entry: Option<String>,
    device: Device,
    timeout: Option<Duration>,
}

/// The columns that fill each input.
type Columns = Vec<(String, Vec<String>)>;

/// The text and the fields of a [`chainrt::QuantizeReport`].
type Report = (String, usize, usize, Vec<(String, f64)>, Vec<(String, f64)>);

/// A name, and if they are known, a dtype and sizes.
type Described = (String, Option<&'static str>, Option<Vec<Option<usize>>>);

fn describe(parameters: &[Parameter]) -> Vec<Described> {
    let sizes = |ty: &TensorType| Some(ty.dims()?.iter().map(|dim| dim.get()).collect());
    let describe =
        |it: &Parameter| (it.name().to_owned(), it.ty().map(|ty| ty.dtype().name()), it.ty().and_then(sizes));
    parameters.iter().map(describe).collect()
}

#[pymethods]
impl Session {
    /// `source` is a path, and its content unless that is to be read. `graph` is the tags, inputs and outputs of a model.
    #[new]
    fn new(
        py: Python<'_>,
        source: (PathBuf, Option<Bound<'_, PyBytes>>),
        graph: (Vec<String>, Vec<String>, Vec<String>),
        optimize: bool,
        options: &Options,
        timeout: Option<f64>,
    ) -> PyResult<Self> {
        let timeout = timeout.map(Duration::try_from_secs_f64).transpose();
        let timeout = timeout.map_err(|error| PyValueError::new_err(format!("the timeout is wrong: {error}")))?;
        let (mut import, mut load, mut options) = (ImportOptions::default(), LoadOptions::default(), options.0.clone());
        ((import.tags, import.inputs, import.outputs), load.as_written) = (graph, !optimize);
        let (name, content) = (source.0, source.1.map(|content| content.as_bytes().to_vec()));
        let session = interruptibly(py, |cancellation| {
            let source =
                content.map_or_else(|| Source::read(&name), |it| Source::from_bytes(name.to_string_lossy(), it))?;
            (options.initialization.cancellation, options.initialization.timeout) =
                (Some(cancellation.clone()), timeout);
            chainrt::Session::with_options(&Program::new(Module::import(source, &import)?, &load)?, &options)
        })?;
        let default_entry = session.program().default_entry().map(|entry| entry.name().to_owned());
        Ok(Self { session, default_entry, device: options.device, timeout })
    }

    fn entries(&self) -> Vec<(String, Vec<Described>, Vec<Described>)> {
        let entries = self.session.program().entries().into_iter();
        entries.map(|entry| (entry.name().to_owned(), describe(entry.inputs()), describe(entry.outputs()))).collect()
    }

    fn run<'py>(
        &self,
        entry: Option<&str>,
        given: &Bound<'py, PyTuple>,
        named: &Bound<'py, PyDict>,
        cast: bool,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (py, program) = (given.py(), self.session.program());
        let entry = self.entry_or_default(entry)?;
        let signature = program.function(entry).or_raise(py)?;
        let place = |input: EagerTensor| match input.value().device() {
            Device::HOST if self.device != Device::HOST => input.device_put(self.device).or_raise(py),
            _ => Ok(input),
        };
        let inputs = arrange(signature, given, named, cast)?.into_iter().map(place).collect::<PyResult<Vec<_>>>()?;
        let outputs = interruptibly(py, |cancellation| {
            let mut options = RunOptions::default();
            (options.cancellation, options.timeout) = (Some(cancellation.clone()), self.timeout);
            eager::call_function(&self.session, entry, &inputs.iter().collect::<Vec<_>>(), &options)
        })?;
        let results = PyDict::new(py);
        for (output, value) in signature.outputs().iter().zip(outputs) {
            results.set_item(output.name(), Tensor::from(value))?;
        }
        Ok(results)
    }

    /// `reading` is the kept columns, those of inputs, and the decimal mark. The result is the number of records that are
    /// scored, and a message for each that is skipped.
    fn score(
        &self,
        py: Python<'_>,
        entry: Option<&str>,
        files: (PathBuf, PathBuf),
        reading: (Vec<String>, Columns, Option<String>),
        skip_bad_records: bool,
        batch_size: usize,
    ) -> PyResult<(u64, Vec<String>)> {
        let (entry, mut options, mut skipped) = (self.entry_or_default(entry)?, ScoreOptions::default(), Vec::new());
        options.decimal_mark = match reading.2.as_deref() {
            None => None,
            Some("point") => Some(DecimalMark::Point),
            Some("comma") => Some(DecimalMark::Comma),
            Some(other) => return Err(PyValueError::new_err(format!("decimal is 'point' or 'comma', not {other:?}"))),
        };
        (options.keep, options.columns, options.device) = (reading.0, reading.1, self.device);
        (options.skip_bad_records, options.batch_size) = (skip_bad_records, batch_size);
        let counts = interruptibly(py, |cancellation| {
            (options.run.cancellation, options.run.timeout) = (Some(cancellation.clone()), self.timeout);
            score(&self.session, entry, &files.0, &files.1, &options, &mut |event| {
                if let Event::Skipped(error) = event {
                    skipped.push(error.to_string());
                }
            })
        })?;
        Ok((counts.scored, skipped))
    }

    /// Gives the compiled form of the quantized program, and the report: its text, its counts and its errors.
    fn quantized<'py>(
        &self,
        precision: &str,
        entry: Option<&str>,
        samples: Bound<'py, PyList>,
        max_error: Option<f64>,
        options: &Options,
        cast: bool,
    ) -> PyResult<(Bound<'py, PyBytes>, Report)> {
        let (py, program) = (samples.py(), self.session.program());
        let mut quantize = QuantizeOptions::default();
        quantize.precision = precision.parse().or_raise(py)?;
        quantize.max_error = max_error;
        quantize.session = options.0.clone();
        // The arrays are read where they lie, so they are held until the end.
        let mut held = Vec::new();
        for sample in &samples {
            let signature = program.function(self.entry_or_default(entry)?).or_raise(py)?;
            let inputs = arrange(signature, &PyTuple::empty(py), sample.cast()?, cast)?;
            quantize.entry = Some(signature.name().to_owned());
            quantize.samples.push(inputs.iter().map(|input| input.value().clone()).collect());
            held.push(inputs);
        }
        let (program, report) = interruptibly(py, |cancellation| {
            quantize.run.cancellation = Some(cancellation.clone());
            quantize.run.timeout = self.timeout;
            program.quantized(&quantize)
        })?;
        let report = (report.to_string(), report.quantized, report.kept, report.output_errors, report.layer_errors);
        Ok((compiled(py, &program)?, report))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| chainrt::write_atomically(&path, |out| self.session.program().write_compiled(out))).or_raise(py)
    }

    fn compiled<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        compiled(py, self.session.program())
    }

    fn variables(&self, py: Python<'_>) -> PyResult<Vec<(String, Tensor)>> {
        self.session.variables().map(wrap_all).or_raise(py)
    }

    fn checkpoint(&self, py: Python<'_>) -> PyResult<Vec<(String, Tensor)>> {
        self.session.checkpoint().map(wrap_all).or_raise(py)
    }

    fn set_variables(&self, py: Python<'_>, values: Vec<(String, Bound<'_, Tensor>)>) -> PyResult<()> {
        let values = values.into_iter().map(|(name, value)| Ok((name, value.get().read(py)?.value().clone())));
        self.session.set_variables(values.collect::<PyResult<Vec<_>>>()?).or_raise(py)
    }
}

impl Session {
    fn entry_or_default<'a>(&'a self, entry: Option<&'a str>) -> PyResult<&'a str> {
        entry.or(self.default_entry.as_deref()).ok_or_else(|| {
            let names: Vec<_> = self.session.program().entries().into_iter().map(Signature::name).collect();
            PyTypeError::new_err(format!("name the function to run; the entries are {names:?}"))
        })
    }
}

fn compiled<'py>(py: Python<'py>, program: &Program) -> PyResult<Bound<'py, PyBytes>> {
    let mut bytes = Vec::new();
    py.detach(|| program.write_compiled(&mut bytes))?;
    Ok(PyBytes::new(py, &bytes))
}

fn wrap_all(named: Vec<(String, chainrt::Tensor)>) -> Vec<(String, Tensor)> {
    named.into_iter().map(|(name, value)| (name, EagerTensor::from(value).into())).collect()
}

/// Matches values to inputs, as Python matches arguments to parameters.
fn arrange(
    signature: &Signature,
    given: &Bound<'_, PyTuple>,
    named: &Bound<'_, PyDict>,
    cast: bool,
) -> PyResult<Vec<EagerTensor>> {
    let (inputs, refuse) = (signature.inputs(), |why: String| PyTypeError::new_err(format!("{signature} {why}")));
    if given.len() > inputs.len() {
        return Err(refuse(format!("was given {} inputs", given.len())));
    }
    let mut values: Vec<_> = (0..inputs.len())
        .map(|index| (index < given.len()).then(|| given.get_item(index)).transpose())
        .collect::<PyResult<_>>()?;
    for (name, value) in named {
        let name = name.cast::<PyString>()?.to_str()?;
        let index = inputs
            .iter()
            .position(|input| input.name() == name)
            .ok_or_else(|| refuse(format!("has no input '{name}'")))?;
        if values[index].replace(value).is_some() {
            return Err(refuse(format!("was given '{name}' twice")));
        }
    }
    let convert = |(value, input): (Option<Bound<'_, PyAny>>, &Parameter)| {
        let Some(value) = value else {
            let missing = || refuse(format!("needs the input '{}'", input.name()));
            return input.omitted().map(EagerTensor::from).ok_or_else(missing);
        };
        let wanted = input.ty().map(TensorType::dtype);
        if let Some(wanted) = wanted.filter(|_| cast)
            && value.hasattr("dtype")?
        {
            let given = convert::borrowed(&value, None)?;
            let differs = given.value().dtype() != wanted;
            return if differs {
                given.value().cast(wanted).map(EagerTensor::from).or_raise(value.py())
            } else {
                Ok(given)
            };
        }
        convert::borrowed(&value, wanted)
    };
    values.into_iter().zip(inputs).map(convert).collect()
}
