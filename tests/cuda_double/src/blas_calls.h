// A call to cuBLASLt fails as one to the driver does, but with that library's codes.
#pragma once
#include "calls.h"

namespace cuda_double {

template <class Body> cublasStatus_t blas_call(Body body, const char* name = __builtin_FUNCTION()) {
    switch (call(body, name)) {
        case CUDA_SUCCESS: return CUBLAS_STATUS_SUCCESS;
        case CUDA_ERROR_INVALID_VALUE: return CUBLAS_STATUS_INVALID_VALUE;
        case CUDA_ERROR_NOT_SUPPORTED: return CUBLAS_STATUS_NOT_SUPPORTED;
        case CUDA_ERROR_NOT_INITIALIZED:
        case CUDA_ERROR_INVALID_CONTEXT:
        case CUDA_ERROR_INVALID_HANDLE: return CUBLAS_STATUS_NOT_INITIALIZED;
        default: return CUBLAS_STATUS_EXECUTION_FAILED;
    }
}

}  // namespace cuda_double
