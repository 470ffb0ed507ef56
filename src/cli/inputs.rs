//! `--input`: from files and literals to the inputs of a function.

use std::path::Path;

use chainrt::npy::{self, Contents};
use chainrt::{ByteString, DType, DTypes, Parameter, Signature, Tensor};

use super::{Failure, Outcome, is_standard_stream, literal, note, read_stdin};

#[derive(clap::Args)]
pub struct Inputs {
    /// Give the function inputs. X.npy fills the next input; X.npz and X.json fill inputs by name; NAME=X.npy,
    /// NAME=[[1,2],[3,4]] and NAME=@FILE (the file's bytes, as a string) fill the input NAME
    #[arg(short, long, value_name = "INPUT")]
    input: Vec<String>,
    /// Convert input arrays to the dtypes that the function needs
    #[arg(long)]
    cast: bool,
}

/// The inputs of a function, as far as they have been given.
struct Slots<'a> {
    function: &'a Signature,
    tensors: Vec<Option<Tensor>>,
    may_cast: bool,
    unused_keys: Vec<UnusedKey>,
}

/// A key of an archive that has filled no input.
struct UnusedKey {
    file: String,
    key: String,
}

impl Inputs {
    pub(super) fn of_file(file: &Path) -> Self {
        Self { input: vec![file.to_string_lossy().into_owned()], cast: false }
    }

    pub(super) fn are_given(&self) -> bool {
        !self.input.is_empty()
    }

    pub(super) fn read(&self, function: &Signature) -> Outcome<Vec<Tensor>> {
        self.fill(function)?.finish("--input NAME=...")
    }

    /// A required input that is not given gets random values, in the shape that `shapes` or the function states.
    pub(super) fn read_or_make_up(&self, function: &Signature, shapes: &[String]) -> Outcome<Vec<Tensor>> {
        let mut slots = self.fill(function)?;
        for spec in shapes {
            let (name, shape) = parse_shape(spec)?;
            let index = slots.index_of(name)?;
            slots.set(index, random(&function.inputs()[index], &shape)?)?;
        }
        for (index, parameter) in function.inputs().iter().enumerate() {
            let stated =
                parameter.ty().and_then(|ty| ty.dims()?.iter().map(|dim| dim.get()).collect::<Option<Vec<_>>>());
            if let (None, Some(shape)) = (&slots.tensors[index], stated)
                && !parameter.is_optional()
            {
                slots.set(index, random(parameter, &shape)?)?;
            }
        }
        slots.finish("--input NAME=..., or --shape NAME=... for random values")
    }

    /// What is given by name is placed first, so that a bare array fills the next input that is left.
    fn fill<'a>(&self, function: &'a Signature) -> Outcome<Slots<'a>> {
        let mut slots = Slots {
            function,
            tensors: vec![None; function.inputs().len()],
            may_cast: self.cast,
            unused_keys: Vec::new(),
        };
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
        // With too few arrays for all the inputs that are left, those that have no default come first.
        let count = unnamed.len();
        let empty_count = slots.left_out().count();
        for (file, tensor) in unnamed {
            let empty = (0..slots.tensors.len()).filter(|&index| slots.tensors[index].is_none());
            let next = empty.min_by_key(|&index| count < empty_count && function.inputs()[index].is_optional());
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
        let position = |name: &str| self.function.inputs().iter().position(|input| input.name() == name);
        let found = position(name).or_else(|| position(name.strip_suffix(":0")?));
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
            Some(file) => {
                // An input that takes a batch of files gets a batch of one.
                let rank = self.function.inputs()[index].ty().and_then(|ty| ty.dims()).map_or(0, <[_]>::len);
                Tensor::new(&vec![1; rank], &[ByteString::from(read_bytes(file)?)])?
            }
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

    /// An input that is given by name keeps that value.
    fn set_from_archive(&mut self, file: &str, arrays: &[(String, Tensor)]) -> Outcome {
        let inputs = self.function.inputs();
        let mut unused: Vec<&str> = arrays.iter().map(|array| array.0.as_str()).collect();
        for (index, input) in inputs.iter().enumerate() {
            let keys = [input.name().to_owned(), format!("{}:0", input.name()), format!("arr_{index}")];
            if let Some((key, tensor)) = keys.iter().find_map(|key| arrays.iter().find(|array| array.0 == *key)) {
                unused.retain(|other| other != key);
                if self.tensors[index].is_none() {
                    self.set(index, tensor.clone())?;
                }
            }
        }
        if unused.len() == arrays.len() && !inputs.is_empty() {
            return Err(Failure::Input(format!("{file} has the keys {unused:?}, but {}", self.describe())));
        }
        self.unused_keys.extend(unused.into_iter().map(|key| UnusedKey { file: file.to_owned(), key: key.to_owned() }));
        Ok(())
    }

    /// An archive may hold more than inputs, such as labels, so a key that names no input is only worth a warning.
    /// It is an error if it is nearly the name of an input that has no value, and would silently get its default.
    fn report_unused_keys(&self) -> Outcome {
        const MAX_TYPOS: usize = 2;
        for UnusedKey { file, key } in &self.unused_keys {
            let is_meant = |input: &&Parameter| {
                let typos = strsim::osa_distance(&key.to_lowercase(), &input.name().to_lowercase());
                typos <= MAX_TYPOS && 2 * typos < input.name().len()
            };
            if let Some(input) = self.left_out().find(is_meant) {
                let name = input.name();
                return Err(Failure::Input(format!("{file}: the key {key:?} names no input; did you mean {name:?}?")));
            }
        }
        for keys in self.unused_keys.chunk_by(|a, b| a.file == b.file) {
            let names: Vec<_> = keys.iter().map(|unused| &unused.key).collect();
            note(format_args!("{}: warning: the keys {names:?} fill no input; {}", keys[0].file, self.describe()));
        }
        Ok(())
    }

    fn left_out(&self) -> impl Iterator<Item = &Parameter> {
        self.function.inputs().iter().zip(&self.tensors).filter(|slot| slot.1.is_none()).map(|slot| slot.0)
    }

    fn finish(self, remedy: &str) -> Outcome<Vec<Tensor>> {
        self.report_unused_keys()?;
        let missing: Vec<_> = self.left_out().filter(|input| !input.is_optional()).map(Parameter::name).collect();
        if !missing.is_empty() {
            return Err(Failure::Input(format!("@{} still needs the inputs {missing:?}; use {remedy}", self.function)));
        }
        let slots = self.tensors.into_iter().zip(self.function.inputs());
        Ok(slots.filter_map(|(given, input)| given.or_else(|| input.omitted())).collect())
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

/// The name and the sizes in the value of a `--shape`.
pub(super) fn parse_shape(spec: &str) -> Outcome<(&str, Vec<usize>)> {
    let malformed = || Failure::Usage(format!("--shape {spec}: expected NAME=1x224x224x3"));
    let (name, sizes) = spec.rsplit_once('=').ok_or_else(malformed)?;
    let sizes = sizes.split('x').filter(|_| !sizes.is_empty());
    Ok((name, sizes.map(str::parse).collect::<Result<_, _>>().map_err(|_| malformed())?))
}
