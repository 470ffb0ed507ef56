// Convolution as a matrix product that is never written out: pixels by (taps, channels), times the filter.
#include "window.cuh"

struct Convolution {
    const void *input, *filter;
    // If the depth is cut into several parts, this takes their sums in f32, as [parts, pixels, filters].
    void* out;
    Window window;
    Divisor group_channels, filter_tiles, groups, pixel_tiles;
    u32 pixels, filters, group_filters;
    u32 depth, part_depth;
    // Whether four neighbouring channels, and four neighbouring filters, are always an aligned pack.
    u32 packed_channels, packed_filters;
};

using Quad = Pack<float, 4>;

// A row of the left matrix: all that lies under the window for one pixel of the output.
template <class T> struct Patch {
    const Convolution& p;
    const T* image;
    u32 x, y;

    DEVICE Patch(const Convolution& p, u32 pixel, u32 group) : p(p) {
        x = p.window.columns.output.peel(pixel);
        y = p.window.rows.output.peel(pixel);
        image = static_cast<const T*>(p.input) + p.window.pixel(pixel, 0, 0) + group * p.group_channels.value;
    }

    // Zeros in the padding, and from `end` on.
    template <u32 N> DEVICE Pack<T, N> read(u32 at, u32 end) const {
        const Window& window = p.window;
        u32 tap = at;
        const u32 channel = p.group_channels.peel(tap);
        const u32 column = window.columns.cell(x, window.columns.taps.peel(tap)), row = window.rows.cell(y, tap);
        if (at >= end || !window.rows.holds(row) || !window.columns.holds(column)) return {};
        return load_pack<T, N>(image, window.pixel(0, row, column) + channel);
    }

    DEVICE Pack<T, 4> read_four(u32 at, u32 end) const {
        if (p.packed_channels) return read<4>(at, end);
        return {{read<1>(at, end)[0], read<1>(at + 1, end)[0], read<1>(at + 2, end)[0], read<1>(at + 3, end)[0]}};
    }
};

// Four neighbouring filters of a group, at one depth. Zeros past the last filter, and from `end` on.
template <class T> DEVICE Pack<T, 4> read_filters(const Convolution& p, u32 group, u32 filter, u32 at, u32 end) {
    Pack<T, 4> pack = {};
    if (at >= end || filter >= p.group_filters) return pack;
    const i64 start = i64(at) * p.filters + (group * p.group_filters + filter);
    if (p.packed_filters) return load_pack<T, 4>(p.filter, start);
#pragma unroll
    for (u32 lane = 0; lane < 4; ++lane) {
        if (filter + lane < p.group_filters) pack[lane] = load<T>(p.filter, start + lane);
    }
    return pack;
}

template <class T> DEVICE void write_sums(const Convolution& p, i64 row, u32 group, u32 filter, const Quad& sums) {
    if (filter >= p.group_filters) return;
    const i64 start = row * p.filters + (group * p.group_filters + filter);
    if (p.packed_filters) return store_pack(p.out, start, narrowed<T>(sums));
#pragma unroll
    for (u32 lane = 0; lane < 4; ++lane) {
        if (filter + lane < p.group_filters) store(p.out, start + lane, narrow<T>(sums[lane]));
    }
}

// A block computes a square tile, of SPREAD x SPREAD squares that are 64 on a side. A thread keeps 4 x 4 sums of each
// square in registers. The depth passes through shared memory in slices, to which each thread brings four elements of
// either matrix: while one slice is multiplied, the next is on its way from global memory to the other buffer.
template <class T, u32 SPREAD> DEVICE void convolve(const Convolution& p) {
    constexpr u32 SIDE = 64 * SPREAD, QUADS = SIDE / 4, SLICE = 4 * BLOCK / SIDE;
    // The patches are stored transposed. Their padding spreads those stores over the banks.
    __shared__ Quad patches[2][SLICE][QUADS + 1], filters[2][SLICE][QUADS];

    u32 part = blockIdx.x;
    const u32 first_filter = p.filter_tiles.peel(part) * SIDE, group = p.groups.peel(part);
    const u32 first_pixel = p.pixel_tiles.peel(part) * SIDE;
    const u32 start = part * p.part_depth, end = min(start + p.part_depth, p.depth);

    // What this thread brings. Rows past the last pixel repeat it, and their sums are dropped.
    const u32 patch_row = threadIdx.x / (SLICE / 4), patch_depth = threadIdx.x % (SLICE / 4) * 4;
    const u32 filter_quad = threadIdx.x % QUADS, filter_depth = threadIdx.x / QUADS;
    const Patch<T> patch(p, min(first_pixel + patch_row, p.pixels - 1), group);
    Pack<T, 4> next_patch, next_filters;
    const auto fetch = [&](u32 at) {
        next_patch = patch.read_four(at + patch_depth, end);
        next_filters = read_filters<T>(p, group, first_filter + filter_quad * 4, at + filter_depth, end);
    };

    // What it computes. A warp covers 4 x 8 quads, so each of its reads of shared memory is at most 128 bytes.
    const u32 warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const u32 down = warp / 2 * 4 + lane / 8, across = warp % 2 * 8 + lane % 8;
    Quad sums[SPREAD * 4][SPREAD] = {};

    fetch(start);
    for (u32 at = start, buffer = 0; at < end; at += SLICE, buffer ^= 1) {
#pragma unroll
        for (u32 i = 0; i < 4; ++i) {
            patches[buffer][patch_depth + i][patch_row / 4][patch_row % 4] = widen(next_patch[i]);
        }
        filters[buffer][filter_depth][filter_quad] = widened(next_filters);
        // One barrier is enough: nobody refills this buffer before everybody has passed the next one.
        __syncthreads();
        fetch(at + SLICE);
#pragma unroll
        for (u32 k = 0; k < SLICE; ++k) {
            Quad left[SPREAD], right[SPREAD];
#pragma unroll
            for (u32 square = 0; square < SPREAD; ++square) {
                left[square] = patches[buffer][k][square * 16 + down];
                right[square] = filters[buffer][k][square * 16 + across];
            }
#pragma unroll
            for (u32 i = 0; i < SPREAD * 4; ++i) {
                const auto add = [x = left[i / 4][i % 4]](float sum, float weight) { return fmaf(x, weight, sum); };
#pragma unroll
                for (u32 j = 0; j < SPREAD; ++j) sums[i][j] = each(add, sums[i][j], right[j]);
            }
        }
    }

#pragma unroll
    for (u32 i = 0; i < SPREAD * 4; ++i) {
        const u32 pixel = first_pixel + i / 4 * 64 + down * 4 + i % 4;
        if (pixel >= p.pixels) continue;
#pragma unroll
        for (u32 j = 0; j < SPREAD; ++j) {
            const u32 filter = first_filter + j * 64 + across * 4;
            if (sizeof(T) == 4 || p.part_depth < p.depth) {
                write_sums<float>(p, i64(part) * p.pixels + pixel, group, filter, sums[i][j]);
            } else {
                write_sums<T>(p, pixel, group, filter, sums[i][j]);
            }
        }
    }
}

KERNEL(large_f32, Convolution, 2) { convolve<float, 2>(p); }
KERNEL(small_f32, Convolution) { convolve<float, 1>(p); }
KERNEL(small_f16, Convolution) { convolve<f16, 1>(p); }
KERNEL(small_bf16, Convolution) { convolve<bf16, 1>(p); }
