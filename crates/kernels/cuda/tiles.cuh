// A matrix product in tiles, whatever its operands are read from.
#pragma once
#include "common.cuh"

using Quad = Pack<float, 4>;

// The depth of a product may be cut into parts, each for a block of its own, so that there are enough blocks.
struct Parts {
    // The sums of each part of each tile, and for each tile the number of parts that have arrived.
    void* sums;
    u32* arrivals;
    Divisor count;
    u32 depth;
};

// A block computes a square tile, of SPREAD x SPREAD squares that are 64 on a side. A thread keeps 4 x 4 sums of each
// square in registers.
template <u32 SPREAD> struct Tile {
    static constexpr u32 SIDE = 64 * SPREAD, QUADS = SIDE / 4, SLICE = 4 * BLOCK / SIDE;
    // A thread's sums are this many rows of SPREAD quads.
    static constexpr u32 ROWS = 4 * SPREAD;

    Quad sums[ROWS][SPREAD] = {};

    // The row of the left matrix, and the first of the four columns of the right one, that this thread reads.
    DEVICE static u32 left_row() { return threadIdx.x / (SLICE / 4); }
    DEVICE static u32 right_column() { return threadIdx.x % QUADS * 4; }

    // A warp covers 4 x 8 quads, so each of its reads of shared memory is at most 128 bytes.
    DEVICE static u32 down() { return threadIdx.x / WARP / 2 * 4 + threadIdx.x % WARP / 8; }
    DEVICE static u32 across() { return threadIdx.x / WARP % 2 * 8 + threadIdx.x % 8; }

    // Where `sums[i][j]` lies in the tile.
    DEVICE static u32 row(u32 i) { return i / 4 * 64 + down() * 4 + i % 4; }
    DEVICE static u32 column(u32 j) { return j * 64 + across() * 4; }

    // `left.read(at, end)` gives four elements of the thread's row from the depth `at` on, and `right.read(at, end)` its
    // four columns at that depth. Both give zeros from `end` on.
    //
    // The depth passes through shared memory in slices: while one is multiplied, the next is on its way from global
    // memory to the other buffer.
    template <class Left, class Right> DEVICE void multiply(const Left& left, const Right& right, u32 start, u32 end) {
        // The left slices are stored transposed. Their padding spreads those stores over the banks.
        __shared__ Quad lefts[2][SLICE][QUADS + 1], rights[2][SLICE][QUADS];
        const u32 left_depth = threadIdx.x % (SLICE / 4) * 4, right_depth = threadIdx.x / QUADS;
        auto next_left = left.read(start + left_depth, end);
        auto next_right = right.read(start + right_depth, end);
        for (u32 at = start, buffer = 0; at < end; at += SLICE, buffer ^= 1) {
#pragma unroll
            for (u32 i = 0; i < 4; ++i) lefts[buffer][left_depth + i][left_row() / 4][left_row() % 4] = widen(next_left[i]);
            rights[buffer][right_depth][right_column() / 4] = widened(next_right);
            // One barrier is enough: nobody refills this buffer before everybody has passed the next one.
            __syncthreads();
            next_left = left.read(at + SLICE + left_depth, end);
            next_right = right.read(at + SLICE + right_depth, end);
            // Unrolled any further, a large tile loads so far ahead that it spills registers.
#pragma unroll(SPREAD == 1 ? SLICE : 2)
            for (u32 k = 0; k < SLICE; ++k) add_products(lefts[buffer][k], rights[buffer][k]);
        }
    }

    DEVICE void add_products(const Quad (&lefts)[QUADS + 1], const Quad (&rights)[QUADS]) {
        Quad left[SPREAD], right[SPREAD];
#pragma unroll
        for (u32 square = 0; square < SPREAD; ++square) {
            left[square] = lefts[square * 16 + down()];
            right[square] = rights[square * 16 + across()];
        }
#pragma unroll
        for (u32 i = 0; i < ROWS; ++i) {
            const auto add = [x = left[i / 4][i % 4]](float sum, float weight) { return fmaf(x, weight, sum); };
#pragma unroll
            for (u32 j = 0; j < SPREAD; ++j) sums[i][j] = each(add, sums[i][j], right[j]);
        }
    }

    // Gives whether this block is the last of its tile's to arrive, and then has the sums of the whole depth. It adds
    // the parts in their order, so the result does not depend on which block that is.
    DEVICE bool join(const Parts& parts, u32 tile, u32 part) {
        const u32 count = parts.count.value;
        if (count == 1) return true;
        Quad* const own = static_cast<Quad*>(parts.sums) + i64(tile) * count * SIDE * QUADS + threadIdx.x;
#pragma unroll
        for (u32 quad = 0; quad < ROWS * SPREAD; ++quad) {
            store(own, part * SIDE * QUADS + quad * BLOCK, sums[quad / SPREAD][quad % SPREAD]);
            sums[quad / SPREAD][quad % SPREAD] = {};
        }
        __shared__ bool is_last;
        __threadfence();
        __syncthreads();
        if (threadIdx.x == 0) is_last = atomicAdd(checked(parts.arrivals + tile), 1u) == count - 1;
        __syncthreads();
        if (!is_last) return false;
        __threadfence();
        if (threadIdx.x == 0) store(parts.arrivals, tile, 0u);
#pragma unroll 1
        for (u32 other = 0; other < count; ++other) {
#pragma unroll
            for (u32 quad = 0; quad < ROWS * SPREAD; ++quad) {
                Quad& sum = sums[quad / SPREAD][quad % SPREAD];
                const Quad more = load<Quad>(own, other * SIDE * QUADS + quad * BLOCK);
                sum = each([](float a, float b) { return a + b; }, sum, more);
            }
        }
        return true;
    }
};

// Four elements that are `stride` apart, of which only the first `count` exist. They are an aligned pack if `packed`.
template <class T> DEVICE Pack<T, 4> read_four(const void* base, i64 start, i64 stride, u32 count, bool packed) {
    if (packed) return load_pack<T, 4>(base, start);
    Pack<T, 4> pack = {};
#pragma unroll
    for (u32 lane = 0; lane < 4; ++lane) {
        if (lane < count) pack[lane] = load<T>(base, start + lane * stride);
    }
    return pack;
}
