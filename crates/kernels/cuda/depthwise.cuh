// Depthwise convolution. Neighbouring threads take neighbouring packs of channels.
#pragma once
#include "epilogue.cuh"
#include "window.cuh"

struct Depthwise {
    const void *input, *filter;
    void* out;
    EpilogueOperands epilogue;
    Window window;
    // The multiplier is 1 if packs have several lanes.
    Divisor packs, runs, multiplier;
    u32 count;
};

// The neighbouring pixels that a thread computes, and that share its loads of the filter.
constexpr u32 RUN = 4;

template <class T, u32 N, class Epilogue = Plain> DEVICE void depthwise(const Depthwise& p) {
    const Slide &rows = p.window.rows, &columns = p.window.columns;
    u32 line = thread_index();
    if (line >= p.count) return;
    const u32 filters = p.packs.value * N, filter = p.packs.peel(line) * N, channel = p.multiplier.quotient(filter);
    const u32 x = p.runs.peel(line) * RUN;
    u32 image = line;
    const u32 y = rows.output.peel(image);

    const auto add = [](float sum, T x, float weight) { return fmaf(widen(x), weight, sum); };
    Pack<float, N> sums[RUN] = {};
    for (u32 row_tap = rows.first_tap(y), end = rows.end_tap(y); row_tap < end; ++row_tap) {
        const i64 cells = p.window.pixel(image, rows.cell(y, row_tap), 0) + channel;
        for (u32 tap = 0; tap < columns.taps.value; ++tap) {
            const i64 weights_start = (i64(row_tap) * columns.taps.value + tap) * filters + filter;
            const auto weights = widened(load_pack<T, N>(p.filter, weights_start));
            Pack<T, N> xs[RUN] = {};
#pragma unroll
            for (u32 i = 0; i < RUN; ++i) {
                const u32 column = columns.cell(x + i, tap);
                if (columns.holds(column)) xs[i] = load_pack<T, N>(p.input, cells + i64(column) * p.window.channels);
            }
#pragma unroll
            for (u32 i = 0; i < RUN; ++i) sums[i] = each(add, sums[i], xs[i], weights);
        }
    }
#pragma unroll
    for (u32 i = 0; i < RUN; ++i) {
        if (x + i >= columns.output.value) continue;
        const Cells<N> cells(p.epilogue, i64(line) * columns.output.value + x + i, filter, N);
        cells.template finish<T, Epilogue>(p.out, sums[i]);
    }
}
