// Reducing the rows of each segment to one. No atomics are used, so results repeat from run to run.
#include "indices.cuh"
#include "reduction.cuh"

enum class Combiner : u32 { Sum, Mean, SqrtN, Prod, Max, Min, FiniteMax, FiniteMin };

// From data [rows, columns] to [segments, columns].
struct SegmentReduction {
    const void* data;
    void* out;
    // The ids are sorted. `members` has the row of each, or is null if the rows are 0, 1, 2 and so on.
    Indices ids, members;
    u64 rows;
    Divisor columns;
    // The cells of the result, and the threads that share each: a power of two.
    u32 count, team;
    Combiner combiner;
};

template <class T> DEVICE Wide<T> highest_finite() { return highest<T>(); }
template <> DEVICE float highest_finite<float>() { return __uint_as_float(0x7f7fffff); }
template <> DEVICE float highest_finite<f16>() { return 65504.0f; }
template <> DEVICE float highest_finite<bf16>() { return __uint_as_float(0x7f7f0000); }

template <class T> DEVICE T opposite_end(T highest) { return ~highest; }
DEVICE float opposite_end(float highest) { return -highest; }

template <class T> DEVICE Wide<T> identity_of(Combiner combiner) {
    switch (combiner) {
        case Combiner::Prod: return 1;
        case Combiner::Max: return lowest<Wide<T>>();
        case Combiner::Min: return highest<Wide<T>>();
        case Combiner::FiniteMax: return opposite_end(highest_finite<T>());
        case Combiner::FiniteMin: return highest_finite<T>();
        default: return 0;
    }
}

template <class T> DEVICE T combine(Combiner combiner, T a, T b) {
    if (combiner == Combiner::Max || combiner == Combiner::FiniteMax) return greater_of(a, b);
    if (combiner == Combiner::Min || combiner == Combiner::FiniteMin) return lesser_of(a, b);
    return combiner == Combiner::Prod ? times(a, b) : plus(a, b);
}

template <class T> DEVICE T finished(Combiner combiner, T total, u32 rows) {
    if (rows == 0) return combiner == Combiner::Max || combiner == Combiner::Min ? T(0) : total;
    if (combiner == Combiner::Mean) return total / T(rows);
    return combiner == Combiner::SqrtN ? T(total / sqrtf(float(rows))) : total;
}

// The first position from `low` on whose id is at least `id`.
DEVICE u32 first_from(const Indices& ids, u32 low, i64 id) {
    u32 high = ids.count;
    while (low < high) {
        const u32 middle = (low + high) / 2;
        if (ids[middle] < id) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

// Neighbouring threads take neighbouring cells, and the members of a team take turns at the rows.
template <class T> DEVICE void segments(const SegmentReduction& p) {
    __shared__ Wide<T> totals[BLOCK];
    const u32 width = BLOCK / p.team, member = threadIdx.x / width;
    const u32 cell = blockIdx.x * width + (threadIdx.x & (width - 1));
    Wide<T> total = identity_of<T>(p.combiner);
    u32 start = 0, end = 0;
    if (cell < p.count) {
        u32 segment = cell;
        const u32 column = p.columns.peel(segment);
        start = first_from(p.ids, 0, segment);
        end = first_from(p.ids, start, i64(segment) + 1);
#pragma unroll 2
        for (u32 at = start + member; at < end; at += p.team) {
            const u64 row = p.members.values ? u64(p.members[at]) : u64(at);
            if (row < p.rows) total = combine(p.combiner, total, widen(load<T>(p.data, row * p.columns.value + column)));
        }
    }
    // A round reads only cells that no later round writes, so one barrier is enough for each.
#pragma unroll 1
    for (u32 half = p.team / 2; half > 0; half /= 2) {
        if (member >= half && member < 2 * half) totals[threadIdx.x] = total;
        __syncthreads();
        if (member < half) total = combine(p.combiner, total, totals[threadIdx.x + half * width]);
    }
    if (member == 0 && cell < p.count) store(p.out, cell, narrow<T>(finished(p.combiner, total, end - start)));
}

KERNEL(segments_f32, SegmentReduction) { segments<float>(p); }
KERNEL(segments_f16, SegmentReduction) { segments<f16>(p); }
KERNEL(segments_bf16, SegmentReduction) { segments<bf16>(p); }
KERNEL(segments_i32, SegmentReduction) { segments<i32>(p); }
KERNEL(segments_i64, SegmentReduction) { segments<i64>(p); }

// Every id must be below the limit. Those that must be sorted may not be negative either.
struct IdCheck {
    Indices ids;
    i64 limit;
    u32* has_failed;
    u32 must_be_sorted;
};

KERNEL(check_ids, IdCheck) {
    const u32 position = thread_index();
    if (position >= p.ids.count) return;
    const i64 id = p.ids[position];
    const bool is_out_of_order = p.must_be_sorted && id < (position == 0 ? 0 : p.ids[position - 1]);
    if (id >= p.limit || is_out_of_order) atomicMax(checked(p.has_failed), 1u);
}
