// Where the greatest or the least element lies.
#include "reduction.cuh"

enum class Extreme : u32 { Max, Min };

template <class T> struct Candidate {
    T value;
    u32 position;
};

template <class T> using Total = Candidate<Wide<T>>;

template <class T> DEVICE Candidate<T> shuffle_xor(Candidate<T> candidate, u32 mask) {
    return {shuffle_xor(candidate.value, mask), u32(shuffle_xor(i32(candidate.position), mask))};
}

// Reverses the order of values, without overflow.
template <class T> DEVICE T mirrored(T value) { return ~value; }
DEVICE float mirrored(float value) { return -value; }

// Finds the greatest, of the mirrored values if the least is wanted. NaN loses to everything but the lowest value.
template <class T> struct Finder {
    using Total = Candidate<T>;
    bool mirrors;

    DEVICE Total identity() const { return {lowest<T>(), 0xffffffff}; }
    DEVICE Total lift(T x, u32 position) const { return {x != x ? lowest<T>() : mirrors ? mirrored(x) : x, position}; }
    DEVICE Total combine(Total a, Total b) const {
        return b.value > a.value || (b.value == a.value && b.position < a.position) ? b : a;
    }

    DEVICE void finish(const Reduction& p, u32 result, Total best) const {
        if (p.parts.value > 1) {
            store(p.out, result, mirrors ? mirrored(best.value) : best.value);
            return store(p.positions, result, best.position);
        }
        u32 position = best.position;
        if (p.positions) {
            // This is a second pass, so what has been found is the best part.
            u32 outer = result;
            const u32 column = p.inner.peel(outer);
            position = load<u32>(p.positions, (u64(outer) * p.length + position) * p.inner.value + column);
        }
        p.result == Element::I64 ? store(p.out, result, i64(position)) : store(p.out, result, i32(position));
    }
};

template <class T, class F> DEVICE void with_reducer(u32 op, F body) { body(Finder<T>{Extreme(op) == Extreme::Min}); }

REDUCTION_KERNELS(f32, float)
REDUCTION_KERNELS(f16, f16)
REDUCTION_KERNELS(bf16, bf16)
REDUCTION_KERNELS(i32, i32)
REDUCTION_KERNELS(i64, i64)
