//! Cutting boxes out of images, all to one size.

use chainrt_ops::prelude::*;

use super::interpolation::{Filter, Linear};
use super::{F32, I32, axes, bytes_or_floats, requested_size, sampled_dims};

pub(super) const KERNELS: &[Entry] = &[entry::<CropAndResize>()];

struct CropAndResize {
    takes_nearest: bool,
    extrapolation_value: f32,
}

impl Kernel for CropAndResize {
    const DEF: KernelDef = KernelDef::pure("tf.CropAndResize", "Samples each box of an image on a grid of one size.")
        .inputs(&[
            Input::main("image"),
            Input::of("boxes", F32),
            Input::of("box_ind", I32),
            Input::of("crop_size", I32),
        ])
        .dtypes(DTypes::REALS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self {
            takes_nearest: attrs.choice("method", &[("bilinear", false), ("nearest", true)], true)?,
            extrapolation_value: attrs.get_or("extrapolation_value", 0.0)?,
        })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [.., channels] = sampled_dims(args[0])?;
        let boxes = args[1];
        let owners = args[2];
        let [count, corners] = boxes.of_rank()?;
        let [owner_count] = owners.of_rank()?;
        let [rows, columns] = requested_size(args[3])?;
        ensure!(corners.may_be(4), "{boxes} must have 4 columns");
        let Some(count) = count.merge(owner_count) else { bail!("{owners} must have an index for each of {boxes}") };
        Ok(TensorType::new(DType::F32, [count, rows, columns, channels]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let boxes = args[1].values::<f32>().as_chunks::<4>().0;
        let owners = args[2].values::<i32>();
        let [batch, height, width, channels] = axes(args[0].shape());
        for (index, (corners, &owner)) in boxes.iter().zip(owners).enumerate() {
            ensure!((0..batch as i64).contains(&owner.into()), "box_ind[{index}] is {owner}, not in [0, {batch})");
            ensure!(corners.iter().all(|at| at.is_finite()), "box {index} is {corners:?}, but must be finite");
        }
        let mut out = cx.output(0)?;
        let images = bytes_or_floats(cx, &args[0])?;
        let [_, rows, columns, _] = axes(out.shape());
        let line_len = columns * channels;
        cx.for_rows(out.values_mut::<f32>(), line_len, 4 * line_len, |first, lines| {
            for (line, out) in (first..).zip(lines.chunks_exact_mut(line_len)) {
                let [top, left, bottom, right] = boxes[line / rows];
                let owner = owners[line / rows] as usize;
                let Some(y) = Grid::new([top, bottom], height, rows).position(line % rows) else {
                    out.fill(self.extrapolation_value);
                    continue;
                };
                let (cells, down) = self.cells(y, height - 1);
                let starts = cells.map(|row| (owner * height + row) * width * channels);
                let across = Grid::new([left, right], width, columns);
                match images.as_slice::<u8>() {
                    Some(bytes) => self.sample(starts.map(|at| &bytes[at..]), down, across, channels, out),
                    None => self.sample(starts.map(|at| &images.values::<f32>()[at..]), down, across, channels, out),
                }
            }
        });
        Ok(out.into())
    }
}

impl CropAndResize {
    fn cells(&self, position: f32, last: usize) -> ([usize; 2], Linear) {
        Linear::around(if self.takes_nearest { position.round() } else { position }, last)
    }

    /// Fills one line of a crop from the two lines of the image that it lies between.
    fn sample<T: Copy + Into<f32>>(
        &self,
        lines: [&[T]; 2],
        down: Linear,
        grid: Grid,
        channels: usize,
        out: &mut [f32],
    ) {
        for (column, pixel) in out.chunks_exact_mut(channels).enumerate() {
            let Some(x) = grid.position(column) else {
                pixel.fill(self.extrapolation_value);
                continue;
            };
            let (cells, across) = self.cells(x, grid.last);
            let corners = lines.map(|line| cells.map(|cell| &line[cell * channels..][..channels]));
            if self.takes_nearest {
                pixel.iter_mut().zip(corners[0][0]).for_each(|(value, &nearest)| *value = nearest.into());
                continue;
            }
            for (channel, value) in pixel.iter_mut().enumerate() {
                *value = down.blend(corners.map(|[a, b]| across.blend([a[channel].into(), b[channel].into()])));
            }
        }
    }
}

/// Evenly spaced positions along one axis of an image.
#[derive(Clone, Copy)]
struct Grid {
    start: f32,
    step: f32,
    last: usize,
}

impl Grid {
    /// `count` positions between two fractions of an axis of `size`. A single one is halfway.
    fn new([from, to]: [f32; 2], size: usize, count: usize) -> Self {
        let last = size - 1;
        let extent = (size - 1) as f32;
        match count {
            1 => Self { start: 0.5 * (from + to) * extent, step: 0.0, last },
            _ => Self { start: from * extent, step: (to - from) * extent / (count - 1) as f32, last },
        }
    }

    /// Where sample `index` lies in the image, or `None` if it is outside.
    fn position(self, index: usize) -> Option<f32> {
        Some(self.start + index as f32 * self.step).filter(|position| (0.0..=self.last as f32).contains(position))
    }
}
