// What a layer does to its sums before it stores them. An epilogue is a type with the function `apply` of `Plain`.
#pragma once
#include "common.cuh"

struct EpilogueOperands {
    // Vectors of `columns` floats, one after the other, and a matrix like the result.
    const void *vectors, *residual;
    u32 columns;
    // Whether the cells that a thread takes together are always an aligned pack of these and of the result.
    u32 packed;
};

// Up to N neighbouring cells in one row of the result.
template <u32 N> struct Cells {
    const EpilogueOperands& operands;
    i64 start;
    u32 column, count;

    DEVICE Cells(const EpilogueOperands& operands, i64 row, u32 column, u32 count)
        : operands(operands), start(row * operands.columns + column), column(column), count(count) {}

    DEVICE Pack<float, N> read(const void* base, i64 index) const {
        if (operands.packed) return load_pack<float, N>(base, index);
        Pack<float, N> pack = {};
#pragma unroll
        for (u32 lane = 0; lane < N; ++lane) {
            if (lane < count) pack[lane] = load<float>(base, index + lane);
        }
        return pack;
    }

    DEVICE Pack<float, N> vector(u32 index) const { return read(operands.vectors, i64(index) * operands.columns + column); }
    DEVICE Pack<float, N> residual() const { return read(operands.residual, start); }

    template <class T, class Epilogue> DEVICE void finish(void* out, const Pack<float, N>& sums) const {
        const auto pack = narrowed<T>(Epilogue::apply(sums, *this));
        if (operands.packed) return store_pack(out, start, pack);
#pragma unroll
        for (u32 lane = 0; lane < N; ++lane) {
            if (lane < count) store(out, start + lane, pack[lane]);
        }
    }
};

struct Plain {
    template <u32 N> DEVICE static Pack<float, N> apply(Pack<float, N> sums, const Cells<N>&) { return sums; }
};

// An epilogue as a kernel of its own, over sums that cuBLASLt has stored. A thread takes four of them.
struct Finishing {
    void* sums;
    EpilogueOperands operands;
    Divisor quads;
    u32 count;
};

template <class Epilogue> DEVICE void finish_in_place(const Finishing& p) {
    u32 row = thread_index();
    if (row >= p.count) return;
    const u32 column = p.quads.peel(row) * 4;
    const Cells<4> cells(p.operands, row, column, p.operands.columns - column);
    cells.finish<float, Epilogue>(p.sums, cells.read(p.sums, cells.start));
}
