// Device memory and page-locked memory, and who may touch which bytes.
#pragma once
#include <cstdint>

#include "cards.h"

namespace cuda_double {

// Fills what has not been written. It reads as NaN in every float type, and as -1 or a huge index in integers.
constexpr int POISON = 0xff;

struct Pinned {
    char* bytes;
    std::size_t size;
    bool is_freed = false;
    // How often a GPU may have written to it.
    std::uint64_t card_accesses = 0;
};

// The page-locked allocation that holds this address, freed or not; or null.
Pinned* pinned_at(Address address);

// Fails unless the allocation is alive and holds all these bytes.
void check_pinned(const Pinned& pinned, Address address, std::size_t size, CUresult code);

bool is_device_address(Address address);

// Where the host keeps these bytes of a GPU. Fails with `code` unless one live allocation of that GPU has them all.
char* device_bytes(const Card& card, Address address, std::size_t size, CUresult code);

// What a kernel or cuBLAS can reach: the GPU's own memory, and page-locked memory.
char* reachable_bytes(const Card& card, Address address, std::size_t size, std::size_t alignment);

}  // namespace cuda_double
