//! Running the samples, to calibrate a program or to measure how far it is from the original.

use chainrt_core::error::{Error, Result};
use chainrt_kernels::quantized::Affine;

use super::layers::{Kind, Survey};
use super::observer::{Observer, Ranges};
use super::{QuantizeOptions, edit};
use crate::{DType, DTypes, LoadOptions, Module, Program, Session, Signature, Tensor};

pub(super) struct Trials<'a> {
    entry: &'a Signature,
    options: &'a QuantizeOptions,
    load: LoadOptions,
    /// What the original program gives for each sample.
    expected: Vec<Vec<Tensor>>,
}

impl<'a> Trials<'a> {
    pub fn new(program: &'a Program, options: &'a QuantizeOptions) -> Result<Self> {
        let entry = match &options.entry {
            Some(name) => program.function(name)?,
            None => program.default_entry().ok_or_else(|| {
                Error::Invalid(
                    "the program has several entries, so the one that takes the samples must be named".into(),
                )
            })?,
        };
        let mut load = LoadOptions::clone(&program.options);
        load.kernels.register::<Observer>();
        let mut trials = Self { entry, options, load, expected: Vec::new() };
        let session = Session::with_options(program, &options.session)?;
        trials.expected = trials.run(&session).collect::<Result<_>>()?;
        Ok(trials)
    }

    fn start(&self, module: Module) -> Result<Session> {
        Session::with_options(&Program::new(module, &self.load)?, &self.options.session)
    }

    fn run(&self, session: &Session) -> impl Iterator<Item = Result<Vec<Tensor>>> {
        let QuantizeOptions { samples, run, .. } = self.options;
        samples.iter().zip(1..).map(move |(sample, number)| {
            session.call_with(self.entry.name(), sample.iter().cloned(), run).map_err(|error| match error {
                Error::Cancelled => error,
                _ => Error::Invalid(format!("in sample {number} of {}: {error}", samples.len())),
            })
        })
    }

    /// Fixes the scale of each convolution that the samples reach. A matmul's rows are as cheap to measure at run time
    /// as to quantize, and one scale for all of them would be far less accurate.
    pub fn calibrate(&self, base: &Module, survey: &mut Survey) -> Result<()> {
        let layers = survey.layers.iter().enumerate();
        let is_open =
            layers.filter(|(_, it)| matches!(it.kind, Kind::Convolution | Kind::Depthwise) && it.affine.is_none());
        let observed: Vec<usize> = is_open.map(|(index, _)| index).collect();
        if observed.is_empty() {
            return Ok(());
        }
        let session = self.start(edit::observed(base, survey, &observed))?;
        self.run(&session).try_for_each(|outputs| outputs.map(drop))?;
        for (&layer, &range) in Ranges::of(&session.state.resources).0.lock().iter() {
            // A value that was always zero says nothing of its range.
            let affine = Some(Affine::covering(range)).filter(|it| range != [0.0; 2] && it.scale <= Affine::MAX_SCALE);
            survey.layers[layer].affine = affine;
        }
        Ok(())
    }

    /// The name of each output, and its worst error on the first `count` samples.
    pub fn errors(&self, module: Module, count: usize) -> Result<Vec<(String, f64)>> {
        let mut worst: Vec<_> = self.entry.outputs().iter().map(|output| (output.name().to_owned(), 0.0)).collect();
        let session = self.start(module)?;
        for (outputs, expected) in self.run(&session).zip(&self.expected).take(count) {
            for ((_, worst), (got, expected)) in worst.iter_mut().zip(outputs?.iter().zip(expected)) {
                *worst = error(got, expected).max(*worst);
            }
        }
        Ok(worst)
    }
}

/// See [`QuantizeReport`](super::QuantizeReport). It is infinite if the shapes, or the values that are not finite, differ.
fn error(got: &Tensor, expected: &Tensor) -> f64 {
    if got.shape() != expected.shape() {
        return f64::INFINITY;
    }
    if let (Some(got), Some(expected)) = (got.as_slice::<crate::ByteString>(), expected.as_slice()) {
        return share_unequal(got, expected);
    }
    let widest = if expected.dtype() == DType::F32 { DType::F32 } else { DType::F64 };
    let (Ok(got_numbers), Ok(expected_numbers)) = (got.cast(widest), expected.cast(widest)) else { return 0.0 };
    match (widest, DTypes::FLOATS.contains(expected.dtype())) {
        (DType::F32, _) => distance::<f32>(got_numbers.values(), expected_numbers.values()),
        (_, true) => distance::<f64>(got_numbers.values(), expected_numbers.values()),
        (_, false) => share_unequal::<f64>(got_numbers.values(), expected_numbers.values()),
    }
}

fn share_unequal<T: PartialEq>(got: &[T], expected: &[T]) -> f64 {
    got.iter().zip(expected).filter(|(got, expected)| got != expected).count() as f64 / got.len().max(1) as f64
}

fn distance<T: Copy + Into<f64>>(got: &[T], expected: &[T]) -> f64 {
    let [mut gap, mut length] = [0.0; 2];
    for (&got, &expected) in got.iter().zip(expected) {
        let (got, expected): (f64, f64) = (got.into(), expected.into());
        if got.is_finite() && expected.is_finite() {
            gap += (got - expected).powi(2);
            length += expected.powi(2);
        } else if got != expected && !(got.is_nan() && expected.is_nan()) {
            return f64::INFINITY;
        }
    }
    if gap == 0.0 { 0.0 } else { (gap / length).sqrt() }
}
