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

// c = alpha a b + beta c, where c is m by n. It is not read if beta is 0.
void gemm(std::size_t m, std::size_t n, std::size_t k, float alpha, Matrix a, Matrix b, float beta, Matrix c);

}  // namespace cuda_double
