//! How a window moves over images, whatever their size.

use chainrt_kernels::window::Slide;

use super::{Attrs, Dim, KernelResult, bail};

/// The padding along one spatial axis.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Margins {
    /// Enough for one output to each stride, with the odd cell at the end.
    Same,
    /// The cells before and after the input. `VALID` has none.
    Explicit([usize; 2]),
}

/// How a window moves along one spatial axis.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Motion {
    pub stride: usize,
    pub dilation: usize,
    pub padding: Margins,
}

impl Motion {
    /// The motion of a window that visits every cell, and has no padding.
    pub const PLAIN: Self = Self { stride: 1, dilation: 1, padding: Margins::Explicit([0, 0]) };

    /// Reads one axis of an op whose `padding` is `SAME` or `VALID`.
    pub fn new(attrs: &Attrs, stride: usize, dilation: usize) -> KernelResult<Self> {
        let padding =
            attrs.choice("padding", &[("SAME", Margins::Same), ("VALID", Margins::Explicit([0, 0]))], false)?;
        Ok(Self { stride, dilation, padding })
    }

    /// `None` if the window is far wider than the input. One that is less than a stride too wide gives no output.
    pub fn slide(self, input: usize, taps: usize) -> Option<Slide> {
        let Self { stride, dilation, padding } = self;
        let reach = taps.checked_sub(1)?.checked_mul(dilation).filter(|&reach| reach <= isize::MAX as usize / 2)? + 1;
        let (output, before) = match padding {
            Margins::Same => {
                let output = input.div_ceil(stride);
                (output, (output.saturating_sub(1) * stride + reach).saturating_sub(input) / 2)
            }
            Margins::Explicit([before, after]) => {
                let room = input + before + after + stride;
                (room.checked_sub(reach).or((reach - room.min(reach) < stride).then_some(0))? / stride, before)
            }
        };
        Some(Slide { input, output, taps, stride, dilation, before })
    }

    pub fn output(self, input: Dim, taps: Dim) -> KernelResult<Dim> {
        let (Some(input), Some(taps)) = (input.get(), taps.get()) else { return Ok(Dim::UNKNOWN) };
        match self.slide(input, taps) {
            Some(slide) => Ok(slide.output.into()),
            None => bail!("a window of {taps} cells with the dilation {} does not fit the size {input}", self.dilation),
        }
    }
}
