//! The images of a layer as its tiles read them: quantized, padded, and in the cells of the processor's instruction.

use bytemuck::{cast_slice, cast_slice_mut};
use smallvec::{SmallVec, smallvec};

use super::affine::{Quantizer, Range};
use super::dot::Cell;
use super::outliers::Outliers;
use super::{Affine, Images, Layer, Scaling};
use crate::cpu::SharedPointer;
use crate::simd::{Simd, with_simd};
use crate::window::Window;
use crate::{Cpu, Level};

/// The cells after the images. A tile reads whole words, and multiplies what lies past a run by zero.
const SLACK: usize = 4;
const UNIT: Affine = Affine { scale: 1.0, zero_point: 0 };

pub(super) struct Operand<'a> {
    /// Every word of every run of `window` lies in here.
    pub cells: &'a [u8],
    /// The layer's window, over images that have their padding.
    pub window: Window,
    /// The cell at an offset has `affines[offset / cells_per_affine]`.
    pub affines: SmallVec<[Affine; 1]>,
    pub cells_per_affine: usize,
    /// There are none, or those of each affine map.
    pub outliers: Vec<Outliers>,
}

fn with_padding(mut window: Window) -> Window {
    for slide in [&mut window.rows, &mut window.columns] {
        slide.input += slide.before + slide.after();
        slide.before = 0;
    }
    window
}

fn cell_count(window: &Window) -> usize {
    [window.batch, window.rows.input, window.columns.input].into_iter().fold(window.channels, usize::saturating_mul)
}

/// The bytes of the padded images, unless the layer's own will do, and those of their wider cells, if they have any.
fn copy_lens(layer: &Layer<'_>, level: Level) -> [usize; 2] {
    let (padded, cell) = (with_padding(*layer.window), layer.filters.cell(level));
    let len = cell_count(&padded).saturating_add(SLACK + 63) / 64 * 64;
    let has_whole_words = layer.filters.run_len.is_multiple_of(4) || layer.filters.is_depthwise();
    let is_ready = matches!(layer.images, Images::Quantized(..)) && padded == *layer.window && has_whole_words;
    let bytes = if is_ready { 0 } else { len };
    match cell {
        Cell::Unsigned => [bytes, 0],
        Cell::Signed | Cell::Wide => [bytes, len.saturating_mul(cell.size())],
        Cell::Bf16 => [0, len.saturating_mul(cell.size())],
        Cell::Float => [0, 0],
    }
}

pub(super) fn workspace_len(layer: &Layer<'_>, level: Level) -> usize {
    let [bytes, cells] = copy_lens(layer, level);
    bytes.saturating_add(cells)
}

/// `workspace` is aligned to 2 bytes.
pub(super) fn prepare<'a>(cpu: Cpu<'_>, layer: &Layer<'a>, workspace: &'a mut [u8]) -> Operand<'a> {
    let [byte_len, cell_len] = copy_lens(layer, cpu.level());
    let (bytes, cells) = workspace[..byte_len + cell_len].split_at_mut(byte_len);
    let lines = Lines { cpu, bare: layer.window, padded: with_padding(*layer.window) };
    let len = cell_count(&lines.padded);
    let mut operand = Operand {
        cells: &[],
        window: lines.padded,
        affines: smallvec![UNIT],
        cells_per_affine: len,
        outliers: Vec::new(),
    };
    let bytes: &[u8] = match layer.images {
        Images::Floats(values) => {
            assert_eq!(values.len(), len);
            cast_slice(values)
        }
        Images::Rounded(values) => {
            let rounded = |from: &[f32], to: &mut [u16]| convert(cpu, from, to, bf16_bits);
            lines.write(values, cast_slice_mut(cells), |_| 0, |_, from, to| rounded(from, to));
            return Operand { cells, ..operand };
        }
        Images::Quantized(given, affine) => {
            operand.affines[0] = affine;
            if bytes.is_empty() {
                assert_eq!(given.len(), len);
                given
            } else {
                lines.write(given, bytes, |_| affine.zero_point, |_, from, to| to.copy_from_slice(from));
                bytes
            }
        }
        Images::Signed(given) => {
            operand.affines[0].zero_point = 128;
            lines.write(given, bytes, |_| 128, |_, from, to| convert(cpu, from, to, |value| value as u8 ^ 0x80));
            bytes
        }
        Images::Scaled(values, Scaling::PerPixel) => {
            let channels = layer.window.channels;
            if layer.filters.groups == 1 && Outliers::are_possible(channels) {
                operand.outliers.resize(len / channels, Outliers::default());
            }
            operand.affines = lines.quantize_pixels(values, &mut operand.outliers, bytes).into();
            operand.cells_per_affine = channels;
            bytes
        }
        Images::Scaled(values, scaling) => {
            (operand.affines, operand.cells_per_affine) = lines.quantize(values, scaling, bytes);
            bytes
        }
    };
    match layer.filters.cell(cpu.level()) {
        Cell::Signed => convert_all(cpu, &bytes[..len], cells, |byte| byte ^ 0x80),
        Cell::Wide => convert_all(cpu, &bytes[..len], cast_slice_mut(cells), i16::from),
        Cell::Unsigned | Cell::Bf16 | Cell::Float => return Operand { cells: bytes, ..operand },
    }
    Operand { cells, ..operand }
}

