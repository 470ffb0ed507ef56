//! `--input`: from files and literals to the inputs of a function.

use std::path::Path;

use chainrt::npy::{self, Contents};
use chainrt::{ByteString, DType, DTypes, Parameter, Signature, Tensor};

use super::{Failure, Outcome, is_standard_stream, literal, read_stdin};

#[derive(clap::Args)]
pub struct Inputs {
    /// X.npy fills the next input; X.npz and X.json fill inputs by name; NAME=X.npy, NAME=[[1,2],[3,4]] and
    /// NAME=@FILE (its bytes, as a string) fill one
    #[arg(short, long, value_name = "INPUT")]
    input: Vec<String>,
    /// Convert arrays to the dtypes that the function needs
    #[arg(long)]
    cast: bool,
}

/// The inputs of a function, as far as they have been given.
struct Slots<'a> {
    function: &'a Signature,
    tensors: Vec<Option<Tensor>>,
    may_cast: bool,
}

impl Inputs {
    pub(super) fn are_given(&self) -> bool {
        !self.input.is_empty()
    }

    pub(super) fn read(&self, function: &Signature) -> Outcome<Vec<Tensor>> {
        self.fill(function)?.finish("--input NAME=...")
    }

    /// An input that is not given gets random values, in the shape that `shapes` or the function states.
    pub(super) fn read_or_make_up(&self, function: &Signature, shapes: &[String]) -> Outcome<Vec<Tensor>> {
        let mut slots = self.fill(function)?;
        for spec in shapes {
            let malformed = || Failure::Usage(format!("--shape {spec}: expected NAME=1x224x224x3"));
            let (name, sizes) = spec.rsplit_once('=').ok_or_else(malformed)?;
            let shape: Vec<usize> =
                sizes.split_terminator('x').map(str::parse).collect::<Result<_, _>>().map_err(|_| malformed())?;
            let index = slots.index_of(name)?;
            slots.set(index, random(&function.inputs()[index], &shape)?)?;
        }
        for (index, parameter) in function.inputs().iter().enumerate() {
            let stated =
                parameter.ty().and_then(|ty| ty.dims()?.iter().map(|dim| dim.get()).collect::<Option<Vec<_>>>());
            if let (None, Some(shape)) = (&slots.tensors[index], stated) {
                slots.set(index, random(parameter, &shape)?)?;
            }
        }
        slots.finish("--input NAME=..., or --shape NAME=... for random values")
    }

    /// What is given by name is placed first, so that a bare array fills the next input that is left.
    fn fill<'a>(&self, function: &'a Signature) -> Outcome<Slots<'a>> {
        let mut slots = Slots { function, tensors: vec![None; function.inputs().len()], may_cast: self.cast };
        let (mut unnamed, mut archives) = (Vec::new(), Vec::new());
        for spec in &self.input {
            match spec.split_once('=') {
                // A file's name may have an `=` in it too.
                Some((name, value)) if slots.index_of(name).is_ok() || !Path::new(spec).exists() => {
                    slots.set_from_text(name, value)?
                }
                _ if spec.to_lowercase().ends_with(".json") => slots.set_from_json(spec)?,
                _ => match read_arrays(Path::new(spec))? {
                    Contents::Array(tensor) => unnamed.push((spec, tensor)),
                    Contents::Archive(arrays) => archives.push((spec, arrays)),
                },
            }
        }
        for (file, arrays) in archives {
            slots.set_from_archive(file, &arrays)?;
        }
        for (file, tensor) in unnamed {
            let next = slots.tensors.iter().position(Option::is_none);
            slots.set(
                next.ok_or_else(|| Failure::Input(format!("no input is left for {file}: {}", slots.describe())))?,
                tensor,
            )?;
        }
        Ok(slots)
    }
}

pub(super) fn read_arrays(path: &Path) -> Outcome<Contents> {
    Ok(if is_standard_stream(path) { npy::from_bytes("<stdin>", &read_stdin()?) } else { npy::read(path) }?)
}

fn read_bytes(path: &str) -> Outcome<Vec<u8>> {
    if path == "-" {
        read_stdin()
    } else {
        std::fs::read(path).map_err(|error| Failure::Input(format!("cannot read {path}: {error}")))
    }
}

