#include "descriptors.h"

#include <bit>
#include <cstring>

#include "blas_calls.h"

using namespace cuda_double;

template <class T> static T* create(const T& descriptor) {
    T* created = new T(descriptor);
    live_descriptors<T>().insert(created);
    return created;
}

template <class T> static void destroy(T* descriptor) {
    live_descriptors<T>().erase(&live(descriptor));
    delete descriptor;
}

template <class T> static void assign(T& attribute, const void* value, std::size_t size) {
    require(value, "the attribute has no value");
    if (size != sizeof(T)) {
        throw Failure{CUDA_ERROR_INVALID_VALUE, format("the attribute takes %zu bytes, not %zu", sizeof(T), size)};
    }
    std::memcpy(&attribute, value, size);
}

static Failure unknown(int attribute) {
    return {CUDA_ERROR_NOT_SUPPORTED, format("the double lacks attribute %d", attribute)};
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, std::uint64_t rows,
                                          std::uint64_t columns, std::int64_t leading) {
    return blas_call([&] { *layout = create(Layout{type, rows, columns, leading}); });
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle, cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, std::size_t size) {
    return blas_call([&] {
        Layout& layout = live(handle);
        switch (name) {
            case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return assign(layout.batches, value, size);
            case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return assign(layout.stride, value, size);
        }
        throw unknown(name);
    });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
    return blas_call([&] { destroy(layout); });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t compute,
                                        cudaDataType scale) {
    return blas_call([&] {
        const bool sums_in_f32 = compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32;
        require(sums_in_f32 && scale == CUDA_R_32F, "the double sums and scales only in f32", CUDA_ERROR_NOT_SUPPORTED);
        *operation = create(Operation{compute});
    });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t name,
                                              const void* value, std::size_t size) {
    return blas_call([&] {
        Operation& operation = live(handle);
        switch (name) {
            case CUBLASLT_MATMUL_DESC_TRANSA: return assign(operation.a_op, value, size);
            case CUBLASLT_MATMUL_DESC_TRANSB: return assign(operation.b_op, value, size);
            case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(operation.epilogue, value, size);
            case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(operation.bias, value, size);
        }
        throw unknown(name);
    });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
    return blas_call([&] { destroy(operation); });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
    return blas_call([&] { *preference = create(Preference{}); });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t name, const void* value,
                                                    std::size_t size) {
    return blas_call([&] {
        Preference& preference = live(handle);
        switch (name) {
            case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return assign(preference.most_workspace, value, size);
            case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return assign(preference.reduction_schemes, value, size);
            case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
            case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
            case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
            case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: {
                std::uint32_t alignment;
                assign(alignment, value, size);
                require(std::has_single_bit(alignment), "the alignment is not a power of two");
                preference.alignments[name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES] = alignment;
                return;
            }
        }
        throw unknown(name);
    });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
    return blas_call([&] { destroy(preference); });
}
