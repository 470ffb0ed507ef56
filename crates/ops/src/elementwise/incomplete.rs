//! The regularised incomplete gamma and beta functions, by their series and continued fractions in `f64`.

use libm::lgamma;

use super::{EXPENSIVE, broadcast_type, elementwise_ops, plain_ops};
use crate::arrays::broadcast;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<Betainc>(), entry::<Igamma>(), entry::<Igammac>()];

const COST: usize = 64 * EXPENSIVE;
/// A series takes about the root of its parameters in terms, so this serves all that `f64` computes accurately.
const MAX_TERMS: u32 = 100_000;

elementwise_ops! {
    Igamma FLOATS, COST, "The lower regularised incomplete gamma function.", |a, x| incomplete_gamma(a, x)[0] as T;
    Igammac FLOATS, COST, "The upper regularised incomplete gamma function.", |a, x| incomplete_gamma(a, x)[1] as T;
}

plain_ops! {
    Betainc(a, b, x) DTypes::FLOATS, "The regularised incomplete beta function.",
        |args| Ok(broadcast_type(args[0].dtype(), args)?.into()), betainc, maps elementwise();
}

/// `1 / (b(0) + a(1) / (b(1) + ...))` by Lentz's method. `terms` gives `a(n)` and `b(n)`.
fn continued_fraction(first: f64, terms: impl Fn(f64) -> [f64; 2]) -> f64 {
    let away_from_zero = |value: f64| if value.abs() < 1e-300 { 1e-300 } else { value };
    let mut value = away_from_zero(first);
    let (mut upper, mut lower) = (value, 0.0);
    for n in 1..MAX_TERMS {
        let [a, b] = terms(n.into());
        lower = away_from_zero(b + a * lower).recip();
        upper = away_from_zero(b + a / upper);
        value *= upper * lower;
        if (upper * lower - 1.0).abs() <= f64::EPSILON || value.is_nan() {
            break;
        }
    }
    value.recip()
}

/// The lower and the upper function, of which the smaller is computed.
fn incomplete_gamma(a: impl Into<f64>, x: impl Into<f64>) -> [f64; 2] {
    let (a, x) = (a.into(), x.into());
    match () {
        _ if a.is_nan() || x.is_nan() || a <= 0.0 || x < 0.0 => return [f64::NAN; 2],
        _ if x == f64::INFINITY => return [1.0, 0.0],
        _ if x == 0.0 || a == f64::INFINITY => return [0.0, 1.0],
        _ => {}
    }
    let scale = (a * x.ln() - x - lgamma(a)).exp();
    if x > a + 1.0 {
        let upper = scale * continued_fraction(x + 1.0 - a, |n| [n * (a - n), x + 2.0 * n + 1.0 - a]);
        return [1.0 - upper, upper];
    }
    let terms = (1..MAX_TERMS).scan(1.0, |term, n| {
        *term *= x / (a + f64::from(n));
        Some(*term).filter(|&term| term > f64::EPSILON / 8.0)
    });
    let lower = scale / a * (1.0 + terms.sum::<f64>());
    [lower, 1.0 - lower]
}

fn incomplete_beta(a: f64, b: f64, x: f64) -> f64 {
    if !(a > 0.0 && b > 0.0 && (0.0..=1.0).contains(&x)) {
        return f64::NAN;
    }
    // The fraction converges quickly below this point, and the function is symmetric about it.
    let is_mirrored = x > (a + 1.0) / (a + b + 2.0);
    let (a, b, x) = if is_mirrored { (b, a, 1.0 - x) } else { (a, b, x) };
    let scale = (lgamma(a + b) - lgamma(a) - lgamma(b) + a * x.ln() + b * (-x).ln_1p()).exp() / a;
    let fraction = continued_fraction(1.0, |n| {
        let m = (n / 2.0).floor();
        let numerator = if n == 2.0 * m { m * (b - m) } else { -(a + m) * (a + b + m) };
        [numerator * x / ((a + n - 1.0) * (a + n)), 1.0]
    });
    if is_mirrored { 1.0 - scale * fraction } else { scale * fraction }
}

fn betainc(cx: &Context<'_>, args: Args<'_>) -> Tensors {
    let shape = cx.output_shape(0)?;
    let spread = |index: usize| broadcast(cx, &cx.cast(&args[index], DType::F64)?, shape);
    let (a, b, mut x) = (spread(0)?, spread(1)?, spread(2)?);
    cx.for_rows(x.values_mut::<f64>(), 1, COST, |first, part| {
        for (index, x) in (first..).zip(part) {
            *x = incomplete_beta(a.values()[index], b.values()[index], *x);
        }
    });
    Ok(cx.cast(&x, args[0].dtype())?.into())
}
