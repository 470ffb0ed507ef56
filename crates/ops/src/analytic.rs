//! Functions of real and complex numbers, where the types' own methods are slow or lose accuracy.

use std::ops::Neg;

use chainrt_kernels::math;
use libm::Libm;
use num_complex::Complex;

use super::Number;

/// The elementary functions of a number. Those of `f32` vectorise.
pub trait Analytic: Number {
    fn over(self, divisor: Self) -> Self;
    fn exponential(self) -> Self;
    fn exponential_minus_one(self) -> Self;
    fn logarithm(self) -> Self;
    fn logarithm_of_one_plus(self) -> Self;
    fn hyperbolic_tangent(self) -> Self;
    fn logistic(self) -> Self;
    fn power(self, exponent: Self) -> Self;
}

/// On a branch cut, the sign of a zero chooses the side.
pub(super) trait Trigonometric {
    fn tangent(self) -> Self;
    fn inverse_sine(self) -> Self;
    fn inverse_cosine(self) -> Self;
    fn inverse_tangent(self) -> Self;
    fn inverse_hyperbolic_sine(self) -> Self;
    fn inverse_hyperbolic_cosine(self) -> Self;
    fn inverse_hyperbolic_tangent(self) -> Self;
}

macro_rules! functions {
    ($trait:ident for $ty:ty { $($name:ident($x:ident $(, $y:ident)?) = $body:expr;)* }) => {
        impl $trait for $ty {$(
            #[inline(always)]
            fn $name(self $(, $y: Self)?) -> Self {
                let $x = self;
                $body
            }
        )*}
    };
}

functions!(Analytic for f32 {
    over(x, y) = x / y;
    exponential(x) = math::exp(x);
    exponential_minus_one(x) = math::exp_m1(x);
    logarithm(x) = math::ln(x);
    logarithm_of_one_plus(x) = math::ln_1p(x);
    hyperbolic_tangent(x) = math::tanh(x);
    logistic(x) = math::sigmoid(x);
    power(x, y) = math::pow(x, y);
});

functions!(Analytic for f64 {
    over(x, y) = x / y;
    exponential(x) = x.exp();
    exponential_minus_one(x) = x.exp_m1();
    logarithm(x) = x.ln();
    logarithm_of_one_plus(x) = x.ln_1p();
    hyperbolic_tangent(x) = x.tanh();
    logistic(x) = 1.0 / (1.0 + (-x).exp());
    power(x, y) = x.powf(y);
});

macro_rules! real {
    ($($ty:ty),*) => {$(
        functions!(Trigonometric for $ty {
            tangent(x) = x.tan();
            inverse_sine(x) = x.asin();
            inverse_cosine(x) = x.acos();
            inverse_tangent(x) = x.atan();
            inverse_hyperbolic_sine(x) = Libm::<$ty>::asinh(x);
            inverse_hyperbolic_cosine(x) = if x < 1.0 { Self::NAN } else { Libm::<$ty>::acosh(x) };
            inverse_hyperbolic_tangent(x) = Libm::<$ty>::atanh(x);
        });
    )*};
}

real!(f32, f64);

/// `-i f(i z)`, which turns an odd circular function into its hyperbolic twin, and back.
fn rotated<T: Neg<Output = T>>(z: Complex<T>, f: fn(Complex<T>) -> Complex<T>) -> Complex<T> {
    let w = f(Complex::new(-z.im, z.re));
    Complex::new(w.im, -w.re)
}

macro_rules! complex {
    ($($part:ty),*) => {$(
        functions!(Analytic for Complex<$part> {
            // Scaling keeps the square of the divisor in range.
            over(z, w) = {
                let size = w.re.abs().max(w.im.abs());
                let direction = w / size;
                z * (direction.conj() / direction.norm_sqr()) / size
            };
            exponential(z) = z.exp();
            exponential_minus_one(z) = {
                let cosine_minus_one = -2.0 * (0.5 * z.im).sin().powi(2);
                Self::new(z.re.exp_m1() * z.im.cos() + cosine_minus_one, z.exp().im)
            };
            logarithm(z) = z.ln();
            logarithm_of_one_plus(z) = match (z + 1.0).ln() {
                rough if z.l1_norm() < 0.5 => Self::new(0.5 * (z.re * (2.0 + z.re) + z.im * z.im).ln_1p(), rough.im),
                accurate => accurate,
            };
            // Far from the imaginary axis the usual formula divides one infinity by another.
            hyperbolic_tangent(z) = if z.re.abs() > 20.0 { z.re.signum().into() } else { z.sinh().over(z.cosh()) };
            logistic(z) = if z.re < 0.0 { z.exp() / (z.exp() + 1.0) } else { ((-z).exp() + 1.0).inv() };
            power(z, w) = if z == Self::ZERO && w.re > 0.0 { z } else { z.powc(w) };
        });

        // Products of the two roots, as Kahan arranged them, do not cancel as the logarithmic forms do.
        functions!(Trigonometric for Complex<$part> {
            tangent(z) = rotated(z, Self::hyperbolic_tangent);
            inverse_sine(z) = {
                let (below, above) = ((-z + 1.0).sqrt(), (z + 1.0).sqrt());
                Self::new(z.re.atan2((below * above).re), (below.conj() * above).im.inverse_hyperbolic_sine())
            };
            inverse_cosine(z) = {
                let (below, above) = ((-z + 1.0).sqrt(), (z + 1.0).sqrt());
                Self::new(2.0 * below.re.atan2(above.re), (above.conj() * below).im.inverse_hyperbolic_sine())
            };
            inverse_tangent(z) = rotated(z, Self::inverse_hyperbolic_tangent);
            inverse_hyperbolic_sine(z) = rotated(z, Self::inverse_sine);
            inverse_hyperbolic_cosine(z) = {
                let angle = z.inverse_cosine();
                Self::new(angle.im.abs(), angle.re.copysign(z.im))
            };
            inverse_hyperbolic_tangent(z) = (z.logarithm_of_one_plus() - (-z).logarithm_of_one_plus()) * 0.5;
        });
    )*};
}

complex!(f32, f64);
