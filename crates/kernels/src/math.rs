//! Elementary functions without branches or calls, so that a loop over them vectorises.
//!
//! The polynomials are series, or minimax fits for relative error over the ranges that their callers reduce to. Unless it
//! says otherwise, each function is within 8 epsilons of the true value; `tests/math.rs` holds them to that.

/// Unlike `f32::clamp`, it has no assertion to keep a loop from vectorising. A NaN stays a NaN.
#[inline(always)]
pub fn clamp(x: f32, low: f32, high: f32) -> f32 {
    let x = if x < low { low } else { x };
    if x > high { high } else { x }
}

/// The highest power comes first.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[0];
    for coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, *coefficient);
    }
    sum
}

/// As [`polynomial`] in two chains, of the even and the odd powers. A long chain leaves most of a core idle.
#[inline(always)]
fn split_polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let (square, mut sums) = (x * x, [coefficients[0], coefficients[1]]);
    for index in 2..N {
        sums[index % 2] = sums[index % 2].mul_add(square, coefficients[index]);
    }
    sums[N % 2].mul_add(x, sums[1 - N % 2])
}

/// Adding it rounds to an integer, and leaves that integer, with the bias of an exponent, in the low bits.
const BIASED_ROUNDER: f32 = 12_582_912.0 + 127.0;

/// `x`, which is moderate, as `e^x = power * 2^whole`. The integer is given with the bias of a float's exponent.
#[inline(always)]
fn power_and_exponent(x: f32) -> (f32, i32) {
    const LN_2_HIGH: f32 = std::f32::consts::LN_2;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    let shifted = x.mul_add(std::f32::consts::LOG2_E, BIASED_ROUNDER);
    let whole = shifted - BIASED_ROUNDER;
    let rest = whole.mul_add(-LN_2_LOW, whole.mul_add(-LN_2_HIGH, x));
    let power = split_polynomial(rest, [0.001_390_128_3, 0.008_363_144_5, 0.041_666_854, 0.166_665_78, 0.5, 1.0, 1.0]);
    (power, shifted.to_bits().wrapping_sub(12_582_912_f32.to_bits()) as i32)
}

#[inline(always)]
fn two_to(biased: i32) -> f32 {
    f32::from_bits((biased << 23) as u32)
}

#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Two factors, because one alone can lie outside the range of a float.
    let (power, biased) = power_and_exponent(clamp(x, -104.0, 89.0));
    let doubly_biased = biased.wrapping_add(127);
    power * two_to(doubly_biased >> 1) * two_to(doubly_biased.wrapping_sub(doubly_biased >> 1))
}

/// As [`exp`] in a quarter fewer operations, but 0 below 2^-126.5, and infinite above 2^127.5.
#[inline(always)]
pub(crate) fn quick_exp(x: f32) -> f32 {
    let (power, biased) = power_and_exponent(clamp(x, -88.0, 89.0));
    power * two_to(biased)
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    let bounded = clamp(x, -88.5, 88.0);
    let shifted = bounded.mul_add(-std::f32::consts::LOG2_E, BIASED_ROUNDER);
    let rest = (BIASED_ROUNDER - shifted).mul_add(std::f32::consts::LN_2, -bounded);
    // There is a division anyway, so the exponential of the rest is Padé's ratio of two cubics.
    let square = rest * rest;
    let even = square.mul_add(0.1, 1.0);
    let odd = square.mul_add(1.0 / 120.0, 0.5);
    let above = rest.mul_add(odd, even);
    let below = (-rest).mul_add(odd, even);
    below / above.mul_add(two_to(shifted.to_bits() as i32), below)
}

/// `x * sigmoid(x)`, rounded as those two ops are.
#[inline(always)]
pub fn swish(x: f32) -> f32 {
    x * sigmoid(x)
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    /// The magnitude from which the result rounds to 1.
    const SATURATED: f32 = 9.0;
    const ABOVE: [f32; 5] = [1.341_935_8e-8, 2.066_093_3e-5, 0.003_498_976, 0.133_839_64, 1.0];
    const BELOW: [f32; 5] = [7.804_541e-7, 3.291_005_6e-4, 0.025_890_13, 0.467_172_86, 1.0];
    let ratio = x.abs() * polynomial(x * x, ABOVE) / polynomial(x * x, BELOW);
    let size = if (x.abs() >= SATURATED) | (ratio > 1.0) { 1.0 } else { ratio };
    size.copysign(x)
}

