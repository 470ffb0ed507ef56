// Running the threads of a launch.
#pragma once
#include <span>

#include "cards.h"

namespace cuda_double {

constexpr unsigned MOST_THREADS = 1024;

struct Function {
    std::string name;
    Kernel kernel;
    // Of all the kernels in its module.
    std::span<char> shared_memory;
    bool flushes_denormals;
};

// Every module points to this. One kernel runs at a time, under the lock.
extern Runtime runtime;

// Throws the first fault.
void run_grid(const Card& card, const Function& function, Index grid, Index block, const void* parameters);

}  // namespace cuda_double
