#include "memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <map>

#include "capture.h"
#include "settings.h"

namespace cuda_double {

struct Allocation {
    int ordinal;
    std::size_t size;
    bool is_freed = false;
};

// By slot.
static std::vector<Allocation>& allocations = *new std::vector<Allocation>;
// By start.
static std::map<Address, Pinned>& pinned_allocations = *new std::map<Address, Pinned>;

static void check_range(const char* memory, long long offset, std::size_t size, std::size_t room, CUresult code) {
    if (offset >= 0 && size <= room && std::size_t(offset) <= room - size) return;
    const auto access = format("%zu bytes at offset %lld of %zu bytes of %s", size, offset, room, memory);
    throw Failure{code, "out of bounds: " + access};
}

Pinned* pinned_at(Address address) {
    auto after = pinned_allocations.upper_bound(address);
    if (after == pinned_allocations.begin()) return nullptr;
    auto& [start, pinned] = *--after;
    return address - start < pinned.size ? &pinned : nullptr;
}

void check_pinned(const Pinned& pinned, Address address, std::size_t size, CUresult code) {
    require(!pinned.is_freed, "use after free of page-locked memory", code);
    check_range("page-locked memory", address - Address(pinned.bytes), size, pinned.size, code);
}

bool is_device_address(Address address) { return slot_of(address) < allocations.size(); }

char* device_bytes(const Card& card, Address address, std::size_t size, CUresult code) {
    if (!is_device_address(address)) throw Failure{code, format("%#llx is not a device address", address)};
    const Allocation& allocation = allocations[slot_of(address)];
    require(!allocation.is_freed, "use after free of device memory", code);
    require(allocation.ordinal == card.ordinal, "the memory is another card's", code);
    check_range("device memory", offset_of(address), size, allocation.size, code);
    return card.regions[slot_of(address)].bytes + offset_of(address);
}

char* reachable_bytes(const Card& card, Address address, std::size_t size, std::size_t alignment) {
    if (address % alignment != 0) {
        throw Failure{CUDA_ERROR_MISALIGNED_ADDRESS, format("%#llx is not aligned to %zu bytes", address, alignment)};
    }
    Pinned* pinned = pinned_at(address);
    if (!pinned) return device_bytes(card, address, size, CUDA_ERROR_ILLEGAL_ADDRESS);
    check_pinned(*pinned, address, size, CUDA_ERROR_ILLEGAL_ADDRESS);
    ++pinned->card_accesses;
    return reinterpret_cast<char*>(address);
}

static void admit(std::size_t size, std::size_t room) {
    require(size > 0, "the size is 0");
    if (settings().fail_allocation.fires() || size > room) throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuMemAlloc_v2(CUdeviceptr* address, std::size_t size) {
    return call([&] {
        Card& card = current_card();
        forbid_while_capturing();
        admit(size, settings().memory - card.bytes_in_use);
        const Address slot = allocations.size();
        require(slot < FIRST_SLOT, "the double has used up its addresses", CUDA_ERROR_OUT_OF_MEMORY);
        void* bytes;
        if (posix_memalign(&bytes, 64, size) != 0) throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
        allocations.push_back({card.ordinal, size});
        card.regions.resize(slot);
        card.regions.push_back({static_cast<char*>(std::memset(bytes, POISON, size)), size});
        card.bytes_in_use += size;
        *address = (FIRST_SLOT + slot) << OFFSET_BITS | ORIGIN;
    });
}

// The driver does not promise to wait for queued work, so neither way of freeing does.
CUresult cuMemFree_v2(CUdeviceptr address) {
    return call([&] {
        Card& card = current_card();
        forbid_while_capturing();
        char* bytes = device_bytes(card, address, 0, CUDA_ERROR_INVALID_VALUE);
        require(offset_of(address) == 0, "this is not the start of an allocation");
        std::free(bytes);
        card.bytes_in_use -= card.regions[slot_of(address)].size;
        card.regions[slot_of(address)] = {};
        allocations[slot_of(address)].is_freed = true;
    });
}

CUresult cuMemHostAlloc(void** pointer, std::size_t size, unsigned) {
    return call([&] {
        current_card();
        forbid_while_capturing();
        admit(size, settings().memory);
        void* bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        if (bytes == MAP_FAILED) throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
        pinned_allocations[Address(bytes)] = {static_cast<char*>(std::memset(bytes, POISON, size)), size};
        *pointer = bytes;
    });
}

CUresult cuMemFreeHost(void* pointer) {
    return call([&] {
        current_card();
        forbid_while_capturing();
        Pinned* pinned = pinned_at(Address(pointer));
        require(pinned && pinned->bytes == pointer && !pinned->is_freed, "this is not a live page-locked allocation");
        // The pages go back, but the addresses stay reserved, so that any later use is seen.
        mmap(pointer, pinned->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
        pinned->is_freed = true;
    });
}

// Memory that the driver does not know has the type 0.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr address) {
    return call([&] {
        const bool is_known = count == 1 && attributes[0] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
        require(is_known, "the double knows only the memory type", CUDA_ERROR_NOT_SUPPORTED);
        unsigned& type = *static_cast<unsigned*>(values[0]) = 0;
        if (const Pinned* pinned = pinned_at(address); pinned && !pinned->is_freed) type = CU_MEMORYTYPE_HOST;
        if (is_device_address(address) && !allocations[slot_of(address)].is_freed) type = CU_MEMORYTYPE_DEVICE;
    });
}
