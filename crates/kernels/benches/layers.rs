//! The fused kernels at the sizes of common models, and the processor's peak: `cargo bench -p chainrt-kernels [FILTER]`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use chainrt_kernels::attention::Attention;
use chainrt_kernels::depthwise::{Convolution, Source};
use chainrt_kernels::elementwise::Input;
use chainrt_kernels::formula::{Extent, Formula, RowOp, Term, Walk};
use chainrt_kernels::gemm::{self, ColumnOp, ColumnOps, Epilogue, Output, Packed, Rows};
use chainrt_kernels::quantized::{self, Images, Scaling};
use chainrt_kernels::reduce::{self, Reducer};
use chainrt_kernels::scalar::{Binary, Unary};
use chainrt_kernels::window::{Slide, Window};
use chainrt_kernels::{Cpu, Level, Pool, denormals};

fn is_chosen(name: &str) -> bool {
    std::env::args().skip(1).all(|filter| filter.starts_with('-') || name.contains(&filter))
}

/// Shows the tenth percentile, which other work on the machine disturbs least.
fn time(name: &str, flops: usize, mut work: impl FnMut()) {
    time_after(name, flops, &mut (), |()| (), |()| work());
}

fn time_after<T>(name: &str, flops: usize, state: &mut T, prepare: impl Fn(&mut T), mut work: impl FnMut(&mut T)) {
    if !is_chosen(name) {
        return;
    }
    let (began, mut times) = (Instant::now(), Vec::new());
    while began.elapsed() < Duration::from_millis(400) {
        prepare(state);
        let start = Instant::now();
        work(state);
        times.push(start.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    let seconds = times[times.len() / 10];
    println!("{name:44} {:8.1} µs {:7.1} GFLOP/s", seconds * 1e6, flops as f64 / seconds / 1e9);
}

/// Floats that start on a cache line, as a tensor's do.
fn values(len: usize) -> &'static mut [f32] {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    let all = (0..1021).map(|_| rng.f32() - 0.5).collect::<Vec<_>>().repeat((len + 16).div_ceil(1021)).leak();
    let start = all.as_ptr().align_offset(64);
    &mut all[start..][..len]
}

fn activation(op: Unary) -> Formula {
    Formula::new(vec![Term::Input(0, Walk::contiguous(), Extent::Elements), Term::Unary(op, 0)], 1)
}

/// Independent multiply-adds in registers, on every thread.
fn peak(cpu: Cpu<'_>) {
    const STEPS: usize = 200_000;
    fn spin<const N: usize>(cpu: Cpu<'_>) {
        time("peak", 2 * N * STEPS * cpu.threads(), || {
            cpu.for_each(cpu.threads(), |_| {
                cpu.vectorized(
                    #[inline(always)]
                    || {
                        let (mut sums, factor) = (black_box([1.0_f32; N]), black_box(0.5_f32));
                        for _ in 0..STEPS {
                            for sum in &mut sums {
                                *sum = sum.mul_add(factor, factor);
                            }
                        }
                        black_box(sums.iter().sum::<f32>());
                    },
                );
            });
        });
    }
    if cpu.level().lanes() == 16 { spin::<192>(cpu) } else { spin::<96>(cpu) }
}

/// Each call has other weights, which come from memory as in a model.
fn product(cpu: Cpu<'_>, [rows, depth, columns]: [usize; 3], op: Option<Unary>) {
    let name = format!("product {rows}x{depth}x{columns} {op:?}");
    if !is_chosen(&name) {
        return;
    }
    let len = gemm::packed_len(cpu.level(), [depth, columns]);
    let (lhs, weights, out) =
        (values(rows * depth), values(len * (16_000_000 / len).clamp(1, 64)), values(rows * columns));
    let (mut weights, bias, activation) = (weights.chunks(len).cycle(), values(columns), op.map(activation));
    time(&name, 2 * rows * depth * columns, || {
        let rhs = Packed::new(cpu.level(), weights.next().unwrap(), [depth, columns]);
        let epilogue = Epilogue { activation: activation.as_ref(), ..Epilogue::with_bias(bias) };
        gemm::multiply(
            cpu,
            &Rows::matrix(lhs, rows, depth, depth),
            rhs,
            epilogue,
            Output { data: out, stride: columns },
        );
    });
}

/// A layer of integers with a batch normalization. With `is_fixed` it reads and writes bytes, and adds a residual.
fn integers(cpu: Cpu<'_>, [side, taps, channels, count, groups]: [usize; 5], is_fixed: bool) {
    let name = format!("integers {side}x{side} {taps}x{taps}x{channels}>{count}/{groups} {is_fixed}");
    if !is_chosen(&name) {
        return;
    }
    let slide = Slide { input: side, output: side, taps, stride: 1, dilation: 1, before: taps / 2 };
    let window = Window { batch: 1, rows: slide, columns: slide, channels };
    let filters = quantized::Filters::new(quantized::Format::Int8, &window, count, groups);
    let (len, out_len) = (filters.packed_len(cpu.level()), window.output_pixels() * count);
    let bytes = |len: usize| &mut bytemuck::cast_slice_mut::<f32, u8>(values(len.div_ceil(4)))[..len];
    let mut weights = bytes(len * (64_000_000 / len).clamp(1, 256)).chunks(len).cycle();
    let (input, vectors, out) = (values(side * side * channels), values(3 * count), values(out_len));
    let affine = quantized::Affine { scale: 0.1, zero_point: 0 };
    let epilogue = quantized::Epilogue {
        scales: &vectors[..count],
        column_ops: ColumnOps::new(&[ColumnOp::Add, ColumnOp::Multiply, ColumnOp::Add], vectors),
        residual: is_fixed.then(|| quantized::Residual::Quantized(bytes(out_len), affine)),
        clamp: Some([0.0, f32::INFINITY]),
        activation: None,
    };
    let images = match (is_fixed, taps) {
        (true, _) => Images::Quantized(bytes(input.len()), affine),
        (false, 1) => Images::Scaled(input, Scaling::PerPixel),
        (false, _) => Images::Scaled(input, Scaling::PerImage),
    };
    let (workspace, out_bytes) = (bytes(8 * input.len() + 4096), bytes(out_len));
    time(&name, 2 * filters.depth() * out_len, || {
        let layer = quantized::Layer { window: &window, images, filters, packed: weights.next().unwrap(), epilogue };
        let out =
            if is_fixed { quantized::Output::Quantized(out_bytes, affine) } else { quantized::Output::Floats(out) };
        layer.write(cpu, workspace, out);
    });
}

/// The first convolution of a network, over an image that has its padding.
fn stem(cpu: Cpu<'_>, [taps, filters]: [usize; 2]) {
    let slide = Slide { input: 222 + taps, output: 112, taps, stride: 2, dilation: 1, before: 0 };
    let (window, shape) = (Window { batch: 1, rows: slide, columns: slide, channels: 3 }, [taps * taps * 3, filters]);
    let (images, bias, out) = (values(slide.input.pow(2) * 3), values(filters), values(112 * 112 * filters));
    let rhs = Packed::new(cpu.level(), values(gemm::packed_len(cpu.level(), shape)), shape);
    let epilogue = Epilogue { clamp: Some([0.0, 6.0]), ..Epilogue::with_bias(bias) };
    time(&format!("stem {taps}x{taps}x3>{filters}"), 2 * shape[0] * out.len(), || {
        gemm::multiply(
            cpu,
            &Rows::patches(images, &window, 0..3),
            rhs,
            epilogue,
            Output { data: out, stride: filters },
        );
    });
}

fn block(cpu: Cpu<'_>, [side, depth, channels, taps, stride]: [usize; 5], op: Option<Unary>) {
    let slide = Slide { input: side, output: side / stride, taps, stride, dilation: 1, before: taps / 2 };
    let window = Window { batch: 1, rows: slide, columns: slide, channels };
    let (images, filter, out) =
        (values(side * side * depth), values(taps * taps * channels), values(window.output_pixels() * channels));
    let (weights, vector, activation) =
        (values(gemm::packed_len(cpu.level(), [depth, channels])), values(3 * channels), op.map(activation));
    let clamp = op.is_none().then_some([0.0, 6.0]);
    let column_ops = ColumnOps::new(&[ColumnOp::Add, ColumnOp::Multiply, ColumnOp::Add], vector);
    let epilogue = Epilogue { column_ops, residual: None, clamp, activation: activation.as_ref() };
    let lhs = Rows::matrix(images, side * side, depth, depth);
    let (source, expansion) = match depth == channels {
        true => (Source::Images(images), 0),
        false => (
            Source::Expanded(&lhs, Packed::new(cpu.level(), weights, [depth, channels]), epilogue),
            images.len() * channels,
        ),
    };
    let (name, flops) =
        (format!("block {side} {depth}>{channels} {taps}/{stride} {op:?}"), 2 * (expansion + out.len() * taps * taps));
    // Networks with swish go on to squeeze and excite.
    let mut line_sums = op.map(|_| values(slide.output * channels));
    time(&name, flops, || {
        Convolution { window: &window, source, filter, epilogue }.write(cpu, out, line_sums.as_deref_mut())
    });
}

/// Blocks with their projections, one after another, so that each reads what both threads have just written.
fn chain(cpu: Cpu<'_>, [side, depth, taps]: [usize; 3]) {
    const BLOCKS: usize = 8;
    let (slide, channels) =
        (Slide { input: side, output: side, taps, stride: 1, dilation: 1, before: taps / 2 }, 6 * depth);
    let (window, pixels) = (Window { batch: 1, rows: slide, columns: slide, channels }, side * side);
    let packed = |shape| Packed::new(cpu.level(), values(gemm::packed_len(cpu.level(), shape)), shape);
    let weights =
        [(); BLOCKS].map(|()| (packed([depth, channels]), &*values(taps * taps * channels), packed([channels, depth])));
    let (narrow, wide) = (values(pixels * depth), values(pixels * channels));
    let epilogue = Epilogue { clamp: Some([-1.0, 1.0]), ..Epilogue::default() };
    time(
        &format!("chain {side} {depth}>{channels}>{depth} {taps}"),
        BLOCKS * 2 * wide.len() * (2 * depth + taps * taps),
        || {
            for (expansion, filter, projection) in weights {
                let lhs = Rows::matrix(narrow, pixels, depth, depth);
                let source = Source::Expanded(&lhs, expansion, epilogue);
                Convolution { window: &window, source, filter, epilogue }.write(cpu, wide, None);
                let lhs = Rows::matrix(wide, pixels, channels, channels);
                gemm::multiply(cpu, &lhs, projection, epilogue, Output { data: narrow, stride: depth });
            }
        },
    );
}

/// Likewise for products, to another width and back. Each has other weights.
fn round_trip(cpu: Cpu<'_>, [rows, depth, columns]: [usize; 3]) {
    let name = format!("round trip {rows}x{depth}x{columns}");
    if !is_chosen(&name) {
        return;
    }
    let (first, second, len) = (values(rows * depth), values(rows * columns), depth * columns);
    let mut weights = values(len * (16_000_000 / len)).chunks(len).cycle();
    let mut multiply = |from: &[f32], data: &mut [f32], shape @ [depth, stride]: [usize; 2]| {
        let rhs = Packed::new(cpu.level(), weights.next().unwrap(), shape);
        let epilogue = Epilogue { clamp: Some([-1.0, 1.0]), ..Epilogue::default() };
        gemm::multiply(cpu, &Rows::matrix(from, rows, depth, depth), rhs, epilogue, Output { data, stride });
    };
    time(&name, 4 * rows * len, || {
        multiply(first, second, [depth, columns]);
        multiply(second, first, [columns, depth]);
    });
}

fn attention(cpu: Cpu<'_>, [heads, length, depth]: [usize; 3]) {
    let (width, scores) = (heads * depth, Term::Input(0, Walk::contiguous(), Extent::Elements));
    let terms = vec![
        scores,
        Term::Constant(5.6),
        Term::Binary(Binary::Mul, [0, 1]),
        Term::Input(1, Walk::broadcast(&[heads * length, length], &[length]), Extent::Elements),
        Term::Binary(Binary::Add, [2, 3]),
        Term::Row(RowOp::Softmax, 4),
    ];
    let mask = values(length);
    let attention = Attention {
        batch: smallvec::smallvec![(heads, [depth; 4])],
        query_count: length,
        key_count: length,
        depths: [depth; 2],
        row_strides: [width; 2],
        key_strides: [1, width],
        value_strides: [width, 1],
        weigh: Formula::new(terms, length),
    };
    // As after the products that make them, each thread's cache holds its rows of all the heads.
    let rewrite = |tensors: &mut [&mut [f32]; 4]| {
        for tensor in tensors {
            cpu.for_rows(tensor, width, width, |_, rows| rows.iter_mut().for_each(|x| *x = -*x));
        }
    };
    let (name, mut tensors) = (format!("attention {heads}x{length}x{depth}"), [(); 4].map(|()| values(length * width)));
    time_after(&name, 4 * length * length * width, &mut tensors, rewrite, |[queries, keys, values, out]| {
        attention.compute(
            cpu,
            [queries, keys, values],
            &[Input::Output, Input::Slice(bytemuck::cast_slice(mask))],
            out,
        );
    });
}

/// As Keras writes it.
fn layer_norm(cpu: Cpu<'_>, shape @ [rows, len]: [usize; 2]) {
    let per_column = |input| Term::Input(input, Walk::broadcast(&shape, &[len]), Extent::Elements);
    let terms = vec![
        Term::Input(0, Walk::contiguous(), Extent::Elements),
        Term::Row(RowOp::Mean, 0),
        Term::Binary(Binary::SquaredDifference, [0, 1]),
        Term::Row(RowOp::Mean, 2),
        Term::Constant(1e-12),
        Term::Binary(Binary::Add, [3, 4]),
        Term::Unary(Unary::Rsqrt, 5),
        per_column(1),
        Term::Binary(Binary::Mul, [6, 7]),
        Term::Binary(Binary::Mul, [0, 8]),
        Term::Binary(Binary::Mul, [1, 8]),
        per_column(2),
        Term::Binary(Binary::Sub, [11, 10]),
        Term::Binary(Binary::Add, [9, 12]),
    ];
    let (formula, out) = (Formula::new(terms, len), values(rows * len));
    let inputs = [rows * len, len, len].map(|len| Input::Slice(bytemuck::cast_slice(values(len))));
    time(&format!("layer norm {shape:?}"), 9 * out.len(), || {
        formula.evaluate(cpu, &inputs, bytemuck::cast_slice_mut(out))
    });
}

/// GELU as TensorFlow writes it.
fn gelu(cpu: Cpu<'_>, len: usize) {
    let terms = vec![
        Term::Input(0, Walk::contiguous(), Extent::Elements),
        Term::Constant(0.5),
        Term::Binary(Binary::Mul, [1, 0]),
        Term::Unary(Unary::Neg, 0),
        Term::Constant(std::f32::consts::FRAC_1_SQRT_2),
        Term::Binary(Binary::Mul, [3, 4]),
        Term::Unary(Unary::Erfc, 5),
        Term::Binary(Binary::Mul, [2, 6]),
    ];
    let (formula, input, out) = (Formula::new(terms, 1), Input::Slice(bytemuck::cast_slice(values(len))), values(len));
    time(&format!("gelu {len}"), 5 * len, || formula.evaluate(cpu, &[input], bytemuck::cast_slice_mut(out)));
}

/// Each channel is shifted and scaled.
fn standardize(cpu: Cpu<'_>, shape @ [pixels, channels]: [usize; 2]) {
    let per_channel = |input| Term::Input(input, Walk::broadcast(&shape, &[channels]), Extent::Elements);
    let terms = vec![
        Term::Input(0, Walk::contiguous(), Extent::Elements),
        per_channel(1),
        Term::Binary(Binary::Sub, [0, 1]),
        per_channel(2),
        Term::Binary(Binary::Mul, [2, 3]),
    ];
    let (formula, out) = (Formula::new(terms, 1), values(pixels * channels));
    let inputs = [out.len(), channels, channels].map(|len| Input::Slice(bytemuck::cast_slice(values(len))));
    time(&format!("standardize {shape:?}"), 2 * out.len(), || {
        formula.evaluate(cpu, &inputs, bytemuck::cast_slice_mut(out))
    });
}

fn column_means(cpu: Cpu<'_>, shape: [usize; 2]) {
    let (input, out) = (values(shape[0] * shape[1]), values(shape[1]));
    time(&format!("means {shape:?}"), input.len(), || {
        reduce::reduce(
            cpu,
            input,
            shape,
            Reducer { identity: 0.0, lift: |x: f32| x, combine: |a: f32, b: f32| a + b },
            |sum| sum,
            out,
        );
    });
}

fn main() {
    let (pool, _flush) =
        (Pool::new(std::thread::available_parallelism().map_or(1, usize::from)).unwrap(), denormals::Flush::begin());
    let cpu = Cpu::new(&pool, Level::best());
    peak(cpu);
    for shape in [
        [128, 384, 384],
        [128, 1536, 384],
        [197, 768, 768],
        [197, 3072, 768],
        [64, 768, 3072],
        [3136, 64, 256],
        [3136, 144, 24],
        [784, 512, 128],
        [196, 576, 96],
        [49, 960, 160],
        [49, 4608, 512],
    ] {
        product(cpu, shape, None);
    }
    [None, Some(Unary::Erf), Some(Unary::Erfc), Some(Unary::Tanh), Some(Unary::Swish)]
        .into_iter()
        .for_each(|op| product(cpu, [128, 384, 1536], op));
    for shape in [
        [56, 1, 64, 256, 1],
        [56, 3, 64, 64, 1],
        [28, 1, 128, 512, 1],
        [14, 1, 256, 1024, 1],
        [7, 3, 512, 512, 1],
        [56, 1, 24, 144, 1],
        [56, 3, 144, 144, 144],
        [14, 3, 576, 576, 576],
        [11, 1, 384, 384, 1],
        [11, 1, 1536, 384, 1],
        [1, 1, 768, 3072, 1],
    ] {
        [true, false].into_iter().for_each(|is_fixed| integers(cpu, shape, is_fixed));
    }
    [[3, 32], [7, 64]].into_iter().for_each(|shape| stem(cpu, shape));
    for op in [None, Some(Unary::Swish)] {
        for shape in [
            [112, 32, 32, 3, 1],
            [112, 16, 96, 3, 2],
            [56, 24, 144, 3, 1],
            [28, 32, 192, 3, 1],
            [14, 64, 384, 3, 1],
            [14, 112, 672, 5, 1],
            [7, 192, 1152, 5, 1],
        ] {
            block(cpu, shape, op);
        }
    }
    for shape in [[56, 24, 3], [28, 40, 5], [14, 64, 3], [14, 112, 5], [7, 160, 3]] {
        chain(cpu, shape);
    }
    for shape in [
        [128, 384, 384],
        [128, 384, 1536],
        [64, 768, 3072],
        [197, 768, 768],
        [197, 768, 3072],
        [196, 1024, 256],
        [49, 2048, 512],
    ] {
        round_trip(cpu, shape);
    }
    [[12, 128, 32], [12, 197, 64]].into_iter().for_each(|shape| attention(cpu, shape));
    [[128, 384], [197, 768]].into_iter().for_each(|shape| layer_norm(cpu, shape));
    gelu(cpu, 128 * 1536);
    [[50176, 3], [3136, 40]].into_iter().for_each(|shape| standardize(cpu, shape));
    [[12544, 32], [3136, 144], [196, 672]].into_iter().for_each(|shape| column_means(cpu, shape));
}
