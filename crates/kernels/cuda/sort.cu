// A stable sort of each row, which may keep only the first few elements.
//
// Blocks sort tiles in shared memory, and further launches merge the sorted runs. What is sorted is a key of an
// element's rank and its position, so no two are equal. The kernels are named by the bytes in a key.
#include "common.cuh"

constexpr u32 TILE = 2048;
// The runs that one launch merges into one.
constexpr u32 FAN_IN = 4;

// The key of an element of up to 32 bits.
struct ShortKey {
    u64 bits;

    DEVICE static ShortKey of(u64 rank, u32 position) { return {rank << 32 | position}; }
    DEVICE u32 position() const { return u32(bits); }
    DEVICE bool precedes(ShortKey other) const { return bits < other.bits; }
};

struct alignas(16) LongKey {
    u64 rank, index;

    DEVICE static LongKey of(u64 rank, u32 position) { return {rank, position}; }
    DEVICE u32 position() const { return u32(index); }
    DEVICE bool precedes(LongKey other) const { return rank < other.rank || (rank == other.rank && index < other.index); }
};

// Sorted runs of keys, as [rows, count, kept]. Each has the first keys of `span` neighbouring elements of its row.
struct Runs {
    void* keys;
    Divisor count, kept;
    u32 span;
};

// From input [rows, length] to values and positions [rows, to.kept], which are written once a row is a single run.
struct Sort {
    const void* input;
    void *values, *positions;
    Runs from, to;
    Element element, position_element;
    u32 rows, length, descending;
};

// An integer that orders as the float does. The zeros are equal, and NaN is the greatest.
DEVICE u32 float_rank(float x) {
    const u32 bits = __float_as_uint(x);
    return x != x ? 0xffffffff : x == 0 ? 0x80000000 : x < 0 ? ~bits : bits | 0x80000000;
}

DEVICE u64 rank_of(const Sort& p, i64 index) {
    switch (p.element) {
        case Element::F32: return float_rank(load<float>(p.input, index));
        case Element::F16: return float_rank(widen(load<f16>(p.input, index)));
        case Element::BF16: return float_rank(widen(load<bf16>(p.input, index)));
        case Element::I32: return load<u32>(p.input, index) ^ 0x80000000;
        default: return load<u64>(p.input, index) ^ u64(1) << 63;
    }
}

// The number of keys in a run. The last of a row may be short.
DEVICE u32 run_length(const Sort& p, const Runs& runs, u32 run) {
    return min(runs.kept.value, p.length - run * runs.span);
}

template <class Key> DEVICE void put(const Sort& p, u32 row, u32 run, u32 slot, Key key) {
    const i64 target = (i64(row) * p.to.count.value + run) * p.to.kept.value + slot;
    if (p.to.count.value > 1) return store(p.to.keys, target, key);
    const u32 position = key.position();
    p.position_element == Element::I64 ? store(p.positions, target, i64(position)) : store(p.positions, target, position);
    // A rank has lost the sign of a zero and the payload of a NaN, so the element is read again.
    const i64 source = i64(row) * p.length + position;
    switch (p.element) {
        case Element::F16:
        case Element::BF16: return store(p.values, target, load<u16>(p.input, source));
        case Element::I64: return store(p.values, target, load<u64>(p.input, source));
        default: return store(p.values, target, load<u32>(p.input, source));
    }
}

// A bitonic sort. The span is a power of two, and a tile holds as many runs as fit.
template <class Key> DEVICE void tiles(const Sort& p) {
    __shared__ Key keys[TILE];
    const u32 span = p.to.span, first_run = blockIdx.x * (TILE / span);
    for (u32 at = threadIdx.x; at < TILE; at += BLOCK) {
        u32 row = first_run + at / span;
        const u32 position = p.to.count.peel(row) * span + (at & (span - 1));
        keys[at] = Key::of(~u64(0), 0xffffffff);
        if (row < p.rows && position < p.length) {
            const u64 rank = rank_of(p, i64(row) * p.length + position);
            keys[at] = Key::of(p.descending ? ~rank : rank, position);
        }
    }
    __syncthreads();
    for (u32 size = 2; size <= span; size *= 2) {
        for (u32 distance = size / 2; distance > 0; distance /= 2) {
#pragma unroll
            for (u32 round = 0; round < TILE / 2 / BLOCK; ++round) {
                const u32 pair = round * BLOCK + threadIdx.x, low = 2 * pair - (pair & (distance - 1));
                const Key a = keys[low], b = keys[low + distance];
                const bool ascends = (low & size & (span - 1)) == 0;
                if (b.precedes(a) == ascends) {
                    keys[low] = b;
                    keys[low + distance] = a;
                }
            }
            __syncthreads();
        }
    }
    for (u32 at = threadIdx.x; at < TILE; at += BLOCK) {
        u32 row = first_run + at / span;
        const u32 run = p.to.count.peel(row), slot = at & (span - 1);
        if (row < p.rows && slot < run_length(p, p.to, run)) put(p, row, run, slot, keys[at]);
    }
}

// A thread takes one key, and finds its place by counting the keys that precede it in each of the other runs.
template <class Key> DEVICE void merge(const Sort& p) {
    const Runs& from = p.from;
    u32 row = thread_index();
    const u32 slot = from.kept.peel(row), run = from.count.peel(row);
    if (row >= p.rows || slot >= run_length(p, from, run)) return;
    const Key key = load<Key>(from.keys, thread_index());
    const u32 first = run / FAN_IN * FAN_IN, end = min(first + FAN_IN, from.count.value);
    u32 place = slot;
    for (u32 other = first; other < end && place < p.to.kept.value; ++other) {
        if (other == run) continue;
        const i64 start = (i64(row) * from.count.value + other) * from.kept.value;
        u32 low = 0, high = run_length(p, from, other);
        while (low < high) {
            const u32 middle = (low + high) / 2;
            if (load<Key>(from.keys, start + middle).precedes(key)) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        place += low;
    }
    if (place < p.to.kept.value) put(p, row, run / FAN_IN, place, key);
}

KERNEL(tiles_8, Sort) { tiles<ShortKey>(p); }
KERNEL(tiles_16, Sort) { tiles<LongKey>(p); }
KERNEL(merge_8, Sort) { merge<ShortKey>(p); }
KERNEL(merge_16, Sort) { merge<LongKey>(p); }
