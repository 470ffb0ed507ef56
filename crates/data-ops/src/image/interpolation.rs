//! Interpolation between pixels, along the rows and then down the columns.
//!
//! Positions are computed in `f32` and in TensorFlow's order, since their rounding decides which pixels are read.

use std::array;

use chainrt_kernels::cuda::Resizing;
use chainrt_ops::prelude::*;

use super::{axes, bytes_or_floats};

/// How many values of a row are resized at once: few enough that a filter's rows stay in the first-level cache.
const STRIP_LEN: usize = 2048;

/// What lines up between an image and its resized copy.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Alignment {
    /// The centres of the first pixels.
    Origin,
    /// The centres of the corner pixels.
    Corners,
    /// The outer edges of the images.
    Edges,
}

impl Alignment {
    pub fn read(attrs: &Attrs) -> KernelResult<Self> {
        match (attrs.get_or("align_corners", false)?, attrs.get_or("half_pixel_centers", false)?) {
            (false, false) => Ok(Self::Origin),
            (true, false) => Ok(Self::Corners),
            (false, true) => Ok(Self::Edges),
            (true, true) => bail!("align_corners and half_pixel_centers cannot both be true"),
        }
    }

    /// Neither size may be 0.
    pub fn axis(self, input: usize, output: usize) -> Axis {
        let inset = usize::from(self == Self::Corners && output > 1);
        Axis { alignment: self, scale: (input - inset) as f32 / (output - inset) as f32, last: input - 1 }
    }

    /// Describes the resizing of `images` into `out` for a GPU kernel.
    pub fn resizing(self, images: &Tensor, out: &Tensor) -> Resizing {
        let shape = axes(images.shape());
        let [_, rows, columns, _] = axes(out.shape());
        Resizing {
            shape,
            size: [rows, columns],
            scales: [self.axis(shape[1], rows).scale, self.axis(shape[2], columns).scale],
            align_corners: self == Self::Corners,
            half_pixel_centers: self == Self::Edges,
        }
    }
}

/// Where the pixels along one axis of the result come from.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    alignment: Alignment,
    pub scale: f32,
    last: usize,
}

impl Axis {
    pub fn nearest(self, index: usize) -> usize {
        let position = match self.alignment {
            Alignment::Origin => index as f32 * self.scale,
            Alignment::Corners => (index as f32 * self.scale).round(),
            Alignment::Edges => (index as f32 + 0.5) * self.scale,
        };
        (position as usize).min(self.last)
    }

    #[inline(always)]
    fn position(self, index: usize) -> f32 {
        let shift = if self.alignment == Alignment::Edges { 0.5 } else { 0.0 };
        (index as f32 + shift) * self.scale - shift
    }
}

/// A blend of `N` neighbouring cells along one axis.
pub(super) trait Filter<const N: usize>: Copy {
    /// The cells that make up one of the result. They are among `N` consecutive ones.
    fn at(axis: Axis, index: usize) -> ([usize; N], Self);

    fn blend(self, values: [f32; N]) -> f32;
}

/// How far a position is from the cell before it.
#[derive(Clone, Copy)]
pub(super) struct Linear(f32);

impl Linear {
    #[inline(always)]
    pub fn around(position: f32, last: usize) -> ([usize; 2], Self) {
        let before = position.floor();
        ([before, position.ceil()].map(|cell| (cell as usize).min(last)), Self(position - before))
    }
}

impl Filter<2> for Linear {
    #[inline(always)]
    fn at(axis: Axis, index: usize) -> ([usize; 2], Self) {
        Self::around(axis.position(index), axis.last)
    }

    #[inline(always)]
    fn blend(self, [before, after]: [f32; 2]) -> f32 {
        before + (after - before) * self.0
    }
}

/// The weights of cubic convolution.
#[derive(Clone, Copy)]
pub(super) struct Cubic([f32; 4]);

impl Filter<4> for Cubic {
    fn at(axis: Axis, index: usize) -> ([usize; 4], Self) {
        // TensorFlow looks the weights up in a table with this many steps to a pixel.
        const STEPS: f32 = 1024.0;
        let position = axis.position(index);
        let drops_outside = axis.alignment == Alignment::Edges;
        let fraction = f64::from(((position - position.floor()) * STEPS).round_ties_even() / STEPS);
        let slope = if drops_outside { -0.5 } else { -0.75 };
        let near = |distance: f64| ((slope + 2.0) * distance - (slope + 3.0)) * distance * distance + 1.0;
        let far = |distance: f64| slope * (((distance - 5.0) * distance + 8.0) * distance - 4.0);
        let mut weights = [far(1.0 + fraction), near(fraction), near(1.0 - fraction), far(2.0 - fraction)]
            .map(|weight| weight as f32);

        let before = (position.floor() as isize).min(axis.last as isize);
        let last = axis.last as isize;
        let cells = [-1, 0, 1, 2].map(|offset| before + offset);
        if drops_outside {
            weights = array::from_fn(|tap| if (0..=last).contains(&cells[tap]) { weights[tap] } else { 0.0 });
            let scale = weights.iter().sum::<f32>().recip();
            weights = weights.map(|weight| weight * scale);
        }
        (cells.map(|cell| cell.clamp(0, last) as usize), Self(weights))
    }