/// The nearest `bf16`, without the branches that would keep a loop from being vectorised.
#[inline(always)]
fn bf16_bits(value: f32) -> u16 {
    let bits = value.to_bits();
    let rounded = if value.is_nan() { bits | 1 << 22 } else { bits + 0x7FFF + (bits >> 16 & 1) };
    (rounded >> 16) as u16
}

/// Writes the nearest `bf16` to each value, as a float.
pub fn round_to_bf16(cpu: Cpu<'_>, values: &[f32], out: &mut [f32]) {
    assert_eq!(values.len(), out.len());
    convert_all(cpu, values, out, |value| f32::from_bits(u32::from(bf16_bits(value)) << 16));
}

#[inline(always)]
fn convert<A: Copy, B>(cpu: Cpu<'_>, from: &[A], to: &mut [B], function: impl Fn(A) -> B) {
    cpu.vectorized(
        #[inline(always)]
        || to.iter_mut().zip(from).for_each(|(to, &from)| *to = function(from)),
    );
}

fn convert_all<A: Copy + Sync, B: Send>(cpu: Cpu<'_>, from: &[A], to: &mut [B], function: impl Fn(A) -> B + Sync) {
    const RUN: usize = 64;
    cpu.for_rows(&mut to[..from.len()], RUN, RUN * size_of::<A>() / 8, |first, to| {
        convert(cpu, &from[first * RUN..], to, &function)
    });
}

/// Copies of images into padded ones.
struct Lines<'a> {
    cpu: Cpu<'a>,
    bare: &'a Window,
    padded: Window,
}

