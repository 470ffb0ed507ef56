// The descriptors of cuBLASLt, which belong to no context. The members have their attributes' types and defaults.
#pragma once
#include <array>
#include <set>

#include "../device/runtime.h"
#include "calls.h"

namespace cuda_double {

// A batch of column-major matrices, as they are stored. The leading dimension and the stride count elements.
struct Layout {
    cudaDataType type;
    std::uint64_t rows, columns;
    std::int64_t leading;
    std::int32_t batches = 1;
    std::int64_t stride = 0;

    bool operator==(const Layout&) const = default;
};

struct Operation {
    cublasComputeType_t compute;
    std::int32_t a_op = CUBLAS_OP_N, b_op = CUBLAS_OP_N;
    std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    Address bias = 0;
};

// The bytes to which A, B, C and D are aligned.
using Alignments = std::array<std::uint32_t, 4>;

struct Preference {
    std::uint64_t most_workspace = 0;
    std::uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
    Alignments alignments = {256, 256, 256, 256};
};

template <class T> std::set<const T*>& live_descriptors() {
    static auto& descriptors = *new std::set<const T*>;
    return descriptors;
}

template <class T> T& live(T* descriptor) {
    require(live_descriptors<T>().contains(descriptor), "a descriptor is destroyed, or of another kind");
    return *descriptor;
}

}  // namespace cuda_double