#[inline(always)]
pub fn erfc(x: f32) -> f32 {
    const SCALED: [f32; 9] = [
        0.041_435_435,
        -0.141_213_12,
        0.085_849_72,
        0.085_815_29,
        0.081_254_36,
        0.192_749_3,
        0.202_053_84,
        0.226_419_6,
        0.225_635_62,
    ];
    let size = if x.abs() > 10.1 { 10.1 } else { x.abs() };
    let t = 1.0 / size.mul_add(0.4, 1.0);
    // The exponential would magnify the rounding of the square up to a hundred times, so that is taken back out.
    let square = size * size;
    let correction = 1.0 - size.mul_add(size, -square);
    let (power, biased) = power_and_exponent(if square > 88.0 { -88.0 } else { -square });
    let tail = (power * two_to(biased)) * ((t * correction) * split_polynomial(t, SCALED));
    if x < 0.0 { 2.0 - tail } else { tail }
}

#[inline(always)]
pub fn erf(x: f32) -> f32 {
    const NEAR_ZERO: [f32; 6] = [
        -0.000_609_035_8,
        0.005_011_962_3,
        -0.026_778_908,
        0.112_821_41,
        -0.376_125_25,
        std::f32::consts::FRAC_2_SQRT_PI,
    ];
    /// The binary logarithm of `erfc` from 0.9 to 4, where the result rounds to 1.
    const TAIL: [f32; 7] =
        [2.503_828_7e-4, -0.004_101_454_3, 0.031_016_71, -0.147_957_44, -0.921_318_4, -1.625_778_8, -5.276_488e-4];
    let size = if x.abs() > 4.0 { 4.0 } else { x.abs() };
    let [fraction, whole] = factors_of_two_to(split_polynomial(size, TAIL));
    if size < 0.9 { x * polynomial(x * x, NEAR_ZERO) } else { (-whole).mul_add(fraction, 1.0).copysign(x) }
}

/// GELU in a fifth of the operations, and only to within 0.0002, for quantized programs.
#[inline(always)]
pub fn polynomial_gelu(x: f32) -> f32 {
    /// The magnitude at which the fit of the normal distribution reaches 0 and 1.
    const REACH: f32 = 3.9;
    const ODD_PART: [f32; 7] =
        [2.842_778_4e-8, -1.888_432_6e-6, 5.378_685_6e-5, -8.720_528e-4, 0.009_067_847, -0.065_281_77, 0.398_481_37];
    let probability = x.mul_add(polynomial(x * x, ODD_PART), 0.5);
    let unless_high = if x < -REACH { 0.0 } else { x * probability };
    if x > REACH { x } else { unless_high }
}

/// Two to the power of the fraction of `x`, and of its nearest integer. That gives 0 at -127, and infinity at 128.
#[inline(always)]
fn factors_of_two_to(x: f32) -> [f32; 2] {
    const FRACTION: [f32; 6] = [0.001_327_648_8, 0.009_675_547, 0.055_507_13, 0.240_221_2, 0.693_146_94, 1.000_000_1];
    let shifted = x + BIASED_ROUNDER;
    [split_polynomial(x - (shifted - BIASED_ROUNDER), FRACTION), two_to(shifted.to_bits() as i32)]
}

/// `exp(x) - 1`, accurate near zero.
#[inline(always)]
pub fn exp_m1(x: f32) -> f32 {
    const TAYLOR: [f32; 8] = [1.0 / 40320.0, 1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0];
    if x.abs() < 0.5 { x * polynomial(x, TAYLOR) } else { exp(x) - 1.0 }
}

/// A positive finite `x` as `2^exponent * (1 + rest)`, with `1 + rest` within a factor of √2 of 1.
#[inline(always)]
fn exponent_and_rest(x: f32) -> (f32, f32) {
    let (normal, shift) = if x < f32::MIN_POSITIVE { (x * 8_388_608.0, 23.0) } else { (x, 0.0) };
    let exponent = normal.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
    (exponent as f32 - shift, f32::from_bits(normal.to_bits().wrapping_sub((exponent << 23) as u32)) - 1.0)
}

/// `ln(1 + x)` is `2 atanh(x / (2 + x))`. `N` terms of that series.
#[inline(always)]
fn ln_1p_series<const N: usize>(x: f32) -> f32 {
    let ratio = x / (2.0 + x);
    let square = ratio * ratio;
    let mut sum = 2.0 / (2 * N - 1) as f32;
    for term in (0..N - 1).rev() {
        sum = sum.mul_add(square, 2.0 / (2 * term + 1) as f32);
    }
    ratio * sum
}

