//! Products, convolutions and softmax against their definitions, on every instruction set that this processor has.
//!
//! The values are small integers, so every order of a product's summation gives exactly the same floats.

mod common;

use chainrt_kernels::depthwise::{self, Source};
use chainrt_kernels::formula::{Extent, Formula, Term, Walk};
use chainrt_kernels::gemm::{self, ColumnOp, ColumnOps, Epilogue, Matrix, Output, Packed, Rows};
use chainrt_kernels::joined::Joined;
use chainrt_kernels::scalar::Unary;
use chainrt_kernels::window::{Slide, Window};
use chainrt_kernels::{Cpu, softmax, winograd};
use common::{on_every_cpu, random_window, taps, values};
use fastrand::Rng;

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

/// The parts of an epilogue, each there or not.
struct Finish {
    ops: Vec<ColumnOp>,
    operands: Vec<f32>,
    residual: Option<Vec<f32>>,
    clamp: Option<[f32; 2]>,
    negation: Option<Formula>,
}

impl Finish {
    /// With a `len` of 0 there is no residual.
    fn random(rng: &mut Rng, columns: usize, len: usize) -> Self {
        let negate = |operand| Term::Unary(Unary::Neg, operand);
        let mut terms = vec![Term::Input(0, Walk::contiguous(), Extent::Elements), negate(0), negate(1), negate(2)];
        terms.truncate(if rng.bool() { 2 } else { 4 });
        let ops: Vec<_> = (0..rng.usize(..4))
            .map(|_| [ColumnOp::Add, ColumnOp::Multiply, ColumnOp::Divide][rng.usize(..3)])
            .collect();
        // Quotients by powers of two keep every later sum exact.
        let mut operand = |op: ColumnOp| match op {
            ColumnOp::Divide => [-2.0, 0.5, 1.0, 2.0][rng.usize(..4)],
            _ => rng.i8(-2..=2).into(),
        };
        let operands = (0..ops.len() * columns).map(|at| operand(ops[at / columns])).collect();
        Self {
            ops,
            operands,
            residual: (len > 0 && rng.bool()).then(|| values(rng, len)),
            clamp: rng.bool().then_some([-20.0, 60.0]),
            negation: rng.bool().then(|| Formula::new(terms, 1)),
        }
    }

    fn epilogue(&self) -> Epilogue<'_> {
        Epilogue {
            column_ops: ColumnOps::new(&self.ops, &self.operands),
            residual: self.residual.as_deref(),
            clamp: self.clamp,
            activation: self.negation.as_ref(),
        }
    }

    fn of(&self, sums: &[f32]) -> Vec<f32> {
        let ([low, high], sign) =
            (self.clamp.unwrap_or([f32::MIN, f32::MAX]), if self.negation.is_some() { -1.0 } else { 1.0 });
        let columns = self.operands.len() / self.ops.len().max(1);
        let finish = |(at, &sum): (usize, &f32)| {
            let value = self.ops.iter().enumerate().fold(sum, |value, (index, op)| {
                let operand = self.operands[index * columns + at % columns];
                match op {
                    ColumnOp::Add => value + operand,
                    ColumnOp::Multiply => value * operand,
                    ColumnOp::Divide => value / operand,
                }
            });
            sign * (value + self.residual.as_ref().map_or(0.0, |residual| residual[at])).clamp(low, high)
        };
        sums.iter().enumerate().map(finish).collect()
    }
}

fn direct_convolution(window: &Window, input: &[f32], filter: &[f32], filters: usize) -> Vec<f32> {
    let channels = window.channels;
    let dot = |(pixel, tap): (usize, usize), f: usize| {
        (0..channels).map(|c| input[pixel * channels + c] * filter[(tap * channels + c) * filters + f]).sum::<f32>()
    };
    taps(window).iter().flat_map(|taps| (0..filters).map(|f| taps.iter().map(|&tap| dot(tap, f)).sum())).collect()
}