impl Slots<'_> {
    fn describe(&self) -> String {
        format!("the entry is {}", self.function)
    }

    fn index_of(&self, name: &str) -> Outcome<usize> {
        let found = self.function.inputs().iter().position(|input| input.name() == name);
        found.ok_or_else(|| Failure::Input(format!("there is no input '{name}': {}", self.describe())))
    }

    fn dtype(&self, index: usize) -> Option<DType> {
        self.function.inputs()[index].ty().map(|ty| ty.dtype())
    }

    fn set(&mut self, index: usize, mut tensor: Tensor) -> Outcome {
        let name = self.function.inputs()[index].name();
        if let Some(wanted) = self.dtype(index).filter(|&wanted| wanted != tensor.dtype()) {
            if !self.may_cast {
                return Err(Failure::Input(format!(
                    "the input '{name}' must be {wanted}, but is {}; --cast converts it",
                    tensor.dtype()
                )));
            }
            tensor = tensor.cast(wanted).map_err(|error| Failure::Input(format!("the input '{name}': {error}")))?;
        }
        match self.tensors[index].replace(tensor) {
            Some(_) => Err(Failure::Input(format!("the input '{name}' is given twice"))),
            None => Ok(()),
        }
    }

    fn set_from_text(&mut self, name: &str, value: &str) -> Outcome {
        let index = self.index_of(name)?;
        let is_file =
            value == "-" || [".npy", ".npz"].iter().any(|extension| value.to_lowercase().ends_with(extension));
        let tensor = match value.strip_prefix('@') {
            Some(file) => Tensor::scalar(ByteString::from(read_bytes(file)?)),
            None if is_file => match read_arrays(Path::new(value))? {
                Contents::Array(tensor) => tensor,
                Contents::Archive(arrays) => {
                    let found = arrays.iter().find(|array| array.0 == name || arrays.len() == 1);
                    found.ok_or_else(|| Failure::Input(format!("{value} has no array '{name}'")))?.1.clone()
                }
            },
            None => literal::parse(value, self.dtype(index))
                .map_err(|reason| Failure::Input(format!("the input '{name}': {reason}")))?,
        };
        self.set(index, tensor)
    }

    fn set_from_json(&mut self, file: &str) -> Outcome {
        let wrong = |reason: String| Failure::Input(format!("{file}: {reason}"));
        let text = String::from_utf8(read_bytes(file)?).map_err(|_| wrong("the file is not UTF-8 text".to_owned()))?;
        let serde_json::Value::Object(values) = literal::json(&text).map_err(wrong)? else {
            return Err(wrong("expected an object with a value for each input".to_owned()));
        };
        for (name, value) in &values {
            let index = self.index_of(name)?;
            self.set(
                index,
                literal::tensor(value, self.dtype(index)).map_err(|reason| wrong(format!("'{name}': {reason}")))?,
            )?;
        }
        Ok(())
    }

    /// An input that is given by name keeps that value, and keys that name no input are passed over.
    fn set_from_archive(&mut self, file: &str, arrays: &[(String, Tensor)]) -> Outcome {
        let (inputs, mut is_used) = (self.function.inputs(), false);
        for (index, input) in inputs.iter().enumerate() {
            let find = |key: &str| arrays.iter().find(|array| array.0 == key);
            if let Some((_, tensor)) = find(input.name()).or_else(|| find(&format!("arr_{index}"))) {
                is_used = true;
                if self.tensors[index].is_none() {
                    self.set(index, tensor.clone())?;
                }
            }
        }
        if is_used || inputs.is_empty() {
            return Ok(());
        }
        Err(Failure::Input(format!(
            "{file} has the keys {:?}, but {}",
            arrays.iter().map(|array| &array.0).collect::<Vec<_>>(),
            self.describe()
        )))
    }

    fn finish(self, remedy: &str) -> Outcome<Vec<Tensor>> {
        let missing: Vec<_> = self
            .function
            .inputs()
            .iter()
            .zip(&self.tensors)
            .filter(|slot| slot.1.is_none())
            .map(|slot| slot.0.name())
            .collect();
        if !missing.is_empty() {
            return Err(Failure::Input(format!(
                "@{} still needs the inputs {missing:?}; use {remedy}", self.function
            )));
        }
        Ok(self.tensors.into_iter().flatten().collect())
    }
}

/// Floats are in `[0, 1)`. Integers are 0 or 1, which are valid as ids and as masks.
fn random(parameter: &Parameter, shape: &[usize]) -> Outcome<Tensor> {
    let dtype = parameter.ty().map_or(DType::F32, |ty| ty.dtype());
    let mut rng = fastrand::Rng::with_seed(1);
    if dtype == DType::String {
        let mut tensor = Tensor::zeros(dtype, shape)?;
        tensor
            .as_mut_slice()
            .into_iter()
            .flatten()
            .for_each(|word| *word = ByteString::from(rng.u32(..).to_string().into_bytes()));
        return Ok(tensor);
    }
    let mut tensor = Tensor::zeros(DType::F32, shape)?;
    let is_whole = DTypes::INTEGERS.or(DTypes::BOOL).contains(dtype);
    tensor
        .as_mut_slice()
        .into_iter()
        .flatten()
        .for_each(|value| *value = if is_whole { rng.f32().round() } else { rng.f32() });
    Ok(tensor.cast(dtype)?)
}
