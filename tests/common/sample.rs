//! Replays the sample of TensorFlow's answers that `tools/sample.py` made, and then spoils its inputs.

use std::io::Read;
use std::time::Duration;

use chainrt::memory::{Allocator, Block};
use chainrt::npy::{self, Contents};
use chainrt::{
    ByteString, DType, DTypes, Device, LoadOptions, Module, Parameter, ParseOptions, Program, Result, RunOptions,
    Session, SessionOptions, Source, Tensor,
};
use fastrand::Rng;
use half::{bf16, f16};
use num_complex::Complex;
use serde_json::Value as Json;

pub struct Case {
    pub op: String,
    record: Json,
    program: Program,
    inputs: Vec<Tensor>,
    expected: Vec<(String, Tensor)>,
}

fn arrays(bytes: &[u8]) -> Vec<(String, Tensor)> {
    match npy::from_bytes("case", bytes) {
        Ok(Contents::Archive(arrays)) => arrays,
        other => panic!("{other:?}"),
    }
}

/// `CHAINRT_SAMPLE` names another archive, for trying new cases.
pub fn cases() -> Vec<Case> {
    let committed = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/tensorflow_answers.zip");
    let path = std::env::var_os("CHAINRT_SAMPLE").unwrap_or(committed.into());
    let mut archive = zip::ZipArchive::new(std::fs::File::open(path).unwrap()).unwrap();
    let mut options = LoadOptions::default();
    options.kernels.check_shape_rules();
    let mut cases = Vec::new();
    for index in 0..archive.len() {
        let (mut entry, mut content) = (archive.by_index(index).unwrap(), Vec::new());
        entry.read_to_end(&mut content).unwrap();
        let (op, (records, mut rest)) =
            (entry.name().unwrap().into_owned(), content.split_at(memchr::memchr(b'\n', &content).unwrap() + 1));
        for record in serde_json::from_slice::<Vec<Json>>(records).unwrap() {
            let sizes = record["sizes"].as_array().unwrap().iter().map(|size| size.as_u64().unwrap() as usize);
            let files: Vec<&[u8]> = sizes.map(|size| rest.split_off(..size).unwrap()).collect();
            let source = Source::from_bytes(&op, files[0].to_vec()).unwrap();
            let program = Program::new(Module::parse(source, &ParseOptions::default()).unwrap(), &options).unwrap();
            let given = arrays(files[1]);
            let input = |input: &Parameter| given.iter().find(|array| array.0 == input.name()).unwrap().1.clone();
            let inputs = program.function("main").unwrap().inputs().iter().map(input).collect();
            cases.push(Case {
                op: op.clone(),
                record,
                program,
                inputs,
                expected: files.get(2).map(|file| arrays(file)).unwrap_or_default(),
            });
        }
    }
    cases
}

/// Gives dirty memory, so that an element that a kernel forgets to write shows; and little, so that spoiled sizes
/// fail soon.
struct Dirty;

impl Allocator for Dirty {
    fn name(&self) -> &str {
        "dirty"
    }

    fn allocate(&self, bytes: usize) -> Option<Block> {
        let mut block = Block::zeroed(Some(bytes).filter(|&bytes| bytes <= 1 << 20)?)?;
        block.fill(0x7B);
        Some(block)
    }
}

impl Case {
    #[allow(clippy::field_reassign_with_default, reason = "outside the library, options have no literals")]
    fn run(&self, inputs: Vec<Tensor>, device: Device) -> Result<Vec<Tensor>> {
        let mut options = SessionOptions::default();
        (options.device, options.cpu_devices, options.threads) = (device, Some(2), Some(1));
        options.allocator = Some(std::sync::Arc::new(Dirty));
        let session = Session::with_options(&self.program, options.print_to(std::io::sink()).log_to(std::io::sink()))?;
        let inputs = inputs.iter().map(|input| input.device_put(device)).collect::<Result<Vec<_>>>()?;
        let mut options = RunOptions::default();
        options.timeout = Some(Duration::from_secs(60));
        session.call_with("main", inputs, &options)?.iter().map(Tensor::device_get).collect()
    }

    fn problem(&self, device: Device) -> Option<String> {
        let (outputs, blamed) = (self.run(self.inputs.clone(), device), self.record["raises"].as_str().unwrap());
        match (outputs, blamed) {
            (Ok(outputs), "") => {
                self.program.function("main").unwrap().outputs().iter().zip(outputs).find_map(|(output, found)| {
                    let wanted = &self.expected.iter().find(|array| array.0 == output.name()).unwrap().1;
                    (!agrees(&found, wanted, &self.record["bounds"][output.name()]))
                        .then(|| format!("got {found:?}, want {wanted:?}"))
                })
            }
            (Ok(_), _) => Some("TensorFlow refuses it".to_owned()),
            (Err(error), _) => {
                let names_the_op =
                    error.diagnostics().is_some_and(|all| all.iter().any(|found| found.message().contains(blamed)));
                (blamed.is_empty() || !names_the_op || error.to_string().contains("panicked"))
                    .then(|| error.to_string())
            }
        }
    }
}

