//! Matrix products and convolutions on 8-bit integers or narrow floats, with the epilogues of the `f32` kernels.
//!
//! Nothing saturates, so a sum of integers is the same on every processor, and so is the float that is made of it.

mod affine;
mod bands;
mod dot;
mod narrow;
mod operand;
mod outliers;
mod pack;
mod pool;
mod schedule;
mod sums;
mod tile;

pub use affine::Affine;
pub use narrow::{Grid, Storage};
pub use operand::round_to_bf16;
pub use pack::{Filters, Format};
pub use pool::maxima;

use crate::Cpu;
use crate::formula::Formula;
use crate::gemm::ColumnOps;
use crate::window::Window;
use tile::Sink;

/// The most products in one sum, which then fits an `i32`.
pub const MAX_DEPTH: usize = 1 << 15;

/// Where the scale and the zero point of activations come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scaling {
    Fixed(Affine),
    /// Each pixel's own range, which needs a window of one tap. A row of a matrix is a pixel. Unless the channels are in
    /// groups, a few outliers are left out of the range, and become larger integers.
    PerPixel,
    PerImage,
}

/// The images of a layer, in NHWC.
#[derive(Clone, Copy)]
pub enum Images<'a> {
    /// Floats that are quantized first.
    Scaled(&'a [f32], Scaling),
    Quantized(&'a [u8], Affine),
    /// Integers that stand for themselves.
    Signed(&'a [i8]),
    /// Floats that are rounded to `bf16` first.
    Rounded(&'a [f32]),
    /// Floats as they are, for [`Format::Widened`].
    Floats(&'a [f32]),
}

/// One term for each element of a result.
#[derive(Clone, Copy)]
pub enum Residual<'a> {
    Floats(&'a [f32]),
    Quantized(&'a [u8], Affine),
}

/// What is done to each sum, in the order of the fields.
#[derive(Clone, Copy, Default)]
pub struct Epilogue<'a> {
    /// The scale of each filter's integers, which is multiplied by that of the images. Other formats have none.
    pub scales: &'a [f32],
    pub column_ops: ColumnOps<'a>,
    pub residual: Option<Residual<'a>>,
    pub clamp: Option<[f32; 2]>,
    pub activation: Option<&'a Formula>,
}

/// Where a layer's result goes.
pub enum Output<'a> {
    Floats(&'a mut [f32]),
    Quantized(&'a mut [u8], Affine),
    /// The sums of [`Format::Int8`] as they are, with no epilogue. They wrap around.
    Sums(&'a mut [i32]),
}

/// A convolution, of which a matrix product is the case of one tap.
pub struct Layer<'a> {
    pub window: &'a Window,
    pub images: Images<'a>,
    pub filters: Filters,
    /// The result of [`Filters::pack`] at the level that the layer runs with.
    pub packed: &'a [u8],
    pub epilogue: Epilogue<'a>,
}

impl Layer<'_> {
    /// The bytes that [`Self::write`] needs for its copies of the images. It saturates.
    pub fn workspace_len(&self, cpu: Cpu<'_>) -> usize {
        if self.runs_in_bands(cpu) { 0 } else { operand::workspace_len(self, cpu.level()) }
    }

    /// Computes the result, which is not empty.
    pub fn write(&self, cpu: Cpu<'_>, workspace: &mut [u8], out: Output<'_>) {
        let len = self.window.output_pixels() * self.filters.count;
        let is_integer = self.filters.format == Format::Int8;
        assert!(self.filters.suit(self.window) && self.packed.len() == self.filters.packed_len(cpu.level()));
        assert!(match self.images {
            Images::Scaled(..) | Images::Quantized(..) | Images::Signed(_) => is_integer,
            Images::Rounded(_) => self.filters.format == Format::Bf16 && cpu.level().has_bf16(),
            Images::Floats(_) => matches!(self.filters.format, Format::Widened(_)),
        });
        let (sink, sink_len) = match out {
            Output::Floats(values) => (Sink::Floats(values.as_mut_ptr()), values.len()),
            Output::Quantized(bytes, affine) => (Sink::Quantized(bytes.as_mut_ptr(), affine), bytes.len()),
            Output::Sums(sums) => {
                assert!(is_integer && !self.filters.is_depthwise());
                (Sink::Sums(sums.as_mut_ptr().cast()), sums.len())
            }
        };
        assert_eq!(sink_len, len);
        match self.epilogue.residual {
            Some(Residual::Floats(values)) => assert_eq!(values.len(), len),
            Some(Residual::Quantized(bytes, _)) => assert_eq!(bytes.len(), len),
            None => {}
        }
        let is_scaled = is_integer && !matches!(sink, Sink::Sums(_));
        assert_eq!(self.epilogue.scales.len(), if is_scaled { self.filters.count } else { 0 });
        let Epilogue { column_ops, activation, .. } = self.epilogue;
        crate::gemm::Epilogue { column_ops, activation, ..Default::default() }.assert_fits(self.filters.count);

        // SAFETY: the checks are above, and the sink stays borrowed.
        unsafe {
            if self.runs_in_bands(cpu) { self.write_bands(cpu, sink) } else { self.write_whole(cpu, workspace, sink) }
        }
    }

    /// # Safety
    /// The layer passes the checks of [`Self::write`], and `sink` has room for its result, which nothing else touches.
    unsafe fn write_whole(&self, cpu: Cpu<'_>, workspace: &mut [u8], sink: Sink) {
        // SAFETY: the caller vouches for the layer and the sink.
        unsafe { schedule::run(cpu, self, &operand::prepare(cpu, self, workspace), sink) }
    }
}
