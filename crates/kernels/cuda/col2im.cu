// The second half of a transposed convolution: each cell of an image adds up what the windows over it contribute.
#include "window.cuh"

// A line is a row of pixels, and lines are counted through the whole batch.
struct Col2Im {
    // Floats, as [lines, window positions in a line, taps, channels], from the line `first_window_line` on.
    const void* patches;
    // The images, from the line `first_line` on.
    void* out;
    Window window;
    Divisor packs, columns, rows, row_stride, column_stride;
    u32 first_line, first_window_line, count;
};

constexpr u32 NO_READER = 0xffffffff;

// The position of the window whose `tap` falls on `cell`, if there is one.
DEVICE u32 reader(const Slide& slide, const Divisor& stride, u32 cell, u32 tap) {
    const u32 offset = tap * slide.dilation.value;
    if (cell + slide.before < offset) return NO_READER;
    u32 position = cell + slide.before - offset;
    return stride.peel(position) == 0 && position < slide.output.value ? position : NO_READER;
}

template <class T, u32 N> DEVICE void col2im(const Col2Im& p) {
    const Window& window = p.window;
    u32 line = thread_index();
    if (line >= p.count) return;
    const u32 channel = p.packs.peel(line) * N, x = p.columns.peel(line);
    u32 image = p.first_line + line;
    const u32 y = p.rows.peel(image), taps = window.rows.taps.value * window.columns.taps.value;
    Pack<float, N> sums = {};
#pragma unroll 1
    for (u32 row_tap = 0; row_tap < window.rows.taps.value; ++row_tap) {
        const u32 row = reader(window.rows, p.row_stride, y, row_tap);
        if (row == NO_READER) continue;
        const i64 first_patch = (i64(image) * window.rows.output.value + row - p.first_window_line) * window.columns.output.value;
        for (u32 column_tap = 0; column_tap < window.columns.taps.value; ++column_tap) {
            const u32 column = reader(window.columns, p.column_stride, x, column_tap);
            if (column == NO_READER) continue;
            const i64 tap = (first_patch + column) * taps + row_tap * window.columns.taps.value + column_tap;
            const auto terms = load_pack<float, N>(p.patches, tap * window.channels + channel);
            sums = each([](float sum, float term) { return sum + term; }, sums, terms);
        }
    }
    store_pack(p.out, i64(thread_index()) * N, narrowed<T>(sums));
}

#define COL2IM_KERNELS(suffix, T)                        \
    KERNEL(single_##suffix, Col2Im) { col2im<T, 1>(p); } \
    KERNEL(packed_##suffix, Col2Im, 2) { col2im<T, 4>(p); }

COL2IM_KERNELS(f32, float)
COL2IM_KERNELS(f16, f16)
COL2IM_KERNELS(bf16, bf16)
