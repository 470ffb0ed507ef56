// Functions of two elements, with broadcasting.
#include "walk.cuh"

enum class Binary : u32 {
    Add, Sub, Mul, Max, Min,
    Div, DivNoNan, MulNoNan, FloorDiv, FloorMod, Pow, SquaredDifference, Atan2,
    ReluGrad, Relu6Grad, TanhGrad, SigmoidGrad, SqrtGrad, RsqrtGrad,
    And, Or,
    Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual,
};

// The long functions. One copy serves every lane, which keeps the module quick to compile.
__device__ __noinline__ float seldom(Binary op, float x, float y) {
    switch (op) {
        case Binary::DivNoNan: return y == 0 ? 0 : x / y;
        case Binary::FloorDiv: return floorf(x / y);
        case Binary::FloorMod: {
            const float rest = fmodf(x, y);
            return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
        }
        case Binary::Pow: return powf(x, y);
        case Binary::Atan2: return atan2f(x, y);
        case Binary::SqrtGrad: return y == 0 ? 0 : 0.5f * y / x;
        default: return y == 0 ? 0 : -0.5f * (y * x) * (x * x);
    }
}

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
        case Binary::SquaredDifference: return each([](float x, float y) { return (x - y) * (x - y); }, xs, ys);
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

template <class T> DEVICE void binary(const Map<2>& p) {
    const Share<LANES<T>, 2> share(p);
    if (share.is_empty()) return;
    const Binary op = Binary(p.op);
    const auto xs = share.template read<T>(0), ys = share.template read<T>(1);
    if (op >= Binary::Equal) {
        share.write(compare(op, widened(xs), widened(ys)));
    } else {
        share.write(narrowed<T>(apply(op, widened(xs), widened(ys))));
    }
}

KERNEL(binary_f32, Map<2>) { binary<float>(p); }
KERNEL(binary_f16, Map<2>) { binary<f16>(p); }
KERNEL(binary_bf16, Map<2>) { binary<bf16>(p); }
KERNEL(binary_i32, Map<2>) { binary<i32>(p); }
KERNEL(binary_i64, Map<2>) { binary<i64>(p); }
KERNEL(binary_bool, Map<2>) { binary<u8>(p); }
