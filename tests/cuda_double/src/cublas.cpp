// cuBLASLt: its handles, its heuristic, and queueing a product.
#include <bit>

#include "blas_calls.h"
#include "capture.h"
#include "memory.h"
#include "product.h"

namespace cuda_double {

// A product of this depth asks for a workspace, as one that is summed in parts does.
constexpr std::size_t DEEP = 256, WORKSPACE_SIZE = 1024;

struct Blas {};

// The contents of a cublasLtMatmulAlgo_t.
struct Algorithm {
    static constexpr std::uint64_t SEAL = 0x616c676f72697468;

    Needs needs;
    std::uint64_t seal = SEAL, unused[4] = {};
};

static Problem checked_problem(Operation* operation, Layout* a, Layout* b, Layout* c, Layout* d) {
    const Problem problem = {live(operation), live(a), live(b), live(c), live(d)};
    problem.check();
    return problem;
}

static Needs needs_of(const cublasLtMatmulAlgo_t* opaque) {
    require(opaque, "the double needs an algorithm from the heuristic", CUDA_ERROR_NOT_SUPPORTED);
    const auto algorithm = std::bit_cast<Algorithm>(*opaque);
    require(algorithm.seal == Algorithm::SEAL, "the algorithm is not from the heuristic");
    return algorithm.needs;
}

static float host_scalar(const void* pointer) {
    require(pointer && !is_device_address(Address(pointer)), "alpha and beta must be in the host's memory");
    return *static_cast<const float*>(pointer);
}

}  // namespace cuda_double

using namespace cuda_double;

const char* cublasLtGetStatusName(cublasStatus_t code) {
    switch (code) {
        case CUBLAS_STATUS_SUCCESS: return "CUBLAS_STATUS_SUCCESS";
        case CUBLAS_STATUS_NOT_INITIALIZED: return "CUBLAS_STATUS_NOT_INITIALIZED";
        case CUBLAS_STATUS_INVALID_VALUE: return "CUBLAS_STATUS_INVALID_VALUE";
        case CUBLAS_STATUS_EXECUTION_FAILED: return "CUBLAS_STATUS_EXECUTION_FAILED";
        case CUBLAS_STATUS_NOT_SUPPORTED: return "CUBLAS_STATUS_NOT_SUPPORTED";
    }
    return "<unknown>";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
    return blas_call([&] {
        Card& card = current_card();
        forbid_while_capturing();
        *handle = card.adopt(new Blas);
    });
}

// The one algorithm that is offered relies on all the alignment that the preference promises.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t wishes, int room,
                                              cublasLtMatmulHeuristicResult_t* results, int* count) {
    return blas_call([&] {
        current_card().own(handle);
        const Problem problem = checked_problem(operation, a, b, c, d);
        const Preference& preference = live(wishes);
        require(room > 0, "no algorithm is asked for");
        const bool splits = problem.depth() >= DEEP && preference.most_workspace >= WORKSPACE_SIZE &&
                            (preference.reduction_schemes & CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
        const Needs needs = {preference.alignments, splits ? WORKSPACE_SIZE : 0};
        const auto algorithm = std::bit_cast<cublasLtMatmulAlgo_t>(Algorithm{needs});
        results[0] = {algorithm, needs.workspace_size, CUBLAS_STATUS_SUCCESS, 1, {}};
        *count = 1;
    });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              std::size_t workspace_size, CUstream queue) {
    return blas_call([&] {
        Stream& stream = current_stream(queue);
        stream.card.own(handle);
        const Product product = {
            .problem = checked_problem(operation, a_layout, b_layout, c_layout, d_layout),
            .alpha = host_scalar(alpha),
            .beta = host_scalar(beta),
            .a = Address(a),
            .b = Address(b),
            .c = Address(c),
            .d = Address(d),
            .workspace = Address(workspace),
            .workspace_size = workspace_size,
        };
        product.check(needs_of(algorithm));
        stream.launch(product.name(), [product, &card = stream.card] { product.run(card); });
    });
}
