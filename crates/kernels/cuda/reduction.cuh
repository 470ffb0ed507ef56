// The two ways to reduce the middle axis of [outer, length, inner]: along rows if inner is 1, and else down columns.
//
// A reducer has a type `Total`, `identity()`, `lift(element, position)`, an associative and commutative
// `combine(a, b)`, and `finish(parameters, result, total)`. No atomics are used, so results repeat from run to run.
#pragma once
#include "common.cuh"

// The axis is cut into parts, and the results are [outer, parts, inner].
struct Reduction {
    const void* input;
    void* out;
    // Where extremes lie. A first pass writes it beside their values, and the second pass reads it.
    u32* positions;
    Divisor parts, inner;
    u32 length, part_length;
    // Of the results.
    u32 count;
    // The threads that share a result: a power of two.
    u32 team;
    u32 op;
    Element result;
    // What a sum is divided by.
    float denominator;
};

template <class T> DEVICE T lowest();
template <> DEVICE float lowest() { return -infinity(); }
template <> DEVICE i32 lowest() { return -0x7fffffff - 1; }
template <> DEVICE i64 lowest() { return -0x7fffffffffffffff - 1; }
template <> DEVICE u8 lowest() { return 0; }

template <class T> DEVICE T highest() { return ~lowest<T>(); }
template <> DEVICE float highest() { return infinity(); }
template <> DEVICE u8 highest() { return 1; }

// A team of neighbouring threads takes one part of one row.
template <class T, class R> DEVICE void reduce_rows(const Reduction& p, R reducer) {
    using Total = typename R::Total;
    constexpr u32 N = LANES<T>;
    const u32 member = threadIdx.x & (p.team - 1), result = blockIdx.x * (BLOCK / p.team) + threadIdx.x / p.team;
    Total total = reducer.identity();
    if (result < p.count) {
        u32 outer = result;
        const u32 start = p.parts.peel(outer) * p.part_length, end = min(start + p.part_length, p.length);
        const T* row = static_cast<const T*>(p.input) + u64(outer) * p.length;
        // Whatever the row's alignment, all but its two ends are read in packs.
        const u32 head = min(u32(-u64(row + start) % 16 / sizeof(T)), end - start);
        const u32 body = start + head, tail = end - (end - body) % N;
#pragma unroll 2
        for (u32 at = body + member * N; at < tail; at += p.team * N) {
            const auto pack = load_pack<T, N>(row, at);
            Total of_pack = reducer.lift(widen(pack[0]), at);
#pragma unroll
            for (u32 lane = 1; lane < N; ++lane) {
                of_pack = reducer.combine(of_pack, reducer.lift(widen(pack[lane]), at + lane));
            }
            total = reducer.combine(total, of_pack);
        }
#pragma unroll 1
        for (u32 loose = member; loose < head + (end - tail); loose += p.team) {
            const u32 at = loose < head ? start + loose : tail + (loose - head);
            total = reducer.combine(total, reducer.lift(widen(load<T>(row, at)), at));
        }
    }
    total = across_team(total, p.team, [=](Total a, Total b) { return reducer.combine(a, b); });
    if (member == 0 && result < p.count) reducer.finish(p, result, total);
}

// Neighbouring threads take neighbouring packs of columns, and the members of a team take turns at the rows.
template <class T, u32 N, class R>
DEVICE void reduce_columns(const Reduction& p, R reducer, Pack<typename R::Total, N> (&shared)[BLOCK]) {
    using Total = typename R::Total;
    const auto combine = [=](Total a, Total b) { return reducer.combine(a, b); };
    const u32 width = BLOCK / p.team, member = threadIdx.x / width;
    const u32 result = (blockIdx.x * width + (threadIdx.x & (width - 1))) * N;
    auto totals = splat<N>(reducer.identity());
    if (result < p.count) {
        u32 outer = result;
        const u32 column = p.inner.peel(outer);
        const u32 start = p.parts.peel(outer) * p.part_length, end = min(start + p.part_length, p.length);
#pragma unroll 2
        for (u32 at = start + member; at < end; at += p.team) {
            const auto pack = load_pack<T, N>(p.input, (u64(outer) * p.length + at) * p.inner.value + column);
            totals = each([=](Total total, T x) { return combine(total, reducer.lift(widen(x), at)); }, totals, pack);
        }
    }
    // A round reads only cells that no later round writes, so one barrier is enough for each.
#pragma unroll 1
    for (u32 half = p.team / 2; half > 0; half /= 2) {
        if (member >= half && member < 2 * half) shared[threadIdx.x] = totals;
        __syncthreads();
        if (member < half) totals = each(combine, totals, shared[threadIdx.x + half * width]);
    }
    if (member == 0 && result < p.count) {
#pragma unroll
        for (u32 lane = 0; lane < N; ++lane) reducer.finish(p, result + lane, totals[lane]);
    }
}

// The columns in a pack.
constexpr u32 COLUMNS = 4;

// Bodies for `with_reducer`. NVRTC takes a generic lambda for a function of the host.
template <class T> struct AlongRows {
    const Reduction& p;
    template <class R> DEVICE void operator()(R reducer) const { reduce_rows<T>(p, reducer); }
};
template <class T, u32 N, class Total> struct DownColumns {
    const Reduction& p;
    Pack<Total, N> (&shared)[BLOCK];
    template <class R> DEVICE void operator()(R reducer) const { reduce_columns<T, N>(p, reducer, shared); }
};

// Needs `Total<T>`, and `with_reducer<Wide<T>>(op, body)`, which calls `body` with the reducer for `op`.
// Without a number of blocks, ptxas aims at five, and spills to fit them.
#define COLUMN_KERNEL(name, T, N)                                            \
    KERNEL(name, Reduction, 2) {                                             \
        __shared__ Pack<Total<T>, N> shared[BLOCK];                          \
        with_reducer<Wide<T>>(p.op, DownColumns<T, N, Total<T>>{p, shared}); \
    }
#define REDUCTION_KERNELS(suffix, T)                                                   \
    KERNEL(rows_##suffix, Reduction) { with_reducer<Wide<T>>(p.op, AlongRows<T>{p}); } \
    COLUMN_KERNEL(columns_##suffix, T, 1)                                              \
    COLUMN_KERNEL(packed_columns_##suffix, T, COLUMNS)
