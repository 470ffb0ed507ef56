// A window that slides over images in NHWC order.
#pragma once
#include "common.cuh"

// How it moves along one axis. The padded axis is shorter than 2^31.
struct Slide {
    Divisor output, taps, dilation;
    u32 input, stride, before;

    // The cell under a tap. One in the padding before the image wraps around, so `holds` needs one comparison.
    DEVICE u32 cell(u32 position, u32 tap) const { return position * stride + tap * dilation.value - before; }
    DEVICE bool holds(u32 cell) const { return cell < input; }

    // The taps from the first to before the end fall on real cells.
    DEVICE u32 first_tap(u32 position) const { return taps_below(position, before); }
    DEVICE u32 end_tap(u32 position) const { return taps_below(position, before + input); }

    DEVICE u32 taps_below(u32 position, u32 padded_cell) const {
        const u32 start = position * stride;
        return padded_cell > start ? min(dilation.quotient(padded_cell - start - 1) + 1, taps.value) : 0;
    }
};

struct Window {
    Slide rows, columns;
    // Of the input.
    u32 channels;

    // Where a pixel of the input starts.
    DEVICE i64 pixel(u32 image, u32 row, u32 column) const {
        return ((i64(image) * rows.input + row) * columns.input + column) * channels;
    }
};
