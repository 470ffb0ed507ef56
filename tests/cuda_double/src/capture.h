// Capturing the work of one stream as a graph, in the thread-local mode.
#pragma once
#include "streams.h"

namespace cuda_double {

struct Graph {
    std::vector<Work> work;
};

struct Capture {
    const Card& card;
    Graph graph = {};
    bool is_valid = true;

    // Fails if the capture has been invalidated.
    void add(Work work);
    // From now on the capture takes no work, and ends without a graph.
    [[noreturn]] void invalidate(const char* reason, CUresult code);
};

// Marks a call that may allocate, free or wait. If this thread is capturing, the call invalidates that and fails.
void forbid_while_capturing();

}  // namespace cuda_double
