// The frame of the kernels that are generated from a formula. A value is a pack of the elements that fall to a thread,
// or a pack of one if it is a constant or belongs to a whole row.
#pragma once
#include "binary.cuh"
#include "cast.cuh"
#include "unary.cuh"

struct Frame {
    void* out;
    // The number of elements, and of those in a row if the formula has rows.
    u32 count, row_len;
    // The threads that share a row: a power of two.
    u32 team;
    // Whether each four neighbouring elements are an aligned pack, or a single element, of every array.
    u32 packed;
};

template <u32 INPUTS, u32 DIVISORS> struct Fused {
    Frame frame;
    const void* inputs[INPUTS];
    Divisor sizes[DIVISORS];
};

// How an input is broadcast: along runs of axes on which it advances and is repeated by turns, from the innermost out.
template <u32 RUNS, bool ADVANCES_FIRST> struct Broadcast {
    // The sizes of all but the outermost run.
    const Divisor* sizes;

    DEVICE u32 offset(u32 position) const {
        u32 offset = 0, stride = 1;
#pragma unroll
        for (u32 run = 0; run < RUNS; ++run) {
            const bool is_outermost = run + 1 == RUNS;
            const u32 coordinate = is_outermost ? position : sizes[run].peel(position);
            if ((run % 2 == 0) != ADVANCES_FIRST) continue;
            offset += coordinate * stride;
            if (!is_outermost) stride *= sizes[run].value;
        }
        return offset;
    }
};

// The N elements that fall to this thread. Neighbouring threads take neighbouring packs of four, or else neighbouring
// elements, so that a warp's accesses coalesce either way.
template <u32 N> struct Slots {
    const Frame& frame;
    u32 first, step, end;

    DEVICE u32 position(u32 slot) const { return first + (frame.packed ? slot / 4 * 4 * step + slot % 4 : slot * step); }
    DEVICE bool holds(u32 slot) const { return position(slot) < end; }

    template <class T, u32 RUNS, bool ADVANCES_FIRST>
    DEVICE Pack<T, N> read(const void* base, Broadcast<RUNS, ADVANCES_FIRST> broadcast) const {
        Pack<T, N> values = {};
        if (!frame.packed) {
#pragma unroll
            for (u32 slot = 0; slot < N; ++slot) {
                if (holds(slot)) values[slot] = load<T>(base, broadcast.offset(position(slot)));
            }
            return values;
        }
#pragma unroll
        for (u32 slot = 0; slot < N; slot += 4) {
            if (!holds(slot)) continue;
            const u32 offset = broadcast.offset(position(slot));
            const auto quad = ADVANCES_FIRST ? load_pack<T, 4>(base, offset) : splat<4>(load<T>(base, offset));
#pragma unroll
            for (u32 lane = 0; lane < 4; ++lane) values[slot + lane] = quad[lane];
        }
        return values;
    }

    template <class T> DEVICE void write(const Pack<T, N>& values) const {
        if (!frame.packed) {
#pragma unroll
            for (u32 slot = 0; slot < N; ++slot) {
                if (holds(slot)) store(frame.out, position(slot), values[slot]);
            }
            return;
        }
#pragma unroll
        for (u32 slot = 0; slot < N; slot += 4) {
            const Pack<T, 4> quad = {{values[slot], values[slot + 1], values[slot + 2], values[slot + 3]}};
            if (holds(slot)) store_pack(frame.out, position(slot), quad);
        }
    }
};

// A formula without rows gives each block the next N * BLOCK elements.
template <u32 N> struct Elements : Slots<N> {
    DEVICE explicit Elements(const Frame& frame)
        : Slots<N>{frame, blockIdx.x * BLOCK * N + threadIdx.x * (frame.packed ? 4 : 1), BLOCK, frame.count} {}
};

// A team of neighbouring threads holds one row. A team past the last row has no elements, but keeps the others company
// at their barriers.
template <u32 N> struct Rows : Slots<N> {
    u32 row, member;

    DEVICE explicit Rows(const Frame& frame)
        : Slots<N>{frame, 0, frame.team, 0},
          row(blockIdx.x * (BLOCK / frame.team) + threadIdx.x / frame.team),
          member(threadIdx.x & (frame.team - 1)) {
        const u32 start = row * frame.row_len;
        this->first = start + member * (frame.packed ? 4 : 1);
        this->end = start < frame.count ? start + frame.row_len : 0;
    }

    template <class T, class B> DEVICE Pack<T, 1> read_for_row(const void* base, B broadcast) const {
        return splat<1>(this->end > 0 ? load<T>(base, broadcast.offset(row)) : T());
    }

    template <class T> DEVICE void write_for_row(const Pack<T, 1>& value) const {
        if (this->end > 0 && member == 0) store(this->frame.out, row, value[0]);
    }

    template <class F> DEVICE float fold(const Pack<float, N>& xs, float identity, F combine) const {
        float total = identity;
#pragma unroll
        for (u32 slot = 0; slot < N; ++slot) total = this->holds(slot) ? combine(total, xs[slot]) : total;
        return across_team(total, this->frame.team, combine);
    }

    DEVICE Pack<float, 1> sum(const Pack<float, N>& xs) const {
        return splat<1>(fold(xs, 0.0f, [](float a, float b) { return plus(a, b); }));
    }

    DEVICE Pack<float, 1> mean(const Pack<float, N>& xs) const {
        return splat<1>(sum(xs)[0] / float(this->frame.row_len));
    }

    DEVICE Pack<float, 1> max(const Pack<float, N>& xs) const {
        return splat<1>(fold(xs, -infinity(), [](float a, float b) { return greater_of(a, b); }));
    }

    DEVICE Pack<float, N> softmax(const Pack<float, N>& xs) const {
        const float greatest = max(xs)[0];
        const auto powers = each([=](float x) { return expf(minus(x, greatest)); }, xs);
        const float factor = 1 / sum(powers)[0];
        return each([=](float power) { return times(power, factor); }, powers);
    }
};

template <class To, class From, u32 N> DEVICE Pack<To, N> convert(const Pack<From, N>& xs) {
    return each([](From x) { return converted<To>(x); }, xs);
}

template <class T, u32 N> DEVICE Pack<u8, N> is_nonzero(const Pack<T, N>& xs) {
    return each([](T x) { return u8(x != T(0)); }, xs);
}

template <class T, u32 N>
DEVICE Pack<T, N> choose(const Pack<u8, N>& conditions, const Pack<T, N>& xs, const Pack<T, N>& ys) {
    return each([](u8 condition, T x, T y) { return condition ? x : y; }, conditions, xs, ys);
}
