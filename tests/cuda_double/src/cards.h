// The GPUs. Each has only its primary context, so the two are one object.
#pragma once
#include <algorithm>
#include <set>
#include <vector>

#include "../device/runtime.h"
#include "calls.h"

namespace cuda_double {

struct Card {
    int ordinal;
    // The first fault. From then on every call fails with it.
    CUresult fault = CUDA_SUCCESS;
    std::size_t bytes_in_use = 0;
    std::vector<Region> regions = {};
    // The streams, events and so on that were made in this context.
    std::set<const void*> handles = {};

    template <class T> T* adopt(T* handle) {
        handles.insert(handle);
        return handle;
    }

    template <class T> T& own(T* handle) const {
        const char* reason = "a handle is destroyed, or not of the current context";
        require(handles.contains(handle), reason, CUDA_ERROR_INVALID_HANDLE);
        return *handle;
    }

    // The object is emptied but not freed, so that no later handle has its address.
    template <class T> void destroy(T* handle) {
        own(handle) = {};
        handles.erase(handle);
    }
};

// The GPU that is current on this thread. Fails if there is none, or if it has faulted.
Card& current_card();

}  // namespace cuda_double
