// Queued copies. Their ranges are checked at the call, as by the driver, and again when their turn comes.
#include <cstring>

#include "memory.h"
#include "streams.h"

using namespace cuda_double;

constexpr CUresult AT_CALL = CUDA_ERROR_INVALID_VALUE, IN_TURN = CUDA_ERROR_ILLEGAL_ADDRESS;

// Returns the page-locked allocation, or null for ordinary memory.
static Pinned* check_host(const Stream& stream, const void* pointer, std::size_t size) {
    require(pointer && !is_device_address(Address(pointer)), "the host's side is not a host address");
    Pinned* pinned = pinned_at(Address(pointer));
    if (pinned) check_pinned(*pinned, Address(pointer), size, AT_CALL);
    if (!pinned) stream.forbid_in_capture("a copy from or to pageable memory cannot be captured");
    return pinned;
}

// The driver stages ordinary memory before it returns. It reads page-locked memory later, which must not have changed.
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, std::size_t size, CUstream handle) {
    return call([&] {
        Stream& stream = current_stream(handle);
        if (size == 0) return;
        device_bytes(stream.card, to, size, AT_CALL);
        const Pinned* pinned = check_host(stream, from, size);
        const std::uint64_t accesses = pinned ? pinned->card_accesses : 0;
        // A graph reads whatever the memory holds at each launch.
        const bool may_change = stream.capture != nullptr;
        std::string staged(static_cast<const char*>(from), may_change ? 0 : size);
        stream.submit(format("an upload of %zu bytes", size), [=, &card = stream.card, staged = std::move(staged)] {
            if (pinned) {
                check_pinned(*pinned, Address(from), size, IN_TURN);
                const bool is_intact =
                    may_change || pinned->card_accesses != accesses || !std::memcmp(from, staged.data(), size);
                require(is_intact, "the host changed page-locked memory before the card had read it", IN_TURN);
            }
            std::memcpy(device_bytes(card, to, size, IN_TURN), pinned ? from : staged.data(), size);
        });
    });
}

// The driver often waits when the destination is ordinary memory, but does not promise to.
CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, std::size_t size, CUstream handle) {
    return call([&] {
        Stream& stream = current_stream(handle);
        if (size == 0) return;
        device_bytes(stream.card, from, size, AT_CALL);
        const bool is_pinned = check_host(stream, to, size);
        stream.submit(format("a download of %zu bytes", size), [=, &card = stream.card] {
            void* target = is_pinned ? reachable_bytes(card, Address(to), size, 1) : to;
            std::memcpy(target, device_bytes(card, from, size, IN_TURN), size);
        });
    });
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream handle) {
    return call([&] {
        Stream& stream = current_stream(handle);
        if (size == 0) return;
        device_bytes(stream.card, to, size, AT_CALL);
        device_bytes(stream.card, from, size, AT_CALL);
        require(to + size <= from || from + size <= to, "the source and the destination overlap");
        stream.submit(format("a copy of %zu bytes", size), [=, &card = stream.card] {
            std::memcpy(device_bytes(card, to, size, IN_TURN), device_bytes(card, from, size, IN_TURN), size);
        });
    });
}
