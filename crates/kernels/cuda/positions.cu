// Kernels whose results follow from where an element lies: ranges, bands, and coordinates.
#include "indices.cuh"

// The first term and the step, in both of the types that are computed with.
struct Range {
    void* out;
    i64 integers[2];
    float floats[2];
    u32 count;
};

template <class T> DEVICE void range(const Range& p, Wide<T> start, Wide<T> step) {
    const u32 position = thread_index();
    if (position < p.count) store(p.out, position, narrow<T>(plus(start, times(step, Wide<T>(position)))));
}

KERNEL(range_f32, Range) { range<float>(p, p.floats[0], p.floats[1]); }
KERNEL(range_f16, Range) { range<f16>(p, p.floats[0], p.floats[1]); }
KERNEL(range_bf16, Range) { range<bf16>(p, p.floats[0], p.floats[1]); }
KERNEL(range_i32, Range) { range<i32>(p, i32(p.integers[0]), i32(p.integers[1])); }
KERNEL(range_i64, Range) { range<i64>(p, p.integers[0], p.integers[1]); }

// Matrices that keep so many diagonals below and above the main one, and have zeros elsewhere.
struct Band {
    const void* from;
    void* to;
    Divisor rows, columns;
    u32 lower, upper;
    u32 count;
};

template <class T> DEVICE void band(const Band& p) {
    const u32 position = thread_index();
    if (position >= p.count) return;
    u32 matrix = position;
    const u32 column = p.columns.peel(matrix), row = p.rows.peel(matrix);
    const bool is_kept = row <= column + p.lower && column <= row + p.upper;
    store(p.to, position, is_kept ? load<T>(p.from, position) : T());
}

FOR_EACH_UNIT(band, Band)

// A launch takes at most this many of the coordinates of each cell.
constexpr u32 MAX_AXES = 8;

// From coordinates [count, rank] to row-major positions, with -1 for a cell that is out of bounds.
struct Ravel {
    Indices coordinates;
    // After the first axes, it holds the positions along the earlier ones.
    void* positions;
    // It counts back from the end, so that zero stands for none. It is null if bad cells are allowed.
    u32* first_bad;
    u64 sizes[MAX_AXES];
    u32 first_axis, axes, rank, count;
};

KERNEL(ravel_cells, Ravel) {
    const u32 cell = thread_index();
    if (cell >= p.count) return;
    i64 position = p.first_axis == 0 ? 0 : load<i64>(p.positions, cell);
#pragma unroll 1
    for (u32 axis = 0; axis < p.axes && position >= 0; ++axis) {
        // A negative coordinate becomes a huge one.
        const u64 coordinate = p.coordinates[cell * p.rank + p.first_axis + axis];
        position = coordinate < p.sizes[axis] ? i64(position * p.sizes[axis] + coordinate) : -1;
    }
    store(p.positions, cell, position);
    if (position < 0 && p.first_bad) atomicMax(checked(p.first_bad), p.count - cell);
}

// From the running count of the marked cells to their coordinates [marked, rank].
struct Unravel {
    const void* counts;
    void* coordinates;
    // The number of cells in the axes after these.
    Divisor inner;
    Divisor sizes[MAX_AXES];
    u32 first_axis, axes, rank, count, marked;
};

KERNEL(unravel_marks, Unravel) {
    const u32 cell = thread_index();
    if (cell >= p.count) return;
    const u32 earlier = cell == 0 ? 0 : load<u32>(p.counts, cell - 1);
    if (load<u32>(p.counts, cell) == earlier || earlier >= p.marked) return;
    u32 rest = p.inner.quotient(cell);
#pragma unroll 1
    for (u32 axis = p.axes; axis-- > 0;) {
        store(p.coordinates, i64(earlier) * p.rank + p.first_axis + axis, i64(p.sizes[axis].peel(rest)));
    }
}