impl Lines<'_> {
    /// Calls `write` for runs of whole pixels, with the index of the first among the padded ones. `zero` gives the
    /// padding of an image.
    fn write<A: Sync, B: Copy + Send>(
        &self,
        images: &[A],
        out: &mut [B],
        zero: impl Fn(usize) -> B + Sync,
        write: impl Fn(usize, &[A], &mut [B]) + Sync,
    ) {
        let Self { cpu, bare, ref padded } = *self;
        assert_eq!(images.len(), cell_count(bare));
        let out = &mut out[..cell_count(padded)];
        // A matrix is one long line, so it is cut among the threads by its rows.
        if padded == bare && bare.rows.input == 1 {
            let channels = bare.channels;
            return cpu.for_rows(out, channels, channels * size_of::<A>() / 4, |first, run| {
                let mut pixel = first;
                let mut rest = run;
                while !rest.is_empty() {
                    let pixels = (bare.columns.input - pixel % bare.columns.input).min(rest.len() / channels);
                    let (own, later) = rest.split_at_mut(pixels * channels);
                    write(pixel, &images[pixel * channels..][..own.len()], own);
                    (pixel, rest) = (pixel + pixels, later);
                }
            });
        }
        let [left, real_len, line_len] =
            [bare.columns.before, bare.columns.input, padded.columns.input].map(|pixels| pixels * bare.channels);
        cpu.for_rows(out, line_len, line_len * size_of::<A>() / 4, |first, lines| {
            for (index, line) in (first..).zip(lines.chunks_mut(line_len)) {
                let image = index / padded.rows.input;
                let y = (index % padded.rows.input).wrapping_sub(bare.rows.before);
                if y >= bare.rows.input {
                    line.fill(zero(image));
                    continue;
                }
                line[..left].fill(zero(image));
                line[left + real_len..].fill(zero(image));
                let from = &images[(image * bare.rows.input + y) * real_len..][..real_len];
                write(index * padded.columns.input + bare.columns.before, from, &mut line[left..][..real_len]);
            }
        });
    }

    /// Quantizes whole images. It gives the affine maps, and how many cells share each.
    fn quantize(&self, values: &[f32], scaling: Scaling, out: &mut [u8]) -> (SmallVec<[Affine; 1]>, usize) {
        let Self { cpu, bare, ref padded } = *self;
        let (affines, images_per_affine): (SmallVec<[Affine; 1]>, _) = match scaling {
            Scaling::Fixed(affine) => (smallvec![affine], bare.batch),
            _ if values.is_empty() => (smallvec![UNIT], bare.batch),
            _ => {
                let lines = Range::of_each(cpu, values, bare.columns.input * bare.channels);
                let of_image = |lines: &[Range]| lines.iter().copied().fold(Range::default(), Range::joined).affine();
                (lines.chunks(bare.rows.input).map(of_image).collect(), 1)
            }
        };
        let pixels_per_affine = images_per_affine * padded.rows.input * padded.columns.input;
        let zero = |image: usize| affines[image / images_per_affine].zero_point;
        self.write(values, out, zero, |pixel, from, to| {
            // SAFETY: a `Level` proves its instruction set.
            with_simd!(cpu.level(), S => unsafe {
                S::enabled(#[inline(always)] || Quantizer::<S>::new(affines[pixel / pixels_per_affine]).write(from, to))
            })
        });
        (affines, pixels_per_affine * bare.channels)
    }

    fn quantize_pixels(&self, values: &[f32], outliers: &mut [Outliers], out: &mut [u8]) -> Vec<Affine> {
        let Window { rows, columns, channels, .. } = self.padded;
        assert!(rows.taps == 1 && columns.taps == 1);
        let mut affines = vec![UNIT; cell_count(&self.padded) / channels];
        let all = SharedPointer(affines.as_mut_ptr());
        let outliers = (outliers.len() == affines.len()).then_some(SharedPointer(outliers.as_mut_ptr()));
        self.write(values, out, |_| UNIT.zero_point, |first, from, to| {
            // SAFETY: a `Level` proves its instruction set, and each pixel is written once, by one thread.
            with_simd!(self.cpu.level(), S => unsafe {
                S::enabled(#[inline(always)] || {
                    let affines = std::slice::from_raw_parts_mut(all.get().add(first), from.len() / channels);
                    // A few rows at a time, so that one's divisions overlap the next one's range.
                    let groups = from.chunks(4 * channels).zip(to.chunks_mut(4 * channels));
                    for (first, (affines, (from, to))) in (first..).step_by(4).zip(affines.chunks_mut(4).zip(groups)) {
                        for (pixel, (affine, from)) in (first..).zip(affines.iter_mut().zip(from.chunks(channels))) {
                            let range = Range::of::<S>(from);
                            *affine = match &outliers {
                                Some(outliers) => (*outliers.get().add(pixel)).find(from, range),
                                None => range.affine(),
                            };
                        }
                        for (&affine, (from, to)) in affines.iter().zip(from.chunks(channels).zip(to.chunks_mut(channels))) {
                            Quantizer::<S>::new(affine).write(from, to);
                        }
                    }
                })
            })
        });
        affines
    }
}