    #[inline(always)]
    fn blend(self, [a, b, c, d]: [f32; 4]) -> f32 {
        a * self.0[0] + b * self.0[1] + c * self.0[2] + d * self.0[3]
    }
}

/// Result 0, which is `images` in another size and as `f32`.
pub(super) fn resized<F: Filter<N>, const N: usize>(
    cx: &Context<'_>,
    images: &Tensor,
    alignment: Alignment,
) -> KernelResult<Tensor> {
    let mut out = cx.output(0)?;
    let images = bytes_or_floats(cx, images)?;
    let [_, input_rows, input_columns, channels] = axes(images.shape());
    let [_, rows, columns, _] = axes(out.shape());
    let down = alignment.axis(input_rows, rows);
    let across = alignment.axis(input_columns, columns);
    let line_len = columns * channels;
    let input_line_len = input_columns * channels;
    let strip_columns = (STRIP_LEN / channels).clamp(1, columns);

    let stretch_line = |line: usize, taps: &[([usize; N], F)], out: &mut [f32]| match images.as_slice::<u8>() {
        Some(bytes) => stretch(cx, &bytes[line * input_line_len..], channels, taps, out),
        None => stretch(cx, &images.values::<f32>()[line * input_line_len..], channels, taps, out),
    };
    cx.for_rows(out.values_mut::<f32>(), line_len, line_len, |first_line, lines| {
        // Input line `n` is stretched once into slot `n % N`, and serves every output line that it is near.
        let mut stretched: [Vec<f32>; N] = array::from_fn(|_| vec![0.0; strip_columns * channels]);
        for left in (0..columns).step_by(strip_columns) {
            let taps: Vec<_> = (left..columns).take(strip_columns).map(|column| F::at(across, column)).collect();
            let strip_len = taps.len() * channels;
            let mut held = [None; N];
            for (line, out) in (first_line..).zip(lines.chunks_exact_mut(line_len)) {
                let (cells, filter) = F::at(down, line % rows);
                let sources = cells.map(|row| line / rows * input_rows + row);
                for source in sources {
                    if held[source % N].replace(source) != Some(source) {
                        stretch_line(source, &taps, &mut stretched[source % N][..strip_len]);
                    }
                }
                let sources = sources.map(|n| &stretched[n % N][..]);
                let out = &mut out[left * channels..][..strip_len];
                cx.cpu.vectorized(
                    #[inline(always)]
                    || blend_runs(filter, sources, [0; N], out),
                );
            }
        }
    });
    Ok(out)
}

/// Makes a pixel from `line` for each of `taps`.
fn stretch<T: Copy + Into<f32>, F: Filter<N>, const N: usize>(
    cx: &Context<'_>,
    line: &[T],
    channels: usize,
    taps: &[([usize; N], F)],
    out: &mut [f32],
) {
    // A loop over so few channels costs more than their arithmetic, unless it is unrolled.
    match channels {
        1 => stretch_pixels(line, 1, taps, out),
        2 => stretch_pixels(line, 2, taps, out),
        3 => stretch_pixels(line, 3, taps, out),
        4 => stretch_pixels(line, 4, taps, out),
        _ => cx.cpu.vectorized(
            #[inline(always)]
            || stretch_pixels(line, channels, taps, out),
        ),
    }
}

#[inline(always)]
fn stretch_pixels<T: Copy + Into<f32>, F: Filter<N>, const N: usize>(
    line: &[T],
    channels: usize,
    taps: &[([usize; N], F)],
    out: &mut [f32],
) {
    for (pixel, &(cells, filter)) in out.chunks_exact_mut(channels).zip(taps) {
        blend_runs(filter, [line; N], cells.map(|cell| cell * channels), pixel);
    }
}

/// Fills `out` from runs of its length, which begin at `starts` in `sources`.
#[inline(always)]
fn blend_runs<T: Copy + Into<f32>, F: Filter<N>, const N: usize>(
    filter: F,
    sources: [&[T]; N],
    starts: [usize; N],
    out: &mut [f32],
) {
    let runs: [&[T]; N] = array::from_fn(|tap| &sources[tap][starts[tap]..][..out.len()]);
    for (index, value) in out.iter_mut().enumerate() {
        *value = filter.blend(array::from_fn(|tap| runs[tap][index].into()));
    }
}
