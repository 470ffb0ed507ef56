//! What quantizing has changed.

use std::fmt;

/// A report prints the errors of this many layers, besides those that keep `f32`.
const SHOWN_LAYERS: usize = 5;

/// What [`Program::quantized`](crate::Program::quantized) has changed. It displays as a few lines of text.
///
/// An error is an output's distance from the original program's, over the length of that, on the worst sample. For an
/// output that is not of floats, it is the share of its elements that differ.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct QuantizeReport {
    /// How many layers have narrow weights. An embedding counts as a layer.
    pub quantized: usize,
    /// How many keep `f32` to meet the most error. They are the first of `layer_errors`.
    pub kept: usize,
    /// The error of each output, if there are samples.
    pub output_errors: Vec<(String, f64)>,
    /// Each layer's name or line, and the worst error when it alone is quantized, from the greatest down.
    pub layer_errors: Vec<(String, f64)>,
}

impl fmt::Display for QuantizeReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.quantized + self.kept {
            0 => write!(
                f,
                "nothing is quantized: no matmul, convolution or embedding has enough constant weights of f32"
            )?,
            all => write!(f, "layers quantized: {} of {all}", self.quantized)?,
        }
        for (output, error) in &self.output_errors {
            write!(f, "\nerror of {}: {error:.4}", output.escape_debug())?;
        }
        if !self.layer_errors.is_empty() {
            write!(f, "\nerror with one layer quantized:")?;
        }
        for (index, (layer, error)) in self.layer_errors.iter().enumerate().take(self.kept + SHOWN_LAYERS) {
            let remark = if index < self.kept { " (keeps f32)" } else { "" };
            write!(f, "\n  {error:.4}  {}{remark}", layer.escape_debug())?;
        }
        Ok(())
    }
}
