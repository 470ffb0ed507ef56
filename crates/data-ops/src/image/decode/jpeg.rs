//! JPEG files.

use chainrt_core::memory::Reservation;
use chainrt_ops::prelude::*;
use libjpeg_turbo_rs::{DctMethod, Decoder, JpegError, MarkerSaveConfig, PixelFormat, ScalingFactor};

use super::{check_size, invalid};

/// `try_recover_truncated` and `acceptable_fraction` are not among these: a file that is cut short is always an error.
pub(super) struct Options {
    /// What each side is divided by.
    ratio: u32,
    smooths_chroma: bool,
    transform: DctMethod,
}

impl Options {
    pub const DEFAULT: Self = Self { ratio: 1, smooths_chroma: true, transform: DctMethod::IsFast };

    pub fn read(attrs: &Attrs) -> KernelResult<Self> {
        let ratio = attrs.get_or("ratio", 1_i64)?;
        ensure!(matches!(ratio, 1 | 2 | 4 | 8), "ratio is {ratio}, but must be 1, 2, 4 or 8");
        let transforms =
            [("", DctMethod::IsFast), ("INTEGER_FAST", DctMethod::IsFast), ("INTEGER_ACCURATE", DctMethod::IsLow)];
        Ok(Self {
            ratio: ratio as u32,
            smooths_chroma: attrs.get_or("fancy_upscaling", true)?,
            transform: attrs.choice("dct_method", &transforms, true)?,
        })
    }
}

fn refusal(error: JpegError) -> KernelError {
    invalid("JPEG", error)
}

/// The rows, the columns and the components.
pub(super) fn shape(file: &[u8]) -> KernelResult<[usize; 3]> {
    let decoder = Decoder::new(file).map_err(refusal)?;
    let header = decoder.header();
    Ok([header.height.into(), header.width.into(), header.components.len()])
}

pub(super) fn decode(
    cx: &Context<'_>,
    file: &[u8],
    channels: Option<usize>,
    options: &Options,
) -> KernelResult<Tensor> {
    let mut decoder = Decoder::new(file).map_err(refusal)?;
    let header = decoder.header();
    ensure!(header.precision == 8, "the JPEG file has {} bits to a sample, but must have 8", header.precision);
    let components = header.components.len();
    check_size(&[header.height.into(), header.width.into(), components])?;
    // The codec holds the planes, and for a progressive file two bytes of each coefficient, all at the full size.
    let _room = Reservation::new(4 * usize::from(header.height) * usize::from(header.width) * components)?;
    let format = match (components, channels) {
        (1, None) | (1 | 3, Some(1)) => PixelFormat::Grayscale,
        (3, None) | (1 | 3, Some(3)) => PixelFormat::Rgb,
        (4, None | Some(3)) => PixelFormat::Cmyk,
        _ => bail!("a JPEG file of {components} components cannot give {} channels", channels.unwrap_or(components)),
    };
    decoder.set_output_format(format);
    decoder.set_scale(ScalingFactor::try_new(1, options.ratio).map_err(refusal)?);
    decoder.set_fast_upsample(!options.smooths_chroma);
    decoder.set_dct_method(options.transform);
    decoder.set_block_smoothing(true);

    let rows = decoder.output_height();
    let columns = decoder.output_width();
    let mut image = cx.allocate(DType::U8, &[rows, columns, format.bytes_per_pixel()])?;
    decoder.decode_image_into(image.values_mut()).map_err(refusal)?;
    if format != PixelFormat::Cmyk {
        return Ok(image);
    }
    let mut rgb = cx.allocate(DType::U8, &[rows, columns, 3])?;
    inks_to_rgb(image.values(), is_from_adobe(&mut decoder), rgb.values_mut());
    Ok(rgb)
}

fn is_from_adobe(decoder: &mut Decoder<'_>) -> bool {
    const APP14: u8 = 0xEE;
    decoder.save_markers(MarkerSaveConfig::Specific(vec![APP14]));
    decoder.saved_markers().iter().any(|marker| marker.data.starts_with(b"Adobe"))
}

/// Adobe's files are inverted: they hold the light that each ink lets through.
fn inks_to_rgb(inks: &[u8], is_inverted: bool, out: &mut [u8]) {
    for (inks, pixel) in inks.as_chunks::<4>().0.iter().zip(out.as_chunks_mut::<3>().0) {
        let [colours @ .., black] = inks.map(|ink| u16::from(if is_inverted { ink } else { !ink }));
        *pixel = colours.map(|light| (light * black / 255) as u8);
    }
}
