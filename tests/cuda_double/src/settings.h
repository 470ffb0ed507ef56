// The environment variables, which README.md explains. They are read once.
#pragma once
#include <cstdint>

namespace cuda_double {

// Picks out the Nth occurrence of something, or with `N+` all from the Nth on.
struct Trigger {
    std::uint64_t first = 0, seen = 0;
    bool repeats = false;

    bool fires() { return first != 0 && (++seen == first || (repeats && seen > first)); }
};

struct Settings {
    int cards, driver_version, capability, multiprocessors;
    std::uint64_t memory;
    Trigger fail_allocation, fail_launch, fault_launch;
    bool trace;
};

Settings& settings();

}  // namespace cuda_double
