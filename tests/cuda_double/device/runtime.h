// What a compiled module and the double know of each other. Like a kernel, it includes no system header.
#pragma once

namespace cuda_double {

using Address = unsigned long long;

struct Index {
    unsigned x, y, z;
};

// A device address is `(FIRST_SLOT + slot) << OFFSET_BITS | ORIGIN + offset`, with a new slot for each allocation. So
// a stray or stale address never lands in another allocation, and the host's processor refuses every one of them.
constexpr unsigned OFFSET_BITS = 38;
constexpr Address FIRST_SLOT = 1ull << (63 - OFFSET_BITS);
// In the middle of the slot, and no better aligned than the driver promises.
constexpr Address ORIGIN = (1ull << (OFFSET_BITS - 1)) + 256;

constexpr Address slot_of(Address address) { return (address >> OFFSET_BITS) - FIRST_SLOT; }
constexpr Address offset_of(Address address) { return address % (1ull << OFFSET_BITS) - ORIGIN; }

// Where a slot's bytes are. A GPU sees a size of zero for those that are freed or another GPU's.
struct Region {
    char* bytes;
    Address size;
};

struct Site {
    const char* file;
    unsigned line;
};

struct Runtime {
    Index thread, block, block_size, grid_size;
    const Region* regions;
    Address region_count;

    // For an access that `regions` does not allow: it is to page-locked memory, or else it faults.
    void* (*resolve)(Address address, Address size, Address alignment);
    void (*barrier)(Site site);
    // Waits for the lanes in `mask`, and returns what the lane `source` gave.
    Address (*shuffle)(unsigned mask, Address value, unsigned source, Site site);
    // Waits for the lanes in `mask`, and returns those whose vote is true.
    unsigned (*ballot)(unsigned mask, bool vote, Site site);
    void (*bad_index)(Site site, long long index);
};

// A module exports one for each kernel, under the kernel's name.
struct Kernel {
    void (*run_thread)(const void* parameters);
    unsigned parameter_size, most_threads;
};

}  // namespace cuda_double
