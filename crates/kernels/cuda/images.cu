// Depthwise convolution, pooling and resizing. Neighbouring threads take neighbouring packs of channels.
#include "depthwise.cuh"

#define FOR_EACH_FLOAT(name, Parameters)                           \
    KERNEL(name##_f32, Parameters) { name<float, 1>(p); }          \
    KERNEL(name##_f16, Parameters) { name<f16, 1>(p); }            \
    KERNEL(name##_bf16, Parameters) { name<bf16, 1>(p); }          \
    KERNEL(packed_##name##_f32, Parameters) { name<float, 4>(p); } \
    KERNEL(packed_##name##_f16, Parameters) { name<f16, 8>(p); }   \
    KERNEL(packed_##name##_bf16, Parameters) { name<bf16, 8>(p); }

FOR_EACH_FLOAT(depthwise, Depthwise)

struct Pool {
    const void* input;
    void* out;
    Window window;
    Divisor packs;
    u32 count, averages;
};

template <class T, u32 N> DEVICE void pool(const Pool& p) {
    const Slide &rows = p.window.rows, &columns = p.window.columns;
    u32 image = thread_index();
    if (image >= p.count) return;
    const u32 channel = p.packs.peel(image) * N, x = columns.output.peel(image), y = rows.output.peel(image);
    const u32 top = rows.first_tap(y), bottom = rows.end_tap(y);
    const u32 left = columns.first_tap(x), right = columns.end_tap(x);

    const bool averages = p.averages;
    const auto add = [=](float total, T x) { return averages ? total + widen(x) : greater_of(total, widen(x)); };
    auto totals = splat<N>(averages ? 0.0f : -infinity());
    for (u32 row_tap = top; row_tap < bottom; ++row_tap) {
#pragma unroll 2
        for (u32 tap = left; tap < right; ++tap) {
            const i64 pixel = p.window.pixel(image, rows.cell(y, row_tap), columns.cell(x, tap));
            totals = each(add, totals, load_pack<T, N>(p.input, pixel + channel));
        }
    }
    const float cells = float(bottom - top) * float(right - left);
    if (averages) totals = each([=](float sum) { return sum / cells; }, totals);
    store(p.out, thread_index(), narrowed<T>(totals));
}

FOR_EACH_FLOAT(pool, Pool)

// Writes out the windows of some pixels, as rows of (taps, channels) for cuBLAS. Channels count units of 16 bytes.
struct Patches {
    const void* input;
    void* out;
    Window window;
    Divisor channels;
    u32 first_pixel, count;
};

KERNEL(patches_16, Patches) {
    const Slide &rows = p.window.rows, &columns = p.window.columns;
    u32 rest = thread_index();
    if (rest >= p.count) return;
    const u32 channel = p.channels.peel(rest), column_tap = columns.taps.peel(rest), row_tap = rows.taps.peel(rest);
    u32 image = p.first_pixel + rest;
    const u32 column = columns.cell(columns.output.peel(image), column_tap);
    const u32 row = rows.cell(rows.output.peel(image), row_tap);
    const bool is_real = rows.holds(row) && columns.holds(column);
    store(p.out, thread_index(), is_real ? load<u128>(p.input, p.window.pixel(image, row, column) + channel) : u128());
}

// How one axis is resized.
struct Stretch {
    Divisor output;
    u32 input;
    float scale;
};

struct Resize {
    const void* input;
    void* out;
    Stretch rows, columns;
    Divisor packs;
    u32 count, align_corners, half_pixel_centers;

    // The product is never fused with what follows, since its rounding decides which cell is taken.
    DEVICE float source(const Stretch& axis, u32 position) const {
        return __fmul_rn(float(position) + (half_pixel_centers ? 0.5f : 0.0f), axis.scale);
    }

    DEVICE i64 pack(u32 image, u32 row, u32 column, u32 channel) const {
        return ((i64(image) * rows.input + row) * columns.input + column) * packs.value + channel;
    }
};

DEVICE u32 clamped_cell(const Stretch& axis, float cell) { return min(u32(fmaxf(cell, 0.0f)), axis.input - 1); }

// The two cells around a position, and the weight of the second.
struct Between {
    u32 lower, upper;
    float weight;

    DEVICE Between(const Resize& p, const Stretch& axis, u32 position) {
        const float source = p.source(axis, position) - (p.half_pixel_centers ? 0.5f : 0.0f);
        lower = clamped_cell(axis, floorf(source));
        upper = clamped_cell(axis, ceilf(source));
        weight = source - floorf(source);
    }

    template <u32 N> DEVICE Pack<float, N> blend(const Pack<float, N>& from, const Pack<float, N>& to) const {
        return each([&](float a, float b) { return a + __fmul_rn(b - a, weight); }, from, to);
    }
};

template <class T, u32 N> DEVICE void bilinear(const Resize& p) {
    u32 image = thread_index();
    if (image >= p.count) return;
    const u32 channel = p.packs.peel(image);
    const Between x(p, p.columns, p.columns.output.peel(image)), y(p, p.rows, p.rows.output.peel(image));
    const auto cell = [&](u32 row, u32 column) {
        return widened(load<Pack<T, N>>(p.input, p.pack(image, row, column, channel)));
    };
    const auto line = [&](u32 row) { return x.blend(cell(row, x.lower), cell(row, x.upper)); };
    store(p.out, thread_index(), y.blend(line(y.lower), line(y.upper)));
}

FOR_EACH_FLOAT(bilinear, Resize)

template <class T> DEVICE void nearest(const Resize& p) {
    u32 image = thread_index();
    if (image >= p.count) return;
    const auto cell = [&](const Stretch& axis) {
        const float source = p.source(axis, axis.output.peel(image));
        return clamped_cell(axis, p.align_corners ? roundf(source) : floorf(source));
    };
    const u32 channel = p.packs.peel(image), column = cell(p.columns), row = cell(p.rows);
    store(p.out, thread_index(), load<T>(p.input, p.pack(image, row, column, channel)));
}

FOR_EACH_UNIT(nearest, Resize)
