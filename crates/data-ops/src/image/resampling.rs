//! Resizing with filters of any width, which can antialias; and the gradients of the plain resizings.
//!
//! Each is a banded matrix for the rows and one for the columns. Positions are computed in `f32` and in TensorFlow's
//! order, since their rounding decides which pixels are read.

use std::f32::consts::PI;
use std::ops::Range;

use chainrt_ops::arrays::{around, zeros};
use chainrt_ops::prelude::*;

use super::interpolation::{Alignment, Axis, Filter, Linear};
use super::{F32, SIZE, axes, resized_type, sampled_dims};

pub(super) const KERNELS: &[Entry] = &[
    entry::<ResizeArea>(),
    entry::<ResizeBilinearGrad>(),
    entry::<ResizeNearestNeighborGrad>(),
    entry::<ScaleAndTranslate>(),
];

/// For each cell of a resized axis, a run of cells of the original and their weights.
struct Band {
    runs: Tensor,
    weights: Tensor,
}

impl Band {
    /// `run` gives at most `width` cells, and writes their weights over zeros.
    fn new(
        cx: &Context<'_>,
        [count, width]: [usize; 2],
        run: impl Fn(usize, &mut [f32]) -> Range<usize>,
    ) -> KernelResult<Self> {
        let mut runs = cx.allocate(DType::U64, &[count, 2])?;
        let mut weights = zeros(cx, DType::F32, &[count, width])?;
        let rows = runs.values_mut::<u64>().chunks_mut(2).zip(weights.values_mut().chunks_mut(width));
        for (index, (ends, weights)) in rows.enumerate() {
            let cells = run(index, weights);
            ends.copy_from_slice(&[cells.start as u64, cells.end as u64]);
        }
        Ok(Self { runs, weights })
    }

    fn taps(&self, index: usize) -> impl Iterator<Item = (usize, f32)> {
        let ends = &self.runs.values::<u64>()[2 * index..];
        let weights = &self.weights.values()[index * self.weights.shape()[1]..];
        (ends[0] as usize..ends[1] as usize).zip(weights.iter().copied())
    }

    /// Resizes an axis of floats.
    fn apply(&self, cx: &Context<'_>, images: &Tensor, axis: usize) -> KernelResult<Tensor> {
        let (&[count, width], [_, cells, inner]) = (self.weights.shape(), around(images.shape(), axis)) else {
            unreachable!("it is a matrix")
        };
        let mut out = zeros_like(cx, images, axis, count)?;
        let images = images.values::<f32>();
        cx.for_rows(out.values_mut::<f32>(), inner, inner * width, |first, rows| {
            for (row, sums) in (first..).zip(rows.chunks_mut(inner)) {
                for (cell, weight) in self.taps(row % count) {
                    let terms = &images[(row / count * cells + cell) * inner..];
                    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += weight * term);
                }
            }
        });
        Ok(out)
    }

    /// The transpose of that, which gives the axis `cells` again.
    fn spread(&self, cx: &Context<'_>, gradient: &Tensor, axis: usize, cells: usize) -> KernelResult<Tensor> {
        let mut out = zeros_like(cx, gradient, axis, cells)?;
        let [_, count, inner] = around(gradient.shape(), axis);
        with_type!(FLOATS, out.dtype(), T => {
            cx.for_rows(out.values_mut::<T>(), cells * inner, 2 * count * inner, |first, slabs| {
                for (slab, out) in (first..).zip(slabs.chunks_mut(cells * inner)) {
                    for (index, terms) in (0..count).zip(gradient.values::<T>()[slab * count * inner..].chunks(inner)) {
                        for (cell, weight) in self.taps(index) {
                            out[cell * inner..].iter_mut().zip(terms).for_each(|(sum, term)| *sum += T::from(weight) * term);
                        }
                    }
                }
            });
            Ok(())
        })?;
        Ok(out)
    }
}

/// Zeros of the shape of `images`, but with `size` along `axis`.
fn zeros_like(cx: &Context<'_>, images: &Tensor, axis: usize, size: usize) -> KernelResult<Tensor> {
    let mut shape = axes(images.shape());
    shape[axis] = size;
    zeros(cx, images.dtype(), &shape)
}

