//! The elementary functions against double precision.

use chainrt_kernels::math;

fn assert_close(name: &str, fast: impl Fn(f32) -> f32, exact: impl Fn(f64) -> f64) {
    // A prime step visits every exponent, with ever different mantissas.
    let samples =
        (0..u32::MAX).step_by(4999).map(f32::from_bits).chain([f32::INFINITY, f32::NEG_INFINITY, 0.0, -0.0, 1.0, -1.0]);
    for x in samples {
        let (found, wanted) = (fast(x), exact(x.into()) as f32);
        let bound = 8.0 * f32::EPSILON * wanted.abs() + f32::MIN_POSITIVE;
        let agrees = found == wanted || (found - wanted).abs() <= bound || (found.is_nan() && wanted.is_nan());
        assert!(agrees, "{name}({x:e}) is {found:e}, not {wanted:e}");
    }
}

#[test]
fn functions_are_within_eight_epsilons() {
    assert_close("exp", math::exp, f64::exp);
    assert_close("exp_m1", math::exp_m1, f64::exp_m1);
    assert_close("ln", math::ln, f64::ln);
    assert_close("ln_1p", math::ln_1p, f64::ln_1p);
    assert_close("softplus", math::softplus, |x| x.max(0.0) + (-x.abs()).exp().ln_1p());
    assert_close("tanh", math::tanh, f64::tanh);
    assert_close("sigmoid", math::sigmoid, |x| 1.0 / (1.0 + (-x).exp()));
    assert_close("erf", math::erf, libm::erf);
    assert_close("erfc", math::erfc, libm::erfc);
}

#[test]
fn powers_are_within_eight_epsilons() {
    for fixed in [0.0, -0.0, 1.0, -1.0, 0.75, 1.4, -2.0, 3.0, -7.0, 250.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN] {
        assert_close(&format!("to the power {fixed}: "), |x| math::pow(x, fixed), |x| x.powf(fixed.into()));
        assert_close(&format!("{fixed} to the power "), |y| math::pow(fixed, y), |y| f64::from(fixed).powf(y));
    }
}

#[test]
fn circular_functions_are_within_eight_epsilons() {
    let moderate = |x: f32| x.clamp(-math::MAX_ANGLE, math::MAX_ANGLE);
    let widened = |x: f64| f64::from(moderate(x as f32));
    assert_close("sin", |x| math::sin(moderate(x)), |x| widened(x).sin());
    assert_close("cos", |x| math::cos(moderate(x)), |x| widened(x).cos());
    assert_close("tan", |x| math::tan(moderate(x)), |x| widened(x).tan());
}

#[test]
fn the_polynomial_is_near_gelu() {
    for x in (-60_000..=60_000).map(|step| step as f32 * 1e-4).chain([f32::MIN, f32::MAX]) {
        let exact = 0.5 * f64::from(x) * libm::erfc(-f64::from(x) / std::f64::consts::SQRT_2);
        assert!((f64::from(math::polynomial_gelu(x)) - exact).abs() <= 2e-4, "{x}");
    }
    assert!(math::polynomial_gelu(f32::NAN).is_nan() && math::polynomial_gelu(0.0) == 0.0);
}
