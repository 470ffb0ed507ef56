// cuBLASLt.
#include "matmul.h"

using Floats = std::vector<float>;

constexpr cublasStatus_t INVALID = CUBLAS_STATUS_INVALID_VALUE, UNSUPPORTED = CUBLAS_STATUS_NOT_SUPPORTED;

// Small integers, whose products are exact.
static float element(int index) { return index * 7 % 11 - 5; }

TEST(products_follow_transposes_and_strides_and_add_c_and_a_bias) {
    constexpr int M = 11, N = 9, K = 5, LEADING = 13, STRIDE = 200;
    Matmul call;
    Floats cells(2 * STRIDE);
    for (int i = 0; i < 2 * STRIDE; ++i) cells[i] = element(i);
    const CUdeviceptr input = call.upload(cells);
    call.alpha = 2, call.beta = 3, call.bias = call.upload(Floats(&cells[1], &cells[1 + M]));
    const auto at = [](int op, int row, int column) { return op ? row * LEADING + column : column * LEADING + row; };
    for (const auto a_op : {CUBLAS_OP_N, CUBLAS_OP_T}) {
        for (const auto b_op : {CUBLAS_OP_N, CUBLAS_OP_T}) {
            call.a_op = a_op, call.b_op = b_op;
            call.a = {input, CUDA_R_32F, a_op ? K : M, a_op ? M : K, LEADING, 2, STRIDE};
            call.b = {input, CUDA_R_32F, b_op ? N : K, b_op ? K : N, LEADING, 2, 0};
            call.c = {input, CUDA_R_32F, M, N, LEADING, 2, STRIDE};
            call.d = {call.upload(Floats(2 * STRIDE, 0.5f)), CUDA_R_32F, M, N, LEADING, 2, STRIDE};
            OK(call.queue());
            const Floats got = call.result(2 * STRIDE);
            for (int cell = 0; cell < 2 * STRIDE; ++cell) {
                const int start = cell / STRIDE * STRIDE, i = cell % STRIDE % LEADING, j = cell % STRIDE / LEADING;
                float sum = 0;
                for (int l = 0; l < K; ++l) sum += element(start + at(a_op, i, l)) * element(at(b_op, l, j));
                CHECK(got[cell] == (i < M && j < N ? 2 * sum + 3 * element(cell) + element(1 + i) : 0.5f));
            }
        }
    }
}

// The result starts as NaN.
TEST(c_may_be_d_and_is_read_only_if_beta_is_not_zero) {
    Matmul call;
    call.c = call.d;
    OK(call.queue());
    call.beta = 1;
    OK(call.queue());
    CHECK(call.result() == Floats{14, 20, 30, 44});
}

// The squares (7, 10) and (15, 22) have the bias (1, 2) added.
TEST(halves_are_multiplied_and_have_a_bias_of_halves) {
    Matmul call;
    const auto square = [&](cudaDataType type, const Numbers& bits) {
        call.a = call.b = {call.bias = call.gpu.upload(bits), type};
        call.c.type = call.d.type = type;
        OK(call.queue());
        return call.gpu.download(call.d.address, 2);
    };
    CHECK(square(CUDA_R_16F, {0x40003c00, 0x44004200}) == Numbers{0x4a004800, 0x4e004c00});
    CHECK(square(CUDA_R_16BF, {0x40003f80, 0x40804040}) == Numbers{0x41404100, 0x41c04180});
}

