// cuBLAS: its handles, and the checks on a product.
#include "gemm.h"
#include "memory.h"
#include "streams.h"

namespace cuda_double {

struct Blas {
    CUstream stream = nullptr;
};

// A batch of column-major matrices on a card, as they are stored.
struct Operand {
    Address address;
    cudaDataType type;
    int rows, columns, leading;
    long long stride;
    bool is_transposed;

    // The rows and columns given are those after the operation.
    Operand(const void* start, cudaDataType type, cublasOperation_t op, int rows, int columns, int leading,
            long long stride)
        : address(Address(start)), type(type), rows(rows), columns(columns), leading(leading), stride(stride),
          is_transposed(op != CUBLAS_OP_N) {
        if (is_transposed) std::swap(this->rows, this->columns);
        require(unsigned(op) <= CUBLAS_OP_C, "there is no such operation");
        require(rows >= 0 && columns >= 0, "a dimension is negative");
        require(leading >= std::max(1, this->rows), "a leading dimension is less than its matrix's rows, or than 1");
        const bool is_known = type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF;
        require(is_known, "the double multiplies only f32, f16 and bf16", CUDA_ERROR_NOT_SUPPORTED);
    }

    // From the first element of one matrix to its last.
    std::size_t elements() const { return rows && columns ? std::size_t(columns - 1) * leading + rows : 0; }
    std::size_t bytes() const { return elements() * size_of(type); }
    Address start(int batch) const { return address + batch * stride * size_of(type); }

    bool overlaps(const Operand& other) const {
        return std::max(address, other.address) < std::min(address + bytes(), other.address + other.bytes());
    }

    Matrix matrix(const Card& card, int batch) const {
        char* host = bytes() == 0 ? nullptr : reachable_bytes(card, start(batch), bytes(), size_of(type));
        const std::size_t step = leading;
        return {host, type, is_transposed ? step : 1, is_transposed ? 1 : step};
    }
};

template <class Body> static cublasStatus_t blas_call(Body body, const char* name = __builtin_FUNCTION()) {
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

static float host_scalar(const void* pointer) {
    require(pointer && !is_device_address(Address(pointer)), "alpha and beta must be in the host's memory");
    return *static_cast<const float*>(pointer);
}

}  // namespace cuda_double

using namespace cuda_double;

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
    return blas_call([&] { *handle = current_card().adopt(new Blas); });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, CUstream stream) {
    return blas_call([&] { current_card().own(handle).stream = &current_stream(stream); });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, int mode) {
    enum { DEFAULT = 0, PEDANTIC = 2, FULL_PRECISION_REDUCTION = 16 };
    return blas_call([&] {
        current_card().own(handle);
        const int base = mode & ~FULL_PRECISION_REDUCTION;
        require(base == DEFAULT || base == PEDANTIC, "the double sums only in f32", CUDA_ERROR_NOT_SUPPORTED);
    });
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m,
                                          int n, int k, const void* alpha, const void* a, cudaDataType a_type, int lda,
                                          long long a_stride, const void* b, cudaDataType b_type, int ldb,
                                          long long b_stride, const void* beta, void* c, cudaDataType c_type, int ldc,
                                          long long c_stride, int batches, cublasComputeType_t compute, int) {
    const auto submit = [&] {
        Stream& stream = current_stream(current_card().own(handle).stream);
        const Operand left(a, a_type, a_op, m, k, lda, a_stride), right(b, b_type, b_op, k, n, ldb, b_stride);
        const Operand out(c, c_type, CUBLAS_OP_N, m, n, ldc, c_stride);
        require(batches >= 0, "the batch count is negative");
        const bool sums_in_f32 = compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC;
        require(sums_in_f32, "the double sums only in f32", CUDA_ERROR_NOT_SUPPORTED);
        const bool types_agree = a_type == b_type && (c_type == a_type || c_type == CUDA_R_32F);
        require(types_agree, "cuBLAS has no product of these types", CUDA_ERROR_NOT_SUPPORTED);
        const float scale = host_scalar(alpha), kept = host_scalar(beta);
        if (m == 0 || n == 0 || batches == 0) return;
        require(batches == 1 || std::abs(c_stride) >= m, "the results of a batch overlap");
        require(!out.overlaps(left) && !out.overlaps(right), "the result overlaps an operand");
        stream.launch(format("a product of %d x %d x %d x %d", batches, m, n, k), [=, &card = stream.card] {
            for (int i = 0; i < batches; ++i) {
                gemm(m, n, k, scale, left.matrix(card, i), right.matrix(card, i), kept, out.matrix(card, i));
            }
        });
    };
    return blas_call(submit, "cuBLAS");
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n, int k,
                            const void* alpha, const void* a, cudaDataType a_type, int lda, const void* b,
                            cudaDataType b_type, int ldb, const void* beta, void* c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute, int algorithm) {
    return cublasGemmStridedBatchedEx(handle, a_op, b_op, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0, beta, c,
                                      c_type, ldc, 0, 1, compute, algorithm);
}
