//! Depthwise convolution, pooling and resizing, of images in NHWC order.

use super::launch::{Divisor, narrow, unit_suffix, widest_unit};
use super::layer::EpilogueOperands;
use super::modules::Name;
use super::{Array, Cuda, Element, Epilogue, Error, LayerKind, Module, Span};
use crate::window;

/// The neighbouring pixels that a thread of a depthwise convolution computes.
const RUN: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    Max,
    /// The mean of the cells that are not padding.
    Mean,
}

/// How images are resized.
#[derive(Clone, Copy, Debug)]
pub struct Resizing {
    /// The shape of the input.
    pub shape: [usize; 4],
    /// The rows and the columns of the result.
    pub size: [usize; 2],
    /// How far the input advances for each row, and for each column, of the result.
    pub scales: [f32; 2],
    pub align_corners: bool,
    pub half_pixel_centers: bool,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Slide {
    output: Divisor,
    taps: Divisor,
    dilation: Divisor,
    input: u32,
    stride: u32,
    before: u32,
}

impl Slide {
    fn new(slide: window::Slide) -> Result<Self, Error> {
        let window::Slide { input, output, taps, stride, dilation, before } = slide;
        assert!(taps > 0 && dilation > 0);
        let (input, before) = (narrow(input, "an image")?, narrow(before, "the padding")?);
        let stride = narrow(stride, "a stride")?;
        let (output, taps, dilation) = (Divisor::new(output)?, Divisor::new(taps)?, Divisor::new(dilation)?);
        narrow(slide.before + slide.input + slide.after(), "a padded image")?;
        Ok(Self { output, taps, dilation, input, stride, before })
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Window {
    rows: Slide,
    columns: Slide,
    pub channels: u32,
}

impl Window {
    /// Panics unless the input and an output of so many channels fit the window.
    pub fn checked(window: &window::Window, input: Array<'_>, out: Array<'_>, depth: usize) -> Result<Self, Error> {
        let window::Window { batch, rows, columns, channels } = *window;
        assert!(input.element.is_float());
        input.check(input.element, &[batch, rows.input, columns.input, channels]);
        out.check(input.element, &[batch, rows.output, columns.output, depth]);
        Ok(Self { rows: Slide::new(rows)?, columns: Slide::new(columns)?, channels: narrow(channels, "the depth")? })
    }
}

#[repr(C)]
struct Depthwise {
    input: u64,
    filter: u64,
    out: u64,
    epilogue: EpilogueOperands,
    window: Window,
    packs: Divisor,
    runs: Divisor,
    multiplier: Divisor,
    count: u32,
}

#[repr(C)]
struct Pool {
    input: u64,
    out: u64,
    window: Window,
    packs: Divisor,
    count: u32,
    averages: u32,
}

#[repr(C)]
struct Stretch {
    output: Divisor,
    input: u32,
    scale: f32,
}

#[repr(C)]
struct Resize {
    input: u64,
    out: u64,
    rows: Stretch,
    columns: Stretch,
    packs: Divisor,
    count: u32,
    align_corners: u32,
    half_pixel_centers: u32,
}

/// Chooses between the plain and the packed kernel, and gives its lanes. The first array decides their type.
fn variant([plain, packed]: [&'static str; 2], channels: usize, arrays: &[Array<'_>]) -> (Name, usize) {
    let (suffix, lanes) = (arrays[0].element.suffix(), arrays[0].element.lanes());
    let fits = channels.is_multiple_of(lanes) && arrays.iter().all(|array| array.is_aligned(lanes));
    if fits { ([packed, suffix], lanes) } else { ([plain, suffix], 1) }
}

impl Cuda<'_> {
    /// Convolves each channel with its own `multiplier` filters.
    pub fn depthwise(
        self,
        window: &window::Window,
        multiplier: usize,
        arrays @ [input, filter, out]: [Array<'_>; 3],
        epilogue: Option<Epilogue<'_>>,
    ) -> Result<(), Error> {
        let filters = window.channels * multiplier;
        let runs = window.columns.output.div_ceil(RUN);
        filter.check(input.element, &[window.rows.taps, window.columns.taps, filters]);
        // A pack of filters must also be a pack of channels.
        let ([kernel, _], lanes) =
            variant(["depthwise", "packed_depthwise"], if multiplier == 1 { filters } else { 1 }, &arrays);
        let count = window.batch * window.rows.output * runs * (filters / lanes);
        let depthwise = Depthwise {
            input: self.address(input.span),
            filter: self.address(filter.span),
            out: self.address(out.span),
            epilogue: self.epilogue_operands(epilogue, out, filters, [lanes, filters])?,
            window: Window::checked(window, input, out, filters)?,
            packs: Divisor::new(filters / lanes)?,
            runs: Divisor::new(runs)?,
            multiplier: Divisor::new(multiplier)?,
            count: narrow(count, "the size of the result")?,
        };
        let (code, suffix) = self.layer_kernel(LayerKind::Depthwise, epilogue, Module::Images, input.element);
        // SAFETY: the arrays fit the window, and the kernel reads only real cells.
        unsafe { self.launch_from(code, [kernel, suffix], count, &depthwise) }
    }

    pub fn pool(
        self,
        pooling: Pooling,
        window: &window::Window,
        input: Array<'_>,
        out: Array<'_>,
    ) -> Result<(), Error> {
        let (name, lanes) = variant(["pool", "packed_pool"], window.channels, &[input, out]);
        let pool = Pool {
            input: self.address(input.span),
            out: self.address(out.span),
            window: Window::checked(window, input, out, window.channels)?,
            packs: Divisor::new(window.channels / lanes)?,
            count: narrow(out.len() / lanes, "the size of the result")?,
            averages: (pooling == Pooling::Mean).into(),
        };
        // SAFETY: the arrays fit the window, and the kernel reads only real cells.
        unsafe { self.launch(Module::Images, name, out.len() / lanes, pool) }
    }

    /// Resizes images of any float type, into `f32`.
    pub fn resize_bilinear(self, resizing: Resizing, input: Array<'_>, out: Array<'_>) -> Result<(), Error> {
        assert!(input.element.is_float() && out.element == Element::F32);
        let (name, lanes) = variant(["bilinear", "packed_bilinear"], resizing.shape[3], &[input, out]);
        let (input, out) = ((input.span, input.element.size()), (out.span, size_of::<f32>()));
        // SAFETY: the kernel has these elements and lanes, and the arrays are aligned for them.
        unsafe { self.resize(name, resizing, lanes, input, out) }
    }

    /// Resizes images whose elements have `size` bytes.
    pub fn resize_nearest(
        self,
        mut resizing: Resizing,
        size: usize,
        input: Span<'_>,
        out: Span<'_>,
    ) -> Result<(), Error> {
        let unit = widest_unit([resizing.shape[3] * size, input.address() as usize, out.address() as usize]);
        resizing.shape[3] = resizing.shape[3] * size / unit;
        // SAFETY: the kernel moves one such unit.
        unsafe { self.resize(["nearest", unit_suffix(unit)], resizing, 1, (input, unit), (out, unit)) }
    }

    /// # Safety
    /// The kernel takes a `Resize`, with aligned packs of so many lanes, whose elements have these sizes.
    unsafe fn resize(
        self,
        name: Name,
        resizing: Resizing,
        lanes: usize,
        (input, input_size): (Span<'_>, usize),
        (out, out_size): (Span<'_>, usize),
    ) -> Result<(), Error> {
        let Resizing { shape: shape @ [batch, rows, columns, channels], size, scales, .. } = resizing;
        assert!(rows > 0 && columns > 0);
        input.check(input_size, &shape);
        out.check(out_size, &[batch, size[0], size[1], channels]);
        let stretch = |axis: usize| {
            let input = narrow(shape[axis + 1], "an image")?;
            Divisor::new(size[axis]).map(|output| Stretch { output, input, scale: scales[axis] })
        };
        let count = out.len() / out_size / lanes;
        let resize = Resize {
            input: self.address(input),
            out: self.address(out),
            rows: stretch(0)?,
            columns: stretch(1)?,
            packs: Divisor::new(channels / lanes)?,
            count: narrow(count, "the size of the result")?,
            align_corners: resizing.align_corners.into(),
            half_pixel_centers: resizing.half_pixel_centers.into(),
        };
        // SAFETY: both arrays have their shapes, and the kernel clamps each cell to the image.
        unsafe { self.launch(Module::Images, name, count, resize) }
    }
}
