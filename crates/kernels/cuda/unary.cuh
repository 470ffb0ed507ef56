// Functions of one element. A product that is a result is never fused with a later sum, so a function gives the same
// bits in a generated kernel as alone.
#pragma once
#include "common.cuh"

enum class Unary : u32 {
    Abs, Neg, Sign, Square, Sqrt, Rsqrt, Reciprocal, Exp, Expm1, Log, Log1p,
    Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh, Erf, Erfc,
    Floor, Ceil, Round, Sigmoid, Relu, Relu6, LeakyRelu, Elu, Selu, Softplus, Softsign,
    IsNan, IsInf, IsFinite, Not, Cube, Swish,
};

// The long functions that models seldom use. One copy serves every lane, which keeps the module quick to compile.
static __device__ __noinline__ float seldom(Unary op, float x) {
    constexpr float SELU_SCALE = 1.0507009873554805f, SELU_SCALED_ALPHA = 1.7580993408473768f;
    switch (op) {
        case Unary::Expm1: return expm1f(x);
        case Unary::Log1p: return log1pf(x);
        case Unary::Sin: return sinf(x);
        case Unary::Cos: return cosf(x);
        case Unary::Tan: return tanf(x);
        case Unary::Asin: return asinf(x);
        case Unary::Acos: return acosf(x);
        case Unary::Atan: return atanf(x);
        case Unary::Sinh: return sinhf(x);
        case Unary::Cosh: return coshf(x);
        case Unary::Asinh: return asinhf(x);
        case Unary::Acosh: return acoshf(x);
        case Unary::Atanh: return atanhf(x);
        case Unary::Elu: return x < 0 ? expm1f(x) : x;
        case Unary::Selu: return x < 0 ? SELU_SCALED_ALPHA * expm1f(x) : SELU_SCALE * x;
        case Unary::Softplus: return fmaxf(x, 0.0f) + log1pf(expf(-fabsf(x)));
        default: return x / (1 + fabsf(x));
    }
}

DEVICE float sigmoid(float x) { return 1 / (1 + expf(-x)); }

// A NaN passes. Of two zeros, the lower bound is taken but not the upper one.
template <u32 N> DEVICE Pack<float, N> clamp(const Pack<float, N>& xs, float low, float high) {
    return each([=](float x) { return x <= low ? low : x > high ? high : x; }, xs);
}

template <u32 N> DEVICE Pack<float, N> apply(Unary op, float alpha, const Pack<float, N>& xs) {
    switch (op) {
        case Unary::Abs: return each([](float x) { return fabsf(x); }, xs);
        case Unary::Neg: return each([](float x) { return -x; }, xs);
        case Unary::Sign: return each([](float x) { return x != x ? x : float((x > 0) - (x < 0)); }, xs);
        case Unary::Square: return each([](float x) { return __fmul_rn(x, x); }, xs);
        case Unary::Cube: return each([](float x) { return __fmul_rn(x * x, x); }, xs);
        case Unary::Sqrt: return each([](float x) { return sqrtf(x); }, xs);
        case Unary::Rsqrt: return each([](float x) { return 1 / sqrtf(x); }, xs);
        case Unary::Reciprocal: return each([](float x) { return 1 / x; }, xs);
        case Unary::Exp: return each([](float x) { return expf(x); }, xs);
        case Unary::Log: return each([](float x) { return logf(x); }, xs);
        case Unary::Tanh: return each([](float x) { return tanhf(x); }, xs);
        case Unary::Erf: return each([](float x) { return erff(x); }, xs);
        case Unary::Erfc: return each([](float x) { return erfcf(x); }, xs);
        case Unary::Floor: return each([](float x) { return floorf(x); }, xs);
        case Unary::Ceil: return each([](float x) { return ceilf(x); }, xs);
        case Unary::Round: return each([](float x) { return rintf(x); }, xs);
        case Unary::Sigmoid: return each([](float x) { return sigmoid(x); }, xs);
        case Unary::Swish: return each([](float x) { return __fmul_rn(x, sigmoid(x)); }, xs);
        case Unary::Relu: return clamp(xs, 0, infinity());
        case Unary::Relu6: return clamp(xs, 0, 6);
        case Unary::LeakyRelu: return each([=](float x) { return x > 0 ? x : __fmul_rn(alpha, x); }, xs);
        default: return each([=](float x) { return seldom(op, x); }, xs);
    }
}

template <u32 N> DEVICE Pack<u8, N> classify(Unary op, const Pack<float, N>& xs) {
    const auto holds = [=](float x) {
        return u8(op == Unary::IsNan ? x != x : op == Unary::IsInf ? fabsf(x) == infinity() : fabsf(x) < infinity());
    };
    return each(holds, xs);
}

template <u32 N> DEVICE Pack<u8, N> negation(const Pack<u8, N>& xs) {
    return each([](u8 x) { return u8(!x); }, xs);
}
