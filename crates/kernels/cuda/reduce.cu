// Sums, products and extremes. A mean is a sum with a denominator; `all` and `any` are the extremes of bytes.
#include "reduction.cuh"

enum class Fold : u32 { Sum, Prod, Max, Min };

template <class T> using Total = Wide<T>;

template <class T> DEVICE void store_total(const Reduction& p, u32 result, T total) { store(p.out, result, total); }

DEVICE void store_total(const Reduction& p, u32 result, float total) {
    switch (p.result) {
        case Element::F16: return store(p.out, result, narrow<f16>(total));
        case Element::BF16: return store(p.out, result, narrow<bf16>(total));
        default: return store(p.out, result, total);
    }
}

template <class T> DEVICE T divided(T sum, float) { return sum; }
DEVICE float divided(float sum, float denominator) { return sum / denominator; }

template <class T, Fold OP> struct Folder {
    using Total = T;

    DEVICE T identity() const {
        return OP == Fold::Sum ? T(0) : OP == Fold::Prod ? T(1) : OP == Fold::Max ? lowest<T>() : highest<T>();
    }
    DEVICE T lift(T x, u32) const { return x; }
    DEVICE T combine(T a, T b) const {
        if (OP == Fold::Sum) return plus(a, b);
        if (OP == Fold::Prod) return times(a, b);
        return OP == Fold::Max ? greater_of(a, b) : lesser_of(a, b);
    }
    DEVICE void finish(const Reduction& p, u32 result, T total) const {
        store_total(p, result, OP == Fold::Sum ? divided(total, p.denominator) : total);
    }
};

template <class T, class F> DEVICE void with_reducer(u32 op, F body) {
    if constexpr (sizeof(T) > 1) {
        if (Fold(op) == Fold::Sum) return body(Folder<T, Fold::Sum>());
        if (Fold(op) == Fold::Prod) return body(Folder<T, Fold::Prod>());
    }
    Fold(op) == Fold::Max ? body(Folder<T, Fold::Max>()) : body(Folder<T, Fold::Min>());
}

REDUCTION_KERNELS(f32, float)
REDUCTION_KERNELS(f16, f16)
REDUCTION_KERNELS(bf16, bf16)
REDUCTION_KERNELS(i32, i32)
REDUCTION_KERNELS(i64, i64)
REDUCTION_KERNELS(bool, u8)