/// The logarithm of what is not positive and finite.
#[inline(always)]
fn ln_of_special(x: f32) -> f32 {
    let unless_zero = if x < 0.0 { f32::NAN } else { x };
    if x == 0.0 { f32::NEG_INFINITY } else { unless_zero }
}

#[inline(always)]
fn is_positive_and_finite(x: f32) -> bool {
    (x > 0.0) & (x < f32::INFINITY)
}

#[inline(always)]
pub fn ln(x: f32) -> f32 {
    let (exponent, rest) = exponent_and_rest(x);
    let ordinary = exponent.mul_add(std::f32::consts::LN_2, ln_1p_series::<5>(rest));
    if is_positive_and_finite(x) { ordinary } else { ln_of_special(x) }
}

/// `ln(1 + x)`, accurate near zero.
#[inline(always)]
pub fn ln_1p(x: f32) -> f32 {
    let sum = 1.0 + x;
    let lost_in_the_sum = (x - (sum - 1.0)) / sum;
    let result = ln(sum) + if is_positive_and_finite(sum) { lost_in_the_sum } else { 0.0 };
    result.copysign(x)
}

/// `ln(1 + exp(x))`.
#[inline(always)]
pub fn softplus(x: f32) -> f32 {
    ln_1p_series::<7>(exp(-x.abs())) + if x > 0.0 { x } else { 0.0 }
}

/// `x` to the power `y`, with the special cases of C's `pow`.
#[inline(always)]
pub fn pow(x: f32, y: f32) -> f32 {
    // The exponential magnifies the error of the logarithm up to a hundred times, so that is in double precision.
    let size = x.abs();
    let (exponent, rest) = exponent_and_rest(size);
    let ratio = f64::from(rest) / (2.0 + f64::from(rest));
    let square = (ratio * ratio) as f32;
    let tail = square * polynomial(square, [2.0 / 11.0, 2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0]);
    let ordinary = f64::from(exponent).mul_add(std::f64::consts::LN_2, ratio * (2.0 + f64::from(tail)));
    let product = f64::from(y) * if is_positive_and_finite(size) { ordinary } else { ln_of_special(size).into() };
    let high = product as f32;
    let low = if high.abs() < 128.0 { (product - f64::from(high)) as f32 } else { 0.0 };
    let power = if (size == 1.0) | (y == 0.0) { 1.0 } else { exp(high) * (1.0 + low) };

    let is_whole = y.trunc() == y;
    let is_odd = is_whole & ((0.5 * y).trunc() != 0.5 * y);
    let signed = if is_odd { power.copysign(x) } else { power };
    if is_positive_and_finite(-x) & !is_whole { f32::NAN } else { signed }
}

/// Beyond this size, [`sin`], [`cos`] and [`tan`] are not accurate.
pub const MAX_ANGLE: f32 = 1e9;

/// `sin(x + phase * π)`.
#[inline(always)]
fn shifted_sin(x: f32, phase: f64) -> f32 {
    /// Adding it rounds to an integer, and leaves that integer in the low bits.
    const ROUNDER: f64 = 6_755_399_441_055_744.0;
    /// What the nearest `f64` lacks of π.
    const PI_LOW: f64 = 1.224_646_799_147_353_2e-16;
    const TAYLOR: [f32; 7] =
        [1.0 / 6_227_020_800.0, -1.0 / 39_916_800.0, 1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0];
    let shifted = f64::from(x).mul_add(std::f64::consts::FRAC_1_PI, phase) + ROUNDER;
    let half_turns = shifted - ROUNDER - phase;
    let rest = half_turns.mul_add(-PI_LOW, half_turns.mul_add(-std::f64::consts::PI, x.into())) as f32;
    let sign_if_odd = (shifted.to_bits() as u32) << 31;
    f32::from_bits((rest * polynomial(rest * rest, TAYLOR)).to_bits() ^ sign_if_odd)
}

#[inline(always)]
pub fn sin(x: f32) -> f32 {
    shifted_sin(x, 0.0)
}

#[inline(always)]
pub fn cos(x: f32) -> f32 {
    shifted_sin(x, 0.5)
}

#[inline(always)]
pub fn tan(x: f32) -> f32 {
    sin(x) / cos(x)
}
