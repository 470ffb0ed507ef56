// Many separate copies in one launch. The kernels are named by the bytes in the unit that they move.
#include "common.cuh"

constexpr u32 MAX_COPIES = 128;

struct Copy {
    const void* from;
    void* to;
    u64 units;
};

struct Copies {
    Copy copies[MAX_COPIES];
    // The blocks that share each copy.
    Divisor blocks;
};

template <class T> DEVICE void copies(const Copies& p) {
    u32 index = blockIdx.x;
    const u32 first = p.blocks.peel(index) * BLOCK + threadIdx.x;
    const Copy copy = p.copies[index];
    for (u64 at = first; at < copy.units; at += p.blocks.value * BLOCK) store(copy.to, at, load<T>(copy.from, at));
}

FOR_EACH_UNIT(copies, Copies)
