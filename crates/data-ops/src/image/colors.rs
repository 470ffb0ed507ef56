//! Hue, saturation and contrast.

use chainrt_ops::prelude::*;

use super::F32;

pub(super) const KERNELS: &[Entry] = &[
    entry::<AdjustContrast>(),
    entry::<AdjustHue>(),
    entry::<AdjustSaturation>(),
    entry::<HsvToRgb>(),
    entry::<RgbToHsv>(),
];

const NARROW_FLOATS: DTypes = F32.or(DTypes::HALVES);

type Pixel = [f64; 3];

/// The hue is in turns.
fn to_hsv([red, green, blue]: Pixel) -> Pixel {
    let value = red.max(green).max(blue);
    let range = value - red.min(green).min(blue);
    let sixths = match value {
        _ if range <= 0.0 => 0.0,
        _ if value == red => (green - blue) / range,
        _ if value == green => (blue - red) / range + 2.0,
        _ => (red - green) / range + 4.0,
    };
    [sixths / 6.0 + f64::from(sixths < 0.0), if value > 0.0 { range / value } else { 0.0 }, value]
}

/// How strong each channel is, from 0 to 1, in the pure colour of this hue.
fn pure_color(hue: f64) -> Pixel {
    let distance = |centre: f64| (6.0 * hue - centre).abs();
    [distance(3.0) - 1.0, 2.0 - distance(2.0), 2.0 - distance(4.0)].map(|strength| strength.clamp(0.0, 1.0))
}

fn to_rgb([hue, saturation, value]: Pixel) -> Pixel {
    pure_color(hue).map(|strength| (1.0 - saturation + saturation * strength) * value)
}

/// Turns a pixel's hue. The least and the greatest channel keep their values, so values below 0 work too.
fn turn_hue(pixel: Pixel, turns: f64) -> Pixel {
    let [hue, _, high] = to_hsv(pixel);
    let low = pixel[0].min(pixel[1]).min(pixel[2]);
    pure_color((hue + turns).rem_euclid(1.0)).map(|strength| low + strength * (high - low))
}

fn saturate(pixel: Pixel, factor: f64) -> Pixel {
    let [hue, saturation, value] = to_hsv(pixel);
    to_rgb([hue, (saturation * factor).clamp(0.0, 1.0), value])
}

fn map_pixels(cx: &Context<'_>, images: &Tensor, f: impl Fn(Pixel) -> Pixel + Sync) -> Tensors {
    let mut out = cx.output(0)?;
    with_type!(FLOATS, images.dtype(), T => {
        let pixels = images.values::<T>().as_chunks::<3>().0;
        cx.for_rows(out.values_mut::<T>().as_chunks_mut::<3>().0, 1, 64, |first, part| {
            for (out, pixel) in part.iter_mut().zip(&pixels[first..]) {
                *out = f(pixel.map(f64::from)).map(|channel| channel as T);
            }
        });
        Ok(out.into())
    })
}

/// Defines an op that maps each pixel, and may take a number.
macro_rules! pixel_ops {
    ($($ty:ident $name:literal $summary:literal, $dtypes:expr, rank $rank:literal, $f:ident($($amount:ident)?);)*) => {$(
        struct $ty;

        impl Kernel for $ty {
            const DEF: KernelDef = KernelDef::pure($name, $summary)
                .inputs(&[Input::main("images"), $(Input::of(stringify!($amount), F32))?])
                .computes($dtypes).keeps_leading_axes(0, 1);

            fn create(_: &Attrs) -> KernelResult<Self> {
                Ok(Self)
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                let images = args[0];
                let dims = args[0].of_rank_at_least($rank)?;
                ensure!(dims[dims.len() - 1].may_be(3), "{images} must have 3 channels");
                args[1..].iter().try_for_each(|amount| amount.of_rank::<0>().map(drop))?;
                Ok(images.to_type().into())
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                $(let $amount = f64::from(args[1].values::<f32>()[0]);)?
                map_pixels(cx, &args[0], |pixel| $f(pixel $(, $amount)?))
            }
        }
    )*};
}

pixel_ops! {
    RgbToHsv "tf.RGBToHSV" "Red, green and blue to hue, saturation and value.", DTypes::FLOATS, rank 1, to_hsv();
    HsvToRgb "tf.HSVToRGB" "Hue, saturation and value to red, green and blue.", DTypes::FLOATS, rank 1, to_rgb();
    AdjustHue "tf.AdjustHue" "Turns the hue of RGB images.", NARROW_FLOATS, rank 3, turn_hue(delta);
    AdjustSaturation "tf.AdjustSaturation" "Scales the saturation of RGB images.", NARROW_FLOATS, rank 3, saturate(scale);
}

struct AdjustContrast;

impl Kernel for AdjustContrast {
    const DEF: KernelDef = KernelDef::pure("tf.AdjustContrastv2", "Scales each channel's distance from its mean.")
        .inputs(&[Input::main("images"), Input::of("contrast_factor", F32)])
        .computes(NARROW_FLOATS)
        .keeps_leading_axes(0, 3);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[0].of_rank_at_least(3)?;
        args[1].of_rank::<0>()?;
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let images = args[0].values::<f32>();
        let factor = args[1].values::<f32>()[0];
        let mut out = cx.output(0)?;
        let shape = &args[0].shape()[args[0].rank() - 3..];
        let len = shape.iter().product();
        let channels = shape[2];
        cx.for_rows(out.values_mut::<f32>(), len, 4 * len, |first, part| {
            for (out, image) in part.chunks_exact_mut(len).zip(images[first * len..].chunks_exact(len)) {
                for channel in 0..channels {
                    let values = image[channel..].iter().step_by(channels);
                    let mean = (values.clone().map(|&x| f64::from(x)).sum::<f64>() / values.len() as f64) as f32;
                    let slots = out[channel..].iter_mut().step_by(channels);
                    slots.zip(values).for_each(|(slot, value)| *slot = (value - mean) * factor + mean);
                }
            }
        });
        Ok(out.into())
    }
}