/// NumPy has no quantized types.
fn as_in_numpy(dtype: DType) -> DType {
    match dtype {
        DType::QInt8 => DType::I8,
        DType::QUInt8 => DType::U8,
        DType::QInt16 => DType::I16,
        DType::QUInt16 => DType::U16,
        DType::QInt32 => DType::I32,
        other => other,
    }
}

fn agrees(found: &Tensor, wanted: &Tensor, bound: &Json) -> bool {
    if (as_in_numpy(found.dtype()), found.shape()) != (wanted.dtype(), wanted.shape()) {
        return false;
    }
    if !DTypes::FLOATS.or(DTypes::COMPLEX).contains(wanted.dtype()) {
        return found.cast(wanted.dtype()).is_ok_and(|found| found == *wanted);
    }
    let [rtol, atol] = ["rtol", "atol"].map(|key| bound[key].as_f64().unwrap());
    let [found, wanted] = [found, wanted].map(|tensor| tensor.cast(DType::Complex128).unwrap());
    found.as_slice::<Complex<f64>>().unwrap().iter().zip(wanted.as_slice::<Complex<f64>>().unwrap()).all(|(a, b)| {
        let has_wrong_sign = bound["signed_zero"] == true && *b == Complex::ZERO && a.re.to_bits() != b.re.to_bits();
        !has_wrong_sign
            && (a == b || (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).norm() <= atol + rtol * b.norm()))
    })
}

pub fn assert_none(problems: impl Iterator<Item = String>) {
    let problems: Vec<String> = problems.collect();
    assert!(problems.is_empty(), "{} problems:\n{}", problems.len(), problems.join("\n"));
}

pub fn assert_all_agree_on(device: Device) {
    let cases = cases();
    assert_none(
        cases.iter().filter_map(|case| Some(format!("{} {}: {}", case.op, case.record["name"], case.problem(device)?))),
    );
}

/// Another shape, with the elements repeated to fill it; or an extreme value in one element.
fn spoil(tensor: &Tensor, rng: &mut Rng) -> Tensor {
    let mut shape = tensor.shape().to_vec();
    let (axis, is_number) = (rng.usize(..=shape.len()), DTypes::REALS.contains(tensor.dtype()) && !tensor.is_empty());
    match rng.u8(..if is_number { 8 } else { 4 }) {
        0 if axis < shape.len() => drop(shape.remove(axis)),
        1 | 2 if axis < shape.len() => {
            shape[axis] = [0, 1, shape[axis] + 1, shape[axis].saturating_sub(1)][rng.usize(..4)]
        }
        0..4 => shape.insert(axis, rng.usize(..3)),
        _ => {
            let extremes = [
                -1.0,
                0.0,
                1.0,
                -7.0,
                77.0,
                2147483647.0,
                -2147483648.0,
                4e18,
                f64::INFINITY,
                f64::NEG_INFINITY,
                f64::NAN,
            ];
            let mut values = tensor.cast(DType::F64).unwrap().as_slice::<f64>().unwrap().to_vec();
            let at = [0, values.len() - 1, rng.usize(..values.len())][rng.usize(..3)];
            values[at] = extremes[rng.usize(..extremes.len())];
            return Tensor::new(&shape, &values).unwrap().cast(tensor.dtype()).unwrap();
        }
    }
    let mut spoiled = Tensor::zeros(tensor.dtype(), &shape).unwrap();
    macro_rules! repeat_as {
        ($($element:ty),*) => {$(
            if let Some((values, slots)) = tensor.as_slice::<$element>().zip(spoiled.as_mut_slice::<$element>()) {
                slots.iter_mut().zip(values.iter().cycle()).for_each(|(slot, value)| slot.clone_from(value));
            }
        )*};
    }
    repeat_as!(f16, bf16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64, bool, Complex<f32>, Complex<f64>, ByteString);
    spoiled
}

/// `CHAINRT_SPOIL_ROUNDS` makes the search longer.
pub fn assert_spoiled_inputs_are_handled_on(device: Device) {
    let rounds = std::env::var("CHAINRT_SPOIL_ROUNDS").map_or(12, |rounds| rounds.parse().unwrap());
    let problem = |case: &Case| {
        (0..rounds).find_map(|seed| {
            let (mut rng, mut inputs) =
                (Rng::with_seed(seed * 1000 + case.inputs[0].len() as u64), case.inputs.clone());
            for _ in 0..rng.usize(1..3) {
                let index = rng.usize(..inputs.len());
                inputs[index] = spoil(&inputs[index], &mut rng);
            }
            let error = case.run(inputs.clone(), device).err()?.to_string();
            let is_our_fault = ["panicked", "shape rule", "not known yet", "timed out", "CUDA_ERROR", "CUBLAS_STATUS"]
                .iter()
                .any(|sign| error.contains(sign));
            is_our_fault.then(|| {
                format!("{} on {inputs:?}", error.lines().next().unwrap_or_default()).chars().take(500).collect()
            })
        })
    };
    assert_none(cases().iter().filter(|case| !case.inputs.is_empty()).filter_map(problem));
}
