//! Layers of narrow numbers against their definitions, to the bit, on every instruction set that this processor has.

mod common;

use bytemuck::{cast_slice, cast_slice_mut};
use chainrt_kernels::Cpu;
use chainrt_kernels::formula::{Extent, Formula, Term, Walk};
use chainrt_kernels::gemm::{ColumnOp, ColumnOps, Matrix};
use chainrt_kernels::quantized::{
    Affine, Epilogue, Filters, Format, Grid, Images, Layer, MAX_DEPTH, Output, Residual, Scaling, Storage,
};
use chainrt_kernels::scalar::Unary;
use chainrt_kernels::window::Window;
use common::{on_every_cpu, random_window, taps, values};
use fastrand::Rng;
use half::{bf16, f16};

const UNIT: Affine = Affine { scale: 1.0, zero_point: 0 };

struct Case {
    window: Window,
    count: usize,
    groups: usize,
    /// Whether the weights have a row for each filter.
    is_transposed: bool,
}

impl Case {
    fn random(rng: &mut Rng) -> Self {
        let mut window =
            if rng.bool() { random_window(rng, true) } else { Window::over_rows(rng.usize(1..200), rng.usize(1..300)) };
        let (groups, count) = match rng.u8(0..4) {
            0 => (window.channels, window.channels),
            1 => (rng.usize(2..4), 6 * rng.usize(1..40)),
            _ => (1, rng.usize(1..150)),
        };
        window.channels = window.channels.next_multiple_of(groups);
        Self { window, count, groups, is_transposed: rng.bool() }
    }

    fn depth(&self) -> usize {
        self.window.rows.taps * self.window.columns.taps * self.window.channels / self.groups
    }

    fn pixels(&self) -> usize {
        self.window.batch * self.window.rows.input * self.window.columns.input
    }

    fn len(&self) -> usize {
        self.window.output_pixels() * self.count
    }

    fn strides(&self) -> [usize; 2] {
        if self.is_transposed { [1, self.depth()] } else { [self.count, 1] }
    }

    fn run(
        &self,
        cpu: Cpu<'_>,
        (format, weights): (Format, &[u8]),
        images: Images<'_>,
        epilogue: Epilogue<'_>,
        out: Output<'_>,
    ) {
        let filters = Filters::new(format, &self.window, self.count, self.groups);
        let mut packed = vec![u32::MAX; filters.packed_len(cpu.level()) / 4];
        filters.pack(cpu, weights, self.strides(), cast_slice_mut(&mut packed));
        let layer = Layer { window: &self.window, images, filters, packed: cast_slice(&packed), epilogue };
        let mut workspace = vec![u64::MAX; layer.workspace_len(cpu).div_ceil(8)];
        layer.write(cpu, cast_slice_mut(&mut workspace), out);
    }

    /// Each sum of the definition. `term` takes the index of an element of the images, and that of a weight.
    fn sums(&self, term: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        let (own, [down, across]) = (self.window.channels / self.groups, self.strides());
        let sum = |taps: &[(usize, usize)], filter: usize| {
            let first = filter / (self.count / self.groups) * own;
            let terms = taps.iter().flat_map(|&(pixel, tap)| (0..own).map(move |channel| (pixel, tap, channel)));
            let term = |(pixel, tap, channel)| {
                term(pixel * self.window.channels + first + channel, (tap * own + channel) * down + filter * across)
            };
            terms.map(term).fold(0.0, |sum, term| sum + term)
        };
        taps(&self.window).iter().flat_map(|taps| (0..self.count).map(|filter| sum(taps, filter))).collect()
    }
}

fn bytes(rng: &mut Rng, count: usize) -> Vec<u8> {
    (0..count).map(|_| rng.u8(..)).collect()
}

fn floats(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| (rng.f32() - 0.3) * 8.0).collect()
}

fn range_of(values: &[f32]) -> [f32; 2] {
    values.iter().fold([0.0; 2], |[low, high], &value| [value.min(low), value.max(high)])
}

