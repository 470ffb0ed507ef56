// What every call has in common: one lock, and failures that become a code and a line on standard error.
#pragma once
#include <mutex>
#include <string>

#include "api.h"

namespace cuda_double {

// Thrown. One that a correct program can meet too, such as running out of memory, has no reason and is silent.
struct Failure {
    CUresult code;
    std::string reason = {};
};

[[gnu::format(printf, 1, 2)]] std::string format(const char* pattern, ...);

// Prints the reason, if there is one.
void report(const std::string& where, const Failure& failure);

inline void require(bool condition, const char* reason, CUresult code = CUDA_ERROR_INVALID_VALUE) {
    if (!condition) throw Failure{code, reason};
}

inline std::mutex the_lock;

template <class Body> CUresult call(Body body, const char* name = __builtin_FUNCTION()) {
    const std::lock_guard guard(the_lock);
    try {
        body();
        return CUDA_SUCCESS;
    } catch (const Failure& failure) {
        report(name, failure);
        return failure.code;
    }
}

}  // namespace cuda_double
