//! GIF files.
//!
//! As in TensorFlow, each frame is drawn over the last whatever its disposal method, the background is black, and the
//! canvas is as large as the largest frame, not as the screen that the file declares.

use chainrt_ops::prelude::*;
use gif::{DecodeOptions, Decoder, DecodingError};

use super::{check_size, invalid};

fn refusal(error: DecodingError) -> KernelError {
    invalid("GIF", error)
}

/// The result has an axis for the frames, even if `only_first`.
pub(super) fn decode(cx: &Context<'_>, file: &[u8], channels: Option<usize>, only_first: bool) -> KernelResult<Tensor> {
    if let Some(channels) = channels {
        ensure!(channels == 3, "a GIF file cannot give {channels} channels");
    }
    let [count, rows, columns] = measure(file, only_first)?;
    let shape = [count, rows, columns, 3];
    let frame_len = rows * columns * 3;
    check_size(&shape)?;
    let mut frames = cx.allocate(DType::U8, &shape)?;
    let mut indices = cx.allocate(DType::U8, &[rows, columns])?;
    let pixels = frames.values_mut::<u8>();
    let mut decoder = Decoder::new(file).map_err(refusal)?;
    for start in (0..pixels.len()).step_by(frame_len) {
        match start.checked_sub(frame_len) {
            Some(previous) => pixels.copy_within(previous..start, start),
            None => pixels[..frame_len].fill(0),
        }
        let canvas = pixels[start..][..frame_len].as_chunks_mut().0;
        draw_next_frame(&mut decoder, indices.values_mut(), canvas, columns)?;
    }
    Ok(frames)
}

/// The number of frames, and the most rows and columns that any has.
fn measure(file: &[u8], only_first: bool) -> KernelResult<[usize; 3]> {
    let mut options = DecodeOptions::new();
    options.skip_frame_decoding(true);
    let mut decoder = options.read_info(file).map_err(refusal)?;
    let [mut count, mut rows, mut columns] = [0; 3];
    while count == 0 || !only_first {
        match decoder.next_frame_info() {
            Ok(Some(frame)) => {
                count += 1;
                rows = rows.max(frame.height.into());
                columns = columns.max(frame.width.into());
            }
            // Many files lack the closing byte. A frame that is cut short is refused when it is drawn.
            Err(DecodingError::UnexpectedEof) if count > 0 => break,
            Ok(None) => break,
            Err(error) => return Err(refusal(error)),
        }
    }
    Ok([count, rows, columns])
}

fn draw_next_frame(
    decoder: &mut Decoder<&[u8]>,
    indices: &mut [u8],
    canvas: &mut [[u8; 3]],
    columns: usize,
) -> KernelResult<()> {
    let frame = decoder.next_frame_info().map_err(refusal)?.ok_or_else(|| invalid("GIF", "a frame is missing"))?;
    let [top, left, height, width] = [frame.top, frame.left, frame.height, frame.width].map(usize::from);
    let transparent = frame.transparent;
    ensure!(height > 0 && width > 0, "the GIF file has a frame of {height} by {width} pixels");
    let indices = &mut indices[..height * width];
    decoder.read_into_buffer(indices).map_err(refusal)?;
    let palette = decoder.palette().map_err(refusal)?.as_chunks::<3>().0;
    for (line, indices) in canvas.chunks_exact_mut(columns).skip(top).zip(indices.chunks_exact(width)) {
        for (pixel, &index) in line.iter_mut().skip(left).zip(indices).filter(|pair| Some(*pair.1) != transparent) {
            let Some(colour) = palette.get(usize::from(index)) else {
                bail!("the GIF file uses the colour {index} of a palette of {}", palette.len())
            };
            *pixel = *colour;
        }
    }
    Ok(())
}