/// Result 0. `band` is given 0 for the rows or 1 for the columns, and their number before and after.
fn resampled(cx: &Context<'_>, images: &Tensor, band: impl Fn(usize, [usize; 2]) -> KernelResult<Band>) -> Tensors {
    let shape = cx.output_shape(0)?;
    let mut images = cx.cast(images, DType::F32)?;
    for axis in [1, 2] {
        images = band(axis - 1, [images.shape()[axis], shape[axis]])?.apply(cx, &images, axis)?;
    }
    Ok(images.into())
}

/// Result 0, the gradient of a resizing that reads at most two cells along an axis.
fn spread(
    cx: &Context<'_>,
    gradient: &Tensor,
    alignment: Alignment,
    run: fn(Axis, usize, &mut [f32]) -> Range<usize>,
) -> KernelResult<Tensor> {
    let shape = cx.output_shape(0)?;
    let mut gradient = gradient.clone();
    for axis in [2, 1] {
        let count = gradient.shape()[axis];
        let along = alignment.axis(shape[axis], gradient.shape()[axis]);
        gradient = Band::new(cx, [count, 2], |index, weights| run(along, index, weights))?.spread(
            cx,
            &gradient,
            axis,
            shape[axis],
        )?;
    }
    Ok(gradient)
}

struct ResizeArea {
    aligns_corners: bool,
}

impl Kernel for ResizeArea {
    const DEF: KernelDef = KernelDef::pure("tf.ResizeArea", "Resizes images, averaging all that each pixel covers.")
        .inputs(&[Input::main("images"), SIZE])
        .dtypes(DTypes::REALS)
        .keeps_leading_axes(0, 3);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { aligns_corners: attrs.get_or("align_corners", false)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        resized_type(args, DType::F32)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let alignment = if self.aligns_corners { Alignment::Corners } else { Alignment::Origin };
        resampled(cx, &args[0], |_, [cells, count]| {
            let scale = alignment.axis(cells, count).scale;
            let last = cells - 1;
            // Rounding can add a cell to those that the two ends cut.
            let width = scale as usize + 3;
            Band::new(cx, [count, width], |index, weights| {
                let from = index as f32 * scale;
                let to = (index + 1) as f32 * scale;
                let first = from as usize;
                let end = (to.ceil() as usize).clamp(from as usize + 1, from as usize + width);
                for cell in first..end {
                    weights[cell.min(last) - first.min(last)] +=
                        (to.min((cell + 1) as f32) - from.max(cell as f32)) / scale;
                }
                first.min(last)..end.min(cells)
            })
        })
    }
}

/// A filter's radius, and its weight at a distance that is not negative.
type Profile = (f32, fn(f32) -> f32);

const PROFILES: &[(&str, Profile)] = &[
    ("box", (1.0, |x| if x == 0.5 { 0.5 } else { f32::from(x < 0.5) })),
    ("gaussian", (1.5, |x| if x < 1.5 { (-2.0 * x * x).exp() } else { 0.0 })),
    ("keyscubic", (2.0, |x| two_cubics(x, [[1.5, -2.5, 0.0, 1.0], [-0.5, 2.5, -4.0, 2.0]]))),
    ("lanczos1", (1.0, |x| lanczos(x, 1.0))),
    ("lanczos3", (3.0, |x| lanczos(x, 3.0))),
    ("lanczos5", (5.0, |x| lanczos(x, 5.0))),
    ("mitchellcubic", (2.0, |x| two_cubics(x, [[21.0, -36.0, 0.0, 16.0], [-7.0, 36.0, -60.0, 32.0]]) / 18.0)),
    ("triangle", (1.0, |x| (1.0 - x).max(0.0))),
];

/// One for each of the first two units of distance, with the highest power first.
fn two_cubics(x: f32, cubics: [[f32; 4]; 2]) -> f32 {
    cubics.get(x as usize).map_or(0.0, |cubic| cubic.iter().fold(0.0, |sum, coefficient| sum * x + coefficient))
}

fn lanczos(x: f32, radius: f32) -> f32 {
    let sinc = |x: f32| (PI * x).sin() / (PI * x);
    if x <= 1e-3 {
        1.0
    } else if x <= radius {
        sinc(x) * sinc(x / radius)
    } else {
        0.0
    }
}

struct ScaleAndTranslate {
    profile: Profile,
    antialias: bool,
}

