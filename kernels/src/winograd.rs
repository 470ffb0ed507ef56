//! 3x3 convolution by Winograd's F(4x4, 3x3): 36 products for a patch of 16 pixels, in place of 144.
//!
//! Patches of the input and the filters are taken to the polynomials' values at 0, ±1, ±2 and infinity. There the
//! convolution is one matrix product for each of the 36 points. The error is some ten times that of the direct sum.

use crate::cpu::SharedPointer;
use crate::gemm::{self, Epilogue, Matrix, Output, Packed, Rows};
use crate::scratch::with_scratch;
use crate::simd::{Simd, with_simd};
use crate::window::{Slide, Window};
use crate::{Cpu, Level};

const POINTS: usize = 36;
/// The side of a patch of the output.
const SIDE: usize = 4;
/// Channels come in multiples of the widest vector.
const CHANNEL_STEP: usize = 16;
/// The floats of a group of patches and their products. One thread's own group should stay in its cache.
const OWN_GROUP: usize = 120 << 10;
const SHARED_GROUP: usize = 1 << 20;
/// Fewer patches do not repay reading weights that are four times as large.
const FEWEST_PATCHES: usize = 12;

const FILTER_TRANSFORM: [[f32; 3]; 6] = [
    [1.0 / 4.0, 0.0, 0.0],
    [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
    [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
    [0.0, 0.0, 1.0],
];

fn patches(window: &Window) -> [usize; 2] {
    [window.rows.output.div_ceil(SIDE), window.columns.output.div_ceil(SIDE)]
}

/// Whether [`convolve`] takes this convolution, and is faster at it than the direct product.
pub fn pays(window: &Window, filters: usize) -> bool {
    let is_plain = |slide: Slide| (slide.taps, slide.stride, slide.dilation) == (3, 1, 1);
    let is_wide = |channels: usize| (32..=1024).contains(&channels) && channels.is_multiple_of(CHANNEL_STEP);
    let count = patches(window).iter().product::<usize>();
    let is_filled = 5 * window.rows.output * window.columns.output >= 3 * count * SIDE * SIDE;
    [window.rows, window.columns].into_iter().all(is_plain)
        && [window.channels, filters].into_iter().all(is_wide)
        && is_filled
        && window.batch * count >= FEWEST_PATCHES
}

/// `shape` is the channels and the filters.
pub fn packed_len(level: Level, shape: [usize; 2]) -> usize {
    POINTS * gemm::packed_len(level, shape)
}

/// `filter` is `[3, 3, channels, filters]`.
pub fn pack(cpu: Cpu<'_>, filter: &[f32], shape: [usize; 2], out: &mut [f32]) {
    let (len, packed_len) = (shape[0] * shape[1], gemm::packed_len(cpu.level(), shape));
    assert!(filter.len() == 9 * len && out.len() == POINTS * packed_len);
    cpu.for_rows(out, packed_len, 4 * len, |first, part| {
        let mut values = vec![0.0; len];
        for (point, out) in (first..).zip(part.chunks_mut(packed_len)) {
            values.fill(0.0);
            for (tap, weights) in filter.chunks(len).enumerate() {
                let factor = FILTER_TRANSFORM[point / 6][tap / 3] * FILTER_TRANSFORM[point % 6][tap % 3];
                if factor != 0.0 {
                    values.iter_mut().zip(weights).for_each(|(value, weight)| *value += factor * weight);
                }
            }
            gemm::pack(Cpu::serial(cpu.level()), Matrix { data: &values, shape, strides: [shape[1], 1] }, out);
        }
    });
}

/// `weights` is what [`pack`] gave at this level.
pub fn convolve(
    cpu: Cpu<'_>,
    window: &Window,
    input: &[f32],
    weights: &[f32],
    epilogue: Epilogue<'_>,
    out: &mut [f32],
) {
    let (level, channels, filters) = (cpu.level(), window.channels, out.len() / window.output_pixels());
    assert!(pays(window, filters) && weights.len() == packed_len(level, [channels, filters]));
    assert_eq!(input.len(), window.batch * window.rows.input * window.columns.input * channels);
    assert!(out.len() == window.output_pixels() * filters && epilogue.residual.is_none_or(|it| it.len() == out.len()));
    epilogue.assert_fits(filters);
    let job = Job { window, filters, input, weights, epilogue, out: SharedPointer(out.as_mut_ptr()) };
    let (count, per_patch) = (window.batch * patches(window).iter().product::<usize>(), POINTS * (channels + filters));
    let own_groups = count.div_ceil((OWN_GROUP / per_patch).max(1)).next_multiple_of(cpu.threads());
    if count / own_groups >= 18 {
        cpu.for_each(own_groups, |index| job.run(Cpu::serial(level), crate::cpu::share(count, own_groups, index)));
    } else {
        let groups = count.div_ceil((SHARED_GROUP / per_patch).max(2 * FEWEST_PATCHES));
        (0..groups).for_each(|index| job.run(cpu, crate::cpu::share(count, groups, index)));
    }
}

struct Job<'a> {
    window: &'a Window,
    filters: usize,
    input: &'a [f32],
    weights: &'a [f32],
    epilogue: Epilogue<'a>,
    out: SharedPointer<f32>,
}

impl Job<'_> {
    /// No two calls are given the same patch.
    fn run(&self, cpu: Cpu<'_>, group: std::ops::Range<usize>) {
        let (level, count, shape @ [channels, filters]) =
            (cpu.level(), group.len(), [self.window.channels, self.filters]);
        // The odd line keeps the 36 values of a patch out of each other's cache sets.
        let [in_step, out_step] = shape.map(|width| ((count * width / CHANNEL_STEP) | 1) * CHANNEL_STEP);
        with_scratch(channels + POINTS * (in_step + out_step), |scratch| {
            let (zeros, rest) = scratch.split_at_mut(channels);
            let (values, products) = rest.split_at_mut(POINTS * in_step);
            zeros.fill(0.0);
            let start = SharedPointer(values.as_mut_ptr());
            cpu.for_each(count, |index| {
                let to = start.get().wrapping_add(index * channels);
                // SAFETY: `convolve` has checked the input, and each patch has its own row at each point.
                with_simd!(level, S => unsafe { S::enabled(#[inline(always)] || self.to_points::<S>(group.start + index, zeros, to, in_step)) });
            });
            let packed_len = self.weights.len() / POINTS;
            cpu.for_rows(products, out_step, count * channels * filters, |first, part| {
                for (point, data) in (first..).zip(part.chunks_mut(out_step)) {
                    let lhs = Rows::matrix(&values[point * in_step..], count, channels, channels);
                    let rhs = Packed::new(level, &self.weights[point * packed_len..][..packed_len], shape);
                    gemm::multiply(
                        Cpu::serial(level),
                        &lhs,
                        rhs,
                        Epilogue::default(),
                        Output { data, stride: filters },
                    );
                }
            });
            cpu.for_each(count, |index| {
                let from = products[index * filters..].as_ptr();
                // SAFETY: `convolve` has checked the output and the epilogue, and each patch has its own pixels.
                with_simd!(level, S => unsafe { S::enabled(#[inline(always)] || self.to_pixels::<S>(level, group.start + index, from, out_step)) });
            });
        });
    }

    /// The image of a patch, and the row and column of its first output pixel.
    fn locate(&self, patch: usize) -> [usize; 3] {
        let [down, across] = patches(self.window);
        [patch / across / down, patch / across % down * SIDE, patch % across * SIDE]
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices are what keeps the values in registers")]
    unsafe fn to_points<S: Simd>(&self, patch: usize, zeros: &[f32], to: *mut f32, step: usize) {
        let (Window { rows, columns, channels, .. }, [image, y, x]) = (*self.window, self.locate(patch));
        let cell =
            |slide: Slide, position: usize| position.checked_sub(slide.before).filter(|&cell| cell < slide.input);
        let mut pixels = [[zeros.as_ptr(); 6]; 6];
        for down in 0..6 {
            for across in 0..6 {
                if let (Some(row), Some(column)) = (cell(rows, y + down), cell(columns, x + across)) {
                    pixels[down][across] =
                        self.input[((image * rows.input + row) * columns.input + column) * channels..].as_ptr();
                }
            }
        }
        // SAFETY: the caller's; every pixel has `channels` values, which are whole vectors.
        unsafe {
            for channel in (0..channels).step_by(S::LANES) {
                let mut halfway = [[S::splat(0.0); 6]; 6];
                for down in 0..6 {
                    let mut line = [S::splat(0.0); 6];
                    for across in 0..6 {
                        line[across] = S::load(pixels[down][across].add(channel));
                    }
                    halfway[down] = evaluate(line);
                }
                for across in 0..6 {
                    let values = evaluate(column(&halfway, across));
                    for down in 0..6 {
                        values[down].store(to.add((down * 6 + across) * step + channel));
                    }
                }
            }
        }
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices are what keeps the values in registers")]
    unsafe fn to_pixels<S: Simd>(&self, level: Level, patch: usize, from: *const f32, step: usize) {
        let (Window { rows, columns, .. }, [image, y, x], filters) = (*self.window, self.locate(patch), self.filters);
        let (height, width) = (SIDE.min(rows.output - y), SIDE.min(columns.output - x));
        let (first, line_len) = (((image * rows.output + y) * columns.output + x) * filters, columns.output * filters);
        let Epilogue { scale, bias, residual, clamp, activation } = self.epilogue;
        let [low, high] = clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        // SAFETY: the caller's; only the pixels of the patch that lie inside the output are touched.
        unsafe {
            for channel in (0..filters).step_by(S::LANES) {
                let mut halfway = [[S::splat(0.0); SIDE]; 6];
                for down in 0..6 {
                    let mut line = [S::splat(0.0); 6];
                    for across in 0..6 {
                        line[across] = S::load(from.add((down * 6 + across) * step + channel));
                    }
                    halfway[down] = interpolate(line);
                }
                let scale = if let Some(scale) = scale { S::load(scale.as_ptr().add(channel)) } else { S::splat(1.0) };
                let bias = if let Some(bias) = bias { S::load(bias.as_ptr().add(channel)) } else { S::splat(0.0) };
                for across in 0..SIDE {
                    let sums = interpolate(column(&halfway, across));
                    for down in 0..SIDE {
                        if down < height && across < width {
                            let at = first + down * line_len + across * filters + channel;
                            let mut value = bias.add_product(sums[down], scale);
                            if let Some(residual) = residual {
                                value = value.plus(S::load(residual.as_ptr().add(at)));
                            }
                            value.clamp(S::splat(low), S::splat(high)).store(self.out.get().add(at));
                        }
                    }
                }
            }
            if let Some(activation) = activation {
                activation.activate(level, self.out.get().add(first), [height, width * filters, line_len]);
            }
        }
    }
}

#[inline(always)]
fn column<S: Copy, const N: usize>(rows: &[[S; N]; 6], at: usize) -> [S; 6] {
    [rows[0][at], rows[1][at], rows[2][at], rows[3][at], rows[4][at], rows[5][at]]
}

/// Six cells of the input, at the six points.
#[inline(always)]
unsafe fn evaluate<S: Simd>([a, b, c, d, e, f]: [S; 6]) -> [S; 6] {
    // SAFETY: the caller's, that the processor has `S`.
    unsafe {
        let (two, four) = (S::splat(2.0), S::splat(4.0));
        let (even_at_one, odd_at_one) = (e.add_product(c, S::splat(-4.0)), d.add_product(b, S::splat(-4.0)));
        let (even_at_two, odd_at_two) = (e.minus(c), d.minus(b));
        [
            even_at_two.add_product(a.minus(c), four),
            even_at_one.plus(odd_at_one),
            even_at_one.minus(odd_at_one),
            even_at_two.add_product(odd_at_two, two),
            even_at_two.add_product(odd_at_two, S::splat(-2.0)),
            f.minus(d).add_product(odd_at_two, S::splat(-4.0)),
        ]
    }
}

/// Four cells of the output, from the products at the six points.
#[inline(always)]
unsafe fn interpolate<S: Simd>([zero, one, minus_one, two, minus_two, infinity]: [S; 6]) -> [S; SIDE] {
    // SAFETY: the caller's, that the processor has `S`.
    unsafe {
        let (even_near, odd_near) = (one.plus(minus_one), one.minus(minus_one));
        let (even_far, odd_far) = (two.plus(minus_two), two.minus(minus_two));
        [
            zero.plus(even_near).plus(even_far),
            odd_near.add_product(odd_far, S::splat(2.0)),
            even_near.add_product(even_far, S::splat(4.0)),
            odd_near.add_product(odd_far, S::splat(8.0)).plus(infinity),
        ]
    }
}
