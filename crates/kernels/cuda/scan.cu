// Running sums along the middle axis of [outer, length, inner].
#include "common.cuh"

// The axis is cut into parts, which are summed independently.
struct Scan {
    const void* input;
    void* out;
    // The sum of all that comes before each part, as [outer, parts, inner]; or null, if there is one part.
    const void* carries;
    Divisor parts, inner;
    u32 length, part_length;
    // The product of outer, parts and inner.
    u32 count;
    u32 exclusive, reverse;
};

// One part of one line, in the order in which it is summed.
template <class T> struct Run {
    i64 first, stride;
    u32 length;
    Wide<T> carry;

    DEVICE Run(const Scan& p, u32 index) : carry(p.carries ? load<Wide<T>>(p.carries, index) : 0) {
        const u32 column = p.inner.peel(index), start = p.parts.peel(index) * p.part_length;
        length = min(p.part_length, p.length - start);
        first = (i64(index) * p.length + start + (p.reverse ? length - 1 : 0)) * p.inner.value + column;
        stride = p.reverse ? -i64(p.inner.value) : i64(p.inner.value);
    }

    DEVICE i64 operator[](u32 step) const { return first + step * stride; }
};

// A warp takes a run, 32 elements at a time.
template <class T> DEVICE void scan_rows(const Scan& p) {
    const u32 index = blockIdx.x * (BLOCK / WARP) + threadIdx.x / WARP, lane = threadIdx.x % WARP;
    if (index >= p.count) return;
    Run<T> run(p, index);
    for (u32 step = lane; step - lane < run.length; step += WARP) {
        Wide<T> sum = step < run.length ? widen(load<T>(p.input, run[step])) : 0;
#pragma unroll
        for (u32 distance = 1; distance < WARP; distance *= 2) {
            const Wide<T> earlier = __shfl_up_sync(ALL_LANES, sum, distance);
            if (lane >= distance) sum = plus(earlier, sum);
        }
        sum = plus(run.carry, sum);
        const Wide<T> previous = __shfl_up_sync(ALL_LANES, sum, 1);
        const Wide<T> before = lane == 0 ? run.carry : previous;
        if (step < run.length) store(p.out, run[step], narrow<T>(p.exclusive ? before : sum));
        run.carry = __shfl_sync(ALL_LANES, sum, WARP - 1);
    }
}

// A thread takes a run. It loads several elements at once, since the compiler cannot move loads past the stores.
template <class T> DEVICE void scan_columns(const Scan& p) {
    constexpr u32 AHEAD = 4;
    if (thread_index() >= p.count) return;
    Run<T> run(p, thread_index());
    for (u32 step = 0; step < run.length; step += AHEAD) {
        T xs[AHEAD];
#pragma unroll
        for (u32 i = 0; i < AHEAD; ++i) xs[i] = step + i < run.length ? load<T>(p.input, run[step + i]) : T();
#pragma unroll
        for (u32 i = 0; i < AHEAD; ++i) {
            const Wide<T> sum = plus(run.carry, widen(xs[i]));
            if (step + i < run.length) store(p.out, run[step + i], narrow<T>(p.exclusive ? run.carry : sum));
            run.carry = sum;
        }
    }
}

#define SCAN_KERNELS(suffix, T)                      \
    KERNEL(rows_##suffix, Scan) { scan_rows<T>(p); } \
    KERNEL(columns_##suffix, Scan) { scan_columns<T>(p); }

SCAN_KERNELS(f32, float)
SCAN_KERNELS(f16, f16)
SCAN_KERNELS(bf16, bf16)
SCAN_KERNELS(i32, i32)
SCAN_KERNELS(i64, i64)
