//! Random cases, and the processors to run them on.

use chainrt_kernels::window::{Slide, Window};
use chainrt_kernels::{Cpu, Level, Pool};
use fastrand::Rng;

pub fn values(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| rng.i8(-4..=4).into()).collect()
}

pub fn on_every_cpu(cases: u64, check: impl Fn(Cpu<'_>, &mut Rng)) {
    let pool = Pool::new(3).unwrap();
    for level in Level::available() {
        for seed in 0..cases {
            check(if seed % 2 == 0 { Cpu::new(&pool, level) } else { Cpu::serial(level) }, &mut Rng::with_seed(seed));
        }
    }
}

pub fn random_window(rng: &mut Rng, may_pad: bool) -> Window {
    let mut slide = || {
        // The depthwise kernel has code of its own for the common sizes.
        let is_common = may_pad && rng.bool();
        let (taps, stride, dilation) = if is_common {
            (2 * rng.usize(1..4) + 1, rng.usize(1..3), 1)
        } else {
            (rng.usize(1..5), rng.usize(1..4), rng.usize(1..3))
        };
        let output = rng.usize(1..14);
        let reach = (output - 1) * stride + (taps - 1) * dilation + 1;
        let (before, after) = if may_pad { (rng.usize(0..3).min(reach - 1), rng.usize(0..3)) } else { (0, 0) };
        Slide { input: (reach - before).saturating_sub(after).max(1), output, taps, stride, dilation, before }
    };
    Window { rows: slide(), columns: slide(), batch: rng.usize(1..3), channels: rng.usize(1..70) }
}

/// For each output pixel, its real taps: the input pixel and the tap's index.
pub fn taps(window: &Window) -> Vec<Vec<(usize, usize)>> {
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