impl ScaleAndTranslate {
    fn band(&self, cx: &Context<'_>, [cells, count]: [usize; 2], scale: f32, shift: f32) -> KernelResult<Band> {
        ensure!(
            scale > 0.0 && scale.is_normal() && shift.is_finite(),
            "the scale {scale} must be positive, and it and the translation {shift} finite"
        );
        let (radius, weight_at) = self.profile;
        let step = scale.recip();
        let stretch = if self.antialias { step.max(1.0) } else { 1.0 };
        let reach = radius * stretch;
        let width = ((2.0 * radius * stretch).min(cells as f32) as usize + 2).min(cells);
        Band::new(cx, [count, width], |index, weights| {
            let centre = (index as f32 + 0.5) * step + -step * shift;
            if !(0.0..=cells as f32).contains(&centre) {
                return 0..0;
            }
            let [first, last] = [(centre - reach - 0.5).ceil(), (centre + reach - 0.5).floor()]
                .map(|cell| (cell as usize).min(cells - 1));
            let run = first..(last + 1).min(first + width);
            for (cell, weight) in run.clone().zip(&mut *weights) {
                *weight = weight_at(((cell as f32 + 0.5 - centre) * stretch.recip()).abs());
            }
            let total: f32 = weights.iter().sum();
            let factor = if total.abs() >= 1000.0 * f32::MIN_POSITIVE { total.recip() } else { 0.0 };
            weights.iter_mut().for_each(|weight| *weight *= factor);
            run
        })
    }
}

impl Kernel for ScaleAndTranslate {
    const DEF: KernelDef =
        KernelDef::pure("tf.ScaleAndTranslate", "Resizes and shifts images with a filter that can antialias.")
            .inputs(&[Input::main("images"), SIZE, Input::of("scale", F32), Input::of("translation", F32)])
            .dtypes(DTypes::REALS)
            .keeps_leading_axes(0, 3);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let name = attrs.get_or("kernel_type", "lanczos3".to_owned())?;
        let Some(&(_, profile)) = PROFILES.iter().find(|known| known.0.eq_ignore_ascii_case(&name)) else {
            let names: Vec<_> = PROFILES.iter().map(|known| known.0).collect();
            bail!("kernel_type is {name:?}, but must be one of: {}", names.join(", "))
        };
        Ok(Self { profile, antialias: attrs.get_or("antialias", true)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        for pair in &args[2..] {
            ensure!(
                pair.of_rank::<1>()?[0].may_be(2),
                "{pair} must have a number for the rows and one for the columns"
            );
        }
        resized_type(args, DType::F32)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        resampled(cx, &args[0], |axis, sizes| self.band(cx, sizes, args[2].values()[axis], args[3].values()[axis]))
    }
}

struct ResizeBilinearGrad(Alignment);

impl Kernel for ResizeBilinearGrad {
    const DEF: KernelDef = KernelDef::pure("tf.ResizeBilinearGrad", "The gradient of `ResizeBilinear`.")
        .inputs(&[Input::of("grads", F32), Input::main("original_image")])
        .dtypes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Alignment::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [batch, _, _, channels] = sampled_dims(args[0])?;
        let [_, rows, columns, _] = sampled_dims(args[1])?;
        Ok(args[1].shaped([batch, rows, columns, channels]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let sums = spread(cx, &args[0], self.0, |axis, index, weights| {
            let ([first, last], filter) = Linear::at(axis, index);
            weights[0] = filter.blend([1.0, 0.0]);
            weights[last - first] += filter.blend([0.0, 1.0]);
            first..last + 1
        })?;
        Ok(cx.cast(&sums, args[1].dtype())?.into())
    }
}

struct ResizeNearestNeighborGrad(Alignment);

impl Kernel for ResizeNearestNeighborGrad {
    const DEF: KernelDef = KernelDef::pure("tf.ResizeNearestNeighborGrad", "The gradient of `ResizeNearestNeighbor`.")
        .inputs(&[Input::main("grads"), SIZE])
        .computes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Alignment::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        resized_type(args, args[0].dtype())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let run = |axis: Axis, index, weights: &mut [f32]| {
            weights[0] = 1.0;
            axis.nearest(index)..axis.nearest(index) + 1
        };
        Ok(spread(cx, &args[0], self.0, run)?.into())
    }
}