/// The least of some fractions of the largest magnitude that at most `most` values exceed.
fn threshold(values: &[f32], most: usize) -> f32 {
    let largest = values.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let has_few_above = |bound: &f32| values.iter().filter(|value| value.abs() > *bound).count() <= most;
    [32.0, 16.0, 8.0, 4.0].map(|ratio| largest / ratio).into_iter().find(has_few_above).unwrap_or(largest)
}

#[test]
fn a_layer_of_integers_gives_the_bits_of_its_definition() {
    let negation =
        Formula::new(vec![Term::Input(0, Walk::contiguous(), Extent::Elements), Term::Unary(Unary::Neg, 0)], 1);
    on_every_cpu(60, |cpu, rng| {
        let case = Case::random(rng);
        let Window { batch, rows, columns, channels } = case.window;
        let (mut input, weights) = (floats(rng, case.pixels() * channels), bytes(rng, case.depth() * case.count));
        input.iter_mut().filter(|_| rng.u8(..) < 2).for_each(|value| *value *= 12.0);
        let [fixed, of_residual, of_result] = [0.02, 0.5, 3.0].map(|scale| Affine { scale, zero_point: rng.u8(..) });
        let (scaling, shared) = match rng.u8(0..3) {
            0 => (Scaling::Fixed(fixed), input.len()),
            _ if rows.taps * columns.taps == 1 => (Scaling::PerPixel, channels),
            _ => (Scaling::PerImage, input.len() / batch),
        };
        let is_fixed = scaling == Scaling::Fixed(fixed);
        let most_outliers = if scaling == Scaling::PerPixel && case.groups == 1 { (channels / 64).min(8) } else { 0 };
        let thresholds: Vec<f32> = input.chunks(shared).map(|part| threshold(part, most_outliers)).collect();
        let measured = |(part, &most): (_, &f32)| Affine::covering(range_of(part).map(|end| end.clamp(-most, most)));
        let affines: Vec<_> =
            input.chunks(shared).zip(&thresholds).map(|it| if is_fixed { fixed } else { measured(it) }).collect();
        let quantized: Vec<u8> = (0..input.len()).map(|at| affines[at / shared].quantize(input[at])).collect();
        let images =
            if is_fixed && rng.bool() { Images::Quantized(&quantized, fixed) } else { Images::Scaled(&input, scaling) };

        let (scales, bias, residual_bytes) = (floats(rng, case.count), floats(rng, case.count), bytes(rng, case.len()));
        let residual_floats: Vec<f32> = residual_bytes.iter().map(|&byte| of_residual.dequantize(byte)).collect();
        let residuals =
            [None, Some(Residual::Floats(&residual_floats)), Some(Residual::Quantized(&residual_bytes, of_residual))];
        let epilogue = Epilogue {
            scales: &scales,
            column_ops: ColumnOps::new(&[ColumnOp::Add], &bias),
            residual: residuals[rng.usize(0..3)],
            clamp: rng.bool().then_some([-100.0, 300.0]),
            activation: rng.bool().then_some(&negation),
        };
        let level = |at: usize| match affines[at / shared] {
            Affine { scale, .. } if input[at].abs() > thresholds[at / shared] => {
                f64::from(input[at] * scale.recip()).round_ties_even()
            }
            Affine { zero_point, .. } => f64::from(quantized[at]) - f64::from(zero_point),
        };
        let (sums, read) = (case.sums(|at, weight| level(at) * f64::from(weights[weight] as i8)), taps(&case.window));
        let finish = |(at, sum): (usize, f64)| {
            let scale = read[at / case.count].first().map_or(1.0, |tap| affines[tap.0 * channels / shared].scale);
            let value = sum as f32 * (scales[at % case.count] * scale) + bias[at % case.count];
            let value = value + epilogue.residual.map_or(0.0, |_| residual_floats[at]);
            let value = epilogue.clamp.map_or(value, |[low, high]| value.clamp(low, high));
            if epilogue.activation.is_some() { -value } else { value }
        };
        let expected: Vec<f32> = sums.into_iter().enumerate().map(finish).collect();

        let (mut got, mut got_bytes) = (vec![f32::NAN; case.len()], vec![7; case.len()]);
        case.run(cpu, (Format::Int8, &weights), images, epilogue, Output::Floats(&mut got));
        case.run(cpu, (Format::Int8, &weights), images, epilogue, Output::Quantized(&mut got_bytes, of_result));
        assert!(got == expected, "{} {:?} {scaling:?}", cpu.level().name(), case.window);
        assert!(got_bytes.iter().zip(got).all(|(&byte, value)| byte == of_result.quantize(value)));
    });
}

