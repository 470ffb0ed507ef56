// Small matrix products that are repeated along several axes, which would be many calls to cuBLASLt.
#include "epilogue.cuh"
#include "tiles.cuh"
#include "walk.cuh"

struct Operand {
    void* start;
    i64 row_stride, column_stride;
    // Whether four neighbours in a row are always an aligned pack.
    u64 packed;
};

struct Products {
    Operand left, right, out;
    Walk<3> batch;
    Divisor row_tiles, column_tiles;
    u32 rows, depth, columns;
};

template <class T> struct LeftRow {
    const Operand& left;
    i64 start;

    DEVICE Pack<T, 4> read(u32 at, u32 end) const {
        if (at >= end) return {};
        return read_four<T>(left.start, start + at * left.column_stride, left.column_stride, end - at, left.packed);
    }
};

template <class T> struct RightColumns {
    const Operand& right;
    i64 start;
    u32 count;

    DEVICE Pack<T, 4> read(u32 at, u32 end) const {
        if (at >= end || count == 0) return {};
        return read_four<T>(right.start, start + at * right.row_stride, right.column_stride, count, right.packed);
    }
};

template <class T> DEVICE void products(const Products& p) {
    Tile<1> tile;
    u32 product = blockIdx.x;
    const u32 first_column = p.column_tiles.peel(product) * Tile<1>::SIDE;
    const u32 first_row = p.row_tiles.peel(product) * Tile<1>::SIDE;
    const auto starts = p.batch.locate(product);
    // Rows past the last repeat it, and their sums are dropped.
    const u32 own_row = min(first_row + tile.left_row(), p.rows - 1);
    const u32 own_column = min(first_column + tile.right_column(), p.columns);
    const LeftRow<T> left = {p.left, starts[0] + own_row * p.left.row_stride};
    const RightColumns<T> right = {p.right, starts[1] + own_column * p.right.column_stride, p.columns - own_column};
    tile.multiply(left, right, 0, p.depth);

    const EpilogueOperands none = {nullptr, nullptr, 0, u32(p.out.packed)};
    const u32 column = first_column + tile.column(0);
#pragma unroll
    for (u32 i = 0; i < Tile<1>::ROWS; ++i) {
        const u32 row = first_row + tile.row(i);
        if (row >= p.rows || column >= p.columns) continue;
        T* const line = static_cast<T*>(p.out.start) + starts[2] + row * p.out.row_stride;
        Cells<4>(none, 0, column, p.columns - column).finish<T, Plain>(line, tile.sums[i][0]);
    }
}

KERNEL(products_f32, Products) { products<float>(p); }
KERNEL(products_f16, Products) { products<f16>(p); }
KERNEL(products_bf16, Products) { products<bf16>(p); }
