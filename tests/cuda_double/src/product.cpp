#include "product.h"

#include <cstring>

#include "gemm.h"
#include "memory.h"

namespace cuda_double {
namespace {

constexpr std::size_t WORKSPACE_ALIGNMENT = 256;

struct Range {
    Address start;
    std::size_t size;

    bool overlaps(Range other) const {
        return std::max(start, other.start) < std::min(start + size, other.start + other.size);
    }
};

// The bytes of one matrix of a batch, from its first element to its last.
Range range_of(Address address, const Layout& layout, int batch = 0) {
    const std::size_t elements = (layout.columns - 1) * layout.leading + layout.rows, size = size_of(layout.type);
    return {address + batch * layout.stride * size, elements * size};
}

Matrix matrix_at(const Card& card, Address address, const Layout& layout, int batch, int op = CUBLAS_OP_N) {
    const Range range = range_of(address, layout, batch);
    char* bytes = reachable_bytes(card, range.start, range.size, size_of(layout.type));
    const std::size_t step = layout.leading;
    return op == CUBLAS_OP_N ? Matrix{bytes, layout.type, 1, step} : Matrix{bytes, layout.type, step, 1};
}

// The whole batch shares one column of D's type.
Layout bias_layout(const Layout& d) { return {d.type, d.rows, 1, std::int64_t(d.rows)}; }

void check_layout(const Layout& layout) {
    const bool is_known = layout.type == CUDA_R_32F || layout.type == CUDA_R_16F || layout.type == CUDA_R_16BF;
    require(is_known, "the double multiplies only f32, f16 and bf16", CUDA_ERROR_NOT_SUPPORTED);
    require(layout.rows > 0 && layout.columns > 0 && layout.batches > 0, "a matrix or a batch is empty");
    const bool fits = (layout.rows | layout.columns) <= INT32_MAX && layout.leading <= INT32_MAX;
    require(fits, "a dimension exceeds 2^31 - 1", CUDA_ERROR_NOT_SUPPORTED);
    require(layout.leading >= std::int64_t(layout.rows), "a leading dimension is less than its matrix's rows");
}

void check_alignment(char name, Address address, const Layout& layout, unsigned promised) {
    const Address second = range_of(address, layout, layout.batches > 1).start;
    if ((address | second) % promised == 0) return;
    const auto reason = format("%c is not aligned to the %u bytes that the heuristic was promised", name, promised);
    throw Failure{CUDA_ERROR_NOT_SUPPORTED, reason};
}

}  // namespace

void Problem::check() const {
    for (const Layout& layout : {a, b, c, d}) {
        check_layout(layout);
        require(layout.batches == d.batches, "the batch counts differ");
    }
    for (const unsigned op : {operation.a_op, operation.b_op}) require(op <= CUBLAS_OP_C, "there is no such operation");
    const bool is_known = has_bias() || operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT;
    require(is_known, "the double has no epilogue but the bias", CUDA_ERROR_NOT_SUPPORTED);
    const bool types_agree = a.type == b.type && c.type == d.type && (d.type == a.type || d.type == CUDA_R_32F);
    require(types_agree, "cuBLASLt has no product of these types", CUDA_ERROR_NOT_SUPPORTED);
    require(!uses_tf32() || a.type == CUDA_R_32F, "only f32 can be rounded to TF32", CUDA_ERROR_NOT_SUPPORTED);
    const auto is = [](const Layout& layout, int op, std::size_t rows, std::size_t columns) {
        if (op != CUBLAS_OP_N) std::swap(rows, columns);
        return layout.rows == rows && layout.columns == columns;
    };
    const bool shapes_agree = is(a, operation.a_op, d.rows, depth()) && is(b, operation.b_op, depth(), d.columns) &&
                              is(c, CUBLAS_OP_N, d.rows, d.columns);
    require(shapes_agree, "the shapes of the matrices do not fit each other");
    require(d.batches == 1 || std::size_t(std::abs(d.stride)) >= d.rows, "the results of a batch overlap");
}

void Product::check(const Needs& needs) const {
    const Address bias = problem.operation.bias;
    require(a && b && d && (c || beta == 0) && (bias || !problem.has_bias()), "a matrix or the bias is null");
    check_alignment('A', a, problem.a, needs.alignments[0]);
    check_alignment('B', b, problem.b, needs.alignments[1]);
    check_alignment('C', c, problem.c, needs.alignments[2]);
    check_alignment('D', d, problem.d, needs.alignments[3]);
    require(workspace_size >= needs.workspace_size, "the workspace is smaller than the algorithm needs");
    require(workspace % WORKSPACE_ALIGNMENT == 0, "the workspace is not aligned to 256 bytes");
    require(c != d || problem.c == problem.d, "C and D have one address but two layouts");

    std::vector<Range> inputs = {range_of(a, problem.a), range_of(b, problem.b)};
    if (beta != 0 && c != d) inputs.push_back(range_of(c, problem.c));
    if (problem.has_bias()) inputs.push_back(range_of(bias, bias_layout(problem.d)));
    const Range result = range_of(d, problem.d), scratch = {workspace, workspace_size};
    for (const Range input : inputs) {
        require(!result.overlaps(input), "the result overlaps an operand");
        require(!scratch.overlaps(input), "the workspace overlaps an operand");
    }
    require(!scratch.overlaps(result), "the workspace overlaps the result");
}

std::string Product::name() const {
    const Layout& out = problem.d;
    const char* suffix = problem.uses_tf32() ? " in TF32" : "";
    return format("a product of %d x %zu x %zu x %zu%s", out.batches, out.rows, out.columns, problem.depth(), suffix);
}

void Product::run(const Card& card) const {
    // The workspace is overwritten, so that anything else that is kept there is seen to be lost.
    if (workspace_size > 0) {
        std::memset(device_bytes(card, workspace, workspace_size, CUDA_ERROR_ILLEGAL_ADDRESS), POISON, workspace_size);
    }
    const Operation& operation = problem.operation;
    for (int batch = 0; batch < problem.d.batches; ++batch) {
        gemm({
            .m = problem.d.rows,
            .n = problem.d.columns,
            .k = problem.depth(),
            .alpha = alpha,
            .beta = beta,
            .uses_tf32 = problem.uses_tf32(),
            .a = matrix_at(card, a, problem.a, batch, operation.a_op),
            .b = matrix_at(card, b, problem.b, batch, operation.b_op),
            .c = beta != 0 ? matrix_at(card, c, problem.c, batch) : Matrix{},
            .d = matrix_at(card, d, problem.d, batch),
            .bias = problem.has_bias() ? matrix_at(card, operation.bias, bias_layout(problem.d), 0) : Matrix{},
        });
    }
}

}  // namespace cuda_double
