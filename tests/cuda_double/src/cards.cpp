#include "cards.h"

#include <cstdio>

#include "settings.h"

using namespace cuda_double;

// Empty until cuInit succeeds. Nothing is destroyed at exit, when other threads may still be calling.
static std::vector<Card>& cards = *new std::vector<Card>;
static thread_local Card* current;

static void require_started() { require(!cards.empty(), "cuInit has not succeeded", CUDA_ERROR_NOT_INITIALIZED); }

static Card& card_at(int ordinal) {
    require_started();
    if (ordinal < 0 || ordinal >= int(cards.size())) throw Failure{CUDA_ERROR_INVALID_DEVICE};
    return cards[ordinal];
}

Card& cuda_double::current_card() {
    require_started();
    require(current, "no context is current on this thread", CUDA_ERROR_INVALID_CONTEXT);
    if (current->fault != CUDA_SUCCESS) throw Failure{current->fault};
    return *current;
}

CUresult cuInit(unsigned flags) {
    return call([&] {
        require(flags == 0, "the flags must be 0");
        if (settings().cards == 0) throw Failure{CUDA_ERROR_NO_DEVICE};
        while (int(cards.size()) < settings().cards) cards.push_back({.ordinal = int(cards.size())});
    });
}

CUresult cuDriverGetVersion(int* version) {
    return call([&] { *version = settings().driver_version; });
}

CUresult cuDeviceGetCount(int* count) {
    return call([&] {
        require_started();
        *count = cards.size();
    });
}

CUresult cuDeviceGet(int* device, int ordinal) {
    return call([&] { *device = card_at(ordinal).ordinal; });
}

CUresult cuDeviceGetName(char* name, int room, int device) {
    return call([&] { std::snprintf(name, room, "CUDA test double %d", card_at(device).ordinal); });
}

CUresult cuDeviceTotalMem_v2(std::size_t* bytes, int device) {
    return call([&] {
        card_at(device);
        *bytes = settings().memory;
    });
}

CUresult cuDeviceGetAttribute(int* value, int attribute, int device) {
    enum { MULTIPROCESSOR_COUNT = 16, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
    return call([&] {
        card_at(device);
        switch (attribute) {
            case MULTIPROCESSOR_COUNT: *value = settings().multiprocessors; break;
            case CAPABILITY_MAJOR: *value = settings().capability / 10; break;
            case CAPABILITY_MINOR: *value = settings().capability % 10; break;
            default: throw Failure{CUDA_ERROR_NOT_SUPPORTED, format("the double lacks attribute %d", attribute)};
        }
    });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, int device) {
    return call([&] { *context = &card_at(device); });
}

CUresult cuCtxSetCurrent(CUcontext context) {
    return call([&] {
        require_started();
        const bool is_known = std::any_of(cards.begin(), cards.end(), [&](Card& card) { return &card == context; });
        require(is_known || !context, "there is no such context", CUDA_ERROR_INVALID_CONTEXT);
        current = context;
    });
}
