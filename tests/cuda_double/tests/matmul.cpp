#include "matmul.h"

#include <bit>

Matmul::Matmul() : a{upload({1, 2, 3, 4})}, b{a}, c{0}, d{gpu.allocate(4)} { OK(cublasLtCreate(&handle)); }

static cublasLtMatrixLayout_t describe(const Operand& operand) {
    cublasLtMatrixLayout_t layout;
    OK(cublasLtMatrixLayoutCreate(&layout, operand.type, operand.rows, operand.columns, operand.leading));
    OK(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &operand.batches, 4));
    OK(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &operand.stride, 8));
    return layout;
}

cublasStatus_t Matmul::queue() {
    const cublasLtMatrixLayout_t layouts[] = {describe(a), describe(b), describe(c), describe(d)};
    const auto [left, right, in, out] = layouts;
    const cublasLtEpilogue_t epilogue = bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
    cublasLtMatmulDesc_t operation;
    OK(cublasLtMatmulDescCreate(&operation, compute, CUDA_R_32F));
    OK(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &a_op, 4));
    OK(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSB, &b_op, 4));
    OK(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, 4));
    OK(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, 8));
    cublasLtMatmulPreference_t wishes;
    OK(cublasLtMatmulPreferenceCreate(&wishes));
    OK(cublasLtMatmulPreferenceSetAttribute(wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &most_workspace, 8));
    for (const auto name : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
        OK(cublasLtMatmulPreferenceSetAttribute(wishes, name, &alignment, 4));
    }
    int count = 0;
    auto status = cublasLtMatmulAlgoGetHeuristic(handle, operation, left, right, in, out, wishes, 1, &choice, &count);
    if (status == CUBLAS_STATUS_SUCCESS) {
        CHECK(count == 1);
        status = cublasLtMatmul(handle, operation, &alpha, (void*)a.address, left, (void*)b.address, right, &beta,
                                (void*)c.address, in, (void*)d.address, out, &choice.algo, (void*)workspace,
                                workspace_size, gpu.stream);
    }
    OK(cublasLtMatmulPreferenceDestroy(wishes));
    OK(cublasLtMatmulDescDestroy(operation));
    for (const auto layout : layouts) OK(cublasLtMatrixLayoutDestroy(layout));
    return status;
}

CUdeviceptr Matmul::upload(const std::vector<float>& values) const {
    Numbers bits;
    for (const float value : values) bits.push_back(std::bit_cast<int>(value));
    return gpu.upload(bits);
}

std::vector<float> Matmul::result(int count) const {
    std::vector<float> values;
    for (const int bits : gpu.download(d.address, count)) values.push_back(std::bit_cast<float>(bits));
    return values;
}
