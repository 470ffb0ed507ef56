// Convolution as a matrix product that is never written out: pixels by (taps, channels), times the filter.
#pragma once
#include "epilogue.cuh"
#include "tiles.cuh"
#include "window.cuh"

struct Convolution {
    const void *input, *filter;
    void* out;
    Parts parts;
    // Its columns are the filters.
    EpilogueOperands epilogue;
    Window window;
    Divisor group_channels, filter_tiles, groups;
    u32 pixels, group_filters, depth;
    // Whether four neighbouring channels, and four neighbouring filters, are always an aligned pack.
    u32 packed_channels, packed_filters;
};

// A row of the left matrix: all that lies under the window for one pixel of the output.
template <class T, bool IS_PACKED> struct Patch {
    const Convolution& p;
    const T* image;
    u32 x, y;

    DEVICE Patch(const Convolution& p, u32 pixel, u32 group) : p(p) {
        x = p.window.columns.output.peel(pixel);
        y = p.window.rows.output.peel(pixel);
        image = static_cast<const T*>(p.input) + p.window.pixel(pixel, 0, 0) + group * p.group_channels.value;
    }

    // The padding reads as zeros.
    template <u32 N> DEVICE Pack<T, N> cells(u32 at, u32 end) const {
        const Window& window = p.window;
        u32 tap = at;
        const u32 channel = p.group_channels.peel(tap);
        const u32 column = window.columns.cell(x, window.columns.taps.peel(tap)), row = window.rows.cell(y, tap);
        if (at >= end || !window.rows.holds(row) || !window.columns.holds(column)) return {};
        return load_pack<T, N>(image, window.pixel(0, row, column) + channel);
    }

    DEVICE Pack<T, 4> read(u32 at, u32 end) const {
        if (IS_PACKED || p.packed_channels) return cells<4>(at, end);
        return {{cells<1>(at, end)[0], cells<1>(at + 1, end)[0], cells<1>(at + 2, end)[0], cells<1>(at + 3, end)[0]}};
    }
};

// Four neighbouring filters, of which `count` are in the group.
template <class T, bool IS_PACKED> struct Filters {
    const Convolution& p;
    u32 first, count;

    DEVICE Pack<T, 4> read(u32 at, u32 end) const {
        if (at >= end || count == 0) return {};
        return read_four<T>(p.filter, i64(at) * p.epilogue.columns + first, 1, count, IS_PACKED || p.packed_filters);
    }
};

// Where a block's tile lies.
template <u32 SIDE> struct ConvolutionTile {
    u32 index, part, group, first_pixel, first_filter;

    DEVICE ConvolutionTile(const Convolution& p, u32 block) : index(block), part(p.parts.count.peel(index)) {
        u32 rest = index;
        first_filter = p.filter_tiles.peel(rest) * SIDE;
        group = p.groups.peel(rest);
        first_pixel = rest * SIDE;
    }
};

template <class T, u32 SPREAD, class Epilogue> DEVICE void convolve(const Convolution& p) {
    // Large tiles are used only on packs, since reading single elements would take registers that they do not have.
    constexpr bool IS_PACKED = SPREAD > 1;
    Tile<SPREAD> tile;
    const ConvolutionTile<Tile<SPREAD>::SIDE> first(p, blockIdx.x);
    const u32 start = first.part * p.parts.depth, own_filter = min(first.first_filter + tile.right_column(), p.group_filters);
    // Rows past the last pixel repeat it, and their sums are dropped.
    const Patch<T, IS_PACKED> patch(p, min(first.first_pixel + tile.left_row(), p.pixels - 1), first.group);
    const Filters<T, IS_PACKED> filters = {p, first.group * p.group_filters + own_filter, p.group_filters - own_filter};
    tile.multiply(patch, filters, start, min(start + p.parts.depth, p.depth));
    // Working the place out anew frees its registers during the product.
    const ConvolutionTile<Tile<SPREAD>::SIDE> at(p, block_index_anew());
    if (!tile.join(p.parts, at.index, at.part)) return;
#pragma unroll
    for (u32 j = 0; j < SPREAD; ++j) {
        const u32 filter = at.first_filter + tile.column(j);
#pragma unroll
        for (u32 i = 0; i < Tile<SPREAD>::ROWS; ++i) {
            const u32 pixel = at.first_pixel + tile.row(i);
            if (pixel >= p.pixels || filter >= p.group_filters) continue;
            const Cells<4> cells(p.epilogue, pixel, at.group * p.group_filters + filter, p.group_filters - filter);
            cells.template finish<T, Epilogue>(p.out, tile.sums[i][j]);
        }
    }
}
