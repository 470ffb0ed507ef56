// One call's batch of products, and the checks on it. It has its own copies of the descriptors and the scalars.
#pragma once
#include "cards.h"
#include "descriptors.h"

namespace cuda_double {

// What the heuristic is told of D = alpha op(A) op(B) + beta C + bias.
struct Problem {
    Operation operation;
    Layout a, b, c, d;

    std::size_t depth() const { return operation.a_op == CUBLAS_OP_N ? a.columns : a.rows; }
    bool has_bias() const { return operation.epilogue == CUBLASLT_EPILOGUE_BIAS; }
    bool uses_tf32() const { return operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32; }
    // Fails unless the types and the shapes fit each other.
    void check() const;
};

// What an algorithm asks of the calls that use it.
struct Needs {
    Alignments alignments;
    std::size_t workspace_size;
};

struct Product {
    Problem problem;
    float alpha, beta;
    Address a, b, c, d, workspace;
    std::size_t workspace_size;

    // Fails if an address is misaligned, the workspace is too small, or what is written overlaps something else.
    void check(const Needs& needs) const;
    std::string name() const;
    // Throws the first fault.
    void run(const Card& card) const;
};

}  // namespace cuda_double
