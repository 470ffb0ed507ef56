// Work runs on whichever thread waits for it, and must not inherit that thread's way with denormals.
#pragma once
#include <pmmintrin.h>

namespace cuda_double {

// Sets the mode for as long as it lives.
class Denormals {
    const unsigned before = _mm_getcsr();

public:
    explicit Denormals(bool are_flushed) {
        _mm_setcsr(_MM_MASK_MASK | (are_flushed ? _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON : 0));
    }
    ~Denormals() { _mm_setcsr(before); }
};

}  // namespace cuda_double
