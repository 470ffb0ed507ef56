//! Products and convolutions against their definitions, on every instruction set that this processor has.
//!
//! The values are small integers, so every order of summation gives exactly the same floats.

use chainrt_kernels::gemm::{self, Epilogue, Matrix, Output, Packed, Rows};
use chainrt_kernels::window::{Slide, Window};
use chainrt_kernels::{Cpu, Level, Pool, depthwise};
use fastrand::Rng;

fn values(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| rng.i8(-4..=4).into()).collect()
}

fn on_every_cpu(cases: u64, check: impl Fn(Cpu<'_>, &mut Rng)) {
    let pool = Pool::new(3).unwrap();
    for level in Level::available() {
        for seed in 0..cases {
            check(if seed % 2 == 0 { Cpu::new(&pool, level) } else { Cpu::serial(level) }, &mut Rng::with_seed(seed));
        }
    }
}

fn product(cpu: Cpu<'_>, lhs: &Rows<'_, f32>, rhs: Matrix<'_>, epilogue: Epilogue<'_>, rows: usize) -> Vec<f32> {
    let mut packed = vec![f32::NAN; gemm::packed_len(cpu.level(), rhs.shape)];
    gemm::pack(cpu, rhs, &mut packed);
    let mut out = vec![f32::NAN; rows * rhs.shape[1]];
    gemm::multiply(
        cpu,
        lhs,
        Packed::new(cpu.level(), &packed, rhs.shape),
        epilogue,
        Output { data: &mut out, stride: rhs.shape[1] },
    );
    out
}

fn random_window(rng: &mut Rng, may_pad: bool) -> Window {
    let mut slide = || {
        let (taps, stride, dilation, output) = (rng.usize(1..5), rng.usize(1..4), rng.usize(1..3), rng.usize(1..14));
        let reach = (output - 1) * stride + (taps - 1) * dilation + 1;
        let (before, after) = if may_pad { (rng.usize(0..3).min(reach - 1), rng.usize(0..3)) } else { (0, 0) };
        Slide { input: (reach - before).saturating_sub(after).max(1), output, taps, stride, dilation, before }
    };
    Window { rows: slide(), columns: slide(), batch: rng.usize(1..3), channels: rng.usize(1..70) }
}

/// For each output pixel, its real taps: the input pixel and the tap's index.
fn taps(window: &Window) -> Vec<Vec<(usize, usize)>> {
    let Window { rows, columns, .. } = *window;
    let cell = |slide: Slide, at: usize, tap: usize| {
        (at * slide.stride + tap * slide.dilation).checked_sub(slide.before).filter(|&cell| cell < slide.input)
    };
    let pixel = |index: usize| {
        let (image, y, x) =
            (index / columns.output / rows.output, index / columns.output % rows.output, index % columns.output);
        let real = |tap: usize| {
            Some((
                (image * rows.input + cell(rows, y, tap / columns.taps)?) * columns.input
                    + cell(columns, x, tap % columns.taps)?,
                tap,
            ))
        };
        (0..rows.taps * columns.taps).filter_map(real).collect()
    };
    (0..window.output_pixels()).map(pixel).collect()
}

#[test]
fn matrix_products() {
    on_every_cpu(60, |cpu, rng| {
        let mut size = |large| if rng.bool() { rng.usize(1..9) } else { rng.usize(1..large) };
        let (m, k, n) = (size(330), size(1200) - 1, size(200));
        let (a, b, bias) = (values(rng, m * k), values(rng, k * n), values(rng, n));
        let strides = if rng.bool() { [n, 1] } else { [1, k] };
        let sum = |at: usize| (0..k).map(|i| a[at / n * k + i] * b[i * strides[0] + at % n * strides[1]]).sum();
        let wanted: Vec<f32> = (0..m * n).map(sum).collect();
        let (lhs, rhs) = (Rows::matrix(&a, m, k, k), Matrix { data: &b, shape: [k, n], strides });
        assert_eq!(product(cpu, &lhs, rhs, Epilogue::default(), m), wanted, "{m}x{k}x{n}");

        let epilogue = Epilogue { bias: Some(&bias), clamp: Some([0.0, 60.0]) };
        let finished: Vec<f32> =
            wanted.iter().zip(bias.iter().cycle()).map(|(sum, bias)| (sum + bias).clamp(0.0, 60.0)).collect();
        assert_eq!(product(cpu, &lhs, rhs, epilogue, m), finished, "{m}x{k}x{n}");

        if strides == [n, 1] {
            let mut out = vec![f32::NAN; m * n];
            gemm::multiply_generic(cpu, &lhs, &b, [n, n], Output { data: &mut out, stride: n }, |sum, a, b| {
                sum + a * b
            });
            assert_eq!(out, wanted, "{m}x{k}x{n}");
        }
    });
}

#[test]
fn a_clamp_lets_nan_through() {
    on_every_cpu(1, |cpu, _| {
        let rhs = Matrix { data: &[f32::NAN, -1.0], shape: [1, 2], strides: [2, 1] };
        let out =
            product(cpu, &Rows::matrix(&[1.0], 1, 1, 1), rhs, Epilogue { bias: None, clamp: Some([0.0, 6.0]) }, 1);
        assert!(out[0].is_nan() && out[1] == 0.0, "{out:?}");
    });
}

#[test]
fn convolutions() {
    on_every_cpu(30, |cpu, rng| {
        let (window, filters) = (random_window(rng, false), rng.usize(1..40));
        let (channels, depth) = (window.channels, window.rows.taps * window.columns.taps * window.channels);
        let (input, filter) = (
            values(rng, window.batch * window.rows.input * window.columns.input * channels),
            values(rng, depth * filters),
        );
        let dot = |(pixel, tap): (usize, usize), f: usize| {
            (0..channels).map(|c| input[pixel * channels + c] * filter[(tap * channels + c) * filters + f]).sum::<f32>()
        };
        let wanted: Vec<f32> = taps(&window)
            .iter()
            .flat_map(|taps| (0..filters).map(|f| taps.iter().map(|&tap| dot(tap, f)).sum()))
            .collect();
        let rhs = Matrix { data: &filter, shape: [depth, filters], strides: [filters, 1] };
        let found = product(
            cpu,
            &Rows::patches(&input, &window, 0..channels),
            rhs,
            Epilogue::default(),
            window.output_pixels(),
        );
        assert_eq!(found, wanted, "{window:?}");
    });
}

#[test]
fn depthwise_convolutions() {
    on_every_cpu(60, |cpu, rng| {
        let window = random_window(rng, true);
        let channels = window.channels;
        let input = values(rng, window.batch * window.rows.input * window.columns.input * channels);
        let filter = values(rng, window.rows.taps * window.columns.taps * channels);
        let sum = |taps: &[(usize, usize)], c: usize| {
            taps.iter().map(|(pixel, tap)| input[pixel * channels + c] * filter[tap * channels + c]).sum()
        };
        let wanted: Vec<f32> = taps(&window).iter().flat_map(|taps| (0..channels).map(|c| sum(taps, c))).collect();
        let mut found = vec![f32::NAN; wanted.len()];
        depthwise::convolve(cpu, &window, &input, &filter, &mut found);
        assert_eq!(found, wanted, "{window:?}");
    });
}