TEST(tf32_rounds_the_operands_and_is_traced) {
    set("CUDA_DOUBLE_TRACE", "1");
    Matmul call;
    const Floats fine = {1 + 0x1p-12f, 1 + 0x3p-12f, 1 + 0x1p-10f, 3};
    const CUdeviceptr values = call.upload(fine), identity = call.upload({1, 0, 0, 1});
    for (const bool is_left : {true, false}) {
        call.a.address = is_left ? values : identity, call.b.address = is_left ? identity : values;
        call.compute = CUBLAS_COMPUTE_32F;
        OK(call.queue());
        CHECK(call.result() == fine && printed("card 0 queues a product of 1 x 2 x 2 x 2\n"));
        call.compute = CUBLAS_COMPUTE_32F_FAST_TF32;
        OK(call.queue());
        CHECK(call.result() == Floats{1, 1 + 0x1p-10f, 1 + 0x1p-10f, 3} && printed("1 x 2 x 2 x 2 in TF32\n"));
    }
}

TEST(a_captured_product_keeps_its_scalars_and_descriptors) {
    Matmul call;
    call.alpha = 2;
    call.gpu.begin_capture();
    OK(call.queue());
    call.alpha = 100;
    OK(cuGraphLaunch(call.gpu.instantiate(), call.gpu.stream));
    CHECK(call.result() == Floats{14, 20, 30, 44});
}

template <class Change> static bool is_refused(Matmul call, cublasStatus_t code, const char* words, Change change) {
    change(call);
    return call.queue() == code && printed(words);
}

static void make_batch(Matmul& call, int stride) {
    call.a.batches = call.b.batches = call.c.batches = call.d.batches = 2;
    call.d.stride = stride;
}

TEST(bad_products_are_refused) {
    const Matmul good;
    CHECK(is_refused(good, INVALID, "leading dimension", [](Matmul& m) { m.a.leading = 1; }));
    CHECK(is_refused(good, INVALID, "empty", [](Matmul& m) { m.a.rows = 0; }));
    CHECK(is_refused(good, INVALID, "shapes", [](Matmul& m) { m.b.rows = 1; }));
    CHECK(is_refused(good, INVALID, "shapes", [](Matmul& m) { m.c.columns = 1; }));
    CHECK(is_refused(good, INVALID, "batch counts", [](Matmul& m) { m.a.batches = 2; }));
    CHECK(is_refused(good, INVALID, "results of a batch overlap", [](Matmul& m) { make_batch(m, 0); }));
    CHECK(is_refused(good, INVALID, "null", [](Matmul& m) { m.beta = 1; }));
    CHECK(is_refused(good, INVALID, "overlaps an operand", [](Matmul& m) { m.d = m.a; }));
    CHECK(is_refused(good, INVALID, "overlaps an operand", [](Matmul& m) { m.bias = m.d.address; }));
    CHECK(is_refused(good, INVALID, "overlaps an operand", [](Matmul& m) { m.beta = 1, m.c = {m.d.address + 4}; }));
    CHECK(is_refused(good, INVALID, "two layouts", [](Matmul& m) { m.c = m.d, m.c.leading = 3; }));
    CHECK(is_refused(good, UNSUPPORTED, "these types", [](Matmul& m) { m.c.type = m.d.type = CUDA_R_16F; }));
    CHECK(is_refused(good, UNSUPPORTED, "TF32", [](Matmul& m) {
        m.compute = CUBLAS_COMPUTE_32F_FAST_TF32, m.a.type = m.b.type = CUDA_R_16F;
    }));
    CHECK(cublasLtGetStatusName(INVALID) == std::string("CUBLAS_STATUS_INVALID_VALUE"));
}

TEST(the_alignments_promised_to_the_heuristic_must_hold) {
    Matmul good;
    good.alignment = 16;
    OK(good.queue());
    CHECK(is_refused(good, UNSUPPORTED, "A is not aligned to the 16", [](Matmul& m) { m.a.address += 8; }));
    CHECK(is_refused(good, UNSUPPORTED, "B is not aligned to the 16", [](Matmul& m) { m.b.address += 8; }));
    CHECK(is_refused(good, UNSUPPORTED, "C is not aligned to the 16", [](Matmul& m) { m.c = {m.a.address + 8}; }));
    CHECK(is_refused(good, UNSUPPORTED, "D is not aligned to the 16", [](Matmul& m) { make_batch(m, 6); }));
}

