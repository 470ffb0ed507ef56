//! The elementary functions against double precision.

use chainrt_kernels::math;

fn assert_close(name: &str, fast: fn(f32) -> f32, exact: fn(f64) -> f64) {
    // A prime step visits every exponent, with ever different mantissas.
    let samples = (0..u32::MAX).step_by(4999).map(f32::from_bits).chain([f32::INFINITY, f32::NEG_INFINITY, 0.0, -0.0]);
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
    assert_close("tanh", math::tanh, f64::tanh);
    assert_close("sigmoid", math::sigmoid, |x| 1.0 / (1.0 + (-x).exp()));
    assert_close("erf", math::erf, libm::erf);
    assert_close("erfc", math::erfc, libm::erfc);
}
