// Functions of two elements. No sum is fused with an earlier product, so a function gives the same bits in a generated
// kernel as alone.
#pragma once
#include "common.cuh"

enum class Binary : u32 {
    Add, Sub, Mul, Max, Min,
    Div, DivNoNan, MulNoNan, FloorDiv, FloorMod, Pow, SquaredDifference, Atan2,
    ReluGrad, Relu6Grad, TanhGrad, SigmoidGrad, SqrtGrad, RsqrtGrad,
    And, Or,
    Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual,
};

// The long functions. One copy serves every lane, which keeps the module quick to compile.
static __device__ __noinline__ float seldom(Binary op, float x, float y) {
    switch (op) {
        case Binary::DivNoNan: return y == 0 ? 0 : x / y;
        case Binary::FloorDiv: return floorf(x / y);
        case Binary::FloorMod: {
            const float rest = fmodf(x, y);
            return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
        }
        // The optimiser multiplies these two powers out.
        case Binary::Pow: return y == 2 ? x * x : y == 3 ? x * x * x : powf(x, y);
        case Binary::Atan2: return atan2f(x, y);
        case Binary::SqrtGrad: return y == 0 ? 0 : 0.5f * y / x;
        default: return y == 0 ? 0 : -0.5f * (y * x) * (x * x);
    }
}

DEVICE float square(float x) { return times(x, x); }

template <class T, u32 N> DEVICE Pack<T, N> arithmetic(Binary op, const Pack<T, N>& xs, const Pack<T, N>& ys) {
    switch (op) {
        case Binary::Add: return each([](T x, T y) { return plus(x, y); }, xs, ys);
        case Binary::Sub: return each([](T x, T y) { return minus(x, y); }, xs, ys);
        case Binary::Mul: return each([](T x, T y) { return times(x, y); }, xs, ys);
        case Binary::Max: return each([](T x, T y) { return greater_of(x, y); }, xs, ys);
        default: return each([](T x, T y) { return lesser_of(x, y); }, xs, ys);
    }
}

template <class T, u32 N> DEVICE Pack<T, N> apply(Binary op, const Pack<T, N>& xs, const Pack<T, N>& ys) {
    return arithmetic(op, xs, ys);
}

template <u32 N> DEVICE Pack<u8, N> apply(Binary op, const Pack<u8, N>& xs, const Pack<u8, N>& ys) {
    return each([=](u8 x, u8 y) { return u8(op == Binary::And ? x & y : x | y); }, xs, ys);
}

template <u32 N> DEVICE Pack<float, N> apply(Binary op, const Pack<float, N>& xs, const Pack<float, N>& ys) {
    if (op <= Binary::Min) return arithmetic(op, xs, ys);
    switch (op) {
        case Binary::Div: return each([](float x, float y) { return x / y; }, xs, ys);
        case Binary::MulNoNan: return each([](float x, float y) { return y == 0 ? 0.0f : x * y; }, xs, ys);
        case Binary::SquaredDifference: return each([](float x, float y) { return square(minus(x, y)); }, xs, ys);
        // Products rather than choices, so that an infinite gradient becomes NaN where it is cut off.
        case Binary::ReluGrad: return each([](float dy, float x) { return dy * float(x > 0); }, xs, ys);
        case Binary::Relu6Grad: return each([](float dy, float x) { return dy * float(x > 0 && x < 6); }, xs, ys);
        case Binary::TanhGrad: return each([](float y, float dy) { return dy * (1 - y * y); }, xs, ys);
        case Binary::SigmoidGrad: return each([](float y, float dy) { return dy * y * (1 - y); }, xs, ys);
        default: return each([=](float x, float y) { return seldom(op, x, y); }, xs, ys);
    }
}

template <class T, u32 N> DEVICE Pack<u8, N> compare(Binary op, const Pack<T, N>& xs, const Pack<T, N>& ys) {
    const bool if_less = op == Binary::Less || op == Binary::LessEqual;
    const bool if_greater = op == Binary::Greater || op == Binary::GreaterEqual;
    const bool if_equal = !(op == Binary::Less || op == Binary::Greater);
    const bool inverted = op == Binary::NotEqual;
    const auto holds = [=](T x, T y) { return (if_less & (x < y)) | (if_greater & (x > y)) | (if_equal & (x == y)); };
    return each([=](T x, T y) { return u8(holds(x, y) ^ inverted); }, xs, ys);
}