TEST(attributes_have_their_sizes_and_descriptors_their_lives) {
    cublasLtMatrixLayout_t layout;
    cublasLtMatmulDesc_t operation;
    cublasLtMatmulPreference_t wishes;
    OK(cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, 2, 2, 2));
    OK(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    OK(cublasLtMatmulPreferenceCreate(&wishes));
    const long long value = 3;
    const auto is_invalid = [](cublasStatus_t code, const char* words) { return code == INVALID && printed(words); };
    const auto batch_count = CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT;
    const auto bias = CUBLASLT_MATMUL_DESC_BIAS_POINTER;
    const auto alignment = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    CHECK(is_invalid(cublasLtMatrixLayoutSetAttribute(layout, batch_count, &value, 8), "takes 4 bytes, not 8"));
    CHECK(is_invalid(cublasLtMatmulDescSetAttribute(operation, bias, &value, 4), "takes 8 bytes, not 4"));
    CHECK(is_invalid(cublasLtMatmulPreferenceSetAttribute(wishes, alignment, &value, 4), "power of two"));
    const auto absent = cublasLtMatmulDescAttributes_t(5);
    CHECK(cublasLtMatmulDescSetAttribute(operation, absent, &value, 4) == UNSUPPORTED && printed("attribute 5"));
    OK(cublasLtMatrixLayoutDestroy(layout));
    CHECK(is_invalid(cublasLtMatrixLayoutDestroy(layout), "destroyed"));
}

// Its operands are ones, and it has the workspace that it needs.
static Matmul deep_product() {
    Matmul call;
    call.a = call.b = {call.upload(Floats(512, 1)), CUDA_R_32F, 256, 2, 256};
    call.a_op = CUBLAS_OP_T;
    call.workspace = call.gpu.upload(Numbers(256)), call.workspace_size = 1024;
    return call;
}

TEST(a_deep_product_takes_a_workspace_if_it_may) {
    Matmul call = deep_product();
    OK(call.queue());
    CHECK(call.choice.workspaceSize == 1024 && call.result() == Floats(4, 256));
    CHECK(call.gpu.download(call.workspace, 256) == Numbers(256, -1));
    CHECK(is_refused(call, INVALID, "workspace is smaller", [](Matmul& m) { m.workspace_size -= 1; }));
    CHECK(is_refused(call, INVALID, "aligned to 256", [](Matmul& m) { m.workspace += 128; }));
    CHECK(is_refused(call, INVALID, "workspace overlaps an operand", [](Matmul& m) { m.workspace = m.a.address; }));
    CHECK(is_refused(call, INVALID, "workspace overlaps the result", [](Matmul& m) { m.workspace = m.d.address; }));
    call.most_workspace = call.workspace_size = 0;
    OK(call.queue());
    CHECK(call.choice.workspaceSize == 0);
}

TEST(a_workspace_freed_under_its_product_faults) {
    Matmul call = deep_product();
    OK(call.gpu.synchronize());
    OK(call.queue());
    OK(cuMemFree_v2(call.workspace));
    CHECK(call.gpu.faults(CUDA_ERROR_ILLEGAL_ADDRESS, "a product of 1 x 2 x 2 x 256: use after free"));
}

TEST(a_product_out_of_bounds_faults) {
    Matmul call;
    call.d.address = call.gpu.allocate(3);
    OK(call.queue());
    CHECK(call.gpu.faults(CUDA_ERROR_ILLEGAL_ADDRESS, "16 bytes at offset 0 of 12 bytes"));
}

TEST(a_short_bias_faults) {
    Matmul call;
    call.bias = call.gpu.allocate(1);
    OK(call.queue());
    CHECK(call.gpu.faults(CUDA_ERROR_ILLEGAL_ADDRESS, "8 bytes at offset 0 of 4 bytes"));
}
