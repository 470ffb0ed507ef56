// Walking arrays through strides, and the frame of every elementwise kernel.
#pragma once
#include "common.cuh"

constexpr u32 MAX_RANK = 8;

// Where each of `count` positions lies in K arrays. The innermost axis comes first, and there is at least one.
template <u32 K> struct Walk {
    i64 strides[MAX_RANK][K];
    Divisor sizes[MAX_RANK];
    u32 rank, count;

    DEVICE Pack<i64, K> locate(u32 position) const {
        Pack<i64, K> offsets = splat<K>(i64(0));
#pragma unroll 1
        for (u32 axis = 0; axis + 1 < rank; ++axis) advance(offsets, axis, sizes[axis].peel(position));
        advance(offsets, rank - 1, position);
        return offsets;
    }

    DEVICE void advance(Pack<i64, K>& offsets, u32 axis, u32 steps) const {
#pragma unroll
        for (u32 array = 0; array < K; ++array) offsets[array] += steps * strides[axis][array];
    }
};

// K inputs that are read through strides, and a contiguous output.
template <u32 K> struct Map {
    const void* inputs[K];
    void* out;
    Walk<K> walk;
    // Whether each pack of the output is aligned, and comes from an aligned pack or a single element of every input.
    u32 packed;
    u32 op;
    float scalar;
};

// The N elements of a map that fall to this thread. They are neighbours if the map is packed, and otherwise a block
// apart, so that a warp's accesses coalesce either way. A thread reads all that it needs before it writes, which lets
// the output be an input.
template <u32 N, u32 K> struct Share {
    const Map<K>& map;
    u32 first, step;
    bool whole;
    Pack<i64, K> offsets;

    DEVICE explicit Share(const Map<K>& map)
        : map(map),
          first(map.packed ? thread_index() * N : blockIdx.x * BLOCK * N + threadIdx.x),
          step(map.packed ? 1 : BLOCK),
          whole(map.packed && first + N <= map.walk.count),
          offsets(map.walk.locate(whole ? first : 0)) {}

    DEVICE bool is_empty() const { return first >= map.walk.count; }

    template <class T> DEVICE Pack<T, N> read(u32 input) const {
        const void* base = map.inputs[input];
        if (!whole) return read_lanes<T>(base, [&](u32 position) { return map.walk.locate(position)[input]; });
        if (map.walk.strides[0][input] == 0) return splat<N>(load<T>(base, offsets[input]));
        return load_pack<T, N>(base, offsets[input]);
    }

    // Reads an input that is laid out like the output.
    template <class T> DEVICE Pack<T, N> read_in_order(u32 input) const {
        if (!whole) return read_lanes<T>(map.inputs[input], [](u32 position) { return position; });
        return load_pack<T, N>(map.inputs[input], first);
    }

    template <class T> DEVICE void write(const Pack<T, N>& pack) const {
        if (whole) return store_pack(map.out, first, pack);
#pragma unroll
        for (u32 lane = 0; lane < N; ++lane) {
            if (first + lane * step < map.walk.count) store(map.out, first + lane * step, pack[lane]);
        }
    }

    template <class T, class F> DEVICE Pack<T, N> read_lanes(const void* base, F offset) const {
        Pack<T, N> pack;
#pragma unroll
        for (u32 lane = 0; lane < N; ++lane) {
            const u32 position = first + lane * step;
            pack[lane] = position < map.walk.count ? load<T>(base, offset(position)) : T();
        }
        return pack;
    }
};
