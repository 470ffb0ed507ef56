// Updating rows of a table by index, without atomics: updates to one row are made in order, by the same threads.
#include "indices.cuh"

// From updates [indices, columns] to a table [rows, columns].
struct Scatter {
    const void* updates;
    void* table;
    Indices indices;
    u64 rows;
    Divisor columns;
    // A thread owns one column of the rows whose indices have the same low bits. These are the bits.
    u32 stripe_mask;
    u32 count;
    // 0 if one update serves every cell, and else 1.
    u32 step;
};

template <class T, class F> DEVICE void scatter(const Scatter& p, F combine) {
    u32 stripe = thread_index();
    if (stripe >= p.count) return;
    const u32 column = p.columns.peel(stripe);
#pragma unroll 4
    for (u32 entry = 0; entry < p.indices.count; ++entry) {
        const u64 row = p.indices[entry];
        if ((row & p.stripe_mask) != stripe || row >= p.rows) continue;
        const u64 cell = row * p.columns.value + column;
        const T update = load<T>(p.updates, (u64(entry) * p.columns.value + column) * p.step);
        store(p.table, cell, combine(load<T>(p.table, cell), update));
    }
}

template <class T> DEVICE void replace(const Scatter& p) {
    scatter<T>(p, [](T, T update) { return update; });
}

template <class T> DEVICE void add(const Scatter& p) {
    scatter<T>(p, [](T old, T update) { return narrow<T>(plus(widen(old), widen(update))); });
}

FOR_EACH_UNIT(replace, Scatter)

KERNEL(add_f32, Scatter) { add<float>(p); }
KERNEL(add_f16, Scatter) { add<f16>(p); }
KERNEL(add_bf16, Scatter) { add<bf16>(p); }
KERNEL(add_i32, Scatter) { add<i32>(p); }
KERNEL(add_i64, Scatter) { add<i64>(p); }
