// cuBLAS.
#include <bit>

#include "harness.h"

struct Multiplier : Gpu {
    cublasHandle_t handle;

    Multiplier() {
        OK(cublasCreate_v2(&handle));
        OK(cublasSetStream_v2(handle, stream));
    }

    // Of 2 x 2 matrices.
    cublasStatus_t square(CUdeviceptr a, cudaDataType type, CUdeviceptr c, cudaDataType c_type, int leading = 2) const {
        const float one = 1, zero = 0;
        return cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, (void*)a, type, leading, (void*)a, type, 2,
                            &zero, (void*)c, c_type, 2, CUBLAS_COMPUTE_32F, -1);
    }
};

// Small integers, whose products are exact.
static float element(int index) { return index * 7 % 11 - 5; }

TEST(products_follow_transposes_and_strides) {
    constexpr int M = 11, N = 9, K = 5, LEADING = 13, STRIDE = 200;
    const Multiplier gpu;
    Numbers bits(2 * STRIDE);
    for (int i = 0; i < 2 * STRIDE; ++i) bits[i] = std::bit_cast<int>(element(i));
    const auto at = [](int op, int row, int column) { return op ? row * LEADING + column : column * LEADING + row; };
    for (const auto a_op : {CUBLAS_OP_N, CUBLAS_OP_T}) {
        for (const auto b_op : {CUBLAS_OP_N, CUBLAS_OP_T}) {
            const CUdeviceptr a = gpu.upload(bits), c = gpu.upload(bits);
            const float alpha = 2, beta = 3;
            OK(cublasGemmStridedBatchedEx(gpu.handle, a_op, b_op, M, N, K, &alpha, (void*)a, CUDA_R_32F, LEADING,
                                          STRIDE, (void*)a, CUDA_R_32F, LEADING, 0, &beta, (void*)c, CUDA_R_32F,
                                          LEADING, STRIDE, 2, CUBLAS_COMPUTE_32F, -1));
            const Numbers got = gpu.download(c, 2 * STRIDE);
            for (int cell = 0; cell < 2 * STRIDE; ++cell) {
                const int start = cell / STRIDE * STRIDE, i = cell % STRIDE % LEADING, j = cell % STRIDE / LEADING;
                float sum = 0;
                for (int l = 0; l < K; ++l) sum += element(start + at(a_op, i, l)) * element(at(b_op, l, j));
                const float wanted = i < M && j < N ? alpha * sum + beta * element(cell) : element(cell);
                CHECK(std::bit_cast<float>(got[cell]) == wanted);
            }
        }
    }
}

// The columns (1, 2) and (3, 4) give (7, 10) and (15, 22). The result starts as NaN, and must not be read.
TEST(halves_are_multiplied) {
    const Multiplier gpu;
    const CUdeviceptr c = gpu.allocate(2);
    OK(gpu.square(gpu.upload({0x40003c00, 0x44004200}), CUDA_R_16F, c, CUDA_R_16F));
    CHECK(gpu.download(c, 2) == Numbers{0x49004700, 0x4d804b80});
    OK(gpu.square(gpu.upload({0x40003f80, 0x40804040}), CUDA_R_16BF, c, CUDA_R_16BF));
    CHECK(gpu.download(c, 2) == Numbers{0x412040e0, 0x41b04170});
}

TEST(bad_products_are_refused) {
    const Multiplier gpu;
    const CUdeviceptr a = gpu.allocate(4), c = gpu.allocate(4);
    CHECK(gpu.square(a, CUDA_R_32F, c, CUDA_R_32F, 1) == CUBLAS_STATUS_INVALID_VALUE && printed("leading dimension"));
    CHECK(gpu.square(a, CUDA_R_32F, a, CUDA_R_32F) == CUBLAS_STATUS_INVALID_VALUE && printed("overlaps"));
    CHECK(gpu.square(a, CUDA_R_32F, c, CUDA_R_16F) == CUBLAS_STATUS_NOT_SUPPORTED && printed("these types"));
}

TEST(a_product_out_of_bounds_faults) {
    const Multiplier gpu;
    OK(gpu.square(gpu.allocate(4), CUDA_R_32F, gpu.allocate(3), CUDA_R_32F));
    CHECK(gpu.faults(CUDA_ERROR_ILLEGAL_ADDRESS, "16 bytes at offset 0 of 12 bytes"));
}
