// Moving elements without looking at them. The kernels are named by the bytes in the unit that they move.
#include "indices.cuh"
#include "walk.cuh"

// Sets the bytes `start..end`, counted from an aligned address, to a pattern that repeats every 16.
struct Fill {
    void* aligned;
    u64 start, end;
    u32 pattern[4];
};

KERNEL(fill_bytes, Fill) {
    const u64 chunk = u64(blockIdx.x) * BLOCK + threadIdx.x, first = chunk * 16;
    if (first >= p.start && first + 16 <= p.end) {
        return store(p.aligned, chunk, u128{{p.pattern[0], p.pattern[1], p.pattern[2], p.pattern[3]}});
    }
    for (u64 at = max(first, p.start); at < min(first + 16, p.end); ++at) {
        store(p.aligned, at, u8(p.pattern[at / 4 % 4] >> at % 4 * 8));
    }
}

// The walk's arrays are the source and the destination.
struct StridedCopy {
    const void* from;
    void* to;
    Walk<2> walk;
};

constexpr u32 COPIES_PER_THREAD = 4;

template <class T> DEVICE void copy(const StridedCopy& p) {
    const u32 first = blockIdx.x * BLOCK * COPIES_PER_THREAD + threadIdx.x;
    T units[COPIES_PER_THREAD] = {};
    i64 targets[COPIES_PER_THREAD] = {};
    // All the loads are in flight before the first store.
#pragma unroll
    for (u32 i = 0; i < COPIES_PER_THREAD; ++i) {
        if (first + i * BLOCK < p.walk.count) {
            const auto offsets = p.walk.locate(first + i * BLOCK);
            units[i] = load<T>(p.from, offsets[0]);
            targets[i] = offsets[1];
        }
    }
#pragma unroll
    for (u32 i = 0; i < COPIES_PER_THREAD; ++i) {
        if (first + i * BLOCK < p.walk.count) store(p.to, targets[i], units[i]);
    }
}

FOR_EACH_UNIT(copy, StridedCopy)

// Matrices whose rows are contiguous in the source, and whose columns are in the destination. A block turns one tile.
struct Transposition {
    const void* from;
    void* to;
    i64 from_row_stride, to_column_stride;
    Walk<2> matrices;
    Divisor row_tiles, column_tiles;
    u32 rows, columns;
};

template <class T> DEVICE void transpose(const Transposition& p) {
    constexpr u32 SIDE = sizeof(T) <= 4 ? 64 : 32, LINES = BLOCK / SIDE;
    // The padding puts the cells of a column in different banks.
    __shared__ T tile[SIDE][SIDE + (sizeof(T) < 4 ? 4 / sizeof(T) : 1)];

    u32 matrix = blockIdx.x;
    const u32 left = p.column_tiles.peel(matrix) * SIDE, top = p.row_tiles.peel(matrix) * SIDE;
    const auto offsets = p.matrices.locate(matrix);
    const u32 along = threadIdx.x % SIDE, line = threadIdx.x / SIDE;
#pragma unroll
    for (u32 i = 0; i < SIDE; i += LINES) {
        const u32 row = top + line + i, column = left + along;
        if (row < p.rows && column < p.columns) {
            tile[line + i][along] = load<T>(p.from, offsets[0] + row * p.from_row_stride + column);
        }
    }
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < SIDE; i += LINES) {
        const u32 row = top + along, column = left + line + i;
        if (row < p.rows && column < p.columns) {
            store(p.to, offsets[1] + column * p.to_column_stride + row, tile[along][line + i]);
        }
    }
}

FOR_EACH_UNIT(transpose, Transposition)

// From [batch, outer, axis, inner], by indices [batch, picks], to [batch, outer, picks, inner].
struct Gather {
    const void* from;
    void* to;
    Indices indices;
    u64 axis;
    Divisor outer, picks, inner;
    u32 count;
};

template <class T> DEVICE void gather(const Gather& p) {
    const u32 position = thread_index();
    if (position >= p.count) return;
    u32 slab = position;
    const u32 unit = p.inner.peel(slab), pick = p.picks.peel(slab);
    // A negative index becomes a huge one.
    const u64 index = p.indices[p.outer.quotient(slab) * p.picks.value + pick];
    store(p.to, position, index < p.axis ? load<T>(p.from, (slab * p.axis + index) * p.inner.value + unit) : T());
}

FOR_EACH_UNIT(gather, Gather)

struct IndexCheck {
    Indices indices;
    u64 limit;
    // The position counts back from the end, so that zero stands for none.
    u32* first_bad;
};

KERNEL(check_indices, IndexCheck) {
    const u32 position = thread_index();
    if (position >= p.indices.count || u64(p.indices[position]) < p.limit) return;
    atomicMax(checked(p.first_bad), p.indices.count - position);
}

// From indices [outer, inner] to [outer, depth, inner].
struct OneHot {
    const void *on, *off;
    void* to;
    Indices indices;
    Divisor depth, inner;
    u32 count;
};

template <class T> DEVICE void one_hot(const OneHot& p) {
    const u32 position = thread_index();
    if (position >= p.count) return;
    u32 outer = position;
    const u32 inner = p.inner.peel(outer), level = p.depth.peel(outer);
    store(p.to, position, load<T>(p.indices[outer * p.inner.value + inner] == level ? p.on : p.off));
}

FOR_EACH_UNIT(one_hot, OneHot)
