// Functions of one element.
#include "walk.cuh"

enum class Unary : u32 {
    Abs, Neg, Sign, Square, Sqrt, Rsqrt, Reciprocal, Exp, Expm1, Log, Log1p,
    Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh, Erf, Erfc,
    Floor, Ceil, Round, Sigmoid, Relu, Relu6, LeakyRelu, Elu, Selu, Softplus, Softsign,
    IsNan, IsInf, IsFinite, Not,
};

// The long functions that models seldom use. One copy serves every lane, which keeps the module quick to compile.
__device__ __noinline__ float seldom(Unary op, float x) {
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

template <u32 N> DEVICE Pack<float, N> apply(Unary op, float alpha, const Pack<float, N>& xs) {
    switch (op) {
        case Unary::Abs: return each([](float x) { return fabsf(x); }, xs);
        case Unary::Neg: return each([](float x) { return -x; }, xs);
        case Unary::Sign: return each([](float x) { return x != x ? x : float((x > 0) - (x < 0)); }, xs);
        case Unary::Square: return each([](float x) { return x * x; }, xs);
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
        case Unary::Sigmoid: return each([](float x) { return 1 / (1 + expf(-x)); }, xs);
        case Unary::Relu: return each([](float x) { return x < 0 ? 0.0f : x; }, xs);
        case Unary::Relu6: return each([](float x) { return x < 0 ? 0.0f : x > 6 ? 6.0f : x; }, xs);
        case Unary::LeakyRelu: return each([=](float x) { return x > 0 ? x : alpha * x; }, xs);
        default: return each([=](float x) { return seldom(op, x); }, xs);
    }
}

DEVICE u8 classify(Unary op, float x) {
    return op == Unary::IsNan ? x != x : op == Unary::IsInf ? fabsf(x) == infinity() : fabsf(x) < infinity();
}

template <class T> DEVICE void unary(const Map<1>& p) {
    const Share<LANES<T>, 1> share(p);
    if (share.is_empty()) return;
    const Unary op = Unary(p.op);
    const auto xs = widened(share.template read_in_order<T>(0));
    if (op >= Unary::IsNan) {
        share.write(each([=](float x) { return classify(op, x); }, xs));
    } else {
        share.write(narrowed<T>(apply(op, p.scalar, xs)));
    }
}

KERNEL(unary_f32, Map<1>) { unary<float>(p); }
KERNEL(unary_f16, Map<1>) { unary<f16>(p); }
KERNEL(unary_bf16, Map<1>) { unary<bf16>(p); }

KERNEL(unary_bool, Map<1>) {
    const Share<16, 1> share(p);
    share.write(each([](u8 x) { return u8(!x); }, share.read_in_order<u8>(0)));
}
