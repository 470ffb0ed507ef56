// The cards. Each has only its primary context, so the two are one object.
#pragma once
#include <algorithm>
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
    std::vector<const void*> handles = {};

    template <class T> T* adopt(T* handle) {
        handles.push_back(handle);
        return handle;
    }

    template <class T> T& own(T* handle) const {
        const bool is_known = std::find(handles.begin(), handles.end(), handle) != handles.end();
        require(is_known, "a handle is not of the current context", CUDA_ERROR_INVALID_HANDLE);
        return *handle;
    }
};

// The card that is current on this thread. Fails if there is none, or if it has faulted.
Card& current_card();

}  // namespace cuda_double
