// A call to cuBLASLt, whose parts a test may change.
#pragma once
#include "harness.h"

struct Operand {
    CUdeviceptr address;
    cudaDataType type = CUDA_R_32F;
    int rows = 2, columns = 2, leading = 2, batches = 1;
    long long stride = 0;
};

// At first it squares the matrix with the columns (1, 2) and (3, 4). C is null.
struct Matmul {
    Gpu gpu;
    cublasLtHandle_t handle;
    Operand a, b, c, d;
    cublasOperation_t a_op = CUBLAS_OP_N, b_op = CUBLAS_OP_N;
    cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
    float alpha = 1, beta = 0;
    CUdeviceptr bias = 0, workspace = 0;
    std::size_t workspace_size = 0, most_workspace = 1 << 20;
    unsigned alignment = 4;
    // The heuristic's last answer.
    cublasLtMatmulHeuristicResult_t choice = {};

    Matmul();

    // Asks the heuristic and queues the product. The descriptors are destroyed before it returns.
    cublasStatus_t queue();
    CUdeviceptr upload(const std::vector<float>& values) const;
    std::vector<float> result(int count = 4) const;
};
