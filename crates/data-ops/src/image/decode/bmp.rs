//! Uncompressed BMP files. As in TensorFlow, pixels of one byte are shades of grey whatever the palette.

use chainrt_ops::prelude::*;

use super::check_size;

/// The offsets of the header's fields that are read.
const PIXELS_AT: usize = 10;
const WIDTH_AT: usize = 18;
const HEIGHT_AT: usize = 22;
const BITS_AT: usize = 28;
const COMPRESSION_AT: usize = 30;

fn field<const N: usize>(file: &[u8], at: usize) -> KernelResult<[u8; N]> {
    match file.get(at..).and_then(<[u8]>::first_chunk) {
        Some(bytes) => Ok(*bytes),
        None => bail!("the BMP file ends within its header, after {} bytes", file.len()),
    }
}

pub(super) fn decode(cx: &Context<'_>, file: &[u8], channels: Option<usize>) -> KernelResult<Tensor> {
    ensure!(channels != Some(1), "a BMP file cannot be asked for 1 channel");
    let start = field(file, PIXELS_AT)?;
    let columns = field(file, WIDTH_AT)?;
    let [start, columns] = [start, columns].map(|bytes| u32::from_le_bytes(bytes) as usize);
    let height = i32::from_le_bytes(field(file, HEIGHT_AT)?);
    let bits = u16::from_le_bytes(field(file, BITS_AT)?);
    ensure!(matches!(bits, 8 | 24 | 32), "the BMP file has {bits} bits to a pixel, but must have 8, 24 or 32");
    // The method 3 only adds masks, which files with alpha have.
    let method = u32::from_le_bytes(field(file, COMPRESSION_AT)?);
    ensure!(matches!(method, 0 | 3), "the BMP file is compressed by the method {method}, which is not supported");

    let rows = height.unsigned_abs() as usize;
    let pixel_len = usize::from(bits / 8);
    let channels = channels.unwrap_or(pixel_len);
    check_size(&[rows, columns, channels])?;
    let stride = (columns * pixel_len).next_multiple_of(4);
    let Some(stored) = file.get(start..start + rows * stride) else {
        bail!("the BMP file has {} bytes, but its header calls for {}", file.len(), start + rows * stride)
    };
    let mut image = cx.allocate(DType::U8, &[rows, columns, channels])?;
    for (row, line) in image.values_mut::<u8>().chunks_exact_mut(columns * channels).enumerate() {
        // The bottom row comes first, unless the height is negative.
        let stored = &stored[stride * if height < 0 { row } else { rows - 1 - row }..];
        for (pixel, stored) in line.chunks_exact_mut(channels).zip(stored.chunks_exact(pixel_len)) {
            let rgba = match *stored {
                [blue, green, red, alpha] => [red, green, blue, alpha],
                [blue, green, red] => [red, green, blue, u8::MAX],
                _ => [stored[0], stored[0], stored[0], u8::MAX],
            };
            pixel.copy_from_slice(&rgba[..channels]);
        }
    }
    Ok(image)
}
