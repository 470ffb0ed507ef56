//! Special functions. Each is computed in `f64`, whatever the dtype.

use std::f64::consts::PI;

use super::{EXPENSIVE, broadcasting, elementwise_ops, plain_ops, zip};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    entry::<BesselI0e>(),
    entry::<BesselI1e>(),
    entry::<Digamma>(),
    entry::<Erfinv>(),
    entry::<Ndtri>(),
    entry::<NextAfter>(),
    entry::<Polygamma>(),
    entry::<Zeta>(),
];

const SERIES: usize = 32 * EXPENSIVE;

/// The Bernoulli numbers of even index, from the second on.
const BERNOULLI: [f64; 8] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0, -3617.0 / 510.0];

/// From here on, the asymptotic series below are as accurate as an `f64`.
const LARGE: f64 = 20.0;

#[inline(always)]
fn widened<T: Into<f64> + Number>(x: T) -> f64 {
    x.into()
}

elementwise_ops! {
    BesselI0e FLOATS, SERIES, "The modified Bessel function of order 0, times `exp(-|x|)`.", |x| scaled_bessel(0, widened(x).abs()) as T;
    BesselI1e FLOATS, SERIES, "The modified Bessel function of order 1, times `exp(-|x|)`.",
        |x| (scaled_bessel(1, widened(x).abs()) as T).copysign(x);
    Digamma FLOATS, SERIES, "The derivative of `Lgamma`.", |x| digamma(widened(x)) as T;
    Erfinv FLOATS, SERIES, "The inverse of `Erf`.", |x| inverse_erf(widened(x), 1.0 - widened(x).abs()) as T;
    Ndtri FLOATS, SERIES, "The quantile function of the standard normal distribution.", |x| normal_quantile(widened(x)) as T;
    Polygamma FLOATS, SERIES, "Derivative number `a` of `Digamma`.", |a, x| polygamma(widened(a), widened(x)) as T;
    Zeta FLOATS, SERIES, "Hurwitz's zeta function.", |x, q| zeta(widened(x), widened(q)) as T;
}

plain_ops! {
    NextAfter(x1, x2) DTypes::of(&[DType::F32, DType::F64]), "The neighbour of `x1` on the side of `x2`.", broadcasting,
        |cx, args| match args[0].dtype() {
            DType::F32 => zip(cx, args, EXPENSIVE, libm::nextafterf),
            _ => zip(cx, args, EXPENSIVE, libm::nextafter),
        },
        maps elementwise();
}

/// The modified Bessel function of the first kind, times `exp(-x)`. `x` is not negative.
fn scaled_bessel(order: u8, x: f64) -> f64 {
    let order = f64::from(order);
    let sum = |first: f64, count: u32, ratio: &dyn Fn(f64) -> f64| {
        let terms = (1..count).scan(first, |term, k| {
            *term *= ratio(f64::from(k));
            Some(*term)
        });
        first + terms.sum::<f64>()
    };
    if x < LARGE {
        return sum((x / 2.0).powf(order), 50, &|k| x * x / (4.0 * k * (k + order))) * (-x).exp();
    }
    sum(1.0, 30, &|k| ((2.0 * k - 1.0).powi(2) - 4.0 * order * order) / (8.0 * k * x)) / (2.0 * PI).sqrt() / x.sqrt()
}

fn digamma(mut x: f64) -> f64 {
    if x <= 0.0 {
        let from_integer = x - x.round();
        return if from_integer == 0.0 { f64::NAN } else { digamma(1.0 - x) - PI / (PI * from_integer).tan() };
    }
    let mut shifted = 0.0;
    while x < LARGE {
        shifted -= 1.0 / x;
        x += 1.0;
    }
    let series: f64 = (1..).zip(BERNOULLI).map(|(k, number)| number / f64::from(2 * k) * x.powi(-2 * k)).sum();
    shifted + x.ln() - 0.5 / x - series
}

fn polygamma(order: f64, x: f64) -> f64 {
    if order == 0.0 {
        return digamma(x);
    }
    if order < 0.0 || order.fract() != 0.0 {
        return f64::NAN;
    }
    let sign = if order % 2.0 == 0.0 { -1.0 } else { 1.0 };
    sign * libm::tgamma(order + 1.0) * zeta(order + 1.0, x)
}

/// The first terms of the sum of `(q + k)^-x`, and the rest by the Euler-Maclaurin formula.
fn zeta(x: f64, q: f64) -> f64 {
    /// A `q` further below 0 would take as many terms.
    const LOWEST: f64 = -1e6;
    let is_even = x % 2.0 == 0.0;
    match () {
        _ if x == 1.0 => return f64::INFINITY,
        _ if x < 1.0 || x.is_nan() || q < LOWEST || q.is_nan() => return f64::NAN,
        _ if q <= 0.0 && q.fract() == 0.0 => return if is_even { f64::INFINITY } else { f64::NAN },
        _ => {}
    }
    let count = (LARGE - q.min(0.0)).ceil();
    let head: f64 = (0..count as u32).map(|k| (q + f64::from(k)).powf(-x)).sum();
    let start = q + count;
    let power = start.powf(-x);
    if power == 0.0 {
        return head + start.powf(1.0 - x) / (x - 1.0);
    }
    let mut factor = power * x / (2.0 * start);
    let mut tail = power * start / (x - 1.0) + power / 2.0;
    for (k, number) in (1..).map(|k| f64::from(2 * k)).zip(BERNOULLI) {
        tail += number * factor;
        factor *= (x + k - 1.0) * (x + k) / ((k + 1.0) * (k + 2.0) * start * start);
    }
    head + tail
}

fn normal_quantile(p: f64) -> f64 {
    std::f64::consts::SQRT_2 * inverse_erf(2.0 * p - 1.0, 2.0 * p.min(1.0 - p))
}

/// Halley's method from Winitzki's estimate. `rest` is `1 - |x|`, which a caller may know more exactly than `x` shows.
fn inverse_erf(x: f64, rest: f64) -> f64 {
    const WINITZKI: f64 = 0.147;
    if rest <= 0.0 {
        return if rest == 0.0 { f64::INFINITY.copysign(x) } else { f64::NAN };
    }
    let log = (rest * (2.0 - rest)).ln().min(0.0);
    let middle = 2.0 / (PI * WINITZKI) + log / 2.0;
    let mut y = ((middle * middle - log / WINITZKI).sqrt() - middle).max(0.0).sqrt();
    for _ in 0..5 {
        let excess = if rest < 0.5 { rest - libm::erfc(y) } else { libm::erf(y) - x.abs() };
        y -= excess / (std::f64::consts::FRAC_2_SQRT_PI * (-y * y).exp() + y * excess);
    }
    y.copysign(x)
}
