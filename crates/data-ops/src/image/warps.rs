//! Projective transforms, of which rotation, zoom and shear layers are made.

use chainrt_ops::prelude::*;

use super::{F32, I32, axes, requested_size, sampled_dims};

pub(super) const KERNELS: &[Entry] = &[entry::<ProjectiveTransform<false>>(), entry::<ProjectiveTransform<true>>()];

/// What lies outside an image.
#[derive(Clone, Copy)]
enum Fill {
    Constant,
    Reflect,
    Wrap,
    Nearest,
}

impl Fill {
    /// Brings a position into an axis of `size`, with TensorFlow's roundings.
    fn inside(self, at: f32, size: usize) -> f32 {
        let last = (size - 1) as f32;
        let size = size as f32;
        let periods = |distance: f32, period: f32| period * (distance / period).trunc();
        let moved = match self {
            Self::Constant => return at,
            Self::Nearest => at,
            _ if last == 0.0 || (0.0..=last).contains(&at) => at,
            Self::Reflect if at < 0.0 => {
                let at = at + periods(-at, 2.0 * size);
                if at < -size { at + 2.0 * size } else { -at - 1.0 }
            }
            Self::Reflect => {
                let at = at - periods(at, 2.0 * size);
                if at >= size { 2.0 * size - at - 1.0 } else { at }
            }
            Self::Wrap if at < 0.0 => at + size * ((-at / last).trunc() + 1.0),
            Self::Wrap => at - size * (at / last).trunc(),
        };
        moved.clamp(0.0, last)
    }
}

struct ProjectiveTransform<const HAS_FILL_VALUE: bool> {
    takes_nearest: bool,
    fill: Fill,
}

const INPUTS: &[Input] = &[
    Input::main("images"),
    Input::of("transforms", F32),
    Input::of("output_shape", I32),
    Input::of("fill_value", F32),
];

impl<const HAS_FILL_VALUE: bool> Kernel for ProjectiveTransform<HAS_FILL_VALUE> {
    const DEF: KernelDef = KernelDef::pure(
        if HAS_FILL_VALUE { "tf.ImageProjectiveTransformV3" } else { "tf.ImageProjectiveTransformV2" },
        "Samples images where a projective transform sends each pixel.",
    )
    .inputs(INPUTS.split_at(3 + HAS_FILL_VALUE as usize).0)
    .dtypes(DTypes::REALS)
    .dtype_attribute("dtype");

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let fills = [
            ("CONSTANT", Fill::Constant),
            ("REFLECT", Fill::Reflect),
            ("WRAP", Fill::Wrap),
            ("NEAREST", Fill::Nearest),
        ];
        Ok(Self {
            takes_nearest: attrs.choice("interpolation", &[("BILINEAR", false), ("NEAREST", true)], false)?,
            fill: attrs.choice("fill_mode", &fills, true)?,
        })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let images = args[0];
        let transforms = args[1];
        let [batch, .., channels] = sampled_dims(images)?;
        let [count, len] = transforms.of_rank()?;
        let fits = len.may_be(8) && (count.may_be(1) || count.may_be(batch));
        ensure!(fits, "{transforms} must have 8 columns, and one row or a row for each of {images}");
        args[3..].iter().try_for_each(|fill_value| fill_value.of_rank::<0>().map(drop))?;
        let [rows, columns] = requested_size(args[2])?;
        Ok(images.shaped([batch, rows, columns, channels]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let images = cx.cast(&args[0], DType::F32)?;
        let transforms = args[1].values::<f32>().as_chunks::<8>().0;
        let filler = match HAS_FILL_VALUE {
            true => cx.cast(&cx.cast(&args[3], args[0].dtype())?, DType::F32)?.values()[0],
            false => 0.0,
        };
        let mut out = cx.allocate(DType::F32, cx.output_shape(0)?)?;
        let [_, height, width, channels] = axes(images.shape());
        let [_, rows, columns, _] = axes(out.shape());
        cx.for_rows(out.values_mut::<f32>(), channels, 32 + 8 * channels, |first, pixels| {
            for (index, pixel) in (first..).zip(pixels.chunks_exact_mut(channels)) {
                let image = index / columns / rows;
                let y = (index / columns % rows) as f32;
                let x = (index % columns) as f32;
                let t = transforms[image % transforms.len()];
                let scale = t[6] * x + t[7] * y + 1.0;
                if scale == 0.0 {
                    pixel.fill(filler);
                    continue;
                }
                let source = |y: f32, x: f32| {
                    let is_inside = (0.0..height as f32).contains(&y) && (0.0..width as f32).contains(&x);
                    is_inside
                        .then(|| &images.values()[((image * height + y as usize) * width + x as usize) * channels..])
                };
                let read = |source: Option<&[f32]>, channel: usize| source.map_or(filler, |pixel| pixel[channel]);
                let across = self.fill.inside((t[0] * x + t[1] * y + t[2]) / scale, width);
                let down = self.fill.inside((t[3] * x + t[4] * y + t[5]) / scale, height);
                if self.takes_nearest {
                    let nearest = source(down.round(), across.round());
                    pixel.iter_mut().enumerate().for_each(|(channel, value)| *value = read(nearest, channel));
                    continue;
                }
                let corners = [0.0, 1.0].map(|dy| [0.0, 1.0].map(|dx| source(down.floor() + dy, across.floor() + dx)));
                let blend = |at: f32, [a, b]: [f32; 2]| (at.floor() + 1.0 - at) * a + (at - at.floor()) * b;
                for (channel, value) in pixel.iter_mut().enumerate() {
                    *value = blend(down, corners.map(|line| blend(across, line.map(|at| read(at, channel)))));
                }
            }
        });
        Ok(cx.cast(&out, args[0].dtype())?.into())
    }

    fn mapped_axis(&self, _: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        (query.operand < 2 && query.axis == 0).then_some(0)
    }
}
