//! Elementary functions without branches or calls, so that a loop over them vectorises.
//!
//! The polynomials are minimax fits for relative error over the ranges that their callers reduce to. Each function
//! is within 8 epsilons of the true value; `tests/math.rs` holds them to that.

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

#[inline(always)]
pub fn exp(x: f32) -> f32 {
    /// Adding it rounds to an integer, and leaves that integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    const LN_2_HIGH: f32 = std::f32::consts::LN_2;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    let x = clamp(x, -104.0, 89.0);
    let shifted = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let whole = shifted - ROUNDER;
    let rest = whole.mul_add(-LN_2_LOW, whole.mul_add(-LN_2_HIGH, x));
    let power = polynomial(rest, [0.001_390_128_3, 0.008_363_144_5, 0.041_666_854, 0.166_665_78, 0.5, 1.0, 1.0]);
    // Two factors, because 2^whole alone can lie outside the range of a float.
    let exponent = shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
    let two_to = |exponent: i32| f32::from_bits((exponent.wrapping_add(127) << 23) as u32);
    power * two_to(exponent >> 1) * two_to(exponent.wrapping_sub(exponent >> 1))
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let small = x * polynomial(x * x, [0.016_315_436, -0.052_589_316, 0.133_188_77, -0.333_327_95, 1.0]);
    let large = (1.0 - 2.0 / (exp(2.0 * x.abs()) + 1.0)).copysign(x);
    if x.abs() < 0.55 { small } else { large }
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
    let size = clamp(x.abs(), 0.0, 10.1);
    let t = 1.0 / size.mul_add(0.4, 1.0);
    // The exponential would magnify the rounding of the square up to a hundred times, so that is taken back out.
    let square = size * size;
    let gaussian = exp(-square) * (1.0 - size.mul_add(size, -square));
    let tail = gaussian * (t * polynomial(t, SCALED));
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
    if x.abs() < 0.9 { x * polynomial(x * x, NEAR_ZERO) } else { (1.0 - erfc(x.abs())).copysign(x) }
}
