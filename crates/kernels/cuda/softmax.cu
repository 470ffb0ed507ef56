// Softmax and its logarithm, along rows.
#include "common.cuh"

struct Softmax {
    const void* input;
    void* out;
    u32 rows, length;
    // The threads that share a row: a power of two.
    u32 team;
    // Whether every row is made of aligned packs.
    u32 packed;
    u32 logarithm;
};

// The elements that a thread keeps in registers.
constexpr u32 HELD = 16;
using Held = Pack<float, HELD>;

// This thread's view of its team's row. A chunk of the row gives each member HELD elements.
template <class T> struct Row {
    const Softmax& p;
    u32 member;
    i64 start;
    // Zero for a team past the last row, which has to keep the others company at their barriers.
    u32 length;

    DEVICE explicit Row(const Softmax& p) : p(p), member(threadIdx.x & (p.team - 1)) {
        const u32 row = blockIdx.x * (BLOCK / p.team) + threadIdx.x / p.team;
        start = i64(row) * p.length;
        length = row < p.rows ? p.length : 0;
    }

    // Past the end of the row, the elements are minus infinity.
    DEVICE Held read(u32 chunk) const { return p.packed ? read_packs<LANES<T>>(chunk) : read_packs<1>(chunk); }

    DEVICE void write(u32 chunk, const Held& held) const {
        p.packed ? write_packs<LANES<T>>(chunk, held) : write_packs<1>(chunk, held);
    }

    template <u32 N> DEVICE Held read_packs(u32 chunk) const {
        Held held;
#pragma unroll
        for (u32 i = 0; i < HELD; i += N) {
            const u32 at = chunk + i * p.team + member * N;
            const auto pack = at < length ? load_pack<T, N>(p.input, start + at) : splat<N>(narrow<T>(-infinity()));
#pragma unroll
            for (u32 lane = 0; lane < N; ++lane) held[i + lane] = widen(pack[lane]);
        }
        return held;
    }

    template <u32 N> DEVICE void write_packs(u32 chunk, const Held& held) const {
#pragma unroll
        for (u32 i = 0; i < HELD; i += N) {
            const u32 at = chunk + i * p.team + member * N;
            Pack<T, N> pack;
#pragma unroll
            for (u32 lane = 0; lane < N; ++lane) pack[lane] = narrow<T>(held[i + lane]);
            if (at < length) store_pack(p.out, start + at, pack);
        }
    }
};

// This ignores NaN, which reaches every result through the sum instead.
struct Greatest {
    DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};
struct Sum {
    DEVICE float operator()(float a, float b) const { return a + b; }
};

template <class F> DEVICE float fold(const Held& held, F combine) {
    float total = held[0];
#pragma unroll
    for (u32 i = 1; i < HELD; ++i) total = combine(total, held[i]);
    return total;
}

DEVICE Held less(const Held& held, float amount) { return each([=](float x) { return x - amount; }, held); }
DEVICE Held scaled(const Held& held, float factor) { return each([=](float x) { return x * factor; }, held); }
DEVICE Held exponentials(const Held& held) { return each([](float x) { return expf(x); }, held); }

// A row of one chunk is read once.
template <class T> DEVICE void short_rows(const Softmax& p) {
    const Row<T> row(p);
    const Held xs = row.read(0);
    const Held shifted = less(xs, across_team(fold(xs, Greatest()), p.team, Greatest()));
    const Held powers = exponentials(shifted);
    const float sum = across_team(fold(powers, Sum()), p.team, Sum());
    row.write(0, p.logarithm ? less(shifted, logf(sum)) : scaled(powers, 1 / sum));
}

// A longer row is read twice: the sum is gathered along with the greatest element, and rescaled whenever that rises.
template <class T> DEVICE void long_rows(const Softmax& p) {
    const Row<T> row(p);
    // A finite start, so that a stretch of minus infinities adds zeros rather than NaN.
    float own_greatest = -3.40282347e38f, own_sum = 0;
    for (u32 chunk = 0; chunk < p.length; chunk += HELD * p.team) {
        const Held xs = row.read(chunk);
        const float raised = fmaxf(own_greatest, fold(xs, Greatest()));
        own_sum = own_sum * expf(own_greatest - raised) + fold(exponentials(less(xs, raised)), Sum());
        own_greatest = raised;
    }
    const float greatest = across_team(own_greatest, p.team, Greatest());
    const float sum = across_team(own_sum * expf(own_greatest - greatest), p.team, Sum());
    for (u32 chunk = 0; chunk < p.length; chunk += HELD * p.team) {
        const Held shifted = less(row.read(chunk), greatest);
        row.write(chunk, p.logarithm ? less(shifted, logf(sum)) : scaled(exponentials(shifted), 1 / sum));
    }
}

#define SOFTMAX_KERNELS(suffix, T)                        \
    KERNEL(short_##suffix, Softmax) { short_rows<T>(p); } \
    KERNEL(long_##suffix, Softmax) { long_rows<T>(p); }

SOFTMAX_KERNELS(f32, float)
SOFTMAX_KERNELS(f16, f16)
SOFTMAX_KERNELS(bf16, bf16)
