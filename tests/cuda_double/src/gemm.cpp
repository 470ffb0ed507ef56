#include "gemm.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace cuda_double {

// A tile of the result is held in registers.
constexpr std::size_t ROWS = 8, COLUMNS = 8;
using Column [[gnu::vector_size(ROWS * sizeof(float))]] = float;

template <class T> static T& cell(const Matrix& matrix, std::size_t row, std::size_t column) {
    return reinterpret_cast<T*>(matrix.bytes)[row * matrix.row_stride + column * matrix.column_stride];
}

static float get(const Matrix& matrix, std::size_t row, std::size_t column) {
    if (matrix.type == CUDA_R_32F) return cell<float>(matrix, row, column);
    if (matrix.type == CUDA_R_16F) return cell<_Float16>(matrix, row, column);
    return std::bit_cast<float>(std::uint32_t(cell<std::uint16_t>(matrix, row, column)) << 16);
}

static void set(const Matrix& matrix, std::size_t row, std::size_t column, float value) {
    if (matrix.type == CUDA_R_32F) {
        cell<float>(matrix, row, column) = value;
    } else if (matrix.type == CUDA_R_16F) {
        cell<_Float16>(matrix, row, column) = _Float16(value);
    } else {
        const auto bits = std::bit_cast<std::uint32_t>(value);
        cell<std::uint16_t>(matrix, row, column) = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
}

// TF32 keeps ten bits of the fraction, and a tie goes away from zero.
static float to_tf32(float value) {
    return value != value ? value : std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000) & ~0x1fffu);
}

void gemm(const Gemm& terms) {
    const auto [m, n, k, alpha, beta, uses_tf32, a, b, c, d, bias] = terms;
    const auto factor = [&](const Matrix& matrix, std::size_t row, std::size_t column) {
        const float value = get(matrix, row, column);
        return terms.uses_tf32 ? to_tf32(value) : value;
    };
    std::vector<float> right((n + COLUMNS - 1) / COLUMNS * COLUMNS * k);
    for (std::size_t j = 0; j < n; ++j) {
        for (std::size_t l = 0; l < k; ++l) right[(j / COLUMNS * k + l) * COLUMNS + j % COLUMNS] = factor(b, l, j);
    }
    std::vector<Column> left(k);
    for (std::size_t top = 0; top < m; top += ROWS) {
        const std::size_t rows = std::min(ROWS, m - top);
        for (std::size_t l = 0; l < k; ++l) {
            for (std::size_t i = 0; i < rows; ++i) left[l][i] = factor(a, top + i, l);
        }
        for (std::size_t first = 0; first < n; first += COLUMNS) {
            Column sums[COLUMNS] = {};
            for (std::size_t l = 0; l < k; ++l) {
#pragma GCC unroll 8
                for (std::size_t j = 0; j < COLUMNS; ++j) sums[j] += left[l] * right[first * k + l * COLUMNS + j];
            }
            for (std::size_t j = 0; j < std::min(COLUMNS, n - first); ++j) {
                for (std::size_t i = 0; i < rows; ++i) {
                    float value = alpha * sums[j][i];
                    if (beta != 0) value += beta * get(c, top + i, first + j);
                    if (bias.bytes) value += get(bias, top + i, 0);
                    set(d, top + i, first + j, value);
                }
            }
        }
    }
}

}  // namespace cuda_double
