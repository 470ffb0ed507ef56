//! Quantization: a pass that gives a program's layers narrow weights, and the search for those that must keep theirs.

mod constants;
mod edit;
mod gelu;
mod layers;
mod observer;
mod report;
mod trial;
mod weights;

use std::str::FromStr;

use chainrt_core::error::{Error, Result};
use chainrt_dialect::names::place_name;

use crate::{Module, Program, RunOptions, SessionOptions, Tensor};
use layers::Survey;
use trial::Trials;

pub use report::QuantizeReport;

/// Each layer is tried alone on this many samples at most, since that runs the program once for each.
const MAX_RANKING_SAMPLES: usize = 4;

/// The numbers that a quantized layer multiplies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// 8-bit integers, with a scale for each filter.
    #[default]
    Int8,
    /// `bf16`, with sums in `f32`.
    Bf16,
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "int8" => Ok(Self::Int8),
            "bf16" => Ok(Self::Bf16),
            _ => Err(Error::Invalid(format!("the precision is {name:?}, but must be int8 or bf16"))),
        }
    }
}

/// How [`Program::quantized`] works.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct QuantizeOptions {
    /// What the layers multiply.
    pub precision: Precision,
    /// The function that takes the samples, if not the default entry.
    pub entry: Option<String>,
    /// Typical inputs, each with a tensor for each parameter. They fix the scales of convolutions, and measure the error.
    pub samples: Vec<Vec<Tensor>>,
    /// The most error that any output may have on any sample. The layers that cause most keep `f32` until it is met.
    pub max_error: Option<f64>,
    /// The options of the sessions that run the samples.
    pub session: SessionOptions,
    /// The options of each call on a sample.
    pub run: RunOptions,
}

impl Program {
    /// A program whose matmuls, convolutions and embeddings have narrow weights, and what that has changed.
    ///
    /// ```
    /// use chainrt::{Program, QuantizeOptions};
    ///
    /// let (small, report) = Program::load("examples/digits/model.mlir")?.quantized(&QuantizeOptions::default())?;
    /// assert!(report.quantized > 0 && small.module().to_string().contains("chainrt.QuantizedMatMul"));
    /// # Ok::<(), chainrt::Error>(())
    /// ```
    pub fn quantized(&self, options: &QuantizeOptions) -> Result<(Self, QuantizeReport)> {
        if options.max_error.is_some() && options.samples.is_empty() {
            return Err(Error::Invalid("a most error can be met only with samples to measure it on".to_owned()));
        }
        if let Some(error) = options.max_error.filter(|error| error.is_nan() || *error < 0.0) {
            return Err(Error::Invalid(format!("the most error is {error}, but must be at least 0")));
        }
        let mut base = Module::clone(&self.module);
        let mut survey = Survey::of(&mut base.ir, &self.options.kernels, options.precision);
        let mut chosen: Vec<usize> = (0..survey.layers.len()).collect();
        let mut report = QuantizeReport::default();
        if !options.samples.is_empty() {
            let trials = Trials::new(self, options)?;
            if options.precision == Precision::Int8 {
                trials.calibrate(&base, &mut survey)?;
            }
            let errors =
                |chosen: &[usize], samples: usize| trials.errors(edit::quantized(&base, &survey, chosen), samples);
            let worst = |errors: Vec<(String, f64)>| errors.into_iter().map(|output| output.1).fold(0.0, f64::max);
            let alone = chosen.iter().map(|&layer| errors(&[layer], MAX_RANKING_SAMPLES).map(worst));
            let alone: Vec<f64> = alone.collect::<Result<_>>()?;
            chosen.sort_by(|&a, &b| alone[b].total_cmp(&alone[a]));
            let describe = |&layer: &usize| (place_name(&base.ir, survey.layers[layer].op), alone[layer]);
            report.layer_errors = chosen.iter().map(describe).collect();
            if let Some(most) = options.max_error {
                report.kept = fewest(chosen.len(), |kept| Ok(worst(errors(&chosen[kept..], usize::MAX)?) <= most))?;
                chosen.drain(..report.kept);
            }
            report.output_errors = errors(&chosen, usize::MAX)?;
        }
        report.quantized = chosen.len();
        Ok((Self::new(edit::quantized(&base, &survey, &chosen), &self.options)?, report))
    }
}

/// A count up to `all` that is enough, with the one below it not enough. `all` is taken to be.
fn fewest(all: usize, mut is_enough: impl FnMut(usize) -> Result<bool>) -> Result<usize> {
    let (mut low, mut high) = (0, all);
    while low < high {
        // Most programs need none.
        let middle = if low == 0 { 0 } else { low.midpoint(high) };
        if is_enough(middle)? { high = middle } else { low = middle + 1 }
    }
    Ok(high)
}