#[test]
fn the_largest_products_do_not_saturate() {
    on_every_cpu(1, |cpu, _| {
        let case = Case { window: Window::over_rows(7, MAX_DEPTH), count: 3, groups: 1, is_transposed: true };
        let mut sums = [0; 21];
        for (byte, weight) in [(255, -128_i8), (255, 127), (128, -128)] {
            let (input, weights) = (vec![byte; 7 * MAX_DEPTH], vec![weight as u8; 3 * MAX_DEPTH]);
            let both = [
                (Images::Quantized(&input, UNIT), byte.into()),
                (Images::Signed(cast_slice(&input)), i32::from(byte as i8)),
            ];
            for (images, value) in both {
                case.run(cpu, (Format::Int8, &weights), images, Epilogue::default(), Output::Sums(&mut sums));
                assert_eq!(sums, [value * i32::from(weight) * MAX_DEPTH as i32; 21]);
            }
        }
    });
}

#[test]
fn a_value_that_is_not_finite_spoils_only_its_own_row() {
    on_every_cpu(2, |cpu, rng| {
        let case = Case { window: Window::over_rows(6, 37), count: 20, groups: 1, is_transposed: false };
        let mut input = floats(rng, 6 * 37);
        input[3 * 37..].fill(0.0);
        for (at, value) in [(36, f32::NAN), (2 * 37, f32::NEG_INFINITY), (4 * 37, f32::MAX), (4 * 37 + 1, f32::MIN)] {
            input[at] = value;
        }
        let (mut out, epilogue) = ([0.0; 120], Epilogue { scales: &[1e-6; 20], ..Epilogue::default() });
        let images = Images::Scaled(&input, Scaling::PerPixel);
        case.run(cpu, (Format::Int8, &bytes(rng, 740)), images, epilogue, Output::Floats(&mut out));
        for (row, values) in out.chunks(20).enumerate() {
            assert!(values.iter().all(|value| if [0, 2].contains(&row) { value.is_nan() } else { value.is_finite() }));
        }
        assert_eq!(out[100..], [0.0; 20]);
    });
}

#[test]
fn the_greatest_byte_under_each_window_is_found() {
    on_every_cpu(20, |cpu, rng| {
        let (window, padding) = (random_window(rng, true), rng.u8(..));
        let Window { batch, rows, columns, channels } = window;
        let images = bytes(rng, batch * rows.input * columns.input * channels);
        let mut got = vec![7; window.output_pixels() * channels];
        chainrt_kernels::quantized::maxima(cpu, &window, &images, padding, &mut got);
        for (pixel, taps) in got.chunks(channels).zip(taps(&window)) {
            let least = if taps.len() < rows.taps * columns.taps { padding } else { 0 };
            let greatest =
                |channel: usize| taps.iter().map(|tap| images[tap.0 * channels + channel]).fold(least, u8::max);
            assert!(pixel.iter().copied().eq((0..channels).map(greatest)));
        }
    });
}

