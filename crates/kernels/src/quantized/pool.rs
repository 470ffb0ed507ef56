//! Max pooling of quantized images. A larger byte stands for a larger value, so it needs no floats.

use crate::Cpu;
use crate::window::Window;

/// The greatest byte under each window. Any padding under a window counts as `padding`.
pub fn maxima(cpu: Cpu<'_>, window: &Window, images: &[u8], padding: u8, out: &mut [u8]) {
    let Window { rows, columns, channels, .. } = *window;
    assert_eq!(out.len(), window.output_pixels() * channels);
    let (line_len, input_len) = (columns.output * channels, columns.input * channels);
    cpu.for_rows(out, line_len, input_len.saturating_mul(rows.taps) / 8, |first, lines| {
        // The rows under a line are merged first, in long runs.
        let mut merged = vec![0; input_len];
        cpu.vectorized(
            #[inline(always)]
            || {
                for (line, pixels) in (first..).zip(lines.chunks_mut(line_len)) {
                    let (image, y) = (line / rows.output, line % rows.output);
                    merged.fill(if rows.real_taps(y).len() < rows.taps { padding } else { 0 });
                    for tap in rows.real_taps(y) {
                        raise(&mut merged, &images[(image * rows.input + rows.cell(y, tap)) * input_len..]);
                    }
                    pixels.fill(0);
                    for (x, pixel) in pixels.chunks_mut(channels).enumerate() {
                        if columns.real_taps(x).len() < columns.taps {
                            pixel.fill(padding);
                        }
                        for tap in columns.real_taps(x) {
                            raise(pixel, &merged[columns.cell(x, tap) * channels..]);
                        }
                    }
                }
            },
        );
    });
}

#[inline(always)]
fn raise(greatest: &mut [u8], others: &[u8]) {
    let (whole, rest) = greatest.as_chunks_mut::<32>();
    let (whole_others, other_rest) = others.split_at(32 * whole.len());
    for (greatest, others) in whole.iter_mut().zip(whole_others.as_chunks::<32>().0) {
        *greatest = std::array::from_fn(|lane| greatest[lane].max(others[lane]));
    }
    rest.iter_mut().zip(other_rest).for_each(|(greatest, &other)| *greatest = other.max(*greatest));
}
