// The arithmetic of a matrix product, in f32.
#pragma once
#include "api.h"

namespace cuda_double {

// A matrix in the host's memory. The strides count elements.
struct Matrix {
    char* bytes;
    cudaDataType type;
    std::size_t row_stride, column_stride;
};

inline std::size_t size_of(cudaDataType type) { return type == CUDA_R_32F ? 4 : 2; }

// The terms of d = alpha a b + beta c + bias, where d is m by n and the bias is one column.
struct Gemm {
    std::size_t m, n, k;
    float alpha, beta;
    // Whether a and b are rounded to TF32.
    bool uses_tf32;
    // The matrix c is not read if beta is 0, nor the bias if it has no bytes.
    Matrix a, b, c, d, bias;
};

void gemm(const Gemm& terms);

}  // namespace cuda_double