#[test]
fn matrix_products() {
    on_every_cpu(60, |cpu, rng| {
        let mut size = |large| if rng.bool() { rng.usize(1..9) } else { rng.usize(1..large) };
        let (m, k, n) = (size(330), size(2300) - 1, size(200));
        let (a, b) = (values(rng, m * k), values(rng, k * n));
        let strides = if rng.bool() { [n, 1] } else { [1, k] };
        let sum = |at: usize| (0..k).map(|i| a[at / n * k + i] * b[i * strides[0] + at % n * strides[1]]).sum();
        let wanted: Vec<f32> = (0..m * n).map(sum).collect();
        let (lhs, rhs) = (Rows::matrix(&a, m, k, k), Matrix { data: &b, shape: [k, n], strides });
        assert_eq!(product(cpu, &lhs, rhs, Epilogue::default(), m), wanted, "{m}x{k}x{n}");

        let finish = Finish::random(rng, n, m * n);
        assert_eq!(product(cpu, &lhs, rhs, finish.epilogue(), m), finish.of(&wanted), "{m}x{k}x{n}");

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
        let out = product(
            cpu,
            &Rows::matrix(&[1.0], 1, 1, 1),
            rhs,
            Epilogue { clamp: Some([0.0, 6.0]), ..Epilogue::default() },
            1,
        );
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
        let wanted = direct_convolution(&window, &input, &filter, filters);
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

/// Gives the result, and how many patches were admitted and rejected.
fn screened(cpu: Cpu<'_>, convolution: &winograd::Convolution<'_>, filter: &[f32]) -> (Vec<f32>, [usize; 2]) {
    let winograd::Convolution { window, filters, .. } = *convolution;
    let mut transformed = vec![f32::NAN; winograd::packed_len(cpu.level(), [window.channels, filters])];
    winograd::pack(cpu, filter, [window.channels, filters], &mut transformed);
    let shape = [9 * window.channels, filters];
    let mut packed = vec![f32::NAN; gemm::packed_len(cpu.level(), shape)];
    gemm::pack(cpu, Matrix { data: filter, shape, strides: [filters, 1] }, &mut packed);
    let mut out = vec![f32::NAN; window.output_pixels() * filters];
    let counts = convolution.screen(cpu, &winograd::FilterBounds::of(cpu, filter, filters), |patches| {
        patches.write_admitted(cpu, &transformed, &mut out);
        patches.write_rejected(cpu, Packed::new(cpu.level(), &packed, shape), &mut out);
        [patches.admitted(), patches.rejected()]
    });
    (out, counts)
}

#[test]
fn winograd_takes_ordinary_patches_and_leaves_the_rest_to_direct_sums() {
    on_every_cpu(4, |cpu, rng| {
        let mut slide = || {
            let (output, before) = (rng.usize(14..22), rng.usize(..2));
            Slide { input: output + 2 - before - rng.usize(..2), output, taps: 3, stride: 1, dilation: 1, before }
        };
        let (rows, columns) = (slide(), slide());
        let [channels, filters] = [(); 2].map(|()| 16 * rng.usize(2..4));
        let window = &Window { batch: rng.usize(1..3), rows, columns, channels };
        let integers = values(rng, window.batch * rows.input * columns.input * channels);
        let ordinary: Vec<f32> = integers.iter().map(|value| (value + rng.f32()).max(0.0)).collect();
        let filter: Vec<f32> = values(rng, 9 * channels * filters);
        let finish = Finish::random(rng, filters, window.output_pixels() * filters);
        let run = |input: &[f32], epilogue| {
            screened(cpu, &winograd::Convolution { window, filters, input, epilogue }, &filter)
        };

        let (found, [admitted, _]) = run(&integers, finish.epilogue());
        assert_eq!((found, admitted), (finish.of(&direct_convolution(window, &integers, &filter, filters)), 0));

        let (sums, [_, rejected]) = run(&ordinary, Epilogue::default());
        assert_eq!(rejected, 0, "{window:?}");
        assert_eq!(run(&ordinary, finish.epilogue()).0, finish.of(&sums));

        let mut spoiled = ordinary;
        spoiled[..3 * columns.input * channels].fill(0.0);
        for special in [1e8, f32::NAN, f32::INFINITY] {
            let at = rng.usize(..spoiled.len());
            spoiled[at] = special;
        }
        let (found, counts) = run(&spoiled, Epilogue::default());
        assert!(!counts.contains(&0), "{counts:?}");
        let magnitudes = |values: &[f32]| values.iter().map(|value| value.abs()).collect::<Vec<_>>();
        let terms = direct_convolution(window, &magnitudes(&spoiled), &magnitudes(&filter), filters);
        let wanted = direct_convolution(window, &spoiled, &filter, filters);
        for ((found, wanted), terms) in found.into_iter().zip(wanted).zip(terms) {
            let is_close = wanted.is_finite() && (found - wanted).abs() <= 1e-5 * terms;
            assert!(is_close || found == wanted || found.is_nan() && wanted.is_nan(), "{found} for {wanted}");
        }
    });
}

#[test]
fn depthwise_convolutions() {
    on_every_cpu(80, |cpu, rng| {
        let (window, depth) = (random_window(rng, true), rng.usize(1..9));
        let (channels, pixels) = (window.channels, window.batch * window.rows.input * window.columns.input);
        let (narrow, weights, first) =
            (values(rng, pixels * depth), values(rng, depth * channels), Finish::random(rng, channels, 0));
        let weights = Matrix { data: &weights, shape: [depth, channels], strides: [channels, 1] };
        let lhs = Rows::matrix(&narrow, pixels, depth, depth);
        let input = product(cpu, &lhs, weights, first.epilogue(), pixels);
        let (filter, finish) =
            (values(rng, window.rows.taps * window.columns.taps * channels), Finish::random(rng, channels, 0));
        let sum = |taps: &[(usize, usize)], c: usize| {
            taps.iter().map(|(pixel, tap)| input[pixel * channels + c] * filter[tap * channels + c]).sum()
        };
        let sums: Vec<f32> = taps(&window).iter().flat_map(|taps| (0..channels).map(|c| sum(taps, c))).collect();
        let mut packed = vec![f32::NAN; gemm::packed_len(cpu.level(), weights.shape)];
        gemm::pack(cpu, weights, &mut packed);
        let expanded = Source::Expanded(&lhs, Packed::new(cpu.level(), &packed, weights.shape), first.epilogue());
        for source in [Source::Images(&input), expanded] {
            let (mut found, width) = (vec![f32::NAN; sums.len()], window.columns.output);
            let mut line_sums = vec![f32::NAN; window.batch * window.rows.output * channels];
            depthwise::Convolution { window: &window, source, filter: &filter, epilogue: finish.epilogue() }.write(
                cpu,
                &mut found,
                Some(&mut line_sums),
            );
            assert_eq!(found, finish.of(&sums), "{window:?}");
            for (at, &total) in line_sums.iter().enumerate().filter(|_| width > 0) {
                let line =
                    found[at / channels * width * channels + at % channels..].iter().step_by(channels).take(width);
                assert_eq!(total, line.sum::<f32>(), "{window:?}");
            }
        }
    });
}

#[test]
fn maxima_keep_a_nan() {
    on_every_cpu(20, |cpu, rng| {
        let window = Window { channels: 16 * rng.usize(1..4), ..random_window(rng, true) };
        let channels = window.channels;
        let mut input = values(rng, window.batch * window.rows.input * window.columns.input * channels);
        input.iter_mut().step_by(37).for_each(|value| *value = f32::NAN);
        let greatest = |taps: &[(usize, usize)], c: usize| {
            taps.iter()
                .map(|tap| input[tap.0 * channels + c])
                .chain([f32::MIN])
                .max_by(f32::total_cmp)
                .map(f32::to_bits)
        };
        let wanted: Vec<u32> =
            taps(&window).iter().flat_map(|taps| (0..channels).filter_map(|c| greatest(taps, c))).collect();
        let mut found = vec![0.0; wanted.len()];
        window.maxima(cpu, &input, f32::MIN, &mut found);
        assert!(found.iter().map(|value| value.to_bits()).eq(wanted), "{window:?}");
    });
}

#[test]
fn joined_matrices_alone_and_in_a_product() {
    on_every_cpu(30, |cpu, rng| {
        let (images, columns) = (rng.usize(1..4), rng.usize(1..40));
        let (rows, widths) = (images * rng.usize(1..150), [(); 3].map(|()| rng.usize(1..40)));
        let (parts, width) = (widths.map(|width| values(rng, rows * width)), widths.iter().sum());
        let row = |row: usize| parts.iter().zip(widths).flat_map(move |(part, width)| &part[row * width..][..width]);
        let (finish, gates) = (Finish::random(rng, width, 0), rng.bool().then(|| values(rng, images * width)));
        let mut wanted: Vec<f32> = (0..rows).flat_map(row).copied().collect();
        if let Some(gates) = &gates {
            let gate = |at: usize| gates[at / (rows / images * width) * width + at % width];
            wanted.iter_mut().enumerate().for_each(|(at, value)| *value *= gate(at));
        }
        let (gates, epilogue) = (gates.as_deref(), finish.epilogue());
        let joined = Joined { parts: &parts.each_ref().map(Vec::as_slice), rows, gates, epilogue };
        let mut written = vec![f32::NAN; rows * width];
        joined.write(cpu, &mut written);
        assert_eq!(written, finish.of(&wanted));

        let (weights, last) = (values(rng, width * columns), Finish::random(rng, columns, rows * columns));
        let rhs = Matrix { data: &weights, shape: [width, columns], strides: [columns, 1] };
        let (mut packed, mut out) = (vec![0.0; gemm::packed_len(cpu.level(), rhs.shape)], vec![0.0; rows * columns]);
        gemm::pack(cpu, rhs, &mut packed);
        joined.multiply(cpu, Packed::new(cpu.level(), &packed, rhs.shape), last.epilogue(), &mut out);
        assert_eq!(out, product(cpu, &Rows::matrix(&written, rows, width, width), rhs, last.epilogue(), rows));
    });
}

#[test]
fn softmaxes() {
    on_every_cpu(200, |cpu, rng| {
        let (rows, len) = (rng.usize(1..20), [rng.usize(1..70), rng.usize(400..5000)][rng.usize(..2)]);
        // Far below zero, so that a lane beyond the end of a row would outweigh all of it.
        let mut logits: Vec<_> = values(rng, rows * len).iter().map(|x| x - 1000.0).collect();
        for special in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            logits[rng.usize(..rows * len)] = special;
        }
        let mut found = logits.clone();
        softmax::softmax(cpu, &mut found, len);
        for (logits, found) in logits.chunks(len).zip(found.chunks(len)) {
            let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            let powers: Vec<_> = logits.iter().map(|x| f64::from(x - largest).exp()).collect();
            let sum: f64 = powers.iter().sum();
            for (&found, wanted) in found.iter().zip(powers.iter().map(|power| (power / sum) as f32)) {
                let agrees = (found - wanted).abs() <= 1e-5 * wanted || found.is_nan() && wanted.is_nan();
                assert!(agrees, "{found} for {wanted}, in a row of {len}");
            }
        }
    });
}
