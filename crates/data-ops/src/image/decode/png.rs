//! PNG files. Conversions between depths and channels round as libpng's do, which TensorFlow uses.

use std::io::Cursor;

use chainrt_ops::prelude::*;
use png::{BitDepth, ColorType, Decoder, DecodingError, Info, Transformations};

use super::{check_size, invalid};

fn refusal(error: DecodingError) -> KernelError {
    invalid("PNG", error)
}

/// The samples are `u16` if `is_wide`, and otherwise `u8`, whatever the file's depth.
pub(super) fn decode(cx: &Context<'_>, file: &[u8], channels: Option<usize>, is_wide: bool) -> KernelResult<Tensor> {
    let mut decoder = Decoder::new(Cursor::new(file));
    decoder.set_transformations(Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info().map_err(refusal)?;
    let (colour, depth) = reader.output_color_type();
    let info = reader.info();
    let rows = info.height as usize;
    let columns = info.width as usize;
    check_size(&[rows, columns, colour.samples()])?;
    // A transparent colour adds a channel unasked only if it is in a palette.
    let channels =
        channels.unwrap_or(if info.color_type == ColorType::Indexed { colour } else { info.color_type }.samples());
    let layout = Layout::new(info, colour, depth);

    let mut stored = cx.allocate(DType::U8, &[rows, columns, layout.pixel_len()])?;
    reader.next_frame(stored.values_mut()).map_err(refusal)?;
    reader.finish().map_err(refusal)?;
    if !is_wide && !layout.is_wide && channels == layout.channels {
        return Ok(stored);
    }
    let mut image = cx.allocate(if is_wide { DType::U16 } else { DType::U8 }, &[rows, columns, channels])?;
    let stored = stored.values();
    let widening = if layout.is_wide { 1 } else { 0x0101 };
    if is_wide {
        layout.convert(stored, channels, image.values_mut(), |sample| sample * widening);
    } else {
        layout.convert(stored, channels, image.values_mut(), |sample| ((sample * widening) >> 8) as u8);
    }
    Ok(image)
}

/// The pixels that the codec gives, with palettes and narrow samples expanded.
struct Layout {
    channels: usize,
    is_wide: bool,
    /// The alpha of a file that has none. TensorFlow takes it from the unexpanded depth, so that it is 1 for 1 bit.
    opaque: u16,
    /// The exponent that the samples were encoded with, if it is far enough from 1 to matter.
    gamma: Option<f64>,
}

impl Layout {
    fn new(info: &Info<'_>, colour: ColorType, depth: BitDepth) -> Self {
        let gamma = info.gamma().map(|gamma| f64::from(gamma.into_value()));
        Self {
            channels: colour.samples(),
            is_wide: depth == BitDepth::Sixteen,
            opaque: u16::MAX >> (16 - info.bit_depth as u8),
            gamma: gamma.filter(|&gamma| gamma > 0.0 && (gamma - 1.0).abs() > 0.05),
        }
    }

    fn pixel_len(&self) -> usize {
        self.channels << u8::from(self.is_wide)
    }

    fn convert<T>(&self, stored: &[u8], channels: usize, out: &mut [T], scale: impl Fn(u16) -> T) {
        let curves =
            self.gamma.filter(|_| channels == 1).map(|gamma| [gamma.recip(), gamma].map(|power| self.curve(power)));
        for (stored, pixel) in stored.chunks_exact(self.pixel_len()).zip(out.chunks_exact_mut(channels)) {
            let [red, green, blue, alpha] = self.rgba(stored);
            let samples = match channels {
                1 | 2 => [self.grey([red, green, blue], curves.as_ref()), alpha, 0, 0],
                _ => [red, green, blue, alpha],
            };
            pixel.iter_mut().zip(samples).for_each(|(slot, sample)| *slot = scale(sample));
        }
    }

    #[inline]
    fn rgba(&self, stored: &[u8]) -> [u16; 4] {
        let sample = |index: usize| {
            if self.is_wide { u16::from_be_bytes(stored.as_chunks().0[index]) } else { stored[index].into() }
        };
        let alpha = if self.channels.is_multiple_of(2) { sample(self.channels - 1) } else { self.opaque };
        if self.channels < 3 {
            [sample(0), sample(0), sample(0), alpha]
        } else {
            [sample(0), sample(1), sample(2), alpha]
        }
    }

    /// Every sample, as a fraction of the greatest, raised to a power.
    fn curve(&self, power: f64) -> Vec<u16> {
        let greatest = if self.is_wide { u16::MAX } else { u8::MAX.into() };
        let scale = f64::from(greatest);
        (0..=greatest).map(|sample| (scale * (f64::from(sample) / scale).powf(power)).round() as u16).collect()
    }

    /// Colours are mixed as light, if there are `curves` to it and back.
    #[inline]
    fn grey(&self, rgb: [u16; 3], curves: Option<&[Vec<u16>; 2]>) -> u16 {
        // The weights are 0.299, 0.587 and 0.114, with 15 bits after the point.
        let mix = |[red, green, blue]: [u16; 3], rounds: bool| {
            let sum = 9797 * u32::from(red) + 19234 * u32::from(green) + 3737 * u32::from(blue);
            ((sum + (u32::from(rounds) << 14)) >> 15) as u16
        };
        match curves {
            _ if rgb == [rgb[0]; 3] => rgb[0],
            Some([to_light, back]) => back[usize::from(mix(rgb.map(|sample| to_light[usize::from(sample)]), true))],
            None => mix(rgb, self.is_wide),
        }
    }
}