#[test]
fn the_value_of_a_byte_is_quantized_to_that_byte() {
    let mut rng = Rng::with_seed(0);
    let scales = (0..2000).map(|_| 10_f32.powf(rng.f32() * 70.0 - 35.0)).chain([Affine::MIN_SCALE, Affine::MAX_SCALE]);
    for (scale, zero_point) in scales.zip((0..=255).cycle()) {
        let affine = Affine { scale, zero_point };
        assert!((0..=255).all(|byte| affine.quantize(affine.dequantize(byte)) == byte), "{affine:?}");
    }
}

#[test]
fn a_layer_of_bf16_rounds_its_images() {
    on_every_cpu(30, |cpu, rng| {
        let mut case = Case::random(rng);
        case.window.channels *= 2;
        // These are exact in any order, once they have been rounded.
        let input: Vec<f32> = values(rng, case.pixels() * case.window.channels).iter().map(|it| it * 1.001).collect();
        let weights: Vec<bf16> = values(rng, case.depth() * case.count).into_iter().map(bf16::from_f32).collect();
        let mut rounded = vec![0.0; input.len()];
        chainrt_kernels::quantized::round_to_bf16(cpu, &input, &mut rounded);
        assert!(rounded.iter().zip(&input).all(|(&rounded, &value)| rounded == bf16::from_f32(value).to_f32()));
        if cpu.level().has_bf16() {
            let mut got = vec![f32::NAN; case.len()];
            let weight_bytes = (Format::Bf16, cast_slice(&weights));
            case.run(cpu, weight_bytes, Images::Rounded(&input), Epilogue::default(), Output::Floats(&mut got));
            let expected = case.sums(|at, weight| f64::from(rounded[at]) * weights[weight].to_f64());
            assert!(got.into_iter().map(f64::from).eq(expected));
        }
    });
}

#[test]
fn narrow_storage_gives_back_every_weight() {
    on_every_cpu(24, |cpu, rng| {
        let (depth, count) = (256, rng.usize(1..100));
        let case = Case { window: Window::over_rows(depth, depth), count, groups: 1, is_transposed: rng.bool() };
        let storage =
            [Storage::Bytes { group: 256 }, Storage::Bytes { group: 64 }, Storage::Bf16, Storage::F16][rng.usize(0..4)];
        let (steps, mut weights) = (floats(rng, 4 * count), vec![0.0; depth * count]);
        let mut by_rows = Vec::new();
        for (row, filter) in (0..depth).flat_map(|row| (0..count).map(move |filter| (row, filter))) {
            let any = (rng.f32() - 0.5) * 10_f32.powi(rng.i32(-7..3));
            let integer = f32::from(if row % 64 == 0 { 3 } else { rng.i16(-100..=155) });
            by_rows.push(match storage {
                Storage::Bytes { group } => integer * steps[row / group * count + filter],
                Storage::Bf16 => bf16::from_f32(any).to_f32(),
                Storage::F16 => f16::from_f32(any).to_f32(),
            });
            weights[row * case.strides()[0] + filter * case.strides()[1]] = by_rows[by_rows.len() - 1];
        }
        let found = |data: &[f32]| Storage::of(Matrix { data, shape: [depth, count], strides: case.strides() });
        assert_eq!(found(&weights), Some(storage));

        let identity: Vec<f32> = (0..depth * depth).map(|at| f32::from(at % (depth + 1) == 0)).collect();
        let (mut got, format) = (vec![f32::NAN; case.len()], Format::Widened(storage));
        case.run(
            cpu,
            (format, cast_slice(&weights)),
            Images::Floats(&identity),
            Epilogue::default(),
            Output::Floats(&mut got),
        );
        assert!(got == by_rows);

        let changed = rng.usize(..weights.len());
        weights[changed] = 1234.567;
        assert_eq!(found(&weights), None);
    });
    assert_eq!(Grid::of(&[1.0, f32::NAN]), None);
    assert_eq!(Grid::of(&[1.0, f32::INFINITY]), None);
    assert_eq!(Grid::of(&[f32::INFINITY]), None);
    assert_eq!(Grid::of(&[1.0, 257.0]), None);
}
